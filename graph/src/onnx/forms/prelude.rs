//! What every family's file uses.

pub(super) use mxrs_ops::{Result, bail, ensure};
pub(super) use mxrs_storage::DType;

pub(super) use crate::onnx::graph::Value;
pub(super) use crate::onnx::node::{Form, Node};

/// The end of a slice that runs to the end of its axis.
pub(super) const END: i64 = i64::MAX;
