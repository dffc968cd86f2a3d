//! What each kind of cell does to its gates, forward and backward, on a run of units of one item.

use std::array::from_fn;

use mxrs_base::geometry::rnn::Cell;
use mxrs_base::number::{Float, Number};
use num_traits::Float as _;

use crate::simd::{Simd, for_vectors};

/// The most units in a run: the widest panel of any instruction set.
const LONGEST_RUN: usize = 64;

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

/// Calls `formula(inputs, outputs)` on each unit, and stores what it returns in the outputs.
///
/// It works on copies of a constant length, which cannot overlap, so that the compiler vectorises the whole formula.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "constant ranges unroll")]
fn for_units<S: Simd, const IN: usize, const OUT: usize>(
    s: S,
    inputs: [&[S::T]; IN],
    outputs: [&mut [S::T]; OUT],
    formula: impl Fn([S::T; IN], [S::T; OUT]) -> [S::T; OUT],
) {
    let (len, zero) = (outputs[0].len(), S::T::default());
    let (mut read, mut written) = ([[zero; LONGEST_RUN]; IN], [[zero; LONGEST_RUN]; OUT]);
    for index in 0..IN {
        copy(s, &inputs[index][..len], &mut read[index]);
    }
    for index in 0..OUT {
        copy(s, outputs[index], &mut written[index]);
    }
    for unit in 0..S::PANEL {
        let results = formula(from_fn(|index| read[index][unit]), from_fn(|index| written[index][unit]));
        for index in 0..OUT {
            written[index][unit] = results[index];
        }
    }
    for index in 0..OUT {
        copy(s, &written[index][..len], outputs[index]);
    }
}

/// States and gradients fade from step to step, so this zeroes denormals.
#[inline(always)]
fn copy<S: Simd>(s: S, from: &[S::T], to: &mut [S::T]) {
    let least = S::T::min_positive_value();
    for_vectors::<S>(
        from.len(),
        #[inline(always)]
        |start, lanes| s.store(s.flush(s.load(&from[start..][..lanes]), least), &mut to[start..][..lanes]),
    );
}

#[inline(always)]
fn sigmoid_slope<T: Float>(y: T) -> T {
    y * (T::one() - y)
}

#[inline(always)]
fn tanh_slope<T: Float>(y: T) -> T {
    T::one() - y * y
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
    let (low, high, clips_nan) = cell.bounds::<S::T>();
    s.vectorize(
        #[inline(always)]
        || match cell {
            Cell::Relu => for_units(s, [first], [output], |[x], _| [x.at_least(S::T::default())]),
            Cell::Tanh => for_units(
                s,
                [first],
                [output],
                #[inline(always)]
                |[x], _| [x.fast_tanh()],
            ),
            Cell::Lstm(_) => for_units(
                s,
                [carried],
                [first, second, third, fourth, inner, output],
                #[inline(always)]
                |[before], [input, forget, candidate, out, ..]| {
                    let (input, forget, out) = (input.sigmoid(), forget.sigmoid(), out.sigmoid());
                    let candidate = candidate.fast_tanh();
                    let state = (forget * before + input * candidate).at_least(low).at_most(high);
                    let state = if clips_nan & state.is_nan() { low } else { state };
                    [input, forget, candidate, out, state, out * state.fast_tanh()]
                },
            ),
            Cell::Gru => for_units(
                s,
                [carried, inner],
                [first, second, third, output],
                #[inline(always)]
                |[before, recurrent], [reset, update, candidate, _]| {
                    let (reset, update) = (reset.sigmoid(), update.sigmoid());
                    let candidate = (candidate + reset * recurrent).fast_tanh();
                    [reset, update, candidate, candidate + update * (before - candidate)]
                },
            ),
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
    let ((low, high, _), zero) = (cell.bounds::<S::T>(), S::T::default());
    s.vectorize(
        #[inline(always)]
        || match cell {
            Cell::Relu => for_units(s, [head, hidden[1]], [first], |[head, y], _| [if y > zero { head } else { zero }]),
            Cell::Tanh => for_units(s, [head, hidden[1]], [first], |[head, y], _| [head * tanh_slope(y)]),
            Cell::Lstm(_) => for_units(
                s,
                [head, gates[0], gates[1], gates[2], gates[3], inner[0], inner[1]],
                [first, second, third, fourth, carried],
                #[inline(always)]
                |[head, input, forget, candidate, out, before, state], [.., carried]| {
                    let squashed = state.fast_tanh();
                    // One comparison and a factor: with two, the compiler leaves the loop scalar for AVX2.
                    let margin = (state - low).at_most(high - state);
                    let unclipped = if margin > zero { S::T::from_f64(1.0) } else { zero };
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
            Cell::Gru => for_units(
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
