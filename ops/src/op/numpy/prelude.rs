//! What every file of this family uses.

pub(super) use super::composite::{Form, steps};
pub(super) use super::promotion::*;
pub(super) use crate::op::prelude::*;
pub(super) use crate::op::{self, Arithmetic, ScalarKind, Unary};
