//! Says what a model's input can be.

use mxrs_gluon::graph::Checkpoint;
use mxrs_gluon::graph::analysis::{Roles, Specs, takes};

/// The sizes are found only if `others` has every other input.
pub fn describe(checkpoint: &Checkpoint, roles: &Roles, input: &str, others: &Specs) -> Option<String> {
    let takes = takes(checkpoint, roles, input, others)?;
    Some(takes.text + if takes.needs_old_pooling { ", but only with --old-pooling" } else { "" })
}
