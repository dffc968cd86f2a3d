//! Changes the process's environment, as MXNet's test utilities have the library do.

use mxrs_base::{Result, ensure};

pub fn set_variable(name: &str, value: Option<&str>) -> Result<()> {
    ensure!(!name.is_empty() && !name.contains('='), "{name:?} is no name for an environment variable");
    // SAFETY: as with `setenv`, which MXNet calls, the caller keeps its other threads from reading the environment.
    // The library's own read it under the standard library's lock.
    unsafe {
        match value {
            Some(value) => std::env::set_var(name, value),
            None => std::env::remove_var(name),
        }
    }
    Ok(())
}
