//! The backward pass: each sweep's steps in reverse, and then the products over all of them.

use mxrs_base::Result;
use mxrs_base::geometry::rnn::{Cell, SAVED, Stack, Sweep};
use mxrs_base::geometry::{Channels, Direction, Geometry};
use mxrs_base::number::narrow;
use mxrs_storage::Context;

use super::backward_steps::{Slopes, take_steps_back};
use super::{Given, apply_mask, part, part_mut};
use crate::channels;
use crate::conv::{BoundEpilogue, Method, Operands, Weights, convolve, weight_gradient};
use crate::memory::Workspace;
use crate::norm::Source;
use crate::simd::Simd;

/// What the backward pass writes.
pub struct Gradients<'a, T> {
    /// Empty if it is not wanted.
    pub data: &'a mut [T],
    pub parameters: &'a mut [T],
    /// They hold the gradients of the last hidden and cell states, and are left with those of the first.
    pub states: [&'a mut [T]; 2],
}

/// Takes the output's gradient, `head`, back through every layer.
pub(super) fn run<S: Simd>(
    s: S,
    context: Context,
    stack: &Stack,
    (given, saved): (Given<'_, S::T>, [&[S::T]; SAVED]),
    head: &[S::T],
    mut gradients: Gradients<'_, S::T>,
) -> Result<()> {
    let [gates, hidden, inner, unprojected, between, masks] = saved;
    let (sweeps, rows, width) = (stack.sweeps(), stack.rows(), stack.gate_width());
    let workspace = |needed: bool, len: usize| Workspace::<S::T>::new(context, if needed { len } else { 0 });
    let mut slopes = Slopes {
        gates: workspace(true, rows * width)?,
        recurrent: workspace(stack.cell == Cell::Gru, rows * width)?,
        projected: workspace(stack.projection.is_some(), rows * stack.outputs())?,
    };
    let (mut from_above, mut for_below) =
        (workspace(stack.layers > 1, head.len())?, workspace(stack.layers > 1, head.len())?);

    for layer in (0..stack.layers).rev() {
        let dy = if layer + 1 == stack.layers { head } else { &from_above };
        let (x, dx) = match layer {
            0 => (given.data, &mut *gradients.data),
            _ => (part(between, stack.layers - 1, layer - 1), &mut *for_below),
        };
        for sweep in stack.sweeps_of(layer) {
            let [gates, hidden, inner, unprojected] =
                [gates, hidden, inner, unprojected].map(|all| part(all, sweeps, sweep.index));
            let states = gradients.states.each_mut().map(|all| part_mut(all, sweeps, sweep.index));
            take_steps_back(s, context, (stack, sweep), (given, [gates, hidden, inner, dy]), (&mut slopes, states))?;
            parameter_gradients(s, context, (stack, sweep), ([x, hidden, unprojected], &slopes), gradients.parameters)?;
            if dx.is_empty() {
                continue;
            }
            let operands = Operands {
                source: Source::plain(&slopes.gates),
                weights: Weights::Plain(&given.parameters[stack.places(sweep).input_weight]),
                bias: None,
                epilogue: BoundEpilogue { in_place: sweep.direction > 0, ..BoundEpilogue::default() },
            };
            let geometry = Geometry::dense(rows, stack.inputs_of(layer), width);
            convolve(s, context, &geometry, (Direction::Backward, Method::Direct), operands, dx)?;
        }
        if layer > 0 && !masks.is_empty() {
            apply_mask(part(masks, stack.layers - 1, layer - 1), dx);
        }
        std::mem::swap(&mut from_above, &mut for_below);
    }
    Ok(())
}

fn parameter_gradients<S: Simd>(
    s: S,
    context: Context,
    (stack, sweep): (&Stack, Sweep),
    ([x, hidden, unprojected], slopes): ([&[S::T]; 3], &Slopes<S::T>),
    gradient: &mut [S::T],
) -> Result<()> {
    let (places, rows) = (stack.places(sweep), stack.rows());
    let recurrent = if slopes.recurrent.is_empty() { &slopes.gates } else { &slopes.recurrent };
    let hidden_before = &hidden[sweep.direction * stack.batch * stack.outputs()..][..rows * stack.outputs()];
    let products = [
        (x, &slopes.gates, places.input_weight),
        (hidden_before, recurrent, places.recurrent_weight),
        (unprojected, &slopes.projected, places.projection_weight),
    ];
    for (x, dy, place) in products.into_iter().filter(|(.., place)| !place.is_empty()) {
        let geometry = Geometry::dense(rows, x.len() / rows, dy.len() / rows);
        weight_gradient(s, context, (&geometry, Method::Direct), (Source::plain(x), dy), &mut gradient[place])?;
    }

    let columns = Channels { outer: rows, count: stack.gate_width(), inner: 1 };
    let sum = |slopes: &[S::T]| {
        let [sums] = channels::sweep(
            s,
            columns,
            [slopes],
            [],
            [],
            #[inline(always)]
            |[slope], []| ([], [slope]),
        );
        sums
    };
    let sums = sum(&slopes.gates);
    narrow(&sums, &mut gradient[places.input_bias]);
    narrow(&if slopes.recurrent.is_empty() { sums } else { sum(recurrent) }, &mut gradient[places.recurrent_bias]);
    Ok(())
}
