//! Gives every value a home, in an array or in the arena, and turns the steps into the instructions of jobs.

use mxrs_ops::{Error, Result, op};
use mxrs_storage::Spec;
use smallvec::SmallVec;

use super::arena::{Life, place};
use super::job::{Instruction, Job, Operand, Region};
use super::program::{Origin, Program, Step, Value};

/// Fewer bytes of gradients than this are not worth a job of their own.
const LEAST_EARLY_BYTES: usize = 256 << 10;

/// An array outside the arena.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Outside {
    Input(usize),
    /// The results of the packing steps, numbered through.
    Packed(usize),
    Output(usize),
    Head(usize),
    Gradient(usize),
}

/// A job, and the arrays that it is given.
#[derive(Default)]
pub(super) struct Segment {
    pub(super) job: Job,
    /// Each with the first step that reads it, for errors.
    pub(super) reads: Vec<(Outside, Origin)>,
    pub(super) writes: Vec<Outside>,
}

pub(super) struct Schedule {
    pub(super) forward: Segment,
    /// One at least, in their order. A gradient can be used as soon as the job that writes it is done.
    pub(super) backward: Vec<Segment>,
    pub(super) arena_bytes: usize,
    pub(super) live_bytes: usize,
}

impl Schedule {
    /// What the backward jobs read, one job after the other.
    pub(super) fn backward_reads(&self) -> impl Iterator<Item = &(Outside, Origin)> {
        self.backward.iter().flat_map(|segment| &segment.reads)
    }
}

/// Which values share bytes, and which live outside the arena.
struct Homes {
    /// The value whose bytes each one is: itself, unless it is a view.
    roots: Vec<Value>,
    outside: Vec<Option<Outside>>,
}

impl Homes {
    /// Drops the steps that are views, and makes each of `results` be computed straight into its array.
    ///
    /// A result that is no step's own, or already has a home, gets a step that copies it.
    fn settle(
        &mut self,
        program: &mut Program,
        mut steps: Vec<Step>,
        results: Vec<(Value, Outside)>,
    ) -> Result<Vec<Step>> {
        // A state changes during the job, so a view of it would not keep its value.
        let mut is_state = vec![false; program.specs.len()];
        steps.iter().flat_map(|step| step.split_inputs().1).for_each(|&state| is_state[state] = true);
        steps.retain(|step| {
            let is_view = step.op.is_view(&program.specs_of(&step.inputs)) && !is_state[step.inputs[0]];
            if is_view {
                self.roots[step.outputs[0]] = self.roots[step.inputs[0]];
            }
            !is_view
        });
        let mut is_own = vec![false; program.specs.len()];
        steps.iter().flat_map(|step| &step.outputs).for_each(|&output| is_own[output] = true);
        for (value, home) in results {
            let mut root = self.roots[value];
            if !std::mem::take(&mut is_own[root]) {
                let copy = program.new_step(&Origin::new("result", "_copy"), op::Identity::new().into(), &[value])?;
                root = copy.outputs[0];
                self.roots.push(root);
                self.outside.push(None);
                steps.push(copy);
            }
            self.outside[root] = Some(home);
        }
        Ok(steps)
    }
}

/// The steps from `split` on are the backward pass. `given` are the values that come from outside.
pub(super) fn schedule(
    mut program: Program,
    split: usize,
    given: Vec<(Value, Outside)>,
    gradients: &[Option<Value>],
) -> Result<Schedule> {
    let mut homes = Homes { roots: (0..program.specs.len()).collect(), outside: vec![None; program.specs.len()] };
    given.into_iter().for_each(|(value, home)| homes.outside[value] = Some(home));
    let (backward, forward) = (program.steps.split_off(split), std::mem::take(&mut program.steps));
    let outputs = program.outputs.iter().enumerate().map(|(index, &value)| (value, Outside::Output(index))).collect();
    let forward = homes.settle(&mut program, forward, outputs)?;
    let gradients =
        gradients.iter().enumerate().filter_map(|(index, value)| Some(((*value)?, Outside::Gradient(index))));
    let backward = homes.settle(&mut program, backward, gradients.collect())?;

    let (mut lives, mut life_of) = (Vec::<Life>::new(), vec![None; program.specs.len()]);
    for (at, step) in forward.iter().chain(&backward).enumerate() {
        let roots = step.inputs.iter().chain(&step.outputs).map(|&value| homes.roots[value]);
        for root in roots.filter(|&root| homes.outside[root].is_none()) {
            let index = *life_of[root].get_or_insert_with(|| {
                lives.push(Life { bytes: program.specs[root].bytes(), first: at, last: at });
                lives.len() - 1
            });
            lives[index].last = at;
        }
    }
    let placement =
        place(&lives).ok_or_else(|| Error::Invalid("the graph needs more memory than can be counted".into()))?;
    let offset_of = |value: Value| life_of[homes.roots[value]].map(|life| placement.offsets[life]);
    let job = |steps| segment(steps, &program.specs, &homes, &offset_of);
    let (forward, backward) = (job(forward), cut(backward, &program.specs, &homes).into_iter().map(job).collect());
    Ok(Schedule { forward, backward, arena_bytes: placement.bytes, live_bytes: placement.live_bytes })
}

/// Ends a job once it has a quarter of all the gradients' bytes or half of those that are left.
///
/// So the last job has the fewest, and there is little to send to other devices once the pass is over.
fn cut(steps: Vec<Step>, specs: &[Spec], homes: &Homes) -> Vec<Vec<Step>> {
    let gradient_bytes = |step: &Step| {
        let gradients = step.outputs.iter().filter(|&&value| homes.outside[value].is_some());
        gradients.map(|&value| specs[value].bytes()).fold(0, usize::saturating_add)
    };
    let total = steps.iter().map(gradient_bytes).fold(0, usize::saturating_add);
    let (mut jobs, mut job, mut written, mut left) = (Vec::new(), Vec::new(), 0usize, total);
    for step in steps {
        written = written.saturating_add(gradient_bytes(&step));
        job.push(step);
        if ((total / 4).min(left / 2).max(LEAST_EARLY_BYTES)..left).contains(&written) {
            left -= std::mem::take(&mut written);
            jobs.push(std::mem::take(&mut job));
        }
    }
    jobs.push(job);
    jobs
}

fn segment(steps: Vec<Step>, specs: &[Spec], homes: &Homes, offset_of: &dyn Fn(Value) -> Option<usize>) -> Segment {
    let (mut segment, mut regions) = (Segment::default(), vec![None; specs.len()]);
    let outside = |value: Value| Some(homes.roots[value]).zip(homes.outside[homes.roots[value]]);
    let written = |step: &Step| step.outputs.iter().chain(step.split_inputs().1).copied().collect::<SmallVec<[_; 5]>>();
    for (root, home) in steps.iter().flat_map(written).filter_map(outside) {
        regions[root].get_or_insert_with(|| {
            segment.writes.push(home);
            Region::Written(segment.writes.len() - 1)
        });
    }
    let mut instructions = Vec::new();
    for step in steps {
        let mut operand = |&value: &Value| {
            let region = outside(value).map_or(Region::Arena, |(root, home)| {
                *regions[root].get_or_insert_with(|| {
                    segment.reads.push((home, step.origin.clone()));
                    Region::Read(segment.reads.len() - 1)
                })
            });
            Operand { region, offset: offset_of(value).unwrap_or(0), spec: specs[value].clone() }
        };
        let inputs = step.split_inputs().0.iter().map(&mut operand).collect();
        let outputs = written(&step).iter().map(&mut operand).collect();
        instructions.push(Instruction { origin: step.origin.node, op: step.op, inputs, outputs });
    }
    Segment { job: Job::new(instructions), ..segment }
}
