//! Has convolutions and dense layers multiply in bfloat16, on arrays of f32.

use mxrs_base::Precision;
use mxrs_ops::kernel::Conv;
use mxrs_ops::operator::Kernel;
use mxrs_ops::{Result, op};
use mxrs_storage::DType;

use super::program::{Program, Step, Values};

/// Layers on f32 get this precision. One on bfloat16 gets its arrays widened, which lets its weights be packed.
pub(super) fn set_precision(program: &mut Program, precision: Precision) -> Result<()> {
    for step in std::mem::take(&mut program.steps) {
        match step.outputs.first().map(|&output| program.specs[output].dtype()) {
            Some(DType::F32)
                if precision != Precision::F32
                    && let Some(Kernel::Conv(conv)) = program.kernel(&step) =>
            {
                program.steps.push(Step { op: Conv { precision, ..conv }.into(), ..step });
            }
            Some(DType::BF16) if let Some(Kernel::Conv(conv)) = program.kernel(&step) => {
                let widen = |&input| Ok(program.push(&step.origin, op::Cast::new(DType::F32), &[input])?[0]);
                let inputs = step.inputs.iter().map(widen).collect::<Result<Values>>()?;
                let inputs = program.push(&step.origin, Conv { precision: Precision::BF16, ..conv }, &inputs)?;
                program.steps.push(Step { op: op::Cast::new(DType::BF16).into(), inputs, ..step });
            }
            _ => program.steps.push(step),
        }
    }
    Ok(())
}
