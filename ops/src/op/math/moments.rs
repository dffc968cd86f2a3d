use mxrs_cpu::memory::Workspace;
use mxrs_cpu::strided::{Walk, broadcast};

use super::{Arithmetic, Reduce};
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["moments"], MeanVariance::parse);
}

attributes! {
    /// `moments`: the mean and the variance over some axes.
    MeanVariance {
        optional {
            /// The axes to reduce. The default is all.
            axes: Vec<isize> = Vec::new(),
            /// Keeps the reduced axes, with length one.
            keepdims: bool = false,
        }
    }
}

impl MeanVariance {
    fn mean(&self) -> Reduce {
        Reduce::mean().axis(self.axes.clone()).keepdims(self.keepdims)
    }

    fn compute<T: Float>(&self, call: &mut Call<'_, '_>) -> Result<()> {
        let (x, shape, context) = (call.input::<T>(0), call.shape(0), call.context);
        let (reduction, kept) = (self.mean().reduction(shape)?, self.mean().kept_shape(shape)?);
        let ([means, variances], average) = (call.outputs(), |sum: f64| T::from_f64(sum / reduction.population as f64));
        reduction.fold((x, means), 0.0, T::as_f64, f64::plus, average);
        // Squaring the deviations loses nothing when the mean is far from zero.
        let mut deviations = Workspace::new(context, x.len())?;
        let walk = Walk::new(shape, [&broadcast(shape, shape.len()), &broadcast(&kept, shape.len())]);
        walk.combine(x, means, &mut deviations, Arithmetic::Sub.kernel());
        reduction.fold((&deviations, variances), 0.0, |x: T| x.as_f64() * x.as_f64(), f64::plus, average);
        Ok(())
    }
}

impl Operator for MeanVariance {
    fn name(&self) -> &'static str {
        "moments"
    }

    fn properties(&self) -> Properties {
        Properties { items: Items::Apart, ..Properties::NONE }
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data"]).with_outputs(&["output0", "output1"])
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        same_float(inputs)?;
        Ok(smallvec![self.mean().infer(inputs)?.remove(0); 2])
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        with_float!(call.dtype(), T => self.compute::<T>(&mut call))
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        let (x, means) = (&inputs[0], outputs[0].flat());
        let totals = Map::over(x).read("x", x).fold(work, &self.mean().reduced(&x.shape())?, Total::Moments, "x");
        let map = Map::over(&means).totals(&totals).write("mean", &means).write("variance", &outputs[1].flat());
        // The mean of nothing is NaN.
        map.run(work, "mean = total.count > 0 ? total.mean : total.variance(); variance = total.variance();");
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        let (x, kept) = (Input(0), self.mean().kept_shape(&g.shape(Input(0)))?);
        let share = kept.size() as f64 / g.spec(x).size() as f64;
        let mut scaled = |slot, factor| g.reshape(slot, kept.clone()).and_then(|slot| g.scale(slot, factor));
        let (mean, of_mean, of_variance) =
            (scaled(Output(0), 1.0)?, scaled(Head(0), share)?, scaled(Head(1), 2.0 * share)?);
        let spread = g.sub(x, mean).and_then(|deviation| g.mul(deviation, of_variance))?;
        Ok(vec![Some(g.binary(Arithmetic::Add, spread, of_mean)?)])
    }
}
