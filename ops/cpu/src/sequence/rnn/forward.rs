//! The forward pass.

use std::array::from_fn;
use std::ops::Range;

use mxrs_base::Result;
use mxrs_base::geometry::Direction;
use mxrs_base::geometry::rnn::{Cell, SAVED, Stack, Sweep, TimeStep};
use mxrs_storage::Context;

use super::blocks::Size;
use super::cell;
use super::packed::{Factor, item_rows};
use super::parameters::{Parameters, input_product, pack_sweep, sweep_len};
use super::sharing::{Matrix, for_shares, for_teams, in_turn};
use super::{Given, apply_mask, part, part_mut, stretches};
use crate::conv::{BoundEpilogue, Method, Operands, Weights, convolve};
use crate::matmul::Start;
use crate::memory::Workspace;
use crate::norm::Source;
use crate::simd::Simd;

/// What the forward pass writes.
pub struct Results<'a, T> {
    pub output: &'a mut [T],
    /// The last hidden states, and an LSTM's cell states.
    pub states: [&'a mut [T]; 2],
    pub saved: [&'a mut [T]; SAVED],
}

/// Runs every layer. The dropout's masks have been drawn.
pub(super) fn run<S: Simd>(
    s: S,
    context: Context,
    stack: &Stack,
    (given, states): (Given<'_, S::T>, [&[S::T]; 2]),
    results: Results<'_, S::T>,
) -> Result<()> {
    let Results { output, states: mut last_states, saved: [gates, hidden, inner, unprojected, between, masks] } =
        results;
    let sweeps = stack.sweeps();
    let (mut x, mut masks, mut unread) = (given.data, masks.chunks(output.len()), given.parameters);
    for (layer, y) in between.chunks_mut(output.len()).chain([output]).enumerate() {
        for sweep in stack.sweeps_of(layer) {
            let [gates, hidden, inner, unprojected] =
                [&mut *gates, hidden, inner, unprojected].map(|all| part_mut(all, sweeps, sweep.index));
            let (first, last) = (stack.step(sweep, 0).before, stack.step(sweep, stack.steps - 1).after);
            for (slots, state) in [&mut *hidden, inner].into_iter().zip(states) {
                let slot = part_mut(slots, stack.steps + 1, first);
                if state.is_empty() {
                    slot.fill(S::T::default());
                } else {
                    slot.copy_from_slice(part(state, sweeps, sweep.index));
                }
            }
            let len = sweep_len::<S>(stack, sweep);
            let mut workspace = Workspace::new(context, if given.is_packed { 0 } else { len })?;
            let packed = if given.is_packed {
                unread.split_off(..len).unwrap_or_default()
            } else {
                pack_sweep(s, context, (stack, sweep), given.parameters, &mut workspace)?;
                &workspace
            };
            let parameters = Parameters::new(s, (stack, sweep), packed);
            let (source, weights) = (Source::plain(x), Weights::Packed(parameters.input));
            let operands =
                Operands { source, weights, bias: Some(parameters.bias), epilogue: BoundEpilogue::default() };
            convolve(s, context, &input_product(stack, sweep), (Direction::Forward, Method::Direct), operands, gates)?;
            let steps = Steps {
                s,
                stack,
                sweep,
                lengths: given.lengths,
                parameters,
                gates: Matrix::new(gates, stack.gate_width()),
                hidden: Matrix::new(hidden, stack.outputs()),
                inner: Matrix::new(inner, stack.units),
                unprojected: Matrix::new(unprojected, stack.units),
                output: Matrix::new(y, stack.directions * stack.outputs()),
            };
            for_teams::<S>(stack, &|items| steps.take_all(items));
            for (slots, state) in
                [hidden, inner].into_iter().zip(&mut last_states).filter(|(_, state)| !state.is_empty())
            {
                part_mut(state, sweeps, sweep.index).copy_from_slice(part(slots, stack.steps + 1, last));
            }
        }
        if let Some(mask) = masks.next() {
            apply_mask(mask, y);
        }
        x = y;
    }
    Ok(())
}

/// One sweep's recurrence. Each matrix has a row for each step, or slot, and item.
struct Steps<'a, S: Simd> {
    s: S,
    stack: &'a Stack,
    sweep: Sweep,
    lengths: &'a [usize],
    parameters: Parameters<'a, S>,
    gates: Matrix<'a, S::T>,
    hidden: Matrix<'a, S::T>,
    inner: Matrix<'a, S::T>,
    unprojected: Matrix<'a, S::T>,
    output: Matrix<'a, S::T>,
}

impl<S: Simd> Steps<'_, S> {
    /// Takes one team's `items` through every step. No other team has any of them.
    fn take_all(&self, items: Range<usize>) {
        let (Stack { cell, units, steps, .. }, outputs) = (*self.stack, self.stack.outputs());
        let Parameters { recurrent, projection, recurrent_bias, .. } = &self.parameters;
        let [to_gates, to_inner, to_hidden] = [(outputs, self.stack.gate_width()), (outputs, units), (units, outputs)]
            .map(|(reads, writes)| item_rows(&items, reads, writes));
        for (turn, step) in (0..steps).map(|turn| (turn, self.stack.step(self.sweep, turn))) {
            let [now, before, after] =
                [step.time, step.before, step.after].map(|slot| self.stack.row(slot, items.start));
            // SAFETY: a step writes only the slot after it.
            let values = unsafe { self.hidden.rows(before, items.len()) };
            // SAFETY: in each of these closures, a task writes only its own columns of this team's rows.
            let multiply = |panels: &Range<usize>| unsafe {
                for gate in in_turn::<S>((items.len(), turn), cell.gates()) {
                    let column = gate * units;
                    let (rows, start, target) = if (cell, gate) == (Cell::Gru, 2) {
                        (&to_inner, Start::Bias(&recurrent_bias[column..]), (self.inner, after, 0))
                    } else {
                        (&to_gates, Start::Resume, (self.gates, now, column))
                    };
                    recurrent.multiply(Factor { values, rows }, (gate, panels), start, target);
                }
            };
            let each_item = || items.clone().zip(values.chunks(outputs));
            // SAFETY: as above.
            for_shares::<S>((units, items.len(), turn), &multiply, &|columns| unsafe {
                for (items, has_step) in stretches(self.lengths, items.clone(), step.time) {
                    if has_step { self.activate(step, items, columns) } else { self.pass_over(step, items, columns) }
                }
                if projection.is_none() {
                    each_item().for_each(|(item, hidden)| self.emit(step, item, hidden, columns));
                }
            });
            let Some(projection) = projection else { continue };
            // SAFETY: as above, and the units that it reads are finished.
            let project = |panels: &Range<usize>| unsafe {
                let factor = Factor { values: self.unprojected.rows(now, items.len()), rows: &to_hidden };
                projection.multiply(factor, (0, panels), Start::Zero, (self.hidden, after, 0));
            };
            // SAFETY: as above.
            for_shares::<S>((outputs, items.len(), turn), &project, &|columns| unsafe {
                each_item().for_each(|(item, hidden)| self.emit(step, item, hidden, columns));
            });
        }
    }

    /// Runs the cell.
    ///
    /// # Safety
    /// No other thread may use this run of the items' units.
    unsafe fn activate(&self, step: TimeStep, items: Range<usize>, run: &Range<usize>) {
        let Stack { cell, units, projection, .. } = *self.stack;
        let [now, before, after] = [step.time, step.before, step.after].map(|slot| self.stack.row(slot, items.start));
        let (target, row) = if projection.is_some() { (self.unprojected, now) } else { (self.hidden, after) };
        let gates = from_fn(|gate| self.gates.block(now, gate * units + run.start));
        let carried = if cell == Cell::Gru { self.hidden } else { self.inner }.block(before, run.start).read();
        let results = (self.inner.block(after, run.start), target.block(row, run.start));
        // SAFETY: the caller's promise.
        unsafe {
            cell::forward(self.s, (cell, Size { items: items.len(), units: run.len() }), gates, carried, results)
        };
    }

    /// Keeps the cell's state, for items whose sequences have no such step.
    ///
    /// # Safety
    /// As for [`activate`](Self::activate).
    unsafe fn pass_over(&self, step: TimeStep, items: Range<usize>, run: &Range<usize>) {
        for item in items {
            let [now, before, after] = [step.time, step.before, step.after].map(|slot| self.stack.row(slot, item));
            // SAFETY: the caller's promise, and no two of these are the same run.
            unsafe {
                self.inner.run(after, 0, run).copy_from_slice(self.inner.run(before, 0, run));
                self.unprojected.run(now, 0, run).fill(S::T::default());
            }
        }
    }

    /// Outputs an item's new hidden state, or keeps the `hidden` from before if its sequence has no such step.
    ///
    /// # Safety
    /// No other thread may use this run of the item's outputs.
    unsafe fn emit(&self, step: TimeStep, item: usize, hidden: &[S::T], run: &Range<usize>) {
        let first = self.sweep.direction * self.stack.outputs();
        // SAFETY: the caller's promise.
        let (state, output) = unsafe {
            (
                self.hidden.run(self.stack.row(step.after, item), 0, run),
                self.output.run(self.stack.row(step.time, item), first, run),
            )
        };
        if step.time < self.lengths[item] {
            output.copy_from_slice(state);
        } else {
            state.copy_from_slice(&hidden[run.clone()]);
            output.fill(S::T::default());
        }
    }
}
