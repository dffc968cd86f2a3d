//! [`Rnn`] as an operator.

use mxrs_cuda::kernels::rnn;

use super::lengths::check_lengths;
use super::rnn_attributes::{MOST_LAYERS, MOST_UNITS, Rnn, RnnMode};
use super::rnn_gradient::RnnGradient;
use crate::kernel::Recurrence;
use crate::op::prelude::*;

impl Rnn {
    pub(super) fn named_ports(&self) -> Ports<'static> {
        Ports::new({
            let all: &[_] = match self.mode {
                RnnMode::Lstm => &["data", "parameters", "state", "state_cell", "sequence_length"],
                _ => &["data", "parameters", "state", "sequence_length"],
            };
            &all[..all.len() - usize::from(!self.use_sequence_length)]
        })
        .with_outputs(
            &["output", "state_output", "statecell_output"][..if self.state_outputs { 1 + self.states() } else { 1 }],
        )
    }
}

impl Operator for Rnn {
    fn name(&self) -> &'static str {
        "RNN"
    }

    fn ports(&self) -> Ports<'_> {
        self.named_ports()
    }

    fn properties(&self) -> Properties {
        Properties { is_random: self.p > 0.0 && self.num_layers > 1, ..Properties::NONE }
    }

    fn check(&self) -> Result<()> {
        for (name, value, most) in [
            ("state_size", self.state_size, MOST_UNITS),
            ("projection_size", self.projection_size.unwrap_or(1), MOST_UNITS),
            ("num_layers", self.num_layers, MOST_LAYERS),
        ] {
            ensure!((1..=most).contains(&value), "its {name} {value} must be from 1 to {most}");
        }
        ensure!((0.0..=1.0).contains(&self.p), "its p {} must be from 0 to 1", self.p);
        let bounds = (self.lstm_state_clip_min, self.lstm_state_clip_max);
        let plain = self.projection_size.is_none() && bounds == (None, None);
        ensure!(plain || self.mode == RnnMode::Lstm, "only an LSTM takes a projection or clips its state");
        match bounds {
            (Some(low), Some(high)) => {
                ensure!(low <= high, "its lstm_state_clip_min {low} must not be above its lstm_state_clip_max {high}")
            }
            (None, None) => {}
            _ => bail!("its lstm_state_clip_min and lstm_state_clip_max must be given together"),
        }
        Ok(())
    }

    fn weight_shapes(&self, data: &Shape) -> Result<Vec<Shape>> {
        let stack = self.stack(data)?;
        let (parameters, lengths) = (Shape::from([stack.parameter_count()]), Shape::from([stack.batch]));
        Ok([parameters].into_iter().chain(self.state_shapes(&stack)).chain([lengths]).collect())
    }

    /// The last states are hidden outputs if they are not wanted. After them comes what the gradient needs.
    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let (stack, dtype) = (self.stack(inputs[0].shape())?, same_float(&inputs[..2])?);
        let others = inputs.iter().zip(self.ports().inputs).skip(1);
        for ((input, name), shape) in others.zip(self.weight_shapes(inputs[0].shape())?) {
            let is_state = name.starts_with("state");
            let is_open = is_state && input.shape()[..] == [shape[0], 0, shape[2]];
            ensure!(is_open || *input.shape() == shape, "its {name} must have shape {shape}, not {}", input.shape());
            if is_state && !is_open {
                same_dtype(&[inputs[0], input])?;
            }
        }
        let output = Shape::from([stack.steps, stack.batch, stack.directions * stack.outputs()]);
        let visible = [output].into_iter().chain(self.state_shapes(&stack)).map(|shape| Spec::new(shape, dtype));
        let computed = dtype.widened();
        Ok(visible.chain(stack.saved_shapes().map(|shape| Spec::new(shape, computed))).collect::<Result<_, _>>()?)
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        with_kernels!(call.dtype(), kernels => self.compute(kernels, false, call))
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        let (stack, visible) = (self.stack(&inputs[0].shape())?, 1 + self.states());
        let lengths = self.given_lengths(inputs);
        lengths.inspect(|lengths| check_lengths(work, "sequence_length", lengths, stack.steps));
        let network = rnn::Network::new(work, stack, inputs, &outputs[visible..], lengths);
        rnn::forward(work, &network, &inputs[2..2 + self.states()], &outputs[..visible]);
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        RnnGradient::of(self, g)
    }

    fn flops(&self, inputs: &[&Spec]) -> f64 {
        self.stack(inputs[0].shape()).map_or(0.0, |stack| stack.flops())
    }

    fn lower(&self, inputs: &[&Spec]) -> Option<Kernel> {
        let stack = self.stack(inputs[0].shape()).ok()?;
        Some(Kernel::Rnn(Recurrence { stack, has_lengths: self.use_sequence_length, shows_states: self.state_outputs }))
    }

    fn variant(&self, variant: Variant) -> Option<Op> {
        match variant {
            Variant::Inference => self.properties().is_random.then(|| self.clone().p(0.0).into()),
            _ => None,
        }
    }
}
