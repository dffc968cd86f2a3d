//! The work of some operators, which one job gives to a GPU.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use mxrs_base::random::Stream;
use mxrs_base::{Error, Result};
use mxrs_cuda::device::{Memory, Queue, Replays, Use};
use mxrs_cuda::settings::is_strict;
use mxrs_cuda::work::{ALIGNMENT, Home, NO_FAULT, Place, Work};
use mxrs_engine::Profile;
use mxrs_storage::{Buffer, Context, Spec, View, ViewMut};

use crate::call::Call;
use crate::operator::Step;

/// Where scratch memory starts behind the notes, on a boundary that suits the libraries.
const NOTES_ALIGNMENT: usize = 256;

/// An array within one of the regions that a [`Routine`] is run on.
pub struct Operand {
    /// Its number.
    pub region: usize,
    /// In bytes, and a multiple of 16.
    pub offset: usize,
    /// Its shape and data type.
    pub spec: Spec,
}

/// A step, whose outputs are followed by the inputs that it updates, and the node that it is of.
pub type PlacedStep = Step<Operand, Option<Arc<str>>>;

/// A step with its work.
struct Prepared {
    step: PlacedStep,
    work: Work,
    /// Where its notes start among all.
    notes_at: usize,
}

/// Operators that run one after the other, and share their scratch memory.
#[derive(Default)]
pub struct Routine {
    steps: Vec<Prepared>,
    notes: Vec<u8>,
    scratch_bytes: usize,
    /// For each region.
    uses: Vec<Use>,
    /// If it is to be replayed as CUDA graphs: those, and the notes and scratch memory that they were recorded with.
    replays: Option<Mutex<(Replays, Option<Buffer>)>>,
}

/// The memory of one run.
struct Run<'a> {
    regions: &'a [Memory<'a>],
    notes: Memory<'a>,
    scratch: Memory<'a>,
    /// Whether each step is waited for, so that a profile shows the GPU's time and not that of its launch.
    timed: bool,
}

impl Routine {
    /// One that becomes a CUDA graph when it runs again. Its first region is an arena.
    pub fn replayed() -> Self {
        Self { replays: Some(Mutex::default()), ..Self::default() }
    }

    /// Appends a step.
    pub fn push(&mut self, step: PlacedStep) -> Result<()> {
        let (op, input_count) = (step.op.clone(), step.inputs.len());
        let [inputs, outputs] = [&step.inputs, &step.outputs].map(|all| Vec::from_iter(all.iter().map(|it| &it.spec)));
        let work = op.gpu_work(&inputs, &outputs)?;
        let mut step = Prepared { step, work, notes_at: self.notes.len() };
        if step.work.needs_host {
            if is_strict() {
                let refusal = Error::Invalid("it would run through the host, which MXRS_GPU_STRICT forbids".into());
                return Err(step.in_node(refusal.in_operator(op.name(), &[])));
            }
            (step.work, self.replays) = (Work::through_host(), None);
        }
        let written_only = step.written_only();
        for (index, operand) in step.operands().enumerate() {
            self.uses.resize(self.uses.len().max(operand.region + 1), Use::default());
            self.uses[operand.region].reads |= !written_only.contains(&index);
            self.uses[operand.region].writes |= index >= input_count;
        }
        self.notes.append(&mut step.work.notes);
        self.scratch_bytes = self.scratch_bytes.max(step.work.scratch_bytes);
        self.steps.push(step);
        Ok(())
    }

    /// How many of the operators run through the host.
    pub fn host_steps(&self) -> usize {
        self.steps.iter().filter(|step| step.work.needs_host).count()
    }

    /// Puts the work into the stream. There is a random stream for each random operator.
    ///
    /// It waits for the work only if a kernel checks values, such as labels, since the job must then fail with them.
    pub fn run(&self, queue: &mut Queue, regions: &[Memory<'_>], streams: &[Stream]) -> Result<()> {
        let mut streams = streams.iter().copied();
        let streams: Vec<_> = self
            .steps
            .iter()
            .map(|Prepared { step, .. }| {
                step.op.properties().is_random.then(|| streams.next()).flatten().unwrap_or_default()
            })
            .collect();
        let mut notes = self.notes.clone();
        for (step, stream) in self.steps.iter().zip(&streams) {
            if let Some(at) = step.work.stream_at {
                notes[step.notes_at + at..][..16].copy_from_slice(bytemuck::bytes_of(&stream.key()));
            }
        }
        let notes_room = notes.len().next_multiple_of(NOTES_ALIGNMENT);
        let timed = Profile::is_on();
        let mut kept = self.replays.as_ref().map(|kept| kept.lock().unwrap_or_else(PoisonError::into_inner));
        kept.iter().filter(|_| timed).for_each(|kept| kept.0.note_refusal());
        let (replays, buffer) = match kept.as_deref_mut() {
            Some((replays, buffer)) => (Some(replays).filter(|_| !timed), buffer),
            None => (None, &mut None),
        };
        let fresh = || Buffer::new(queue.gpu().context(), notes_room.saturating_add(self.scratch_bytes));
        let taken = buffer.take().map_or_else(fresh, Ok)?;
        let own = Memory::of(buffer.insert(taken));
        let (sent, scratch) = (own.part(0, notes.len()), own.part(notes_room, self.scratch_bytes));
        queue.upload(&notes, sent)?;

        let launch = |queue: &mut Queue, regions: &[Memory<'_>]| {
            let run = Run { regions, notes: sent, scratch, timed };
            self.steps.iter().zip(&streams).try_for_each(|(step, &stream)| step.run(queue, &run, stream))
        };
        match replays {
            None => launch(queue, regions)?,
            Some(replays) => replays.run(queue, regions, &self.uses, launch)?,
        }
        if self.steps.iter().all(|step| step.work.checks.is_empty()) {
            return Ok(());
        }
        queue.download(sent, &mut notes)?;
        self.steps.iter().try_for_each(|step| step.check(&notes[step.notes_at..]))
    }
}

impl Prepared {
    /// The inputs, and then all that it writes.
    fn operands(&self) -> impl Iterator<Item = &Operand> {
        self.step.inputs.iter().chain(&self.step.outputs)
    }

    /// A lone operator's job has its name already.
    fn in_node(&self, error: Error) -> Error {
        if let Some(node) = &self.step.origin {
            error.in_operator(self.step.op.name(), &[]).in_node(node)
        } else {
            error
        }
    }

    /// Which operands are outputs, and neither inputs nor states.
    fn written_only(&self) -> Range<usize> {
        self.step.inputs.len()..self.operands().count() - self.step.op.ports().updated_count
    }

    fn memory<'a>(&self, run: &Run<'a>, operand: usize) -> Memory<'a> {
        let Operand { region, offset, spec } =
            self.step.inputs.get(operand).unwrap_or_else(|| &self.step.outputs[operand - self.step.inputs.len()]);
        let memory = run.regions[*region].part(*offset, spec.bytes());
        assert!(memory.address().is_multiple_of(ALIGNMENT as u64), "{memory:?} is misaligned");
        memory
    }

    fn run(&self, queue: &mut Queue, run: &Run<'_>, random: Stream) -> Result<()> {
        let gpu = queue.gpu();
        let address = |Place { home, offset }| {
            let start = match home {
                Home::Operand(operand) => self.memory(run, operand).address(),
                Home::Scratch => run.scratch.address(),
                Home::Notes => run.notes.address() + self.notes_at as u64,
            };
            start + offset as u64
        };
        let describe = || {
            let specs: Vec<_> = self.step.inputs.iter().map(|operand| &operand.spec).collect();
            let (name, flops) = self.step.op.span(self.step.origin.as_deref(), &specs);
            (if self.work.needs_host { format!("{name} (through the host)") } else { name }, flops)
        };
        let mut work = || {
            if self.work.needs_host {
                self.run_on_host(queue, run, random)?;
            }
            self.work.commands.iter().try_for_each(|command| queue.run(command, &address))
        };
        let outcome = match run.timed {
            true => Profile::span(self.step.op.name(), describe, || work().and_then(|()| Ok(gpu.synchronize()?))),
            false => work(),
        };
        outcome.map_err(|error| self.in_node(error))
    }

    fn run_on_host(&self, queue: &mut Queue, run: &Run<'_>, random: Stream) -> Result<()> {
        let (context, mut copies) = (Context::default(), Vec::new());
        for (index, operand) in self.operands().enumerate() {
            let mut copy = Buffer::new(context, operand.spec.bytes())?;
            if !self.written_only().contains(&index) {
                queue.download(self.memory(run, index), &mut copy)?;
            }
            copies.push(copy);
        }
        let ((read, written), specs) =
            (copies.split_at_mut(self.step.inputs.len()), || self.operands().map(|operand| &operand.spec));
        let inputs = specs().zip(&*read).map(|(spec, bytes)| View::new(spec, bytes)).collect::<Result<Vec<_>, _>>()?;
        let outputs =
            specs().skip(self.step.inputs.len()).zip(&mut *written).map(|(spec, bytes)| ViewMut::new(spec, bytes));
        self.step.op.run_any_dtype(Call {
            context,
            inputs: &inputs,
            outputs: &mut outputs.collect::<Result<Vec<_>, _>>()?,
            random,
        })?;
        (self.step.inputs.len()..)
            .zip(&*written)
            .try_for_each(|(index, bytes)| queue.upload(bytes, self.memory(run, index)))
    }

    fn check(&self, notes: &[u8]) -> Result<()> {
        let reports = self
            .work
            .checks
            .iter()
            .map(|(at, complaint)| (bytemuck::pod_read_unaligned::<u64>(&notes[*at..][..8]), complaint));
        let Some((bits, complaint)) = reports.into_iter().find(|(bits, _)| *bits != NO_FAULT) else { return Ok(()) };
        Err(self.in_node(Error::Invalid(complaint(f64::from_bits(bits)))))
    }
}
