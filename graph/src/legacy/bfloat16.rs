//! Weights that were stored as bfloat16, and so were read as float32, for a graph that needs them as they were.

use mxrs_ops::{Op, Result, op};
use mxrs_storage::DType;

use crate::checkpoint::Checkpoint;
use crate::flat::Flat;
use crate::infer::noted_dtype;

fn casts_to_bfloat16(op: &Op) -> bool {
    let dtype = op.downcast::<op::AmpCast>().map(|it| it.dtype).or(op.downcast::<op::Cast>().map(|it| it.dtype));
    dtype == Some(DType::BF16)
}

impl Checkpoint {
    /// A graph without such casts runs in float32 throughout.
    pub(crate) fn narrow_bfloat16_weights(&mut self) -> Result<()> {
        let flat = Flat::new(&self.symbol);
        if !flat.nodes.iter().filter_map(|it| it.node.op.as_ref()).any(casts_to_bfloat16) {
            return Ok(());
        }
        for (_, variable) in flat.variables().filter(|(_, it)| noted_dtype(it.node) == Some(DType::BF16)) {
            if let Some(array) = self.arrays.get_mut(&variable.node.name).filter(|it| it.dtype() == DType::F32) {
                *array = Op::from(op::Cast::new(DType::BF16)).invoke(&[array])?.remove(0);
            }
        }
        Ok(())
    }
}
