use mxrs_base::geometry::rnn::SAVED;
use mxrs_cpu::sequence::rnn::{Given, Gradients};
use mxrs_cuda::kernels::rnn;

use super::rnn_attributes::Rnn;
use crate::op::prelude::*;

/// The gradients of an [`Rnn`]'s data, parameters and states.
///
/// It takes the data, the parameters, the saved arrays, the head of each visible output, and any lengths.
#[derive(Debug)]
pub(super) struct RnnGradient {
    rnn: Rnn,
    /// Otherwise nothing reads the first output.
    wants_data: bool,
}

const FIRST_HEAD: usize = 2 + SAVED;

impl RnnGradient {
    pub(super) fn of(rnn: &Rnn, g: &mut Rule<'_>) -> Result<Slots> {
        let (saved, heads) = ((1 + rnn.states()..).take(SAVED).map(Output), (0..rnn.ports().output_count).map(Head));
        let lengths = (2 + rnn.states()..rnn.ports().input_count).map(Input);
        let operands: Vec<_> = [Input(0), Input(1)].into_iter().chain(saved).chain(heads).chain(lengths).collect();
        let gradients = g.apply_many(Self { rnn: rnn.clone(), wants_data: g.wants(0) }, &operands)?;
        // A state that only stands for zeros has nothing to take a gradient.
        Ok(gradients.into_iter().zip(g.inputs()).map(|(slot, input)| (input.size() > 0).then_some(slot)).collect())
    }

    fn compute<T: Float>(&self, kernels: &dyn Kernels<T>, mut call: Call<'_, '_>) -> Result<()> {
        let (context, stack) = (call.context, self.rnn.stack(call.shape(0))?);
        let lengths = &self.rnn.lengths(&stack, &call, self.ports().input_count - 1)?;
        let given = Given { data: call.input(0), parameters: call.input(1), is_packed: false, lengths };
        let saved = std::array::from_fn(|index| call.input(2 + index));
        let heads: Vec<&[T]> = (0..self.rnn.ports().output_count).map(|index| call.input(FIRST_HEAD + index)).collect();
        let [data, parameters, mut states @ ..] = call.outputs::<T, 4>();
        for (index, state) in states.iter_mut().enumerate() {
            match heads.get(1 + index) {
                Some(head) => state.copy_from_slice(head),
                None => state.fill(T::default()),
            }
        }
        let data = if self.wants_data { data } else { &mut [] };
        kernels.rnn_backward(context, &stack, (given, saved), heads[0], Gradients { data, parameters, states })
    }
}

impl Attributes for RnnGradient {}

impl Operator for RnnGradient {
    fn name(&self) -> &'static str {
        "_mxrs_rnn_gradient"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data"]).with_input_count(
            FIRST_HEAD + self.rnn.ports().output_count + self.rnn.ports().input_count - (2 + self.rnn.states()),
        )
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let stack = self.rnn.stack(inputs[0].shape())?;
        let shapes = inputs[..2].iter().map(|input| input.shape().clone()).chain(self.rnn.state_shapes(&stack));
        Ok(shapes.map(|shape| Spec::new(shape, inputs[0].dtype())).collect::<Result<_, _>>()?)
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        with_kernels!(call.dtype(), kernels => self.compute(kernels, call))
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        let (stack, lengths) = (self.rnn.stack(&inputs[0].shape())?, self.rnn.given_lengths(inputs));
        let network = rnn::Network::new(work, stack, inputs, &inputs[2..], lengths);
        rnn::backward(work, &network, &inputs[FIRST_HEAD..][..self.rnn.ports().output_count], outputs);
        Ok(())
    }

    fn flops(&self, inputs: &[&Spec]) -> f64 {
        2.0 * self.rnn.flops(inputs)
    }
}
