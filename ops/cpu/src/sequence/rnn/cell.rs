//! What each kind of cell does to its gates, forward and backward, on a block of units and items.

use mxrs_base::geometry::rnn::Cell;

use super::blocks::{Size, Source, Target, map_blocks};
use crate::simd::{Simd, Vector, with_abreast};

/// A block of each gate. Those that the cell lacks are not used.
pub(super) type Gates<R> = [R; 4];

/// The blocks that a step's backward pass reads.
pub(super) struct Seen<'a, T> {
    pub(super) gates: Gates<Source<'a, T>>,
    /// Each of these is before the step, and after it.
    pub(super) hidden: [Source<'a, T>; 2],
    pub(super) inner: [Source<'a, T>; 2],
    /// The gradient of what the step gave.
    pub(super) head: Source<'a, T>,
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
///
/// # Safety
/// As for [`map_blocks`].
pub(super) unsafe fn forward<S: Simd>(
    s: S,
    (cell, size): (Cell, Size),
    [first, second, third, fourth]: Gates<Target<'_, S::T>>,
    carried: Source<'_, S::T>,
    (inner, output): (Target<'_, S::T>, Target<'_, S::T>),
) {
    let (low, high, clips_nan) = cell.bounds::<f64>();
    s.vectorize(
        #[inline(always)]
        // SAFETY: the caller's promise.
        || unsafe {
            match cell {
                Cell::Relu => map_blocks::<S, 1, _, _>(
                    s,
                    size,
                    [first.read()],
                    [output],
                    #[inline(always)]
                    |[x], _| [x.at_least(x.all(0.0))],
                ),
                Cell::Tanh => map_blocks::<S, 4, _, _>(
                    s,
                    size,
                    [first.read()],
                    [output],
                    #[inline(always)]
                    |[x], _| [x.tanh()],
                ),
                Cell::Lstm(_) => with_abreast!(1, N => map_blocks::<S, N, _, _>(
                    s,
                    size,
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
                )),
                Cell::Gru => {
                    with_abreast!(2, N => map_blocks::<S, N, _, _>(
                        s,
                        size,
                        [],
                        [first, second],
                        #[inline(always)]
                        |[], [reset, update]| [reset.sigmoid(), update.sigmoid()],
                    ));
                    // A pass of its own keeps the chain of steps that wait for each other short.
                    map_blocks::<S, 4, _, _>(
                        s,
                        size,
                        [carried, inner.read(), first.read(), second.read()],
                        [third, output],
                        #[inline(always)]
                        |[before, recurrent, reset, update], [candidate, _]| {
                            let candidate = (candidate + reset * recurrent).tanh();
                            [candidate, candidate + update * (before - candidate)]
                        },
                    );
                }
            }
        },
    );
}

/// Gives the gradients of the gates before their activation, and for a GRU those of its `recurrent` product.
///
/// `carried` is the gradient of what [`forward`] calls so. An LSTM takes it back over the step, and a GRU sets it.
///
/// # Safety
/// As for [`map_blocks`].
pub(super) unsafe fn backward<S: Simd>(
    s: S,
    (cell, size): (Cell, Size),
    Seen { gates, hidden, inner, head }: Seen<'_, S::T>,
    [[first, second, third, fourth], recurrent]: [Gates<Target<'_, S::T>>; 2],
    carried: Target<'_, S::T>,
) {
    let (low, high, _) = cell.bounds::<f64>();
    s.vectorize(
        #[inline(always)]
        // SAFETY: the caller's promise.
        || unsafe {
            match cell {
                Cell::Relu => map_blocks::<S, 1, _, _>(
                    s,
                    size,
                    [head, hidden[1]],
                    [first],
                    #[inline(always)]
                    |[head, y], _| [y.if_positive(head, y.all(0.0))],
                ),
                Cell::Tanh => map_blocks::<S, 1, _, _>(
                    s,
                    size,
                    [head, hidden[1]],
                    [first],
                    #[inline(always)]
                    |[head, y], _| [head * tanh_slope(y)],
                ),
                Cell::Lstm(_) => map_blocks::<S, 1, _, _>(
                    s,
                    size,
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
                Cell::Gru => map_blocks::<S, 1, _, _>(
                    s,
                    size,
                    [head, gates[0], gates[1], gates[2], hidden[0], inner[1]],
                    [first, second, third, recurrent[0], recurrent[1], recurrent[2], carried],
                    #[inline(always)]
                    |[head, reset, update, candidate, before, recurrent], _| {
                        let sum = (head - head * update) * tanh_slope(candidate);
                        let (of_reset, of_update) = (
                            sum * recurrent * sigmoid_slope(reset),
                            head * (before - candidate) * sigmoid_slope(update),
                        );
                        [of_reset, of_update, sum, of_reset, of_update, sum * reset, head * update]
                    },
                ),
            }
        },
    );
}

/// Moves the gradient of the hidden `state` to the `head`, and adds that of the output.
///
/// # Safety
/// As for [`map_blocks`].
pub(super) unsafe fn gather_head<S: Simd>(
    s: S,
    size: Size,
    dy: Source<'_, S::T>,
    [head, state]: [Target<'_, S::T>; 2],
) {
    s.vectorize(
        #[inline(always)]
        // SAFETY: the caller's promise.
        || unsafe {
            map_blocks::<S, 1, _, _>(
                s,
                size,
                [dy],
                [head, state],
                #[inline(always)]
                |[dy], [_, state]| [state + dy, dy.all(0.0)],
            )
        },
    );
}
