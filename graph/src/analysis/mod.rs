//! What a graph tells about itself beyond its shapes: which variables are inputs, what those can be, and how it ends.
//!
//! The `mxrs` command is built on these.

mod batches;
mod fitting;
mod head;
pub(crate) mod open;
mod roles;
mod takes;
mod weights;

pub use self::batches::outputs_by_item;
pub use self::fitting::{Fitting, Specs};
pub use self::head::{Squashing, classifier_input, renew_last_layer, squashing};
pub use self::open::{other_lengths, resized};
pub use self::roles::{Roles, dtype_of, is_label, sort_numbered};
pub use self::takes::{Takes, takes};
