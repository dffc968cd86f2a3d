//! MXNet's contexts. Pinned memory is ordinary host memory here, which keeps the name that it was given.

use std::ffi::c_int;
use std::fmt;

use mxrs_base::{Error, Result, bail};
use mxrs_storage::Context;

const CPU: c_int = 1;
const GPU: c_int = 2;
const SHARED: c_int = 5;
const KINDS: [(c_int, &str); 4] = [(CPU, "cpu"), (GPU, "gpu"), (3, "cpu_pinned"), (SHARED, "cpu_shared")];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Device {
    kind: c_int,
    id: u32,
}

impl Device {
    pub const SHARED: Self = Self { kind: SHARED, id: 0 };

    pub fn new(kind: c_int, id: c_int) -> Result<Self> {
        match u32::try_from(id) {
            Ok(id) if KINDS.iter().any(|known| known.0 == kind) => Ok(Self { kind, id }),
            _ => bail!("there is no device of type {kind} with the number {id}"),
        }
    }

    /// Reads `cpu(0)` and its kin.
    pub fn parse(text: &str) -> Result<Self> {
        let parts = || {
            let (name, id) = text.trim().strip_suffix(')')?.split_once('(')?;
            Some(Self { kind: KINDS.iter().find(|known| known.1 == name)?.0, id: id.parse().ok()? })
        };
        parts().ok_or_else(|| Error::Invalid(format!("{text:?} is not a context such as cpu(0) or gpu(0)")))
    }

    /// Its type and its number, as the C API has them.
    pub fn codes(self) -> [c_int; 2] {
        [self.kind, self.id as c_int]
    }

    pub fn context(self) -> Context {
        if self.kind == GPU { Context::gpu(self.id) } else { Context::cpu(self.id) }
    }
}

impl From<Context> for Device {
    fn from(context: Context) -> Self {
        Self { kind: if context.is_gpu() { GPU } else { CPU }, id: context.id() }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({})", KINDS.iter().find(|known| known.0 == self.kind).map_or("cpu", |known| known.1), self.id)
    }
}
