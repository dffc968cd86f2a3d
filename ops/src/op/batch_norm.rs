use super::prelude::*;
use crate::cpu::channels::Channels;
use crate::cpu::norm::{Affine, Followed, moments};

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
#[derive(Clone, Copy, Debug)]
pub(super) struct Folding {
    eps: f64,
    fix_gamma: bool,
}

impl Folding {
    /// `norm`, if it works by moving statistics on the last axis of an array with `rank` axes.
    pub(super) fn of(norm: &Op, rank: usize) -> Option<Self> {
        let norm = norm.downcast::<BatchNorm>()?;
        let plain = norm.use_global_stats && !norm.output_mean_var && norm.epilogue == Epilogue::default();
        (plain && axis_of(norm.axis, &vec![0; rank]).ok()? + 1 == rank)
            .then_some(Self { eps: norm.eps, fix_gamma: norm.fix_gamma })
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
    fn channels(&self, shape: &Shape) -> Result<Channels> {
        Ok(Channels::around(shape, axis_of(self.axis, shape)?))
    }

    fn scale<T: Float>(&self, gamma: &[T], inverse_deviation: &[T]) -> Vec<T> {
        gamma
            .iter()
            .zip(inverse_deviation)
            .map(|(&gamma, &inverse)| if self.fix_gamma { inverse } else { gamma * inverse })
            .collect()
    }

    fn forward<S: Simd>(&self, s: S, channels: Channels, mut call: Call<'_, '_>) {
        let [x, gamma, beta] = [0, 1, 2].map(|index| call.input::<S::T>(index));
        let finish = self.epilogue.finish(|| call.input(3));
        let (means, variances) = if self.use_global_stats {
            let wide =
                |from_end: usize| call.input::<S::T>(call.inputs.len() - from_end).iter().map(|x| x.as_f64()).collect();
            (wide(2), wide(1))
        } else {
            moments(s, channels, x)
        };
        let [y, mean, inverse_deviation, moving_mean, moving_variance] = call.outputs::<S::T, 5>();
        for (moving, batch) in moving_mean.iter_mut().zip(&means).chain(moving_variance.iter_mut().zip(&variances)) {
            *moving = S::T::from_f64(moving.as_f64() * self.momentum + batch * (1.0 - self.momentum));
        }
        narrow(&means, mean);
        narrow(
            &variances.iter().map(|variance| (variance + self.eps).sqrt().recip()).collect::<Vec<_>>(),
            inverse_deviation,
        );
        Affine { channels, mean, scale: &self.scale(gamma, inverse_deviation), beta }.forward(s, x, finish, y);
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
        not_empty(inputs[0].shape())?;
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

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        let back = BatchNormGradient { relu: self.epilogue.has_relu()?, norm: self.clone() };
        let operands = &[Head(0), Input(0), Input(1), Input(2), Output(1), Output(2), Output(0)][..back.input_count()];
        let results = g.apply_many(back, operands)?;
        let residual = self.epilogue.residual.then(|| results.get(3).copied().unwrap_or(Head(0)));
        Ok(vec![Some(results[0]), (!self.fix_gamma).then_some(results[1]), Some(results[2]), residual])
    }

    fn for_inference(&self) -> Option<Op> {
        Some(self.clone().use_global_stats(true).into())
    }

    fn channels_last(&self, _: &[&Spec], arriving: bool) -> Option<ChannelsLast> {
        let op = self.clone().axis(channels_last_axis(self.axis)?).into();
        arriving.then_some(ChannelsLast { op, images: 1 })
    }

    fn with_stage(&self, stage: Stage) -> Option<Op> {
        Some(Self { epilogue: self.epilogue.then(stage)?, ..*self }.into())
    }
}

/// Gives the gradients of the data, gamma and beta, and of a residual that lies behind a ReLU.
#[derive(Debug)]
struct BatchNormGradient {
    norm: BatchNorm,
    relu: bool,
}

impl BatchNormGradient {
    fn gates_residual(&self) -> bool {
        self.relu && self.norm.epilogue.residual
    }

    fn backward<S: Simd>(&self, s: S, channels: Channels, mut call: Call<'_, '_>) {
        let [dy, x, gamma, beta, mean, inverse_deviation] = [0, 1, 2, 3, 4, 5].map(|index| call.input::<S::T>(index));
        let y = self.gates_residual().then(|| call.input(6));
        let [dx, d_gamma, d_beta, d_residual] = call.outputs();
        let followed = match y {
            Some(y) => Followed::ByAddAndRelu { y, d_residual },
            None if self.relu => Followed::ByRelu,
            None => Followed::ByNothing,
        };
        let affine = Affine { channels, mean, scale: &self.norm.scale(gamma, inverse_deviation), beta };
        let sums = affine.backward(s, [dy, x, inverse_deviation], followed, !self.norm.use_global_stats, dx);
        narrow(&sums[0], d_gamma);
        narrow(&sums[1], d_beta);
    }
}

impl Attributes for BatchNormGradient {}

impl Operator for BatchNormGradient {
    fn name(&self) -> &'static str {
        "_mxrs_batch_norm_gradient"
    }

    fn input_names(&self) -> &[&'static str] {
        &["head", "data", "gamma", "beta", "mean", "inverse_deviation", "output"]
            [..6 + usize::from(self.gates_residual())]
    }

    /// What it differentiates by has the shapes of its own inputs.
    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        Ok(inputs[1..4].iter().chain(inputs.get(6)).map(|&input| input.clone()).collect())
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        let channels = self.norm.channels(call.shape(1))?;
        with_simd!(call.dtype(), s => self.backward(s, channels, call));
        Ok(())
    }
}
