use crate::op::prelude::*;
use crate::op::{Identity, Scalar, ScalarKind, Unary};

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["LinearRegressionOutput"], RegressionOutput::parse);
    registry
        .add(&["LogisticRegressionOutput"], |unread| RegressionOutput::parse(unread).map(RegressionOutput::logistic));
    registry.add(&["MAERegressionOutput"], |unread| RegressionOutput::parse(unread).map(RegressionOutput::mae));
}

attributes! {
    /// `LinearRegressionOutput`, `LogisticRegressionOutput` and `MAERegressionOutput`: a prediction whose gradient is
    /// that of a loss against its label, whatever the head. The loss is averaged over each item of the batch.
    ///
    /// As it is made, it gives its input, and its loss is half the squared error.
    RegressionOutput {
        optional {
            /// Multiplies the gradient.
            grad_scale: f64 = 1.0,
        }
        inner { loss: Loss }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Loss {
    #[default]
    Squared,
    Logistic,
    Absolute,
}

impl RegressionOutput {
    /// Makes it give the sigmoid of its input, with the cross-entropy as its loss.
    pub fn logistic(self) -> Self {
        Self { loss: Loss::Logistic, ..self }
    }

    /// Makes its loss the absolute error.
    pub fn mae(self) -> Self {
        Self { loss: Loss::Absolute, ..self }
    }

    /// What it gives, which needs no label.
    pub fn prediction(&self) -> Op {
        if self.loss == Loss::Logistic { Unary::Sigmoid.into() } else { Identity::new().into() }
    }
}

impl Operator for RegressionOutput {
    fn name(&self) -> &'static str {
        match self.loss {
            Loss::Squared => "LinearRegressionOutput",
            Loss::Logistic => "LogisticRegressionOutput",
            Loss::Absolute => "MAERegressionOutput",
        }
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data", "label"])
    }

    fn properties(&self) -> Properties {
        Properties { items: Items::Apart, ..Properties::NONE }
    }

    fn weight_shapes(&self, data: &Shape) -> Result<Vec<Shape>> {
        Ok(vec![if let [batch, 1] = data[..] { [batch].into() } else { data.clone() }])
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        same_float(inputs)?;
        let (data, label) = (inputs[0].shape(), inputs[1].shape());
        ensure!(label.size() == data.size() && label.first() == data.first(), "it needs a label for each element");
        like_first(inputs)
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        self.prediction().0.run(Call { inputs: &call.inputs[..1], ..call })
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        work.include(&*self.prediction().0, &inputs[..1], outputs)
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        let shape = g.shape(Input(0));
        let label = g.reshape(Input(1), shape.clone())?;
        let mut slope = g.sub(Output(0), label)?;
        if self.loss == Loss::Absolute {
            // As in MXNet, an exact prediction counts as too low.
            slope = g.apply(Unary::Sign, &[slope])?;
            for (kind, number) in [(ScalarKind::Maximum, 0.0), (ScalarKind::Mul, 2.0), (ScalarKind::Minus, 1.0)] {
                slope = g.apply(Scalar::new(kind, number), &[slope])?;
            }
        }
        Ok(vec![Some(g.scale(slope, self.grad_scale / shape.iter().skip(1).product::<usize>() as f64)?)])
    }

    fn variant(&self, variant: Variant) -> Option<Op> {
        match variant {
            Variant::Unlabelled => Some(self.prediction()),
            _ => None,
        }
    }
}
