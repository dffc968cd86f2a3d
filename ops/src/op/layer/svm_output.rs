use super::softmax_output::{class_of, one_label_per_row};
use crate::op::prelude::*;
use crate::op::{Cast, Identity};

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["SVMOutput"], SvmOutput::parse);
}

attributes! {
    /// `SVMOutput`: gives its input, whose gradient is that of a hinge loss for each class along the last axis against
    /// all the others, whatever the head.
    #[doc(alias = "SVMOutput")]
    SvmOutput {
        optional {
            /// The default is 1.
            margin: f64 = 1.0,
            /// Multiplies the gradient.
            regularization_coefficient: f64 = 1.0,
            /// Takes the hinge itself, and not its square.
            use_linear: bool = false,
        }
    }
}

impl Operator for SvmOutput {
    fn name(&self) -> &'static str {
        "SVMOutput"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data", "label"])
    }

    fn properties(&self) -> Properties {
        Properties { items: Items::Apart, ..Properties::NONE }
    }

    fn weight_shapes(&self, data: &Shape) -> Result<Vec<Shape>> {
        one_label_per_row(data)
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        check_weights(self, inputs)?;
        same_float(&inputs[..1])?;
        like_first(inputs)
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        Identity::new().run(Call { inputs: &call.inputs[..1], ..call })
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        let label = g.apply(Cast::new(DType::F64), &[Input(1)])?;
        Ok(vec![Some(g.apply(HingeGradient(self.clone()), &[Output(0), label])?)])
    }

    fn variant(&self, variant: Variant) -> Option<Op> {
        match variant {
            Variant::Unlabelled => Some(Identity::new().into()),
            _ => None,
        }
    }
}

/// From the scores and f64 labels.
#[derive(Debug)]
struct HingeGradient(SvmOutput);

impl HingeGradient {
    fn compute<T: Float>(&self, scores: &[T], labels: &[f64], dx: &mut [T]) -> Result<()> {
        let (SvmOutput { margin, regularization_coefficient, use_linear }, count) =
            (self.0.clone(), dx.len() / labels.len());
        for ((dx, scores), &label) in dx.chunks_mut(count).zip(scores.chunks(count)).zip(labels) {
            let label = class_of(label, count)?;
            for (class, (dx, &score)) in dx.iter_mut().zip(scores).enumerate() {
                let sign = if class == label { -T::one() } else { T::one() };
                let hinge = (T::from_f64(margin) + sign * score).at_least(T::zero());
                let slope = if use_linear { T::from_bool(hinge > T::zero()) } else { hinge + hinge };
                *dx = sign * slope * T::from_f64(regularization_coefficient);
            }
        }
        Ok(())
    }
}

impl Attributes for HingeGradient {}

impl Operator for HingeGradient {
    fn name(&self) -> &'static str {
        "_mxrs_svm_output_gradient"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["output", "label"])
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        like_first(inputs)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        with_float!(call.dtype(), T => self.compute(call.input::<T>(0), call.input(1), call.output()))
    }
}
