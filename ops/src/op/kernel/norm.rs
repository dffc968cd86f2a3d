//! Batch normalisation.

use mxrs_base::geometry::Channels;
use mxrs_cpu::conv::BoundEpilogue;
use mxrs_cpu::norm::Constants;
use mxrs_cuda::kernels::{batch_norm, epilogue};

use crate::kernel::{Norm, NormGradient};
use crate::op::prelude::*;

impl Norm {
    pub(crate) fn own_ports(&self) -> Ports<'static> {
        let inputs: &[_] = match self.epilogue.has_residual() {
            true => &["data", "gamma", "beta", "residual", "moving_mean", "moving_var"],
            false => &["data", "gamma", "beta", "moving_mean", "moving_var"],
        };
        Ports::new(inputs)
            .with_state_count(2)
            .with_updated_count(if self.momentum.is_some() { 2 } else { 0 })
            .with_outputs(if self.shows_statistics { &["output", "mean", "var"] } else { &["output"] })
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
        &'a self,
        x: &'a Tensor,
        [gamma, beta, mean, inverse]: [&'a Tensor; 4],
    ) -> Result<batch_norm::Affine<'a>> {
        let (channels, gamma) = (self.channels(&x.shape())?, (!self.fix_gamma).then_some(gamma));
        Ok(batch_norm::Affine { channels, x, gamma, beta, mean, inverse, epilogue: &self.epilogue })
    }

    fn forward<T: Float>(&self, kernels: &dyn Kernels<T>, channels: Channels, mut call: Call<'_, '_>) {
        let constants = self.statistics(kernels, channels, &mut call);
        if self.gives_constants {
            return call.output().copy_from_slice(&constants.0.concat());
        }
        let epilogue = BoundEpilogue::new(&self.epilogue, self.residual_input().map(|at| call.input(at)));
        kernels.normalise(&constants.along(channels), call.input(0), epilogue, call.output());
    }

    /// Fills every output but the first.
    fn statistics<T: Float>(
        &self,
        kernels: &dyn Kernels<T>,
        channels: Channels,
        call: &mut Call<'_, '_>,
    ) -> Constants<T> {
        let [x, gamma, beta] = [0, 1, 2].map(|index| call.input::<T>(index));
        let wide = |from_end: usize| call.input::<T>(call.inputs.len() - from_end).iter().map(|x| x.as_f64());
        let inverse = |variance: f64| (variance + self.eps).sqrt().recip();
        let (means, inverses): (Vec<_>, Vec<_>) = if let Some(momentum) = self.momentum.filter(|_| !x.is_empty()) {
            let (means, deviations) = kernels.moments(channels, x);
            let [_, _, _, moving_mean, moving_variance] = call.outputs::<T, 5>();
            let variances = deviations.iter().map(|deviation| deviation * deviation);
            for (moving, batch) in
                moving_mean.iter_mut().chain(moving_variance).zip(means.iter().copied().chain(variances))
            {
                // An infinite variance would never come back.
                let moved = moving.as_f64() * momentum + batch * (1.0 - momentum);
                *moving = T::from_f64(moved).at_most(num_traits::Float::max_value());
            }
            let inverse = |&it: &f64| if (it * it).is_finite() { inverse(it * it) } else { it.recip() };
            (means, deviations.iter().map(inverse).collect())
        } else if self.momentum.is_some() {
            // An empty batch has no statistics to move towards.
            (vec![0.0; channels.count], vec![1.0; channels.count])
        } else {
            (wide(2).collect(), wide(1).map(inverse).collect())
        };
        let [_, mean, inverse_deviation] = call.outputs::<T, 3>();
        narrow(&means, mean);
        narrow(&inverses, inverse_deviation);
        self.constants(gamma, [beta, mean, inverse_deviation])
    }
}

impl Attributes for Norm {}

impl Operator for Norm {
    fn name(&self) -> &'static str {
        if self.gives_constants { "_mxrs_batch_statistics" } else { "BatchNorm" }
    }

    fn ports(&self) -> Ports<'_> {
        self.own_ports()
    }

    fn weight_shapes(&self, data: &Shape) -> Result<Vec<Shape>> {
        let mut shapes = vec![Shape::from([self.channels(data)?.count]); 4];
        if let Some(at) = self.residual_input() {
            shapes.insert(at - 1, data.clone());
        }
        Ok(shapes)
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        check_weights(self, inputs)?;
        let residual = inputs[self.residual_input().unwrap_or(0)];
        let statistics = Spec::new(inputs[1].shape(), WeightType::Widened.given(same_float(&[inputs[0], residual])?))?;
        let weights = [1, 2, inputs.len() - 2, inputs.len() - 1].map(|index| inputs[index]);
        if same_float(&weights)? != statistics.dtype() {
            same_dtype(inputs)?;
        }
        let first =
            if self.gives_constants { Spec::new([3 * inputs[1].size()], DType::F32)? } else { inputs[0].clone() };
        Ok(smallvec![first, statistics.clone(), statistics])
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        let channels = self.channels(call.shape(0))?;
        with_kernels!(call.dtype(), kernels => self.forward(kernels, channels, call));
        Ok(())
    }

    fn expression(&self, inputs: &[&Spec]) -> Option<Expression> {
        let (data, last) = (inputs[0].shape(), inputs.len() - 1);
        let axis = axis_of(self.axis, data).ok().filter(|_| self.momentum.is_none())?;
        let (gamma, [mean, variance]) = (
            if self.fix_gamma { "1" } else { "b" },
            if self.epilogue.has_residual() { ['e', 'f'] } else { ['d', 'e'] },
        );
        let text = epilogue::around(
            &self.epilogue,
            &format!("(a - {mean}) * ({gamma} * rsqrt({variance} + p)) + c"),
            ["d", "q", "r"],
        );
        let whole = Expression::new(inputs, text).numbers([self.eps]).numbers(epilogue::bounds(&self.epilogue));
        Some([1, 2, last - 1, last].into_iter().fold(whole, |whole, vector| whole.along(vector, axis, data.len())))
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        let affine = self.on_gpu(&inputs[0], [&inputs[1], &inputs[2], &outputs[1], &outputs[2]])?;
        match self.momentum {
            Some(momentum) => affine.measure(work, (self.eps, momentum), [&outputs[3], &outputs[4]]),
            None => affine.recall(work, self.eps, [&inputs[inputs.len() - 2], &inputs[inputs.len() - 1]]),
        }
        affine.forward(work, self.residual_input().map(|at| &inputs[at]), &outputs[0]);
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        let back = NormGradient { norm: self.clone(), has_addend: false };
        let operands =
            &[Head(0), Input(0), Input(1), Input(2), Output(1), Output(2), Output(0)][..back.ports().input_count];
        let results = g.apply_many(back, operands)?;
        let residual = self.residual_input().map(|_| results.get(3).copied().unwrap_or(Head(0)));
        Ok(vec![Some(results[0]), (!self.fix_gamma).then_some(results[1]), Some(results[2]), residual])
    }

    fn lower(&self, _: &[&Spec]) -> Option<Kernel> {
        (!self.gives_constants).then(|| Kernel::Norm(self.clone()))
    }
}
