//! What every family's file uses.

pub(super) use mxrs_base::{bail, ensure};
pub(super) use mxrs_ops::op::{self, Arithmetic, Unary};
pub(super) use mxrs_ops::{Op, Result};
pub(super) use mxrs_storage::{DType, Shape};

pub(super) use super::table::Table;
pub(super) use crate::onnx::import::graph::{Hint, Reads};
pub(super) use crate::onnx::import::model::MICROSOFT;
pub(super) use crate::onnx::import::node::{Node, length, lengths, required};
pub(super) use crate::onnx::import::value::{Value, axis_among};
