//! Runs consecutive steps band by band, so that the large images between them never leave the cache.
//!
//! Bands overlap where a window reaches over their edge, and those rows are computed twice, unless a thread still has
//! them. Steps are chained for as long as an estimate says that this costs less than the trips to memory that it saves.

mod bands;

use mxrs_cpu::machine::cache_bytes;
use mxrs_engine::Engine;
use mxrs_ops::Result;
use mxrs_storage::DType;

use self::bands::{Band, Chain};
use super::program::{Origin, Program, Step};

/// Costs are counted in floating-point operations. Writing a byte past the cache and reading it back takes this many.
const BYTE_COST: f64 = 16.0;
/// To start one step on one band.
const START_COST: f64 = 200e3;
/// To stream a byte of weights from the core's cache once more.
const WEIGHT_COST: f64 = 2.0;
/// Of an image, for each thread. Even one that fits in the caches gains by not passing from core to core.
const LEAST_BYTES: usize = 128 << 10;
const MOST_STEPS: usize = 4;
/// These bound the time that planning takes, whatever the shapes.
const MOST_BANDS: usize = 4096;
const MOST_ROWS: usize = 256;

pub(super) fn chain_bands(program: &mut Program) -> Result<()> {
    let (steps, threads) = (&program.steps, Engine::global()?.threads());
    let mut uses = program.readers([]);
    steps.iter().flat_map(|step| &step.outputs).for_each(|&output| uses[output] += 1);
    // Whether a step's output is large, and is written by it and read by the next step alone.
    let is_link = |pair: &[Step]| match (&pair[0].outputs[..], pair[1].inputs.first()) {
        (&[value], Some(&read)) if value == read && uses[value] == 2 => {
            let spec = &program.specs[value];
            spec.shape().len() == 4 && spec.dtype() == DType::F32 && spec.bytes() > threads * LEAST_BYTES
        }
        _ => false,
    };

    // `best[end]` is the most that the steps before `end` can save, and the chain that ends there to do so.
    let mut best: Vec<(f64, Option<(usize, Chain)>)> = vec![(0.0, None)];
    for end in 1..=steps.len() {
        let starts = (end.saturating_sub(MOST_STEPS)..end - 1).rev().take_while(|&start| is_link(&steps[start..]));
        let chains = starts.filter_map(|start| {
            let (saving, chain) = best_chain(program, &steps[start..end], threads)?;
            Some((best[start].0 + saving, Some((start, chain))))
        });
        best.push(chains.fold((best[end - 1].0, None), |best, other| if other.0 > best.0 { other } else { best }));
    }
    let (mut end, mut chained) = (steps.len(), Vec::new());
    while end > 0 {
        let (start, step) = match best[end].1.take() {
            Some((start, chain)) => (start, merge(&steps[start..end], chain)),
            None => (end - 1, steps[end - 1].clone()),
        };
        chained.push(step);
        end = start;
    }
    chained.reverse();
    program.steps = chained;
    Ok(())
}

fn merge(steps: &[Step], chain: Chain) -> Step {
    let (first, last) = (&steps[0], &steps[steps.len() - 1]);
    let inputs = first.inputs.iter().chain(steps[1..].iter().flat_map(|step| &step.inputs[1..])).copied().collect();
    let origin = Origin::new(&format!("{} to {}", first.origin.node, last.origin.node), last.origin.operator);
    Step { origin, op: chain.into(), inputs, outputs: last.outputs.clone() }
}

/// The steps in the tallest bands that fit in the cache, and what that saves.
fn best_chain(program: &Program, steps: &[Step], threads: usize) -> Option<(f64, Chain)> {
    let (last, spec) = (steps.last()?, |value: &usize| &program.specs[*value]);
    let inputs = || steps.iter().flat_map(|step| &step.inputs);
    let weights: usize = inputs().map(spec).filter(|spec| spec.shape().len() != 4).map(|spec| spec.bytes()).sum();
    let (&[output], &[batch, height, _, _]) = (&last.outputs[..], &spec(last.outputs.first()?).shape()[..]) else {
        return None;
    };
    let room = (cache_bytes() * 5 / 8).checked_sub(weights).filter(|_| inputs().all(|&input| input != output))?;

    // With few tasks, every thread must get the same number of them.
    let balanced = |cuts: &usize| batch * cuts >= 8 * threads || (batch * cuts).is_multiple_of(threads);
    let band =
        |cuts: usize, index: usize| Band::new(program, steps, index * height / cuts..(index + 1) * height / cuts);
    let fits = |rows: usize| {
        let top = (height - rows) / 2;
        Band::new(program, steps, top..top + rows)
            .is_some_and(|band| band.scratch_bytes().iter().sum::<usize>() <= room)
    };
    let tallest = (1..=height.min(MOST_ROWS)).collect::<Vec<_>>().partition_point(|&rows| fits(rows));
    let cuts = (height.div_ceil(tallest.max(1))..=height.min(MOST_BANDS)).find(balanced).filter(|_| tallest > 0)?;
    let mut bands: Vec<_> = (0..cuts).map(|index| band(cuts, index)).collect::<Option<_>>()?;
    let mut taken_over = 0.0;
    for index in 1..cuts {
        let (above, own) = bands.split_at_mut(index);
        let saving = own[0].follow(&above[index - 1], program, steps);
        // Some threads start here, and have no band above.
        let share = (batch * cuts).div_ceil(threads);
        let starts = (0..threads).filter(|thread| thread * share % cuts == index).count();
        taken_over += saving * batch.saturating_sub(starts) as f64;
    }

    let flops: f64 = steps.iter().map(|step| step.op.flops(&program.specs_of(&step.inputs))).sum();
    let each_band = START_COST * steps.len() as f64 + WEIGHT_COST * weights as f64;
    let banded = batch as f64 * bands.iter().map(|band| band.flops + each_band).sum::<f64>();
    let saved: usize = steps[1..].iter().map(|step| spec(&step.inputs[0]).bytes()).sum();
    Some((
        BYTE_COST * saved as f64 + flops + taken_over - banded,
        Chain { bands, output: spec(&output).clone(), flops },
    ))
}
