//! Recurrent layers whose parameters are packed once.

use mxrs_base::geometry::rnn::{Cell, Stack};

use super::rnn_attributes::{Rnn, RnnMode};
use crate::kernel::{PackRecurrence, Recurrence};
use crate::op::prelude::*;

impl Recurrence {
    /// The operator that it was lowered from.
    fn layers(&self) -> Rnn {
        let Stack { cell, units, layers, directions, projection, dropout, .. } = self.stack;
        let (mode, clip) = match cell {
            Cell::Relu => (RnnMode::RnnRelu, None),
            Cell::Tanh => (RnnMode::RnnTanh, None),
            Cell::Lstm(clip) => (RnnMode::Lstm, clip),
            Cell::Gru => (RnnMode::Gru, None),
        };
        Rnn {
            bidirectional: directions == 2,
            p: dropout,
            state_outputs: self.shows_states,
            projection_size: projection,
            lstm_state_clip_min: clip.map(|clip| clip.low),
            lstm_state_clip_max: clip.map(|clip| clip.high),
            lstm_state_clip_nan: clip.is_some_and(|clip| clip.nan),
            use_sequence_length: self.has_lengths,
            ..Rnn::new(mode, units, layers)
        }
    }
}

impl Attributes for Recurrence {}

impl Operator for Recurrence {
    fn name(&self) -> &'static str {
        "_mxrs_recurrence"
    }

    fn ports(&self) -> Ports<'_> {
        self.layers().named_ports()
    }

    fn properties(&self) -> Properties {
        self.layers().properties()
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let parameters = Spec::new([self.stack.parameter_count()], DType::F32)?;
        self.layers().infer(&[&[inputs[0], &parameters], &inputs[2..]].concat())
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        self.layers().compute(mxrs_cpu::for_f32()?, true, call)
    }

    fn flops(&self, _: &[&Spec]) -> f64 {
        self.stack.flops()
    }
}

impl Attributes for PackRecurrence {
    fn equals(&self, other: &dyn std::any::Any) -> bool {
        same_fields(self, other)
    }
}

impl Operator for PackRecurrence {
    fn name(&self) -> &'static str {
        "_mxrs_pack_recurrence"
    }

    fn infer(&self, _: &[&Spec]) -> Result<Specs> {
        output([mxrs_cpu::for_f32()?.packed_rnn_len(&self.0)], DType::F32)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        mxrs_cpu::for_f32()?.pack_rnn(call.context, &self.0, call.input(0), call.output())
    }
}
