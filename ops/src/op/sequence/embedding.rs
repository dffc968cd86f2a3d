use mxrs_base::geometry::Channels;
use mxrs_cpu::tensor::gather::{gather, scatter_sum};
use mxrs_cuda::kernels::lookup::Choice;

use super::lengths::numbers;
use crate::op::PickMode;
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["Embedding", "_contrib_SparseEmbedding"], Embedding::parse);
}

attributes! {
    /// `Embedding`: the weight's row for each index. An index that is out of range takes the nearest row.
    Embedding {
        required { input_dim: usize, output_dim: usize }
        optional {
            /// The weight's data type, where a graph gives it no other. The default is float32.
            dtype: DType = DType::F32,
        }
        ignored { "sparse_grad", "deterministic" }
    }
}

impl Embedding {
    fn choice(&self) -> Choice {
        Choice::Rows(Channels { outer: 1, count: self.input_dim, inner: self.output_dim })
    }

    /// The row that each index in the first input stands for.
    fn rows(&self, call: &Call<'_, '_>) -> Vec<usize> {
        numbers(call, 0).into_iter().map(|index| (index as usize).min(self.input_dim - 1)).collect()
    }
}

impl Operator for Embedding {
    fn name(&self) -> &'static str {
        "Embedding"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data", "weight"]).with_role(0, Role::Indices)
    }

    fn properties(&self) -> Properties {
        Properties {
            takes_half: true,
            weight_type: WeightType::Fixed(self.dtype),
            items: Items::ApartInData,
            ..Properties::NONE
        }
    }

    fn check(&self) -> Result<()> {
        ensure!(self.input_dim > 0 && self.output_dim > 0, "its input_dim and output_dim must not be zero");
        Ok(())
    }

    fn weight_shapes(&self, _: &Shape) -> Result<Vec<Shape>> {
        Ok(vec![[self.input_dim, self.output_dim].into()])
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        check_weights(self, inputs)?;
        output([&inputs[0].shape()[..], &[self.output_dim]].concat(), same_number(&inputs[1..])?)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let rows = self.rows(&call);
        with_size!(call.inputs[1].dtype(), T => {
            gather((call.input::<T>(1), call.output()), self.output_dim, 0, |at| Some(rows[at]));
        });
        Ok(())
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        self.choice().gather(work, PickMode::Clip, [&inputs[1], &inputs[0]], &outputs[0]);
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        Ok(vec![None, Some(g.apply(EmbeddingGradient(self.clone()), &[Input(0), Head(0)])?)])
    }
}

#[derive(Debug)]
struct EmbeddingGradient(Embedding);

impl Attributes for EmbeddingGradient {}

impl Operator for EmbeddingGradient {
    fn name(&self) -> &'static str {
        "_mxrs_embedding_gradient"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data", "head"])
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        output([self.0.input_dim, self.0.output_dim], inputs[1].dtype())
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let rows = self.0.rows(&call);
        with_number!(call.inputs[1].dtype(), T => {
            scatter_sum((call.input::<T>(1), call.output()), self.0.output_dim, &rows);
        });
        Ok(())
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        self.0.choice().scatter_sum(work, PickMode::Clip, [&inputs[1], &inputs[0]], &outputs[0])
    }
}
