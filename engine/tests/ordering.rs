//! Random programs give the same results, and the same failures, on every engine.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use mxrs_engine::{Access, Engine, Job, Var};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const CELLS: usize = 6;

#[derive(Clone, Debug)]
struct Step {
    sources: Vec<usize>,
    target: usize,
    access: Access,
    fails: bool,
    tiny: bool,
}

fn step() -> impl Strategy<Value = Step> {
    let access = prop::sample::select(vec![Access::Write, Access::Write, Access::Update, Access::Amend]);
    (prop::collection::vec(0..CELLS, 0..3), 0..CELLS, access, prop::bool::weighted(0.03), any::<bool>())
        .prop_map(|(sources, target, access, fails, tiny)| Step { sources, target, access, fails, tiny })
}

fn mix(step: &Step, number: usize, cell: impl Fn(usize) -> u64) -> u64 {
    let start = if step.access == Access::Write { 0 } else { cell(step.target) };
    step.sources
        .iter()
        .fold(start.wrapping_mul(3) ^ number as u64, |sum, &s| sum.wrapping_mul(31).wrapping_add(cell(s)))
}

/// Each cell's last value, or `None` where it holds a failure.
fn on_engine(engine: &Engine, program: &[Step]) -> Vec<Option<u64>> {
    let cells: Arc<[AtomicU64; CELLS]> = Arc::default();
    let vars: [Var; CELLS] = Default::default();
    for (number, step) in program.iter().enumerate() {
        let (cells, own) = (cells.clone(), step.clone());
        let job = Job::new("step", move || {
            let value = mix(&own, number, |index| cells[index].load(Relaxed));
            std::thread::yield_now();
            cells[own.target].store(value, Relaxed);
            if own.fails { Err("as planned".into()) } else { Ok(()) }
        });
        let job = step.sources.iter().fold(job, |job, &source| job.uses(&vars[source], Access::Read));
        engine.push(job.uses(&vars[step.target], step.access).tiny(step.tiny).holds_bytes(number % 5));
    }
    (0..CELLS).map(|index| engine.read([&vars[index]], || cells[index].load(Relaxed)).ok()).collect()
}

fn by_the_rules(program: &[Step]) -> Vec<Option<u64>> {
    let mut cells = vec![Some(0); CELLS];
    for (number, step) in program.iter().enumerate() {
        let own = (step.access != Access::Write).then_some(&step.target);
        if step.sources.iter().chain(own).all(|&index| cells[index].is_some()) {
            cells[step.target] = (!step.fails).then(|| mix(step, number, |index| cells[index].unwrap()));
        } else if step.access != Access::Amend {
            cells[step.target] = None;
        }
    }
    cells
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn threaded_equals_naive(program in prop::collection::vec(step(), 1..120), threads in 1..6usize, room in 1..40usize) {
        let naive = on_engine(&Engine::builder().naive(true).threads(1).build()?, &program);
        prop_assert_eq!(&naive, &by_the_rules(&program));
        let settings = Engine::builder().naive(false).threads(threads).max_pending_jobs(room).max_pending_bytes(room);
        prop_assert_eq!(on_engine(&settings.build()?, &program), naive);
    }
}

#[test]
fn threads_that_push_crossed_jobs_do_not_deadlock() {
    let engine = Engine::builder().threads(3).build().unwrap();
    let (vars, count) = ([Var::new(), Var::new()], Arc::new(AtomicU64::new(0)));
    std::thread::scope(|scope| {
        for pusher in 0..4 {
            let (engine, vars, count) = (&engine, &vars, &count);
            scope.spawn(move || {
                for _ in 0..500 {
                    let count = count.clone();
                    // Not an atomic increment: the engine's exclusion is what is being tested.
                    let job = Job::new("count", move || {
                        count.store(count.load(Relaxed) + 1, Relaxed);
                        Ok(())
                    });
                    engine.push(job.uses(&vars[pusher % 2], Access::Update).uses(&vars[1 - pusher % 2], Access::Read));
                }
            });
        }
    });
    engine.wait_all().unwrap();
    assert_eq!(count.load(Relaxed), 2000);
}
