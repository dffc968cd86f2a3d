use super::softmax_output::Normalization;
use crate::op::Identity;
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["MakeLoss", "make_loss"], MakeLoss::parse);
}

attributes! {
    /// `MakeLoss` and `make_loss`: gives its input, whose gradient is then that of its sum, whatever the head.
    MakeLoss {
        optional {
            /// Multiplies the gradient.
            grad_scale: f64 = 1.0,
            /// The elements above this are the valid ones. The default is 0.
            valid_thresh: f64 = 0.0,
            /// The default is none. As in MXNet, the batch is all the axes but the last.
            normalization: Normalization = Normalization::Null,
        }
    }
}

impl Operator for MakeLoss {
    fn name(&self) -> &'static str {
        "MakeLoss"
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        same_float(inputs)?;
        like_first(inputs)
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        Identity::new().run(call)
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        work.include(&Identity::new(), inputs, outputs)
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        Ok(vec![Some(g.apply(SumGradient(self.clone()), &[Output(0)])?)])
    }
}

#[derive(Debug)]
struct SumGradient(MakeLoss);

impl SumGradient {
    /// Unless that is the number of valid elements.
    fn divisor(&self, shape: &Shape) -> usize {
        if self.0.normalization == Normalization::Batch { shape.iter().rev().skip(1).product() } else { 1 }
    }
}

impl Attributes for SumGradient {}

impl Operator for SumGradient {
    fn name(&self) -> &'static str {
        "_mxrs_make_loss_gradient"
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        like_first(inputs)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let MakeLoss { grad_scale, valid_thresh, normalization } = self.0;
        with_float!(call.dtype(), T => {
            let divisor = match normalization {
                Normalization::Valid => call.input::<T>(0).iter().filter(|&&x| x > T::from_f64(valid_thresh)).count(),
                _ => self.divisor(call.shape(0)),
            };
            call.output().fill(T::from_f64(grad_scale / divisor.max(1) as f64));
        });
        Ok(())
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        let (MakeLoss { grad_scale, valid_thresh, normalization }, x) = (&self.0, inputs[0].flat());
        if *normalization != Normalization::Valid {
            work.fill(&outputs[0], grad_scale / self.divisor(&inputs[0].shape()).max(1) as f64);
            return Ok(());
        }
        let map = Map::new(&x.shape(), DType::F64).read("x", &x).number_in(x.dtype(), "threshold", *valid_thresh);
        let (totals, share) = (map.fold(work, &[true], Total::Sum, "x > threshold"), work.scratch(&[1], x.dtype()));
        let map = Map::new(&[1], DType::F64).totals(&totals).write("share", &share).number("scale", *grad_scale);
        map.run(work, "share = scale / at_least(total.value, 1.0);");
        work.copy(&share, &outputs[0].flat());
        Ok(())
    }
}
