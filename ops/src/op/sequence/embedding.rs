use mxrs_base::geometry::Channels;
use mxrs_cpu::tensor::gather::gather;
use mxrs_cuda::kernels::lookup::Choice;

use crate::op::prelude::*;
use crate::op::{PickMode, SpreadRows, named_rows};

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
        let rows = named_rows(&call, self.input_dim);
        with_size!(call.inputs[1].dtype(), T => {
            gather((call.input::<T>(1), call.output()), self.output_dim, 0, |at| Some(rows[at]));
        });
        Ok(())
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        let table = Channels { outer: 1, count: self.input_dim, inner: self.output_dim };
        Choice::Rows(table).gather(work, PickMode::Clip, [&inputs[1], &inputs[0]], &outputs[0]);
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        Ok(vec![None, Some(g.apply(SpreadRows(self.input_dim), &[Input(0), Head(0)])?)])
    }
}
