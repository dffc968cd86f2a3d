//! What every operator's file uses.

pub(crate) use mxrs_storage::{DType, Shape, Spec};
pub(crate) use smallvec::smallvec;

pub(crate) use super::checks::*;
pub(crate) use super::declare::{attributes, choice};
pub(crate) use crate::attributes::{Attributes, same_fields};
pub(crate) use crate::call::Call;
pub(crate) use crate::cpu::number::{Float, Number, narrow, with_float, with_number, with_size, with_stored};
pub(crate) use crate::cpu::simd::{Simd, with_simd};
pub(crate) use crate::cuda::{Expression, Map, Tensor, Total, Work};
pub(crate) use crate::error::Result;
pub(crate) use crate::operator::Slot::{self, Head, Input, Output};
pub(crate) use crate::operator::{Banded, ChannelsLast, Op, Operator, Prepacked, Rule, Slots, Specs, Thinned};
pub(crate) use crate::registry::Registry;
pub(crate) use crate::rewrite::{Among, Epilogue, Prologue, Stage};
pub(crate) use crate::{bail, ensure};
