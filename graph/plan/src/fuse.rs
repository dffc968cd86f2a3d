//! Moves element-wise steps into the kernel before or after them, which saves a trip to memory for each.

use mxrs_base::epilogue::{Gating, PostOp, Prologue};
use mxrs_base::geometry::Layout;
use mxrs_cpu::conv::Method;
use mxrs_ops::kernel::{Conv, ConvWeightGradient, Norm, NormGradient, Scale};
use mxrs_ops::operator::Kernel;
use mxrs_ops::{Op, Result};
use mxrs_storage::DType;

use super::program::{Program, Value};

/// Has each dense layer give the shape that its rows are viewed in, so that the step after the view can join it.
pub(super) fn absorb_views(program: &mut Program) {
    let (readers, mut producers) = (program.readers([]), program.producers());
    let mut absorbed = vec![false; program.steps.len()];
    for (at, absorbed) in absorbed.iter_mut().enumerate() {
        let step = &program.steps[at];
        if let (&[rows], &[view]) = (&step.inputs[..], &step.outputs[..])
            && let Some(host) = producers[rows].filter(|_| readers[rows] == 1)
            && step.op.is_view(&[&program.specs[rows]])
            && let Some(Kernel::Conv(conv)) = program.kernel(&program.steps[host])
            && let shape = program.specs[view].shape().clone()
            && conv.packed.is_some()
            && !conv.on_images
            && conv.target_layout() == Layout::ChannelsLast
            && conv.shape.last() == shape.last()
        {
            (program.steps[host].op, program.steps[host].outputs[0]) = (Conv { shape, ..conv }.into(), view);
            (producers[view], *absorbed) = (Some(host), true);
        }
    }
    let mut absorbed = absorbed.into_iter();
    program.steps.retain(|_| absorbed.next() == Some(false));
}

/// Fuses among the steps from `start` on, on arrays of these `dtypes`. `kept` are values that are read from outside
/// the steps.
pub(super) fn fuse_epilogues(
    program: &mut Program,
    start: usize,
    kept: &[Value],
    differentiable: bool,
    dtypes: &[DType],
) {
    let (readers, mut producers) = (program.readers(kept.iter().copied()), program.producers());
    let mut steps: Vec<_> = std::mem::take(&mut program.steps).into_iter().map(Some).collect();
    for at in start..steps.len() {
        let (earlier, [Some(step), ..]) = steps.split_at_mut(at) else { continue };
        let Some(Kernel::Pointwise(post_op)) = program.kernel(step) else { continue };
        // The operand that is computed last takes it: the other is ready by then, so no step has to move.
        let last = step.inputs.iter().copied().max_by_key(|&input| producers[input]);
        let Some(operand) = last.filter(|&operand| dtypes.contains(&program.specs[operand].dtype())) else { continue };
        let Some(host_at) = producers[operand].filter(|&host| host >= start && readers[operand] == 1) else { continue };
        let Some(host) = earlier[host_at].as_mut().filter(|host| host.outputs[0] == operand) else { continue };
        let residual = step.inputs.iter().copied().find(|&input| input != operand);
        if residual.is_none_or(|residual| !host.outputs.contains(&residual))
            && let Some((op, residual_input)) =
                program.kernel(host).and_then(|it| followed_by(it, post_op, differentiable))
        {
            residual_input.zip(residual).into_iter().for_each(|(input, residual)| host.inputs.insert(input, residual));
            (host.op, host.outputs[0], producers[step.outputs[0]]) = (op, step.outputs[0], Some(host_at));
            steps[at] = None;
        }
    }
    program.steps = steps.into_iter().flatten().collect();
}

/// The kernel with one more operation in its epilogue, and which of its inputs a residual is.
///
/// If it is to be `differentiable`, it refuses one that it has no gradient with.
fn followed_by(kernel: Kernel, post_op: PostOp, differentiable: bool) -> Option<(Op, Option<usize>)> {
    match kernel {
        Kernel::Conv(conv) => {
            let conv = Conv { epilogue: conv.epilogue.then(post_op)?, ..conv };
            // A dense layer on plain weights is left as it is.
            let is_planned = conv.on_images || conv.packed.is_some() || !conv.is_forward();
            let fits = is_planned
                && conv.target_layout() == Layout::ChannelsLast
                && conv.prologue.is_none()
                && !(conv.epilogue.has_residual() && conv.geometry.is_depthwise())
                && (!differentiable || conv.epilogue.output_gates());
            let residual = conv.residual_input();
            fits.then(|| (conv.into(), residual))
        }
        Kernel::Norm(norm) => {
            let norm = Norm { epilogue: norm.epilogue.then(post_op)?, ..norm };
            let residual = norm.residual_input();
            (!differentiable || residual.is_none() || norm.epilogue.output_gates()).then(|| (norm.into(), residual))
        }
        Kernel::NormGradient(back) if post_op == PostOp::Add && !back.has_addend => {
            let op = Op::from(NormGradient { has_addend: true, ..back });
            let last = op.ports().input_count - 1;
            Some((op, Some(last)))
        }
        Kernel::Scale(scale) => {
            Some((Scale { epilogue: scale.epilogue.then(post_op)? }.into(), Some(Scale::RESIDUAL_INPUT)))
        }
        _ => None,
    }
}

/// Has each layer on packed weights do a GELU or a SiLU that is its only reader. It comes after the epilogues.
pub(super) fn fuse_gatings(program: &mut Program) {
    let (readers, producers) = (program.readers([]), program.producers());
    let mut fused = vec![false; program.steps.len()];
    for (at, fused) in fused.iter_mut().enumerate() {
        let step = &program.steps[at];
        if let Some(Kernel::Gating(gating)) = program.kernel(step)
            && let Some(host) = producers[step.inputs[0]].filter(|_| readers[step.inputs[0]] == 1)
            && let Some(Kernel::Conv(conv)) = program.kernel(&program.steps[host])
            && conv.packed.is_some_and(Method::is_direct)
            && conv.int8.map_or(conv.geometry.depth.is_none(), |_| gating == Gating::Gelu)
            && conv.epilogue.is_empty()
            && conv.gating.is_none()
        {
            program.steps[host].outputs[0] = step.outputs[0];
            (program.steps[host].op, *fused) = (Conv { gating: Some(gating), ..conv }.into(), true);
        }
    }
    let mut fused = fused.into_iter();
    program.steps.retain(|_| fused.next() == Some(false));
}

/// Has the readers of a normalisation do it themselves, if they all can. Its result is then never stored.
pub(super) fn fuse_prologues(program: &mut Program, kept: &[Value]) -> Result<()> {
    let (read_counts, readers) = (program.readers(kept.iter().copied()), program.reading_steps());
    for at in 0..program.steps.len() {
        let step = &program.steps[at];
        // The constants are an input of the step, or else the output of what takes its place.
        let (epilogue, replacement) = match program.kernel(step) {
            Some(Kernel::Scale(scale)) => (scale.epilogue, None),
            Some(Kernel::Norm(norm)) => {
                let data = &program.specs[step.inputs[0]];
                if data.dtype() != DType::F32 || !norm.is_along_last_of(data.shape().len()) {
                    continue;
                }
                (norm.epilogue.clone(), Some(Op::from(Norm { gives_constants: true, ..norm })))
            }
            _ => continue,
        };
        let (data, result, prologue) = (step.inputs[0], step.outputs[0], Prologue { clamp: epilogue.clamp() });
        let host = |&reader: &usize| {
            let reader = Some(&program.steps[reader]).filter(|reader| !reader.inputs[1..].contains(&result))?;
            preceded_by(program.kernel(reader)?, prologue)
        };
        let hosts: Option<Vec<_>> = readers[result].iter().map(host).collect();
        let Some(hosts) = hosts.filter(|hosts| hosts.len() == read_counts[result] && !epilogue.has_residual()) else {
            continue;
        };
        let constants = match replacement {
            Some(op) => {
                let spec = op.outputs(&program.specs_of(&step.inputs))?.swap_remove(0);
                (program.specs[result], program.steps[at].op) = (spec, op);
                result
            }
            None => step.inputs[Scale::CONSTANTS_INPUT],
        };
        for (&reader, op) in readers[result].iter().zip(hosts) {
            let host = &mut program.steps[reader];
            (host.op, host.inputs[0]) = (op, data);
            host.inputs.push(constants);
        }
    }
    Ok(())
}

/// The kernel with a prologue, whose constants become its last input.
fn preceded_by(kernel: Kernel, prologue: Prologue) -> Option<Op> {
    let (prologue, last) = (Some(prologue), Layout::ChannelsLast);
    match kernel {
        Kernel::Conv(conv) if conv.is_forward() && conv.on_images && conv.prologue.is_none() && conv.int8.is_none() => {
            (conv.geometry.input_layout == last).then(|| Conv { prologue, ..conv }.into())
        }
        Kernel::ConvWeightGradient(back) if back.on_images && back.prologue.is_none() => {
            (back.geometry.input_layout == last).then(|| ConvWeightGradient { prologue, ..back }.into())
        }
        _ => None,
    }
}
