use super::batch_norm_gradient::BatchNormGradient;
use crate::attributes::Unread;
use crate::cpu::channels::Channels;
use crate::cpu::norm::{Constants, moments};
use crate::cpu::simd::{Isa, with_isa};
use crate::cuda::kernels::batch_norm;
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["_contrib_SyncBatchNorm"], BatchNorm::parse_synchronised);
    registry.add(&["BatchNorm", "BatchNorm_v1", "CuDNNBatchNorm"], BatchNorm::parse);
}

attributes! {
    /// `BatchNorm`, on the inputs `data`, `gamma`, `beta`, `moving_mean` and `moving_var`.
    ///
    /// In training it normalises by the batch's statistics, and moves the last two inputs towards them.
    BatchNorm {
        optional {
            /// Added to the variance. The default is 0.001.
            eps: f64 = 1e-3,
            /// The share of the moving statistics that a step keeps. The default is 0.9.
            momentum: f64 = 0.9,
            /// Takes gamma to be one. The default is true.
            fix_gamma: bool = true,
            /// Uses the moving statistics in training too.
            use_global_stats: bool = false,
            /// Also gives the mean and, as MXNet does, the reciprocal of the deviation. They pass no gradient back.
            output_mean_var: bool = false,
            /// The channels' axis. The default is 1.
            axis: isize = 1,
        }
        ignored { "cudnn_off", "min_calib_range", "max_calib_range" }
        inner { epilogue: Epilogue }
    }
}

/// A normalisation by moving statistics, which can be folded into the layer before it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Folding {
    eps: f64,
    fix_gamma: bool,
}

impl Folding {
    /// `norm`, if it works by moving statistics on the last axis of an array with `rank` axes.
    pub(super) fn of(norm: &Op, rank: usize) -> Option<Self> {
        norm.downcast::<BatchNorm>()?.folding(rank)
    }

    /// Moves `bias` through the normalisation, and returns the factor for each channel's weights.
    pub(super) fn fold<T: Float>(&self, [gamma, beta, mean, variance]: [&[T]; 4], bias: &mut [T]) -> Vec<T> {
        let fold = |(channel, bias): (usize, &mut T)| {
            let gamma = if self.fix_gamma { 1.0 } else { gamma[channel].as_f64() };
            let scale = gamma / (variance[channel].as_f64() + self.eps).sqrt();
            *bias = T::from_f64((bias.as_f64() - mean[channel].as_f64()) * scale + beta[channel].as_f64());
            T::from_f64(scale)
        };
        bias.iter_mut().enumerate().map(fold).collect()
    }
}

impl BatchNorm {
    /// `_contrib_SyncBatchNorm`. A batch is on one device, so there is nothing to synchronise.
    pub(super) fn parse_synchronised(unread: &mut Unread<'_>) -> Result<Self> {
        unread.ignore(&["key", "ndev"]);
        let norm = Self::parse(unread)?;
        // Its third output would be the variance itself.
        ensure!(!norm.output_mean_var, "its output_mean_var is not supported");
        Ok(norm)
    }

    fn folding(&self, rank: usize) -> Option<Folding> {
        let plain = self.use_global_stats && !self.output_mean_var && self.epilogue == Epilogue::default();
        (plain && self.is_last_axis(rank)).then_some(Folding { eps: self.eps, fix_gamma: self.fix_gamma })
    }

    fn is_last_axis(&self, rank: usize) -> bool {
        self.axis == -1 || self.axis + 1 == rank as isize
    }

    pub(super) fn channels(&self, shape: &Shape) -> Result<Channels> {
        Ok(Channels::around(shape, axis_of(self.axis, shape)?))
    }

    /// `vectors` are beta, the mean and the reciprocal of the deviation.
    pub(super) fn constants<T: Float>(&self, gamma: &[T], vectors: [&[T]; 3]) -> Constants<T> {
        Constants::new((!self.fix_gamma).then_some(gamma), vectors)
    }

    /// `vectors` are gamma, beta, the mean and the reciprocal of the deviation.
    pub(super) fn on_gpu<'a>(
        &self,
        x: &'a Tensor,
        [gamma, beta, mean, inverse]: [&'a Tensor; 4],
    ) -> Result<batch_norm::Affine<'a>> {
        let (channels, gamma) = (self.channels(&x.shape())?, (!self.fix_gamma).then_some(gamma));
        Ok(batch_norm::Affine { channels, x, gamma, beta, mean, inverse, epilogue: self.epilogue })
    }

    fn forward<S: Simd>(&self, s: S, channels: Channels, mut call: Call<'_, '_>) {
        let (x, finish) = (call.input(0), self.epilogue.finish(|| call.input(3)));
        self.statistics(s, channels, &mut call).along(channels).forward(s, x, finish, call.output());
    }

    /// Fills every output but the first.
    fn statistics<S: Simd>(&self, s: S, channels: Channels, call: &mut Call<'_, '_>) -> Constants<S::T> {
        let [x, gamma, beta] = [0, 1, 2].map(|index| call.input::<S::T>(index));
        let wide = |from_end: usize| call.input::<S::T>(call.inputs.len() - from_end).iter().map(|x| x.as_f64());
        let inverse = |variance: f64| (variance + self.eps).sqrt().recip();
        let (means, inverses): (Vec<_>, Vec<_>) = if self.use_global_stats {
            (wide(2).collect(), wide(1).map(inverse).collect())
        } else if x.is_empty() {
            // An empty batch has no statistics to move towards.
            (vec![0.0; channels.count], vec![1.0; channels.count])
        } else {
            let (means, deviations) = moments(s, channels, x);
            let [_, _, _, moving_mean, moving_variance] = call.outputs::<S::T, 5>();
            let variances = deviations.iter().map(|deviation| deviation * deviation);
            for (moving, batch) in
                moving_mean.iter_mut().chain(moving_variance).zip(means.iter().copied().chain(variances))
            {
                // An infinite variance would never come back.
                let moved = moving.as_f64() * self.momentum + batch * (1.0 - self.momentum);
                *moving = S::T::from_f64(moved).at_most(num_traits::Float::max_value());
            }
            let inverse = |&it: &f64| if (it * it).is_finite() { inverse(it * it) } else { it.recip() };
            (means, deviations.iter().map(inverse).collect())
        };
        let [_, mean, inverse_deviation] = call.outputs::<S::T, 3>();
        narrow(&means, mean);
        narrow(&inverses, inverse_deviation);
        self.constants(gamma, [beta, mean, inverse_deviation])
    }
}

impl Operator for BatchNorm {
    fn name(&self) -> &'static str {
        "BatchNorm"
    }

    fn input_names(&self) -> &[&'static str] {
        if self.epilogue.residual {
            &["data", "gamma", "beta", "residual", "moving_mean", "moving_var"]
        } else {
            &["data", "gamma", "beta", "moving_mean", "moving_var"]
        }
    }

    fn state_count(&self) -> usize {
        2
    }

    fn updated_count(&self) -> usize {
        if self.use_global_stats { 0 } else { 2 }
    }

    fn output_names(&self) -> &[&'static str] {
        if self.output_mean_var { &["output", "mean", "var"] } else { &["output"] }
    }

    fn weight_shapes(&self, data: &Shape) -> Result<Vec<Shape>> {
        let mut shapes = vec![Shape::from([self.channels(data)?.count]); 4];
        if self.epilogue.residual {
            shapes.insert(2, data.clone());
        }
        Ok(shapes)
    }

    fn weight_dtype(&self, data: DType) -> DType {
        if data == DType::F16 { DType::F32 } else { data }
    }

    /// The statistics that were used are outputs, so the gradient is right in either mode.
    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        check_weights(self, inputs)?;
        let residual = if self.epilogue.residual { inputs[3] } else { inputs[0] };
        let statistics = Spec::new(inputs[1].shape(), self.weight_dtype(same_float(&[inputs[0], residual])?))?;
        let weights = [1, 2, inputs.len() - 2, inputs.len() - 1].map(|index| inputs[index]);
        if same_float(&weights)? != statistics.dtype() {
            same_dtype(inputs)?;
        }
        Ok(smallvec![inputs[0].clone(), statistics.clone(), statistics])
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        let channels = self.channels(call.shape(0))?;
        with_simd!(call.dtype(), s => self.forward(s, channels, call));
        Ok(())
    }

    fn expression(&self, inputs: &[&Spec]) -> Option<Expression> {
        let (data, last) = (inputs[0].shape(), inputs.len() - 1);
        let axis = axis_of(self.axis, data).ok().filter(|_| self.use_global_stats)?;
        let (gamma, [mean, variance]) =
            (if self.fix_gamma { "1" } else { "b" }, if self.epilogue.residual { ['e', 'f'] } else { ['d', 'e'] });
        let text =
            self.epilogue.around(&format!("(a - {mean}) * ({gamma} * rsqrt({variance} + p)) + c"), ["d", "q", "r"]);
        let whole = Expression::new(inputs, text).numbers([self.eps]).numbers(self.epilogue.bounds());
        Some([1, 2, last - 1, last].into_iter().fold(whole, |whole, vector| whole.along(vector, axis, data.len())))
    }

    fn kernels(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        let affine = self.on_gpu(&inputs[0], [&inputs[1], &inputs[2], &outputs[1], &outputs[2]])?;
        match outputs {
            [_, _, _, mean, variance] => affine.measure(work, (self.eps, self.momentum), [mean, variance]),
            _ => affine.recall(work, self.eps, [&inputs[inputs.len() - 2], &inputs[inputs.len() - 1]]),
        }
        affine.forward(work, self.epilogue.residual.then(|| &inputs[3]), &outputs[0]);
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        let (norm, epilogue, from_batch) = (self.clone(), self.epilogue, !self.use_global_stats);
        let back = BatchNormGradient { norm, epilogue, from_batch, addend: false };
        let operands = &[Head(0), Input(0), Input(1), Input(2), Output(1), Output(2), Output(0)][..back.input_count()];
        let results = g.apply_many(back, operands)?;
        let residual = self.epilogue.residual.then(|| results.get(3).copied().unwrap_or(Head(0)));
        Ok(vec![Some(results[0]), (!self.fix_gamma).then_some(results[1]), Some(results[2]), residual])
    }

    fn for_inference(&self) -> Option<Op> {
        (!self.use_global_stats).then(|| self.clone().use_global_stats(true).into())
    }

    fn thinned(&self, _: &[&Spec], _: [usize; 2]) -> Option<Thinned> {
        (self.use_global_stats && self.axis == 1).then_some(Thinned::Inputs)
    }

    fn channels_last(&self, _: &[&Spec], arriving: bool) -> Option<ChannelsLast> {
        let op = self.clone().axis(channels_last_axis(self.axis)?).into();
        arriving.then_some(ChannelsLast { op, images: 1 })
    }

    fn with_stage(&self, stage: Stage, differentiable: bool) -> Option<Op> {
        let epilogue = self.epilogue.then(stage)?;
        (!differentiable || !epilogue.residual || epilogue.output_gates()).then(|| Self { epilogue, ..*self }.into())
    }

    fn as_prologue(&self, inputs: &[&Spec]) -> Option<(Prologue, Option<Op>)> {
        let fits = self.is_last_axis(inputs[0].shape().len());
        (fits && !self.epilogue.residual && inputs[0].dtype() == DType::F32)
            .then(|| (Prologue { clamp: self.epilogue.clamp }, Some(Statistics(self.clone()).into())))
    }

    fn prepacked(&self, inputs: &[&Spec], norm: Option<&Op>) -> Option<Prepacked> {
        let folding =
            self.folding(inputs[0].shape().len()).filter(|_| norm.is_none() && inputs[0].dtype() == DType::F32);
        folding.map(super::normalise::prepacked)
    }
}

/// A BatchNorm whose readers normalise for themselves. Its first output is the constants that they need.
#[derive(Debug)]
struct Statistics(BatchNorm);

impl Attributes for Statistics {}

impl Operator for Statistics {
    fn name(&self) -> &'static str {
        "_mxrs_batch_statistics"
    }

    fn input_names(&self) -> &[&'static str] {
        self.0.input_names()
    }

    fn state_count(&self) -> usize {
        self.0.state_count()
    }

    fn updated_count(&self) -> usize {
        self.0.updated_count()
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let mut outputs = self.0.infer(inputs)?;
        outputs[0] = Spec::new([3 * inputs[1].size()], DType::F32)?;
        Ok(outputs)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let channels = self.0.channels(call.shape(0))?;
        let Constants(constants) = with_isa!(Isa::current()?, s => self.0.statistics(s, channels, &mut call));
        call.output().copy_from_slice(&constants.concat());
        Ok(())
    }
}
