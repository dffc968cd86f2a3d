//! Cells that change what passes through other cells, or between them.

use std::sync::Arc;

use mxrs_autograd::{NDArray, Result, Shape, op};
use mxrs_base::ensure;

use super::cell::RecurrentCell;
use super::sequences::{Layout, WithStates, joined, step_inputs};
use crate::block::Block;
use crate::children;

/// Dropout on each step, for use between the cells of a [`SequentialCell`](super::SequentialCell). It has no states.
#[derive(Clone, Debug)]
#[must_use]
pub struct DropoutCell {
    op: op::Dropout,
}

impl DropoutCell {
    /// Drops this share in training.
    pub fn new(rate: f64) -> Self {
        Self { op: op::Dropout::new().p(rate) }
    }

    /// The axes of one step's input along which a draw is shared.
    pub fn axes(self, axes: impl Into<Vec<isize>>) -> Self {
        Self { op: self.op.axes(axes.into()) }
    }
}

children!(DropoutCell {});

impl Block for DropoutCell {
    fn forward(&self, x: &NDArray) -> Result<NDArray> {
        x.apply(self.op.clone(), &[])
    }
}

impl RecurrentCell for DropoutCell {
    fn state_shapes(&self) -> Vec<Shape> {
        Vec::new()
    }
}

/// Adds a cell's input to its output.
#[derive(Clone)]
#[must_use]
pub struct ResidualCell {
    base_cell: Arc<dyn RecurrentCell>,
}

impl ResidualCell {
    /// Around a cell whose output has its input's shape.
    pub fn new(base_cell: impl RecurrentCell + 'static) -> Self {
        Self { base_cell: Arc::new(base_cell) }
    }
}

children!(ResidualCell { base_cell });

fn add_to_output((output, states): WithStates, x: &NDArray) -> Result<WithStates> {
    Ok((output.apply(op::Binary::elemwise(op::Arithmetic::Add), &[x])?, states))
}

impl Block for ResidualCell {
    fn forward_many(&self, inputs: &[NDArray]) -> Result<Vec<NDArray>> {
        let (x, states) = step_inputs(inputs, self.state_shapes().len())?;
        add_to_output(self.base_cell.step(x, states)?, x).map(joined)
    }
}

impl RecurrentCell for ResidualCell {
    fn state_shapes(&self) -> Vec<Shape> {
        self.base_cell.state_shapes()
    }

    fn unroll(&self, x: &NDArray, layout: Layout, states: &[NDArray], lengths: Option<&NDArray>) -> Result<WithStates> {
        add_to_output(self.base_cell.unroll(x, layout, states, lengths)?, &layout.mask(x, lengths)?)
    }
}

/// In training, has random units of a cell's output and states keep their values from the step before.
#[derive(Clone)]
#[must_use]
pub struct ZoneoutCell {
    base_cell: Arc<dyn RecurrentCell>,
    outputs: f64,
    states: f64,
}

impl ZoneoutCell {
    /// Around a cell, with both shares at zero.
    pub fn new(base_cell: impl RecurrentCell + 'static) -> Self {
        Self { base_cell: Arc::new(base_cell), outputs: 0.0, states: 0.0 }
    }

    /// The share of the output that keeps its value.
    ///
    /// The output is then one more state, after the cell's own, and must have the shape of the first of those.
    pub fn zoneout_outputs(self, share: f64) -> Self {
        Self { outputs: share, ..self }
    }

    /// The share of each state that keeps its value.
    pub fn zoneout_states(self, share: f64) -> Self {
        Self { states: share, ..self }
    }
}

children!(ZoneoutCell { base_cell });

fn zone_out(share: f64, new: &NDArray, old: &NDArray) -> Result<NDArray> {
    if share == 0.0 {
        return Ok(new.clone());
    }
    new.ones_like()?.apply(op::Dropout::new().p(share), &[])?.select(new, old)
}

impl Block for ZoneoutCell {
    fn forward_many(&self, inputs: &[NDArray]) -> Result<Vec<NDArray>> {
        let (x, all) = step_inputs(inputs, self.state_shapes().len())?;
        let (old_states, old_output) = all.split_at(self.base_cell.state_shapes().len());
        let (mut output, new_states) = self.base_cell.step(x, old_states)?;
        let zoned = new_states.iter().zip(old_states).map(|(new, old)| zone_out(self.states, new, old));
        let mut states: Vec<_> = zoned.collect::<Result<_>>()?;
        if self.outputs != 0.0 {
            let fits =
                old_output.first().is_some_and(|old| old.spec_for_checks().shape() == output.spec_for_checks().shape());
            ensure!(fits, "zoneout_outputs needs a cell whose output, {}, is like its first state", output.shape());
            output = zone_out(self.outputs, &output, &old_output[0])?;
            states.push(output.clone());
        }
        Ok(joined((output, states)))
    }
}

impl RecurrentCell for ZoneoutCell {
    fn state_shapes(&self) -> Vec<Shape> {
        let mut shapes = self.base_cell.state_shapes();
        shapes.extend(shapes.first().filter(|_| self.outputs != 0.0).cloned());
        shapes
    }
}
