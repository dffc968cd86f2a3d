//! The part of the backward pass that goes step by step.

use std::array::from_fn;
use std::ops::Range;

use mxrs_base::Result;
use mxrs_base::geometry::rnn::{Cell, Stack, Sweep, TimeStep};
use mxrs_storage::Context;

use super::blocks::{Size, Source};
use super::cell::{self, Seen};
use super::packed::{Factor, Packed, item_rows};
use super::sharing::{Matrix, for_shares, for_teams};
use super::{Given, stretches};
use crate::matmul::Start;
use crate::memory::Workspace;
use crate::simd::Simd;

/// The gradients of one sweep's products, with a row for each step and item.
pub(super) struct Slopes<T> {
    pub(super) gates: Workspace<T>,
    /// Of the recurrent product, which differs from the gates' only in a GRU.
    pub(super) recurrent: Workspace<T>,
    pub(super) projected: Workspace<T>,
}

/// The gates, the hidden states and the inner values that the sweep saved, and the gradient of its layer's output.
type Read<'a, T> = [&'a [T]; 4];

/// The slopes, and the gradients of the sweep's hidden and cell states.
type Written<'a, T> = (&'a mut Slopes<T>, [&'a mut [T]; 2]);

/// Fills the slopes, and takes the states' gradients from the sweep's end back to its start.
pub(super) fn take_steps_back<S: Simd>(
    s: S,
    context: Context,
    (stack, sweep): (&Stack, Sweep),
    (given, read): (Given<'_, S::T>, Read<'_, S::T>),
    (slopes, [hidden, cell]): Written<'_, S::T>,
) -> Result<()> {
    let (places, units, outputs, width) = (stack.places(sweep), stack.units, stack.outputs(), stack.gate_width());
    let shapes = [[width, outputs], [stack.projection.unwrap_or(0), units]];
    let [recurrent, projection] =
        shapes.map(|[depth, columns]| Workspace::new(context, Packed::<S>::len([1, columns, depth])));
    let (mut recurrent, mut projection) = (recurrent?, projection?);
    let pack = |place: Range<usize>, shape, panels| Packed::backward(s, &given.parameters[place], shape, panels);
    let mut heads = Workspace::new(context, stack.batch * units)?;
    let gates = Matrix::new(&mut slopes.gates, width);
    let steps = Steps {
        s,
        stack,
        sweep,
        lengths: given.lengths,
        weights: pack(places.recurrent_weight, shapes[0], &mut recurrent),
        projection: stack.projection.map(|_| pack(places.projection_weight, shapes[1], &mut projection)),
        read,
        gates,
        recurrent: if stack.cell == Cell::Gru { Matrix::new(&mut slopes.recurrent, width) } else { gates },
        projected: Matrix::new(&mut slopes.projected, outputs),
        hidden: Matrix::new(hidden, outputs),
        cell: Matrix::new(cell, units),
        heads: Matrix::new(&mut heads, units),
    };
    for_teams::<S>(stack, &|items| steps.take_all(items));
    Ok(())
}

/// One sweep's recurrence in reverse. The matrices hold gradients.
struct Steps<'a, S: Simd> {
    s: S,
    stack: &'a Stack,
    sweep: Sweep,
    lengths: &'a [usize],
    weights: Packed<'a, S>,
    projection: Option<Packed<'a, S>>,
    read: Read<'a, S::T>,
    gates: Matrix<'a, S::T>,
    recurrent: Matrix<'a, S::T>,
    projected: Matrix<'a, S::T>,
    /// These three are for the current step only, with a row for each item. The last is of what the cell gave.
    hidden: Matrix<'a, S::T>,
    cell: Matrix<'a, S::T>,
    heads: Matrix<'a, S::T>,
}

impl<S: Simd> Steps<'_, S> {
    /// Takes one team's `items` back through every step. No other team has any of them.
    fn take_all(&self, items: Range<usize>) {
        let (units, outputs) = (self.stack.units, self.stack.outputs());
        let (to_hidden, to_heads) =
            (item_rows(&items, self.stack.gate_width(), outputs), item_rows(&items, outputs, units));
        let mut later = None;
        // A step's recurrent product needs all its gates, so it opens the next round. The last round has only that.
        let steps = (0..self.stack.steps).rev().map(|turn| Some(self.stack.step(self.sweep, turn)));
        for (turn, step) in steps.chain([None]).enumerate() {
            // SAFETY: in each of these closures, a task writes only its own columns of this team's rows, and none of
            // the later step's.
            let multiply = |panels: &Range<usize>| unsafe {
                if let Some(TimeStep { time, .. }) = later {
                    let values = self.recurrent.rows(self.stack.row(time, items.start), items.len());
                    let target = (self.hidden, items.start, 0);
                    self.weights.multiply(Factor { values, rows: &to_hidden }, (0, panels), Start::Resume, target);
                }
            };
            // SAFETY: as above.
            for_shares::<S>((outputs, items.len(), turn), &multiply, &|columns| unsafe {
                let Some(step) = step else { return };
                for stretch in stretches(self.lengths, items.clone(), step.time) {
                    self.gather_head(step, stretch.clone(), columns);
                    if self.projection.is_none() {
                        self.differentiate_cell(step, stretch, columns);
                    }
                }
            });
            if let (Some(projection), Some(step)) = (&self.projection, step) {
                // SAFETY: as above, and the gradients that it reads are finished.
                let project = |panels: &Range<usize>| unsafe {
                    let values = self.projected.rows(self.stack.row(step.time, items.start), items.len());
                    let target = (self.heads, items.start, 0);
                    projection.multiply(Factor { values, rows: &to_heads }, (0, panels), Start::Zero, target);
                };
                // SAFETY: as above.
                for_shares::<S>((units, items.len(), turn), &project, &|columns| unsafe {
                    for stretch in stretches(self.lengths, items.clone(), step.time) {
                        self.differentiate_cell(step, stretch, columns);
                    }
                });
            }
            later = step;
        }
    }

    /// Adds the output's gradient to the hidden state's, and moves the sum out of that. Where a sequence has no such
    /// step, the state's gradient passes by untouched.
    ///
    /// # Safety
    /// No other thread may use this run of the items' outputs.
    unsafe fn gather_head(&self, step: TimeStep, (items, has_step): (Range<usize>, bool), run: &Range<usize>) {
        let (now, outputs) = (self.stack.row(step.time, items.start), self.stack.outputs());
        let (heads, row) = if self.projection.is_some() { (self.projected, now) } else { (self.heads, items.start) };
        if !has_step {
            // SAFETY: the caller's promise.
            return (row..row + items.len()).for_each(|row| unsafe { heads.run(row, 0, run) }.fill(S::T::default()));
        }
        let pitch = self.stack.directions * outputs;
        let dy = Source::of(self.read[3], now * pitch + self.sweep.direction * outputs + run.start, pitch);
        let targets = [heads.block(row, run.start), self.hidden.block(items.start, run.start)];
        // SAFETY: as above.
        unsafe { cell::gather_head(self.s, Size { items: items.len(), units: run.len() }, dy, targets) };
    }

    /// # Safety
    /// No other thread may use this run of the items' units.
    unsafe fn differentiate_cell(&self, step: TimeStep, (items, has_step): (Range<usize>, bool), run: &Range<usize>) {
        let (Stack { cell, units, .. }, now) = (*self.stack, self.stack.row(step.time, items.start));
        let (slopes, width) = ([self.gates, self.recurrent], self.stack.gate_width());
        if !has_step {
            for (row, gate) in (now..now + items.len()).flat_map(|row| (0..cell.gates()).map(move |gate| (row, gate))) {
                // SAFETY: the caller's promise.
                slopes.iter().for_each(|all| unsafe { all.run(row, gate * units, run) }.fill(S::T::default()));
            }
            return;
        }
        let around = |array: usize| {
            let start = |slot: usize| self.stack.row(slot, items.start) * units + run.start;
            [step.before, step.after].map(|slot| Source::of(self.read[array], start(slot), units))
        };
        let gates = from_fn(|gate| Source::of(self.read[0], now * width + gate * units + run.start, width));
        let seen =
            Seen { gates, hidden: around(1), inner: around(2), head: self.heads.block(items.start, run.start).read() };
        let slopes = slopes.map(|all| from_fn(|gate| all.block(now, gate * units + run.start)));
        let carried = if cell == Cell::Gru { self.hidden } else { self.cell }.block(items.start, run.start);
        // SAFETY: the caller's promise.
        unsafe { cell::backward(self.s, (cell, Size { items: items.len(), units: run.len() }), seen, slopes, carried) };
    }
}
