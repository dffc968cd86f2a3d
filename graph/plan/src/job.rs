//! Runs a plan's instructions, one after the other, inside one engine job.

use std::ops::Range;
use std::sync::Arc;

use mxrs_base::random::Stream;
use mxrs_engine::sequentially;
use mxrs_ops::operator::{Call, Step};
use mxrs_ops::routine::{self, Routine};
use mxrs_ops::{Error, Result};
use mxrs_storage::{Context, Spec, View, ViewMut};
use smallvec::SmallVec;

/// Work is counted in floating-point operations. A step with less than this loses more by passing its operands from core
/// to core than a second thread gains.
const TINY_STEP: f64 = 4e6;
/// A job of such steps with less than this in all is not worth handing to a worker.
const TINY_JOB: f64 = 16e6;
/// The work of moving one byte, and of starting one step.
const BYTE_WORK: f64 = 6.0;
const STEP_WORK: f64 = 30e3;

/// The memory that an operand lies in: the arena, or one of the job's arrays.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Region {
    Arena,
    Written(usize),
    Read(usize),
}

pub(super) struct Operand {
    pub(super) region: Region,
    pub(super) offset: usize,
    pub(super) spec: Spec,
}

/// A step whose operands have their places. Its outputs are followed by the inputs that it updates.
pub(super) type Instruction = Step<Operand, Arc<str>>;

#[derive(Default)]
pub(super) struct Job {
    pub(super) instructions: Vec<Instruction>,
    /// The same for a GPU. Its regions are the arena, the arrays that are read and those that are written.
    pub(super) routine: Routine,
    /// Whether it runs on the calling thread alone, unless it has to wait for its inputs.
    pub(super) is_tiny: bool,
}

impl Operand {
    fn range(&self) -> Range<usize> {
        self.offset..self.offset + self.spec.bytes()
    }
}

impl Job {
    pub(super) fn new(instructions: Vec<Instruction>) -> Self {
        let work = |Instruction { op, inputs, outputs, .. }: &Instruction| {
            let bytes: f64 = inputs.iter().chain(outputs).map(|operand| operand.spec.bytes() as f64).sum();
            let flops = op.flops(&inputs.iter().map(|operand| &operand.spec).collect::<SmallVec<[_; 5]>>());
            if op.properties().is_opaque { f64::INFINITY } else { flops + BYTE_WORK * bytes + STEP_WORK }
        };
        let add = |total: f64, work: f64| (work < TINY_STEP && total + work < TINY_JOB).then_some(total + work);
        let is_tiny = instructions.iter().map(work).try_fold(0.0, add).is_some();
        Self { instructions, routine: Routine::default(), is_tiny }
    }

    /// Draws a stream for each random operator, in the order in which running them one by one would.
    pub(super) fn draw_streams(&self) -> Vec<Stream> {
        self.instructions
            .iter()
            .filter(|instruction| instruction.op.properties().is_random)
            .map(|_| Stream::next())
            .collect()
    }

    pub(super) fn prepare_for_gpu(&mut self, reads: usize, replayed: bool) -> Result<()> {
        let placed = |Operand { region, offset, spec }: &Operand| {
            let region = match *region {
                Region::Arena => 0,
                Region::Read(index) => 1 + index,
                Region::Written(index) => 1 + reads + index,
            };
            routine::Operand { region, offset: *offset, spec: spec.clone() }
        };
        self.routine = if replayed { Routine::replayed() } else { Routine::default() };
        self.instructions.iter().try_for_each(|Instruction { origin, op, inputs, outputs }| {
            let [inputs, outputs] = [inputs, outputs].map(|operands| operands.iter().map(placed).collect());
            self.routine.push(Step { op: op.clone(), inputs, outputs, origin: Some(origin.clone()) })
        })
    }

    pub(super) fn run(
        &self,
        context: Context,
        streams: Vec<Stream>,
        arena: &mut [u8],
        reads: &[View<'_>],
        writes: &mut [ViewMut<'_>],
    ) -> Result<()> {
        let mut streams = streams.into_iter();
        let run = |instruction: &Instruction| {
            let random = instruction.op.properties().is_random.then(|| streams.next()).flatten().unwrap_or_default();
            let (inputs, mut outputs) = borrow(instruction, arena, reads, writes)?;
            let outcome = instruction
                .op
                .execute(Some(&instruction.origin), Call { context, inputs: &inputs, outputs: &mut outputs, random });
            outcome.map_err(|error| error.in_operator(instruction.op.name(), &[]).in_node(&instruction.origin))
        };
        let run_all = || self.instructions.iter().try_for_each(run);
        if self.is_tiny { sequentially(run_all) } else { run_all() }
    }
}

/// Cuts the outputs out of the memory, and finds the inputs in what is left.
///
/// A plan that let an output overlap another operand would get an error here, and never a wrong answer.
fn borrow<'a>(
    instruction: &'a Instruction,
    arena: &'a mut [u8],
    reads: &[View<'a>],
    writes: &'a mut [ViewMut<'_>],
) -> Result<(Vec<View<'a>>, Vec<ViewMut<'a>>)> {
    let overlap = || Error::Invalid(format!("the memory plan overlaps two operands of node {:?}", instruction.origin));
    let operands = instruction.inputs.iter().chain(&instruction.outputs);
    let mut regions: SmallVec<[_; 8]> = operands.map(|operand| operand.region).collect();
    regions.sort_unstable();
    regions.dedup();
    let mut outputs: SmallVec<[_; 5]> = instruction.outputs.iter().enumerate().collect();
    outputs.sort_unstable_by_key(|(_, output)| output.offset);

    let mut cut: Vec<_> = instruction.outputs.iter().map(|_| None).collect();
    let mut left = SmallVec::<[(Region, usize, &[u8]); 8]>::new();
    let (mut arena, mut writes, mut passed) = (Some(arena), writes.iter_mut(), 0);
    for region in regions {
        let mut rest = match region {
            Region::Read(index) => {
                left.push((region, 0, reads[index].bytes()));
                continue;
            }
            Region::Arena => arena.take(),
            Region::Written(index) => writes.nth(index - std::mem::replace(&mut passed, index + 1)).map(ViewMut::bytes),
        }
        .ok_or_else(overlap)?;
        let mut start = 0;
        for &(index, output) in outputs.iter().filter(|(_, output)| output.region == region) {
            let before = output.offset.checked_sub(start).and_then(|len| rest.split_off_mut(..len));
            left.push((region, start, before.ok_or_else(overlap)?));
            cut[index] = rest.split_off_mut(..output.spec.bytes());
            start = output.range().end;
        }
        left.push((region, start, rest));
    }

    let find = |input: &'a Operand| {
        let mut pieces = left.iter().filter(|(region, start, _)| *region == input.region && *start <= input.offset);
        let bytes =
            pieces.next_back().and_then(|(_, start, bytes)| bytes.get(input.offset - start..input.range().end - start));
        Ok(View::new(&input.spec, bytes.ok_or_else(overlap)?)?)
    };
    let view = |(output, bytes): (&'a Operand, Option<&'a mut [u8]>)| {
        Ok(ViewMut::new(&output.spec, bytes.ok_or_else(overlap)?)?)
    };
    Ok((
        instruction.inputs.iter().map(find).collect::<Result<_>>()?,
        instruction.outputs.iter().zip(cut).map(view).collect::<Result<_>>()?,
    ))
}
