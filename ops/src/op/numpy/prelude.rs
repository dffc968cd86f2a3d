//! What every file of this family uses.

pub(super) use super::composite::{Form, steps, steps_of, steps_to_pair};
pub(super) use super::function::NumpyFunction;
pub(super) use super::promotion::*;
pub(super) use crate::op::prelude::*;
pub(super) use crate::op::{self, Arithmetic, ScalarKind, Unary};
