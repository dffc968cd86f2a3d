//! Takes large arrays through neighbouring element-wise steps piece by piece, so that memory is passed over once.

use std::sync::{Mutex, PoisonError};

use mxrs_base::random::Stream;
use mxrs_cpu::memory::parallel_with_scratch;
use mxrs_engine::sequentially;
use mxrs_ops::operator::{Attributes, Call, Operator, Specs};
use mxrs_ops::{Op, Result, op};
use mxrs_storage::{Context, DType, Spec, View, ViewMut};
use smallvec::{SmallVec, smallvec};

use super::program::{Program, Step, Value};

/// In elements. It repays the start of a step, and the pieces of all the steps stay in a core's cache.
const PIECE: usize = 4096;
const MOST_STEPS: usize = 16;
/// Smaller arrays stay in the cache as they are.
const FEWEST_PIECES: usize = 16;

/// No chain crosses `split`, where the backward pass starts, and the new place of that is returned. `kept` are values
/// that are read from outside the steps.
pub(super) fn run_in_pieces(program: &mut Program, split: usize, kept: &[Value]) -> Result<usize> {
    let readers = program.readers(kept.iter().copied());
    let mut forward = std::mem::take(&mut program.steps);
    let backward = forward.split_off(split);
    let [forward, backward] = [forward, backward].map(|steps| {
        let chains = chains(program, steps).into_iter();
        chains.map(|steps| joined(program, &readers, steps)).collect::<Result<Vec<_>>>()
    });
    program.steps = forward?;
    let split = program.steps.len();
    program.steps.extend(backward?);
    Ok(split)
}

/// How many elements a step has, if it can take them in pieces and gains by that.
fn size_of_step(program: &Program, step: &Step) -> Option<usize> {
    let (inputs, &[output]) = (program.specs_of(&step.inputs), &step.outputs[..]) else { return None };
    let (output, broadcasts) = (&program.specs[output], step.op.is::<op::Binary>());
    let fits = |input: &&Spec| input.dtype() == DType::F32 && (*input == output || broadcasts && input.size() == 1);
    let is_plain = (broadcasts || step.op.properties().is_elementwise) && !step.op.has_effects();
    let is_large = output.size() >= FEWEST_PIECES * PIECE && output.dtype() == DType::F32;
    (is_plain && is_large && inputs.iter().all(fits) && !step.op.is_view(&inputs)).then(|| output.size())
}

/// Cuts the steps into runs, in which each step reads an array that an earlier one has read or written.
fn chains(program: &Program, steps: Vec<Step>) -> Vec<Vec<Step>> {
    let (mut chains, mut open_size) = (Vec::<Vec<Step>>::new(), None);
    for step in steps {
        let size = size_of_step(program, &step);
        let shares = |earlier: &Step| {
            let mut used = earlier.inputs.iter().chain(&earlier.outputs);
            used.any(|&value| program.specs[value].size() > 1 && step.inputs.contains(&value))
        };
        match chains.last_mut().filter(|_| size.is_some() && size == open_size) {
            Some(chain) if chain.len() < MOST_STEPS && chain.iter().any(shares) => chain.push(step),
            _ => chains.push(vec![step]),
        }
        open_size = size;
    }
    chains
}

fn joined(program: &Program, readers: &[usize], mut steps: Vec<Step>) -> Result<Step> {
    if steps.len() == 1 {
        return Ok(steps.remove(0));
    }
    let results = Vec::from_iter(steps.iter().map(|step| step.outputs[0]));
    let read = Vec::from_iter(steps.iter().flat_map(|step| step.inputs.iter().copied()));
    let mut inputs = Vec::from_iter(read.iter().copied().filter(|value| !results.contains(value)));
    inputs.sort_unstable();
    inputs.dedup();
    let is_output = |result: Value| readers[result] > read.iter().filter(|&&value| value == result).count();
    let place = |value: &Value| inputs.iter().chain(&results).position(|known| known == value);
    let link = |step: &Step| Link {
        op: step.op.clone(),
        operands: step.inputs.iter().filter_map(place).collect(),
        is_output: is_output(step.outputs[0]),
    };
    let (links, whole) = (steps.iter().map(link).collect(), program.specs[results[0]].clone());
    let [one, piece, last] = [1, PIECE, (whole.size() - 1) % PIECE + 1].map(|len| Spec::new([len], DType::F32));
    let op = InPieces { links, whole, one: one?, piece: piece?, last: last? }.into();
    let outputs = results.iter().copied().filter(|&result| is_output(result)).collect();
    Ok(Step { op, inputs: inputs.into(), outputs, origin: steps.remove(0).origin })
}

#[derive(Debug)]
struct Link {
    op: Op,
    /// Counted through the chain's inputs, and then the links' results.
    operands: SmallVec<[usize; 3]>,
    is_output: bool,
}

#[derive(Debug)]
struct InPieces {
    links: Vec<Link>,
    whole: Spec,
    /// Of an input that is a single number, of a piece, and of the last piece.
    one: Spec,
    piece: Spec,
    last: Spec,
}

impl InPieces {
    fn run_piece(
        &self,
        context: Context,
        (inputs, index): (&[View<'_>], usize),
        outputs: &mut [&mut [u8]],
        scratch: &mut [u8],
    ) -> Result<()> {
        let spec = if (index + 1) * PIECE < self.whole.size() { &self.piece } else { &self.last };
        let mut known = SmallVec::<[View<'_>; 2 * MOST_STEPS]>::new();
        for input in inputs {
            let (spec, start) =
                if input.spec().size() == 1 { (&self.one, 0) } else { (spec, index * self.piece.bytes()) };
            known.push(View::new(spec, &input.bytes()[start..][..spec.bytes()])?);
        }
        let (mut outputs, mut spare) = (outputs.iter_mut(), scratch.chunks_mut(spec.bytes()));
        for Link { op, operands, is_output } in &self.links {
            let target = if *is_output { outputs.next().map(|piece| &mut **piece) } else { spare.next() };
            let (target, random) = (target.unwrap_or_default(), Stream::default());
            let inputs = SmallVec::<[_; 3]>::from_iter(operands.iter().map(|&operand| known[operand]));
            op.run_any_dtype(Call { context, inputs: &inputs, outputs: &mut [ViewMut::new(spec, target)?], random })?;
            known.push(View::new(spec, target)?);
        }
        Ok(())
    }
}

impl Attributes for InPieces {}

impl Operator for InPieces {
    fn name(&self) -> &'static str {
        "_mxrs_elementwise"
    }

    fn infer(&self, _: &[&Spec]) -> Result<Specs> {
        Ok(smallvec![self.whole.clone(); self.links.iter().filter(|link| link.is_output).count()])
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        let Call { context, inputs, outputs, .. } = call;
        let mut cut = Vec::from_iter(outputs.iter_mut().map(|output| output.bytes().chunks_mut(self.piece.bytes())));
        let spare = (self.links.len() - cut.len()) * PIECE;
        let next = |_| Mutex::new((SmallVec::<[_; 2]>::from_iter(cut.iter_mut().filter_map(Iterator::next)), Ok(())));
        let tasks = Vec::from_iter((0..self.whole.size().div_ceil(PIECE)).map(next));
        parallel_with_scratch(context, tasks.len(), [spare], |(): &mut (), [scratch]: [&mut [f32]; 1], index| {
            let (outputs, outcome) = &mut *tasks[index].lock().unwrap_or_else(PoisonError::into_inner);
            *outcome =
                sequentially(|| self.run_piece(context, (inputs, index), outputs, bytemuck::cast_slice_mut(scratch)));
        })?;
        tasks.into_iter().try_for_each(|task| task.into_inner().unwrap_or_else(PoisonError::into_inner).1)
    }
}
