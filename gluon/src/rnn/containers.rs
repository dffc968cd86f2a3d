//! Cells that arrange other cells. Their states are those of their cells, in order.

use std::sync::Arc;

use mxrs_autograd::internal::Call;
use mxrs_autograd::{NDArray, Result, Shape, op};
use mxrs_base::bail;

use super::cell::RecurrentCell;
use super::sequences::{Layout, WithStates, check_state_count, joined, step_inputs};
use crate::block::Block;
use crate::children::{Children, Visitor};

type Cell = Arc<dyn RecurrentCell>;

fn state_shapes(cells: &[Cell]) -> Vec<Shape> {
    cells.iter().flat_map(|cell| cell.state_shapes()).collect()
}

/// Each cell's share of the states. If there are none, no cell gets any.
fn share<'a>(cells: &[Cell], mut states: &'a [NDArray]) -> Result<Vec<&'a [NDArray]>> {
    let counts: Vec<_> = cells.iter().map(|cell| cell.state_shapes().len()).collect();
    if !states.is_empty() {
        check_state_count(counts.iter().sum(), states.len())?;
    }
    Ok(counts.into_iter().map(|count| states.split_off(..count).unwrap_or_default()).collect())
}

/// Cells on top of each other. Their parameters are named by position: `0.i2h_weight`.
#[derive(Clone, Default)]
#[must_use]
#[doc(alias = "SequentialRNNCell", alias = "HybridSequentialRNNCell")]
pub struct SequentialCell {
    cells: Vec<Cell>,
}

impl SequentialCell {
    /// No cells yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// With one more cell on top.
    #[allow(clippy::should_implement_trait, reason = "Gluon's name")]
    pub fn add(mut self, cell: impl RecurrentCell + 'static) -> Self {
        self.cells.push(Arc::new(cell));
        self
    }

    /// The cells, from the first up.
    pub fn cells(&self) -> &[Arc<dyn RecurrentCell>] {
        &self.cells
    }

    fn pass_up(
        &self,
        x: &NDArray,
        states: &[NDArray],
        run: impl Fn(&Cell, &NDArray, &[NDArray]) -> Result<WithStates>,
    ) -> Result<WithStates> {
        let _call = Call::begin();
        let mut cells = self.cells.iter().zip(share(&self.cells, states)?);
        cells.try_fold((x.clone(), Vec::new()), |(x, earlier), (cell, states)| {
            run(cell, &x, states).map(|(output, states)| (output, [earlier, states].concat()))
        })
    }
}

impl Children for SequentialCell {
    fn visit(&self, visitor: &mut Visitor) {
        self.cells.visit(visitor);
    }
}

impl Block for SequentialCell {
    fn forward_many(&self, inputs: &[NDArray]) -> Result<Vec<NDArray>> {
        let (x, states) = step_inputs(inputs, self.state_shapes().len())?;
        self.pass_up(x, states, |cell, x, states| cell.step(x, states)).map(joined)
    }
}

impl RecurrentCell for SequentialCell {
    fn state_shapes(&self) -> Vec<Shape> {
        state_shapes(&self.cells)
    }

    fn unroll(&self, x: &NDArray, layout: Layout, states: &[NDArray], lengths: Option<&NDArray>) -> Result<WithStates> {
        self.pass_up(x, states, |cell, x, states| cell.unroll(x, layout, states, lengths))
    }
}

/// One cell that reads a sequence from its start and one that reads it from its end, with their outputs joined.
///
/// It needs the whole sequence, so it can be unrolled but cannot take a step.
#[derive(Clone)]
#[must_use]
pub struct BidirectionalCell {
    cells: [Cell; 2],
}

impl BidirectionalCell {
    /// The first reads from the start.
    pub fn new(l_cell: impl RecurrentCell + 'static, r_cell: impl RecurrentCell + 'static) -> Self {
        Self { cells: [Arc::new(l_cell), Arc::new(r_cell)] }
    }
}

impl Children for BidirectionalCell {
    fn visit(&self, visitor: &mut Visitor) {
        ["l_cell", "r_cell"].iter().zip(&self.cells).for_each(|(name, cell)| visitor.child(name, cell));
    }
}

impl Block for BidirectionalCell {
    fn forward_many(&self, _: &[NDArray]) -> Result<Vec<NDArray>> {
        bail!("a BidirectionalCell cannot take one step; call its unroll, or put it in an Unrolled")
    }
}

impl RecurrentCell for BidirectionalCell {
    fn state_shapes(&self) -> Vec<Shape> {
        state_shapes(&self.cells)
    }

    fn unroll(&self, x: &NDArray, layout: Layout, states: &[NDArray], lengths: Option<&NDArray>) -> Result<WithStates> {
        let _call = Call::begin();
        let reverse = op::SequenceReverse::new().use_sequence_length(lengths.is_some());
        let reversed = |x: &NDArray| x.apply(reverse.clone(), lengths.as_slice());
        let (x, states) = (layout.swap_with_time_first(x)?, share(&self.cells, states)?);
        let (left, left_states) = self.cells[0].unroll(&x, Layout::Tnc, states[0], lengths)?;
        let (right, right_states) = self.cells[1].unroll(&reversed(&x)?, Layout::Tnc, states[1], lengths)?;
        let outputs = NDArray::concat(&[&left, &reversed(&right)?], 2)?;
        Ok((layout.swap_with_time_first(&outputs)?, [left_states, right_states].concat()))
    }
}
