//! Turns errors and panics into a status, and keeps the message for `MXGetLastError`.

use std::cell::RefCell;
use std::ffi::{CString, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};

use mxrs_base::{Error, Result};

use super::pointers::Text;

/// Zero for success, and -1 for a failure.
pub type Status = c_int;

/// Python raises the exception that a message starts with, and `MXNetError` for a name that it does not know.
///
/// The package `mxrs` makes the other two both that and what NumPy would raise, so that either can be caught.
fn exception_for(error: &Error) -> &'static str {
    let operator = match error {
        Error::Operator { operator, .. } => operator,
        // A plan's job is named after the pass, and its message after the step.
        Error::Engine(mxrs_engine::Error::Job(failure)) if ["forward", "backward"].contains(&failure.job()) => {
            failure.message().split([' ', ':']).next().unwrap_or_default()
        }
        Error::Engine(mxrs_engine::Error::Job(failure)) => failure.job(),
        _ => "",
    };
    match operator {
        "gather_nd" | "scatter_nd" | "_scatter_set_nd" => "MXNetIndexError",
        _ if operator.starts_with("_np") || operator == "_mxrs_range_check" => "MXNetValueError",
        _ => "MXNetError",
    }
}

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// Runs the body of an exported function.
pub fn guard(body: impl FnOnce() -> Result<()>) -> Status {
    let outcome = catch_unwind(AssertUnwindSafe(body));
    super::dlpack::give_back_unused();
    match outcome {
        Ok(Ok(())) => 0,
        Ok(Err(error)) => fail(&format!("{}: {error}", exception_for(&error))),
        Err(panic) => {
            let reason = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            fail(&format!("MXNetError: mxrs has a bug, please report it: {}", reason.unwrap_or("a panic")))
        }
    }
}

#[cold]
fn fail(message: &str) -> Status {
    let message = CString::new(message.replace('\0', "\\0")).unwrap_or_default();
    // A thread that is ending has nowhere to keep it.
    let _ = LAST_ERROR.try_with(|last| last.replace(message));
    -1
}

/// The message of this thread's last failure. It lasts until the next.
pub fn last_error() -> Text {
    LAST_ERROR.try_with(|last| Text(last.borrow().as_ptr())).unwrap_or(Text::of(c""))
}
