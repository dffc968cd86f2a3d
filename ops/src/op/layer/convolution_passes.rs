//! The kernels' forward and backward-data passes as an operator. Convolution and dense layers share it.

use std::ops::Range;

use super::batch_norm::Folding;
use super::convolution_weights::{Pack, WeightGradient};
use crate::cpu::channels::Channels;
use crate::cpu::conv::{Direction, Finish, Geometry, Method, Operands, TapOrder, Weights, convolve, takes_slabs};
use crate::cpu::layout::Layout;
use crate::cpu::norm::Source;
use crate::cpu::simd::{Isa, with_isa};
use crate::cuda::kernels::convolution;
use crate::op::Gate;
use crate::op::prelude::*;

/// A forward or backward-data pass, on a source, the weights, then any bias, residual and prologue's constants.
#[derive(Clone, Debug)]
pub(super) struct Pass {
    pub(super) geometry: Geometry,
    direction: Direction,
    /// How the weights were packed, if they were.
    packed: Option<Method>,
    bias: bool,
    prologue: Option<Prologue>,
    epilogue: Epilogue,
    /// Whether its output holds a residual to begin with.
    in_place: bool,
    /// Where its channels start among those of a wider input, and of a wider output.
    first_channels: (usize, usize),
    pub(super) shape: Shape,
    /// Whether a plan has made it a convolution of channels-last images. A dense layer's geometry can look the same.
    on_images: bool,
}

impl Pass {
    /// The forward pass on weights as users hold them.
    pub(super) fn forward(geometry: Geometry, bias: bool, shape: Shape) -> Self {
        Self {
            geometry,
            direction: Direction::Forward,
            packed: None,
            bias,
            prologue: None,
            epilogue: Epilogue::default(),
            in_place: false,
            first_channels: (0, 0),
            shape,
            on_images: false,
        }
    }

    /// The backward-data pass, which is also a transposed convolution.
    pub(super) fn backward(geometry: Geometry, bias: bool, shape: Shape) -> Self {
        Self { direction: Direction::Backward, ..Self::forward(geometry, bias, shape) }
    }

    /// The pass as a plan's step on images. It reads NCHW as it is, so no network starts with a transposition.
    pub(super) fn writing_channels_last(mut self, arriving: bool) -> ChannelsLast {
        let layouts = (if arriving { Layout::ChannelsLast } else { Layout::ChannelsFirst }, Layout::ChannelsLast);
        (self.geometry.input_layout, self.geometry.output_layout) =
            if self.direction == Direction::Forward { layouts } else { (layouts.1, layouts.0) };
        self.shape[1..].rotate_left(1);
        ChannelsLast { op: Self { on_images: true, ..self }.into(), images: usize::from(arriving) }
    }

    fn target_layout(&self) -> Layout {
        if self.direction == Direction::Forward { self.geometry.output_layout } else { self.geometry.input_layout }
    }

    fn channel_axis(&self) -> usize {
        if self.target_layout() == Layout::ChannelsLast { self.shape.len() - 1 } else { 1 }
    }

    /// Whether it is a forward pass on packed weights that gives channels-last images.
    fn is_packed_convolution(&self) -> bool {
        self.packed.is_some() && self.on_images && self.direction == Direction::Forward
    }

    /// Whether its kernel minds [`Geometry::gaps`].
    fn takes_gaps(&self) -> bool {
        self.is_packed_convolution() && !self.geometry.filter().is_depthwise()
    }

    fn compute<S: Simd>(&self, s: S, mut call: Call<'_, '_>) -> Result<()> {
        let prologue = self.prologue.map(|prologue| prologue.with(call.input(call.inputs.len() - 1)));
        let operands = Operands {
            source: Source { values: &call.input(0)[self.first_channels.0..], prologue },
            weights: if self.packed.is_some() { Weights::Packed(call.input(1)) } else { Weights::Plain(call.input(1)) },
            bias: self.bias.then(|| call.input(2)),
            finish: Finish {
                in_place: self.in_place,
                ..self.epilogue.finish(|| call.input(2 + usize::from(self.bias)))
            },
        };
        let method = self.packed.unwrap_or_else(|| Method::choose(s, &self.geometry, false));
        let (context, target) = (call.context, &mut call.output()[self.first_channels.1..]);
        convolve(s, context, &self.geometry, (self.direction, method), operands, target)
    }
}

/// The methods of an operator that has a field `no_bias`, and a method `pass(&Shape) -> Result<Pass>` to do its work.
macro_rules! as_pass {
    () => {
        fn input_names(&self) -> &[&'static str] {
            if self.no_bias { &["data", "weight"] } else { &["data", "weight", "bias"] }
        }

        fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
            check_weights(self, inputs)?;
            output(self.pass(inputs[0].shape())?.shape, same_float(inputs)?)
        }

        fn run(&self, call: Call<'_, '_>) -> Result<()> {
            self.pass(call.shape(0))?.run(call)
        }

        fn kernels(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
            work.include(&self.pass(&inputs[0].shape())?, inputs, outputs)
        }

        fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
            self.pass(&g.shape(Input(0)))?.gradient(g)
        }

        fn flops(&self, inputs: &[&Spec]) -> f64 {
            self.pass(inputs[0].shape()).map_or(0.0, |pass| pass.flops(inputs))
        }

        fn without_bias(&self, inputs: &[&Spec]) -> Option<(Op, usize)> {
            self.pass(inputs[0].shape()).ok()?.without_bias(inputs)
        }

        fn prepacked(&self, inputs: &[&Spec], norm: Option<&Op>) -> Option<Prepacked> {
            self.pass(inputs[0].shape()).ok()?.prepacked(inputs, norm)
        }
    };
}

pub(super) use as_pass;

impl Attributes for Pass {}

impl Operator for Pass {
    fn name(&self) -> &'static str {
        match self.direction {
            Direction::Forward => "_mxrs_convolution",
            Direction::Backward => "_mxrs_convolution_data_gradient",
        }
    }

    fn input_names(&self) -> &[&'static str] {
        &["data", "weight"]
    }

    fn input_count(&self) -> usize {
        2 + usize::from(self.bias) + usize::from(self.epilogue.residual) + usize::from(self.prologue.is_some())
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        output(&self.shape, inputs[0].dtype())
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        with_simd!(call.dtype(), s => self.compute(s, call))
    }

    fn kernels(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        let (source, weights, target) = (&inputs[0], &inputs[1], &outputs[0]);
        match self.direction {
            Direction::Forward => {
                convolution::convolve(work, &self.geometry, convolution::Pass::Output, [source, weights, target])
            }
            Direction::Backward => {
                convolution::convolve(work, &self.geometry, convolution::Pass::Input, [target, weights, source])
            }
        }
        if self.bias || self.epilogue != Epilogue::default() {
            let channels = Channels::around(&self.shape, self.channel_axis());
            let (y, residual) = (
                target.by_channel(channels),
                self.epilogue.residual.then(|| inputs[inputs.len() - 1].by_channel(channels)),
            );
            let map =
                Map::over(&y).update("y", &y).read_or("bias", self.bias.then(|| inputs[2].per_channel()).as_ref(), 0.0);
            let (map, code) = self.epilogue.ending(map, "y + bias", residual.as_ref());
            map.run(work, &code);
        }
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        ensure!(self.packed.is_none() && self.prologue.is_none() && !self.in_place, "it has no gradient");
        let head =
            if self.epilogue.clamp.is_some() { g.apply(Gate::Positive, &[Head(0), Output(0)])? } else { Head(0) };
        let (direction, ends) = match self.direction {
            Direction::Forward => (Direction::Backward, [Input(0), head]),
            Direction::Backward => (Direction::Forward, [head, Input(0)]),
        };
        let (geometry, on_images) = (self.geometry, self.on_images);
        let back = Self { direction, on_images, ..Self::forward(geometry, false, g.shape(Input(0))) };
        let weight =
            g.apply(WeightGradient { geometry, on_images, prologue: None, shape: g.shape(Input(1)) }, &ends)?;
        let mut gradients = vec![None, Some(weight)];
        if self.bias {
            let sum = g.sum(head, (0..self.shape.len()).filter(|&axis| axis != self.channel_axis()))?;
            gradients.push(Some(g.reshape(sum, g.shape(Input(2)))?));
        }
        // Last, so that an addition that follows can be fused without holding the head any longer.
        gradients[0] = Some(g.apply(back, &[head, Input(1)])?);
        gradients.extend(self.epilogue.residual.then_some(Some(head)));
        Ok(gradients)
    }

    fn flops(&self, _: &[&Spec]) -> f64 {
        self.geometry.flops()
    }

    fn without_bias(&self, _: &[&Spec]) -> Option<(Op, usize)> {
        let is_last = self.bias && self.input_count() == 3 && self.epilogue == Epilogue::default();
        is_last.then(|| (Self { bias: false, ..self.clone() }.into(), self.channel_axis()))
    }

    fn with_stage(&self, stage: Stage, differentiable: bool) -> Option<Op> {
        let layout = self.target_layout();
        let epilogue =
            self.epilogue.then(stage).filter(|_| layout == Layout::ChannelsLast && self.prologue.is_none())?;
        let possible = !(epilogue.residual && self.geometry.filter().is_depthwise());
        (possible && (!differentiable || epilogue.output_gates())).then(|| Self { epilogue, ..self.clone() }.into())
    }

    fn prepacked(&self, inputs: &[&Spec], norm: Option<&Op>) -> Option<Prepacked> {
        let backward = (self.direction == Direction::Backward).then(|| TapOrder::of(&self.geometry));
        let plain = self.packed.is_none()
            && self.epilogue == Epilogue::default()
            && (backward.is_none() || self.geometry.depth.is_none());
        let channels_last = self.target_layout() == Layout::ChannelsLast;
        let folding = match norm {
            Some(norm) => Some(Folding::of(norm, self.shape.len()).filter(|_| channels_last)?),
            None => None,
        };
        let method = with_isa!(Isa::current().ok()?, s => Method::choose(s, &self.geometry, true));
        (plain && inputs[0].dtype() == DType::F32).then(|| Prepacked {
            pack: Pack { filter: self.geometry.filter(), method: method.packing(), bias: self.bias, folding, backward }
                .into(),
            run: Self { packed: Some(method), bias: true, ..self.clone() }.into(),
            is_leaner_whole: self.direction == Direction::Forward && takes_slabs(&self.geometry),
        })
    }

    fn with_prologue(&self, prologue: Prologue) -> Option<Op> {
        let fits = self.direction == Direction::Forward && self.geometry.input_layout == Layout::ChannelsLast;
        (fits && self.on_images && self.prologue.is_none())
            .then(|| Self { prologue: Some(prologue), ..self.clone() }.into())
    }

    fn overwriting(&self) -> Option<(Op, usize)> {
        let pass = Self { in_place: true, epilogue: Epilogue { residual: false, ..self.epilogue }, ..self.clone() };
        self.epilogue.residual.then(|| (pass.into(), 2 + usize::from(self.bias)))
    }

    fn writing_among(&self, place: Among) -> Option<Op> {
        let mut pass = Some(self.clone()).filter(|_| self.takes_gaps() && !self.epilogue.residual)?;
        (pass.first_channels.1, pass.geometry.gaps.1) = (place.first, place.total - self.geometry.filters);
        pass.shape[3] = place.total;
        Some(pass.into())
    }

    fn reading_among(&self, place: Among) -> Option<Op> {
        let mut pass =
            Some(self.clone()).filter(|_| self.takes_gaps() && self.geometry.input_layout == Layout::ChannelsLast)?;
        (pass.first_channels.0, pass.geometry.gaps.0) = (place.first, place.total - self.geometry.channels);
        Some(pass.into())
    }

    /// Winograd's weights are too large to stay in the cache beside a band.
    fn banded(&self, _: &[&Spec], rows: &Range<usize>) -> Option<Banded> {
        let is_direct = self.is_packed_convolution() && self.packed == Some(Method::Direct);
        let (height, reads) = self.geometry.height.part(rows).filter(|_| is_direct)?;
        let mut pass = Self { geometry: Geometry { batch: 1, height, ..self.geometry }, ..self.clone() };
        (pass.shape[0], pass.shape[1]) = (1, rows.len());
        Some(Banded { op: pass.into(), reads, planar: self.geometry.input_layout == Layout::ChannelsFirst })
    }
}
