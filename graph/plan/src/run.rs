//! Pushes a compiled plan's jobs, and keeps what the backward pass needs until then.

use std::sync::{Arc, Mutex, MutexGuard};

use mxrs_base::ensure;
use mxrs_base::random::Stream;
use mxrs_cuda::device::Memory;
use mxrs_engine::fork::{Held, lock};
use mxrs_engine::{Access, Var};
use mxrs_ops::launch::Launch;
use mxrs_ops::{Array, Delta, Result, Rows, Snapshot};
use mxrs_storage::{Buffer, Pool};

use super::compile::{Compiled, PlanInput, PlanOptions, compile};
use super::graph::Graph;
use super::program::Origin;
use super::schedule::{Outside, Schedule, Segment};

/// The most that a backward pass's arena counts for in back-pressure, which is half of the engine's limit. That holds
/// back the next call with so large an arena, but not the work on the gradients that are ready.
const MOST_HELD_ARENA_BYTES: usize = 128 << 20;

/// The size of a compiled plan.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PlanStats {
    /// The memory that one call needs for its intermediate values.
    pub arena_bytes: usize,
    /// The most bytes of them that are live at once.
    pub live_bytes: usize,
    /// The kernels that the forward pass runs, after fusion.
    pub forward_steps: usize,
    /// The same for the backward pass.
    pub backward_steps: usize,
    /// The engine jobs among which the backward pass is parted, so that the first gradients are ready early.
    pub backward_jobs: usize,
    /// On a GPU, the steps of both passes that have no kernel there, and run on copies in host memory.
    pub host_steps: usize,
}

/// A graph that is compiled whole, for shapes that are all known.
#[derive(Clone)]
pub(super) struct FixedPlan(Arc<Shared>);

struct Shared {
    compiled: Compiled,
    options: PlanOptions,
    idle_arenas: Mutex<Vec<Buffer>>,
}

/// One call's arena. It is taken only when the forward job starts, so calls that are merely queued hold none.
struct Lease {
    plan: FixedPlan,
    arena: Mutex<Option<Buffer>>,
    var: Var,
}

impl Drop for Lease {
    fn drop(&mut self) {
        if self.plan.0.options.static_alloc {
            lock(&self.plan.0.idle_arenas).extend(lock(&self.arena).take());
        }
    }
}

/// One of a call's jobs.
#[derive(Clone, Copy)]
enum Part {
    Forward,
    Backward(usize),
}

impl Part {
    fn of(self, schedule: &Schedule) -> &Segment {
        match self {
            Self::Forward => &schedule.forward,
            Self::Backward(index) => &schedule.backward[index],
        }
    }
}

/// A backward pass overwrites what it has read, so one that is to be repeated works on a copy of the arena.
type ArenaCopy = Arc<Mutex<Option<Buffer>>>;

impl Lease {
    fn push(
        self: Arc<Self>,
        mut launch: Launch,
        part: Part,
        streams: Vec<Stream>,
        copy: Option<ArenaCopy>,
    ) -> Result<()> {
        let schedule = &self.plan.0.compiled.schedule;
        // The jobs of a pass share one arena, which the last keeps longest.
        let (held, access) = match part {
            Part::Forward => (schedule.arena_bytes, Access::Write),
            Part::Backward(index) if index + 1 < schedule.backward.len() => (0, Access::Update),
            Part::Backward(_) => (schedule.arena_bytes.min(MOST_HELD_ARENA_BYTES), Access::Update),
        };
        launch.also_use(held, Some((&self.var, access)));
        if part.of(schedule).job.is_tiny {
            launch.mark_tiny();
        }
        let context = self.plan.0.options.context;
        if context.is_gpu() {
            return launch.push_on_gpu(context, move |queue, arrays| {
                let duplicate = |from: &Buffer, to: &mut Buffer| queue.copy(Memory::of(from), Memory::of(to));
                let arena = self.arena(copy.as_deref(), duplicate)?;
                let regions: Vec<_> = arena.iter().map(Memory::of).chain(arrays.iter().copied()).collect();
                part.of(&self.plan.0.compiled.schedule).job.routine.run(queue, &regions, &streams)
            });
        }
        launch.push(move |reads, writes| {
            let duplicate = |from: &Buffer, to: &mut Buffer| {
                to.copy_from_slice(from);
                Ok(())
            };
            let mut arena = self.arena(copy.as_deref(), duplicate)?;
            part.of(&self.plan.0.compiled.schedule).job.run(
                context,
                streams,
                arena.as_deref_mut().unwrap_or_default(),
                reads,
                writes,
            )
        })
    }

    /// The arena, which the first job takes. With a place for a `copy`, it is that, which the first such job makes.
    fn arena<'a>(
        &'a self,
        copy: Option<&'a Mutex<Option<Buffer>>>,
        duplicate: impl FnOnce(&Buffer, &mut Buffer) -> Result<()>,
    ) -> Result<Held<MutexGuard<'a, Option<Buffer>>>> {
        let Shared { compiled, options, idle_arenas } = &*self.plan.0;
        let (fresh, mut own) = (|| Buffer::new(options.context, compiled.schedule.arena_bytes), lock(&self.arena));
        let taken = own.take().or_else(|| lock(idle_arenas).pop());
        let arena = own.insert(taken.map_or_else(fresh, Ok)?);
        let Some(mut copy) = copy.map(lock) else { return Ok(own) };
        if copy.is_none() {
            duplicate(arena, copy.insert(fresh()?))?;
        }
        Ok(copy)
    }
}

/// What one forward pass leaves for its backward pass.
pub(super) struct FixedSaved {
    lease: Arc<Lease>,
    /// For each read of the backward jobs, unless it is of a head or a gradient: the array as it was.
    kept: Vec<Option<Snapshot>>,
    /// Those of the forward pass's random steps.
    pub(super) streams: Vec<Stream>,
}

impl FixedPlan {
    pub(super) fn compile(graph: &Graph, inputs: &[PlanInput], options: PlanOptions) -> Result<Self> {
        let compiled = compile(graph, inputs, options)?;
        Ok(Self(Arc::new(Shared { compiled, options, idle_arenas: Mutex::default() })))
    }

    /// Its size.
    pub(super) fn stats(&self) -> PlanStats {
        let Compiled { schedule, reaches, .. } = &self.0.compiled;
        PlanStats {
            arena_bytes: schedule.arena_bytes,
            live_bytes: schedule.live_bytes,
            forward_steps: schedule.forward.job.instructions.len(),
            backward_steps: schedule.backward.iter().map(|segment| segment.job.instructions.len()).sum(),
            backward_jobs: if reaches.is_some() { schedule.backward.len() } else { 0 },
            host_steps: schedule.backward.iter().chain([&schedule.forward]).map(|it| it.job.routine.host_steps()).sum(),
        }
    }

    /// Pushes the forward job. Returns the outputs and, if the plan has a backward pass, what that needs.
    pub(super) fn forward(&self, inputs: &[&Array]) -> Result<(Vec<Array>, Option<FixedSaved>)> {
        let mut packed = Vec::new();
        for pack in &self.0.compiled.packs {
            let sources: Vec<_> = pack.inputs.iter().map(|&input| inputs[input]).collect();
            packed.extend(Array::derived(&sources, &pack.recipe, || pack.invoke(&sources))?);
        }
        self.forward_packed(&|input| Some(inputs[input]), &packed)
    }

    /// Whether an input is among the weights that are packed.
    pub(super) fn packs(&self, input: usize) -> bool {
        self.0.compiled.packs.iter().any(|pack| pack.inputs.contains(&input))
    }

    /// Packs the weights, and drops each as soon as nothing else needs it, so that the next takes its memory.
    pub(super) fn pack_and_drop(&self, inputs: &mut [Option<Array>]) -> Result<Vec<Array>> {
        let Compiled { packs, schedule, .. } = &self.0.compiled;
        let mut uses = vec![0; inputs.len()];
        packs.iter().flat_map(|pack| &pack.inputs).for_each(|&input| uses[input] += 1);
        for home in schedule.forward.reads.iter().map(|(home, _)| home).chain(&schedule.forward.writes) {
            if let Outside::Input(input) = *home {
                uses[input] += 1;
            }
        }
        // The largest go first, while the fewest packed weights are there. Winograd's are larger than what they
        // replace.
        let size = |at: &usize| self.0.compiled.inputs[packs[*at].inputs[0]].bytes();
        let (mut order, mut packed): (Vec<_>, _) = ((0..packs.len()).collect(), vec![Vec::new(); packs.len()]);
        order.sort_by_key(|at| std::cmp::Reverse(size(at)));
        for alike in order.chunk_by(|a, b| size(a) == size(b)) {
            for &at in alike {
                let sources: Vec<_> = packs[at].inputs.iter().filter_map(|&input| inputs[input].as_ref()).collect();
                packed[at] = packs[at].invoke(&sources)?;
                packed[at].iter().try_for_each(Array::wait)?;
                for &input in &packs[at].inputs {
                    uses[input] -= 1;
                    inputs[input].take_if(|_| uses[input] == 0);
                }
            }
            Pool::of(self.0.options.context).empty_cache();
        }
        Ok(packed.concat())
    }

    /// `inputs` gives each input that the forward job reads itself, which the caller has checked.
    pub(super) fn forward_packed<'a>(
        &self,
        inputs: &dyn Fn(usize) -> Option<&'a Array>,
        packed: &[Array],
    ) -> Result<(Vec<Array>, Option<FixedSaved>)> {
        let (compiled, context) = (&self.0.compiled, self.0.options.context);
        let outputs: Vec<_> =
            compiled.outputs.iter().map(|spec| Array::allocate(spec.clone(), context)).collect::<Result<_>>()?;
        let array = |home: Outside| match home {
            Outside::Input(index) => inputs(index),
            Outside::Packed(index) => Some(&packed[index]),
            Outside::Output(index) => Some(&outputs[index]),
            Outside::Head(_) | Outside::Gradient(_) => None,
        };

        let (segment, mut launch) = (&compiled.schedule.forward, Launch::new("forward"));
        for (home, array) in segment.reads.iter().filter_map(|(home, _)| Some((home, array(*home)?))) {
            if matches!(home, Outside::Packed(_)) { launch.read_resident(array) } else { launch.read(array) }
        }
        for (home, array) in segment.writes.iter().filter_map(|home| Some((home, array(*home)?))) {
            launch.write(array, if matches!(home, Outside::Input(_)) { Access::Amend } else { Access::Write });
        }
        let lease = Arc::new(Lease { plan: self.clone(), arena: Mutex::default(), var: Var::new() });
        let streams = segment.job.draw_streams();
        let left = compiled.reaches.is_some().then(|| (lease.clone(), streams.clone()));
        lease.push(launch, Part::Forward, streams, None)?;

        let keep = |(home, _): &(Outside, Origin)| array(*home).map(Snapshot::of);
        let kept = || compiled.schedule.backward_reads().map(keep).collect();
        let saved = left.map(|(lease, streams)| FixedSaved { lease, kept: kept(), streams });
        Ok((outputs, saved))
    }
}

impl FixedSaved {
    fn compiled(&self) -> &Compiled {
        &self.lease.plan.0.compiled
    }

    /// Whether the backward pass gives this input a gradient. A wanted one that it does not give is zero.
    pub(super) fn reaches(&self, input: usize) -> bool {
        self.compiled().reaches.as_ref().is_some_and(|reaches| reaches[input])
    }

    /// Fails if an array that the backward pass reads has been written since the forward pass.
    pub(super) fn check_unchanged(&self) -> Result<()> {
        for (kept, (_, Origin { node, operator })) in self.kept.iter().zip(self.compiled().schedule.backward_reads()) {
            let unchanged = kept.as_ref().is_none_or(Snapshot::is_intact);
            ensure!(
                unchanged,
                "{operator} (node {node:?}) needs an array for its gradient that was overwritten after the forward pass"
            );
        }
        Ok(())
    }

    /// The versions of the arrays that the backward pass reads.
    pub(super) fn kept_versions(&self) -> impl Iterator<Item = u64> {
        self.kept.iter().flatten().map(Snapshot::version)
    }

    /// Pushes the backward jobs. They write each gradient to its array in `targets`, or else to a new one.
    ///
    /// Unless it is `repeatable`, it uses up what the forward pass left, and must be the last call.
    pub(super) fn backward(
        &self,
        heads: &[Array],
        targets: &[Option<Array>],
        repeatable: bool,
    ) -> Result<Vec<Option<Delta>>> {
        let (Compiled { inputs, schedule, gradients: specs, by_rows, .. }, context) =
            (self.compiled(), self.lease.plan.0.options.context);
        let mut gradients = vec![None; specs.len()];
        for home in schedule.backward.iter().flat_map(|segment| &segment.writes) {
            if let Outside::Gradient(input) = *home {
                let fresh = || Array::allocate(specs[input].clone(), context);
                gradients[input] = Some(targets.get(input).cloned().flatten().map_or_else(fresh, Ok)?);
            }
        }
        // What is also a target is read from a copy, since an earlier job may overwrite it.
        let as_it_was = |array: &Array| {
            let is_target = targets.iter().flatten().any(|target| target.shares_memory_with(array));
            if is_target { array.copy_to(context) } else { Ok(array.clone()) }
        };
        let read = |((home, _), kept): (&(Outside, Origin), &Option<Snapshot>)| match *home {
            Outside::Head(index) => as_it_was(&heads[index]).map(Some),
            Outside::Gradient(input) => Ok(gradients[input].clone()),
            _ => kept.as_ref().map(|kept| as_it_was(&kept.array())).transpose(),
        };
        let reads: Vec<_> = schedule.backward_reads().zip(&self.kept).map(read).collect::<Result<_>>()?;

        let (mut reads, copy) = (reads.iter(), repeatable.then(ArenaCopy::default));
        for (index, segment) in schedule.backward.iter().enumerate() {
            let mut launch = Launch::new("backward");
            reads.by_ref().take(segment.reads.len()).flatten().for_each(|array| launch.read(array));
            for home in &segment.writes {
                if let Outside::Gradient(input) = *home {
                    gradients[input].iter().for_each(|gradient| launch.write(gradient, Access::Write));
                }
            }
            self.lease.clone().push(launch, Part::Backward(index), segment.job.draw_streams(), copy.clone())?;
        }
        let parts: Vec<_> = gradients.split_off(inputs.len()).into_iter().flatten().collect();
        let of_input = |(input, dense): (usize, Option<Array>)| {
            let own = parts.as_chunks().0.iter().zip(by_rows).filter(|(_, table)| **table == input);
            let own = Some(Vec::from_iter(own.map(|(part, _)| part.clone()))).filter(|own| !own.is_empty());
            dense.map(Delta::Dense).or_else(|| Some(Delta::Rows(Rows::new(inputs[input].clone(), own?))))
        };
        Ok(gradients.into_iter().enumerate().map(of_input).collect())
    }
}
