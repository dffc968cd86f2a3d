//! Moves additions and clamps into the kernel that computes their input, which saves a trip to memory for each.

use mxrs_ops::internal::Stage;
use mxrs_storage::DType;

use super::program::{Program, Step, Value};

/// Fuses among the steps from `start` on. `kept` are values that are read from outside the steps.
pub(super) fn fuse_stages(program: &mut Program, start: usize, kept: &[Value], differentiable: bool) {
    let (readers, mut producers) = (program.readers(kept.iter().copied()), program.producers());
    let mut steps: Vec<_> = std::mem::take(&mut program.steps).into_iter().map(Some).collect();
    for at in start..steps.len() {
        let (earlier, [Some(step), ..]) = steps.split_at_mut(at) else { continue };
        let specs = program.specs_of(&step.inputs);
        let Some(stage) = step.op.as_stage(&specs).filter(|_| specs[0].dtype() == DType::F32) else { continue };
        // The operand that is computed last takes the stage: the other is ready by then, so no step has to move.
        let Some(&operand) = step.inputs.iter().max_by_key(|&&input| producers[input]) else { continue };
        let Some(host_at) = producers[operand].filter(|&host| host >= start && readers[operand] == 1) else { continue };
        let Some(host) = earlier[host_at].as_mut().filter(|host| host.outputs[0] == operand) else { continue };
        if !(differentiable && matches!(stage, Stage::Clip(..))) && absorb(host, stage, step, operand) {
            producers[step.outputs[0]] = Some(host_at);
            steps[at] = None;
        }
    }
    program.steps = steps.into_iter().flatten().collect();
}

fn absorb(host: &mut Step, stage: Stage, step: &Step, operand: Value) -> bool {
    let addend = step.inputs.iter().copied().find(|&input| input != operand);
    let Some(op) = host.op.with_stage(stage).filter(|_| addend.is_none_or(|addend| !host.outputs.contains(&addend)))
    else {
        return false;
    };
    if let Some(addend) = addend {
        host.inputs.insert(host.inputs.len() - op.state_count(), addend);
    }
    (host.op, host.outputs[0]) = (op, step.outputs[0]);
    true
}
