//! What every family's file uses.

pub(super) use mxrs_base::{Result, bail, ensure};
pub(super) use mxrs_ops::op;
pub(super) use mxrs_storage::DType;

pub(super) use super::table::Forms;
pub(super) use crate::onnx::export::graph::Value;
pub(super) use crate::onnx::export::node::Node;

/// The end of a slice that runs to the end of its axis.
pub(super) const END: i64 = i64::MAX;

pub(super) fn ints(lengths: &[usize]) -> Vec<i64> {
    lengths.iter().map(|&len| len as i64).collect()
}

/// One number for each of `count` axes, from a list that may be empty.
pub(super) fn per_axis(given: &[usize], count: usize, otherwise: i64) -> Vec<i64> {
    (0..count).map(|axis| given.get(axis).map_or(otherwise, |&len| len as i64)).collect()
}
