use super::CtcLoss;
use crate::op::Softmax;
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["WarpCTC"], WarpCtc::parse);
}

attributes! {
    /// `WarpCTC`, from MXNet's plug-in: a softmax whose gradient is that of a [`CtcLoss`], whatever the head.
    ///
    /// The data has a row for each step and item, step by step. The labels count from 1, and are padded with 0.
    WarpCtc {
        optional {
            /// The places in each item's label.
            label_length: usize = 0,
            /// The steps.
            input_length: usize = 0,
        }
        inner { unlabelled: bool }
    }
}

impl WarpCtc {
    /// What it gives, which needs no label.
    pub fn prediction(&self) -> Op {
        Softmax::new().into()
    }

    fn batch(&self, data: &Shape) -> Result<usize> {
        match data[..] {
            [rows, _] if self.input_length > 0 && rows % self.input_length == 0 => Ok(rows / self.input_length),
            _ => bail!("its data must be a matrix with {} rows for each item", self.input_length),
        }
    }
}

impl Recipe for WarpCtc {
    fn steps(&self, g: &mut Rule<'_>) -> Result<Slot> {
        let labels = self.batch(&g.shape(Input(0)))?.saturating_mul(self.label_length);
        ensure!(self.unlabelled || g.spec(Input(1)).size() == labels, "it needs {labels} labels");
        g.apply(self.prediction(), &[Input(0)])
    }
}

impl Operator for WarpCtc {
    fn name(&self) -> &'static str {
        "WarpCTC"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(if self.unlabelled { &["data"] } else { &["data", "label"] })
    }

    fn weight_shapes(&self, data: &Shape) -> Result<Vec<Shape>> {
        Ok(vec![[self.batch(data)?.saturating_mul(self.label_length)].into()])
    }

    fn variant(&self, variant: Variant) -> Option<Op> {
        match variant {
            Variant::Unlabelled if !self.unlabelled => Some(Self { unlabelled: true, ..*self }.into()),
            Variant::ForFile if self.unlabelled => Some(Self { unlabelled: false, ..*self }.into()),
            _ => None,
        }
    }

    /// With a label it stays one step, since the softmax alone would have another gradient.
    fn definition(&self, _: &[&Spec]) -> Result<Definition<'_>> {
        Ok(if self.unlabelled { Definition::Recipe(self) } else { Definition::Primitive })
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        Definition::Recipe(self).infer(inputs)
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        Definition::Recipe(self).run(call)
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        work.include(&*self.prediction().0, &inputs[..1], outputs)
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        if self.unlabelled {
            return Definition::Recipe(self).gradient(g);
        }
        let shape = g.shape(Input(0));
        let batch = self.batch(&shape)?;
        let scores = g.reshape(Input(0), [self.input_length, batch, shape[1]].into())?;
        let labels = g.reshape(Input(1), [batch, self.label_length].into())?;
        let losses = g.apply(CtcLoss::new(), &[scores, labels])?;
        let ones = g.filled(&[batch], 1.0, g.dtype(losses))?;
        g.back_from(vec![(losses, ones)], &[])
    }
}
