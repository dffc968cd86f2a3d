//! What an export notes on its inputs, where its graph stands for the block only at some lengths or in one mode.
//!
//! MXNet passes over these notes.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use mxrs_base::ensure;
use mxrs_ops::operator::Attribute;
use mxrs_ops::{Result, op};
use mxrs_storage::Shape;

use crate::control::Control;
use crate::flat::Flat;
use crate::symbol::{Entry, Node, Symbol};

/// The lengths that an input must have, with -1 for an axis that may have any.
pub(crate) const FIXED_SHAPE_NOTE: &str = "__fixed_shape__";
/// The greatest length that an input may have along its first axis.
const LARGEST_BATCH_NOTE: &str = "__largest_batch__";
/// An input's place among those of the ONNX model that the graph was imported from.
pub(crate) const POSITION_NOTE: &str = "__position__";
/// The block did something else in training.
const PREDICTS_ONLY_NOTE: &str = "__predicts_only__";

/// The limits of a graph.
#[derive(Debug, Default)]
pub struct Limits {
    fixed_shapes: HashMap<String, Vec<isize>>,
    largest_batches: HashMap<String, usize>,
    predicts_only: bool,
    imported: HashSet<String>,
}

impl Limits {
    pub(crate) fn of(flat: &Flat<'_>) -> Self {
        let mut limits = Self::default();
        for Node { name, notes, .. } in flat.variables().map(|(_, flat)| &**flat.node) {
            let lengths = notes.get(FIXED_SHAPE_NOTE).and_then(|text| Vec::read(text.trim()));
            limits.fixed_shapes.extend(lengths.map(|lengths| (name.clone(), lengths)));
            let largest = notes.get(LARGEST_BATCH_NOTE).and_then(|text| usize::read(text.trim()));
            limits.largest_batches.extend(largest.map(|largest| (name.clone(), largest)));
            limits.imported.extend(notes.contains_key(POSITION_NOTE).then(|| name.clone()));
            limits.predicts_only |= notes.contains_key(PREDICTS_ONLY_NOTE);
        }
        limits
    }

    /// Whether the graph came from an ONNX model.
    pub fn is_imported(&self) -> bool {
        !self.imported.is_empty()
    }

    /// Whether the graph takes this variable only in some shapes.
    pub fn fixes_shape_of(&self, variable: &str) -> bool {
        self.fixed_shapes.contains_key(variable)
    }

    /// Refuses a shape that the graph was not exported for. It reads only the lengths that are limited.
    pub fn check_shape(&self, variable: &str, shape: &Shape) -> Result<()> {
        if let Some(&largest) = self.largest_batches.get(variable) {
            ensure!(
                shape.first().is_none_or(|&batch| batch <= largest),
                "input {variable:?} takes a batch of at most {largest}, not {shape}, since the block that was exported \
                 read its batch size; give smaller batches, or export a block that reads only the lengths that it \
                 needs, as in shape()[1]"
            );
        }
        let Some(fixed) = self.fixed_shapes.get(variable) else { return Ok(()) };
        let fits = |(axis, &fixed): (usize, &isize)| usize::try_from(fixed).map_or(true, |fixed| fixed == shape[axis]);
        let shown = |len: &isize| if *len < 0 { "any".into() } else { len.to_string() };
        let cause = match self.imported.contains(variable) {
            true => "the graph was imported from ONNX for that; import it for this shape, if the model takes it",
            false => "the block that was exported read its shape; export the block again after a call with this one",
        };
        ensure!(
            fixed.len() == shape.len() && fixed.iter().enumerate().all(fits),
            "input {variable:?} must have shape ({}), not {shape}, since {cause}",
            fixed.iter().map(shown).collect::<Vec<_>>().join(", ")
        );
        Ok(())
    }

    /// Whether the graph lacks what its block did in training.
    pub fn predicts_only(&self) -> bool {
        self.predicts_only
    }

    /// Refuses a mode that the graph was not exported for.
    pub fn check_mode(&self, training: bool) -> Result<()> {
        ensure!(
            !(training && self.predicts_only),
            "the model cannot run in training mode, since the block that was exported does something else there; run \
             it in predict mode, or load its weights into that block"
        );
        Ok(())
    }
}

#[doc(hidden)]
impl Symbol {
    pub fn limits(&self) -> Limits {
        Limits::of(&Flat::new(self))
    }

    /// This variable, with lengths that it must have. `None` leaves an axis open.
    pub fn with_fixed_shape(&self, lengths: &[Option<usize>]) -> Result<Self> {
        let signed = |len: &Option<usize>| len.and_then(|len| isize::try_from(len).ok()).unwrap_or(-1);
        self.with_attr(FIXED_SHAPE_NOTE, lengths.iter().map(signed).collect::<Vec<_>>().write())
    }

    /// This variable, with a bound on its first axis.
    pub fn with_largest_batch(&self, largest: usize) -> Result<Self> {
        self.with_attr(LARGEST_BATCH_NOTE, largest.write())
    }

    /// This variable, which keeps any graph that reads it out of training mode.
    pub fn for_prediction_only(&self) -> Result<Self> {
        self.with_attr(PREDICTS_ONLY_NOTE, "True")
    }

    /// The graph without the checks of values that arrays' methods add, for which MXNet has no operator.
    pub fn without_range_checks(&self) -> Result<Self> {
        let rebuild = |node: &Arc<Node>, inputs: &[Entry]| match &node.op {
            Some(op) if op.is::<op::RangeCheck>() => Ok(inputs.to_vec()),
            Some(op) if let Some(control) = op.downcast::<Control>() => {
                node.rebuilt(Some(control.with_subgraphs(Self::without_range_checks)?), inputs.to_vec())
            }
            op => node.rebuilt(op.clone(), inputs.to_vec()),
        };
        Ok(Self { entries: Flat::new(self).evaluate(rebuild)? })
    }
}
