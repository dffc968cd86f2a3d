//! What every operator's file uses.

pub(crate) use mxrs_base::epilogue::{Gating, PostOp};
pub(crate) use mxrs_base::number::{Float, Number, narrow, with_float, with_number, with_size, with_stored};
pub(crate) use mxrs_base::{Result, bail, ensure};
pub(crate) use mxrs_cpu::{Kernels, with_kernels};
pub(crate) use mxrs_cuda::{Expression, Map, Tensor, Total, Work};
pub(crate) use mxrs_storage::{DType, Shape, Spec};
pub(crate) use smallvec::smallvec;

pub(crate) use super::checks::*;
pub(crate) use super::declare::{attributes, choice};
pub(crate) use crate::attributes::{Attributes, same_fields};
pub(crate) use crate::call::Call;
pub(crate) use crate::gpu_work::WorkOfOperators;
pub(crate) use crate::operator::Slot::{self, Head, Input, Output};
pub(crate) use crate::operator::{
    Definition, Items, Kernel, Op, Operator, Ports, Properties, Recipe, Role, Rule, Slots, Specs, Variant, WeightType,
};
pub(crate) use crate::registry::Registry;
