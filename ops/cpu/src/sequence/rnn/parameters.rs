//! The parameters as the forward pass reads them, sweep by sweep.

use mxrs_base::Result;
use mxrs_base::geometry::rnn::{Cell, Stack, Sweep};
use mxrs_base::geometry::{Direction, Geometry};
use mxrs_storage::Context;

use super::packed::Packed;
use crate::conv::{self, Filter, Method};
use crate::simd::{MAX_LANES, Simd};

pub(super) struct Parameters<'a, S: Simd> {
    pub(super) input: &'a [S::T],
    pub(super) recurrent: Packed<'a, S>,
    pub(super) projection: Option<Packed<'a, S>>,
    /// Both biases, but for a GRU's candidate only the input's.
    pub(super) bias: &'a [S::T],
    pub(super) recurrent_bias: &'a [S::T],
}

/// The product of a layer's input at all steps.
pub(super) fn input_product(stack: &Stack, sweep: Sweep) -> Geometry {
    Geometry::dense(stack.rows(), stack.inputs_of(sweep.layer), stack.gate_width())
}

/// The gates, columns and depth of the recurrent weights and of the projection.
fn shapes(stack: &Stack) -> [[usize; 3]; 2] {
    [[stack.cell.gates(), stack.units, stack.outputs()], [1, stack.projection.unwrap_or(0), stack.units]]
}

/// Of a sweep's parts, in the order of the fields. Each starts at a whole vector.
fn lengths<S: Simd>(stack: &Stack, sweep: Sweep) -> [usize; 5] {
    let input = Filter::of(&input_product(stack, sweep)).packed_len::<S>(Direction::Forward);
    let ([recurrent, projection], width) = (shapes(stack).map(Packed::<S>::len), stack.gate_width());
    [input, recurrent, projection, width, width].map(|len| len.next_multiple_of(MAX_LANES))
}

pub(super) fn sweep_len<S: Simd>(stack: &Stack, sweep: Sweep) -> usize {
    lengths::<S>(stack, sweep).iter().sum()
}

fn sweeps(stack: &Stack) -> impl Iterator<Item = Sweep> {
    (0..stack.layers).flat_map(|layer| stack.sweeps_of(layer))
}

pub(crate) fn packed_len<S: Simd>(stack: &Stack) -> usize {
    sweeps(stack).map(|sweep| sweep_len::<S>(stack, sweep)).fold(0, usize::saturating_add)
}

pub(crate) fn pack<S: Simd>(
    s: S,
    context: Context,
    stack: &Stack,
    parameters: &[S::T],
    mut packed: &mut [S::T],
) -> Result<()> {
    sweeps(stack).try_for_each(|sweep| {
        let own = packed.split_off_mut(..sweep_len::<S>(stack, sweep)).unwrap_or_default();
        pack_sweep(s, context, (stack, sweep), parameters, own)
    })
}

pub(super) fn pack_sweep<S: Simd>(
    s: S,
    context: Context,
    (stack, sweep): (&Stack, Sweep),
    parameters: &[S::T],
    mut packed: &mut [S::T],
) -> Result<()> {
    let [input, recurrent, projection, bias, recurrent_bias] =
        lengths::<S>(stack, sweep).map(|len| packed.split_off_mut(..len).unwrap_or_default());
    let (places, filter, width) = (stack.places(sweep), Filter::of(&input_product(stack, sweep)), stack.gate_width());
    conv::pack(s, context, (&filter, Method::Direct), (&parameters[places.input_weight], None), input)?;
    let [of_recurrent, of_projection] = shapes(stack);
    Packed::forward(s, &parameters[places.recurrent_weight], of_recurrent, recurrent);
    Packed::forward(s, &parameters[places.projection_weight], of_projection, projection);
    bias[..width].copy_from_slice(&parameters[places.input_bias]);
    recurrent_bias[..width].copy_from_slice(&parameters[places.recurrent_bias]);
    let summed = if stack.cell == Cell::Gru { 2 * stack.units } else { width };
    bias[..summed].iter_mut().zip(&*recurrent_bias).for_each(|(sum, &other)| *sum = *sum + other);
    Ok(())
}

impl<'a, S: Simd> Parameters<'a, S> {
    pub(super) fn new(s: S, (stack, sweep): (&Stack, Sweep), mut packed: &'a [S::T]) -> Self {
        let [input, recurrent, projection, bias, recurrent_bias] =
            lengths::<S>(stack, sweep).map(|len| packed.split_off(..len).unwrap_or_default());
        let [of_recurrent, of_projection] = shapes(stack);
        let projection = stack.projection.map(|_| Packed::new(s, of_projection, projection));
        Self { input, recurrent: Packed::new(s, of_recurrent, recurrent), projection, bias, recurrent_bias }
    }
}
