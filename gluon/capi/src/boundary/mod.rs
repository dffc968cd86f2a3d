//! Everything that touches a raw pointer. Its types stand in the signatures of the exported functions, and only a C
//! caller can make one, so each relies on what MXNet's header asks of that caller.

pub mod callbacks;
pub mod dlpack;
mod environment;
mod loans;
mod pointers;
#[cfg(unix)]
pub mod shared_memory;
mod status;

pub use environment::set_variable;
pub use loans::{lend, lend_lists, lend_text, lend_texts};
pub use pointers::{Count, Handle, List, ListMut, Opaque, Out, Owned, Text};
pub use status::{Status, guard, last_error};
