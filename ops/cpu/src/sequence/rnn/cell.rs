//! What each kind of cell does to its gates, forward and backward, on a run of units of one item.

use mxrs_base::geometry::rnn::Cell;
use num_traits::Float as _;

use crate::simd::{Simd, Vector, map_vectors, with_abreast};

/// One run of each gate. Gates that the cell lacks are empty.
pub(super) type Gates<R> = [R; 4];

/// The runs of units that a step's backward pass reads.
pub(super) struct Seen<'a, T> {
    pub(super) gates: Gates<&'a [T]>,
    /// Each of these is before the step, and after it.
    pub(super) hidden: [&'a [T]; 2],
    pub(super) inner: [&'a [T]; 2],
    /// The gradient of what the step gave.
    pub(super) head: &'a [T],
}

/// [`map_vectors`] that zeroes denormals, since states and gradients fade from step to step.
#[inline(always)]
fn for_units<S: Simd, const N: usize, const IN: usize, const OUT: usize>(
    s: S,
    inputs: [&[S::T]; IN],
    outputs: [&mut [S::T]; OUT],
    formula: impl Fn([Vector<S, N>; IN], [Vector<S, N>; OUT]) -> [Vector<S, N>; OUT],
) {
    map_vectors(
        s,
        inputs,
        outputs,
        #[inline(always)]
        |read, held| {
            let mut results = formula(read, held);
            for result in &mut results {
                for vector in &mut result.1 {
                    *vector = s.flush(*vector, S::T::min_positive_value());
                }
            }
            results
        },
    );
}

#[inline(always)]
fn sigmoid_slope<S: Simd, const N: usize>(y: Vector<S, N>) -> Vector<S, N> {
    y * (y.all(1.0) - y)
}

#[inline(always)]
fn tanh_slope<S: Simd, const N: usize>(y: Vector<S, N>) -> Vector<S, N> {
    y.all(1.0) - y * y
}

/// Activates the gates in place, and gives the `output`. `carried` is the cell state of an LSTM from the step
/// before, or the hidden state of a GRU.
pub(super) fn forward<S: Simd>(
    s: S,
    cell: Cell,
    [first, second, third, fourth]: Gates<&mut [S::T]>,
    carried: &[S::T],
    (inner, output): (&mut [S::T], &mut [S::T]),
) {
    let (low, high, clips_nan) = cell.bounds::<f64>();
    s.vectorize(
        #[inline(always)]
        || {
            with_abreast!(2, N => match cell {
                Cell::Relu => for_units::<S, N, _, _>(
                    s,
                    [first],
                    [output],
                    #[inline(always)]
                    |[x], _| [x.at_least(x.all(0.0))],
                ),
                Cell::Tanh => for_units::<S, N, _, _>(
                    s,
                    [first],
                    [output],
                    #[inline(always)]
                    |[x], _| [x.tanh()],
                ),
                Cell::Lstm(_) => for_units::<S, N, _, _>(
                    s,
                    [carried],
                    [first, second, third, fourth, inner, output],
                    #[inline(always)]
                    |[before], [input, forget, candidate, out, ..]| {
                        let (input, forget, out) = (input.sigmoid(), forget.sigmoid(), out.sigmoid());
                        let candidate = candidate.tanh();
                        let (low, high) = (before.all(low), before.all(high));
                        let state = forget.mul_add(before, input * candidate).at_least(low).at_most(high);
                        let state = if clips_nan { state.or(low) } else { state };
                        [input, forget, candidate, out, state, out * state.tanh()]
                    },
                ),
                Cell::Gru => for_units::<S, N, _, _>(
                    s,
                    [carried, inner],
                    [first, second, third, output],
                    #[inline(always)]
                    |[before, recurrent], [reset, update, candidate, _]| {
                        let (reset, update) = (reset.sigmoid(), update.sigmoid());
                        let candidate = (candidate + reset * recurrent).tanh();
                        [reset, update, candidate, candidate + update * (before - candidate)]
                    },
                ),
            })
        },
    );
}

/// Gives the gradients of the gates before their activation. A GRU's fourth is that of its inner value.
///
/// `carried` is the gradient of what [`forward`](Cell::forward) calls so. An LSTM takes it back over the step, and a
/// GRU sets it.
pub(super) fn backward<S: Simd>(
    s: S,
    cell: Cell,
    Seen { gates, hidden, inner, head }: Seen<'_, S::T>,
    [first, second, third, fourth]: Gates<&mut [S::T]>,
    carried: &mut [S::T],
) {
    let (low, high, _) = cell.bounds::<f64>();
    s.vectorize(
        #[inline(always)]
        || match cell {
            Cell::Relu => for_units::<S, 1, _, _>(
                s,
                [head, hidden[1]],
                [first],
                #[inline(always)]
                |[head, y], _| [y.if_positive(head, y.all(0.0))],
            ),
            Cell::Tanh => for_units::<S, 1, _, _>(
                s,
                [head, hidden[1]],
                [first],
                #[inline(always)]
                |[head, y], _| [head * tanh_slope(y)],
            ),
            Cell::Lstm(_) => for_units::<S, 1, _, _>(
                s,
                [head, gates[0], gates[1], gates[2], gates[3], inner[0], inner[1]],
                [first, second, third, fourth, carried],
                #[inline(always)]
                |[head, input, forget, candidate, out, before, state], [.., carried]| {
                    let squashed = state.tanh();
                    let margin = (state - state.all(low)).at_most(state.all(high) - state);
                    let unclipped = margin.if_positive(state.all(1.0), state.all(0.0));
                    let total = unclipped * (carried + head * out * tanh_slope(squashed));
                    [
                        total * candidate * sigmoid_slope(input),
                        total * before * sigmoid_slope(forget),
                        total * input * tanh_slope(candidate),
                        head * squashed * sigmoid_slope(out),
                        total * forget,
                    ]
                },
            ),
            Cell::Gru => for_units::<S, 1, _, _>(
                s,
                [head, gates[0], gates[1], gates[2], hidden[0], inner[1]],
                [first, second, third, fourth, carried],
                #[inline(always)]
                |[head, reset, update, candidate, before, recurrent], _| {
                    let sum = (head - head * update) * tanh_slope(candidate);
                    [
                        sum * recurrent * sigmoid_slope(reset),
                        head * (before - candidate) * sigmoid_slope(update),
                        sum,
                        sum * reset,
                        head * update,
                    ]
                },
            ),
        },
    );
}
