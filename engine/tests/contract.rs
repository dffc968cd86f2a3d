//! Failures, back-pressure, parallel loops and shutdown.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier, mpsc};

use mxrs_engine::{
    Access, Builder, Engine, Error, Job, Var, parallel_chunks, parallel_for, parallel_for_lanes, parallel_shares,
};

fn threaded(threads: usize) -> Builder {
    Engine::builder().naive(false).threads(threads)
}

fn job(name: &'static str, work: impl FnOnce() + Send + 'static) -> Job {
    Job::new(name, || {
        work();
        Ok(())
    })
}

#[test]
fn a_failure_lasts_until_it_is_overwritten() {
    let engine = threaded(2).build().unwrap();
    let [bad, derived, other] = Default::default();
    engine.push(job("divide", || panic!("by zero")).uses(&bad, Access::Write));
    engine.push(job("use", || ()).uses(&bad, Access::Read).uses(&derived, Access::Write));
    engine.push(job("apart", || ()).uses(&other, Access::Write));
    for var in [&bad, &bad, &derived] {
        assert_eq!(engine.wait_for(var).unwrap_err().to_string(), "divide failed: it panicked: by zero");
    }
    engine.wait_for(&other).unwrap();
    engine.push(job("mend", || ()).uses(&bad, Access::Write));
    engine.wait_for(&bad).unwrap();
    engine.wait_all().unwrap();
}

#[test]
fn wait_all_reports_a_failure_that_nobody_waited_for_once() {
    let engine = threaded(2).build().unwrap();
    engine.push(Job::new("lost", || Err("no disk".into())));
    assert_eq!(engine.wait_all().unwrap_err().to_string(), "lost failed: no disk");
    engine.wait_all().unwrap();
}

#[test]
fn readers_run_together() {
    let engine = threaded(3).build().unwrap();
    let (var, all_in) = (Var::new(), Arc::new(Barrier::new(3)));
    let leaders = Arc::new(AtomicUsize::new(0));
    for _ in 0..3 {
        let (all_in, leaders) = (all_in.clone(), leaders.clone());
        let meet = job("meet", move || _ = leaders.fetch_add(usize::from(all_in.wait().is_leader()), SeqCst));
        engine.push(meet.uses(&var, Access::Read));
    }
    engine.wait_all().unwrap();
    assert_eq!(leaders.load(SeqCst), 1);
}

#[test]
fn the_pusher_never_runs_further_ahead_than_the_limits() {
    for (settings, bytes, most) in [
        (threaded(2).max_pending_jobs(8), 0, 8),
        (threaded(2).max_pending_bytes(100), 30, 3),
        (threaded(2).max_pending_bytes(100), usize::MAX, 1),
    ] {
        let (engine, var, done) = (settings.build().unwrap(), Var::new(), Arc::new(AtomicUsize::new(0)));
        for pushed in 1..=200 {
            let counter = done.clone();
            let slow = job("slow", move || {
                std::thread::sleep(std::time::Duration::from_micros(50));
                counter.fetch_add(1, SeqCst);
            });
            engine.push(slow.uses(&var, Access::Update).holds_bytes(bytes));
            assert!(pushed - done.load(SeqCst) <= most);
        }
    }
}

#[test]
fn a_job_may_push_but_not_wait() {
    for naive in [false, true] {
        let engine = Arc::new(Engine::builder().naive(naive).threads(1).max_pending_jobs(1).build().unwrap());
        let (var, (sender, receiver)) = (Var::new(), mpsc::channel());
        let (inner, same) = (engine.clone(), var.clone());
        let outer = job("outer", move || {
            let waits = [inner.wait_for(&same), inner.wait_all()];
            inner.push(job("inner", move || sender.send(waits).unwrap()).uses(&same, Access::Update));
        });
        engine.push(outer.uses(&var, Access::Write));
        assert!(matches!(receiver.recv().unwrap(), [Err(Error::WaitInsideJob), Err(Error::WaitInsideJob)]));
    }
}

#[test]
fn nested_loops_visit_each_index_once_and_lanes_are_exclusive() {
    for (threads, naive) in [(1, false), (2, false), (7, false), (3, true)] {
        let engine = Engine::builder().threads(threads).naive(naive).build().unwrap();
        engine.push(job("loops", move || {
            let busy: Vec<_> = (0..threads).map(|_| AtomicBool::new(false)).collect();
            let visits: Vec<_> = (0..37 * 11).map(|_| AtomicUsize::new(0)).collect();
            parallel_for_lanes(37, |lane, outer| {
                assert!(!busy[lane].swap(true, SeqCst));
                parallel_for(11, |inner| _ = visits[outer * 11 + inner].fetch_add(1, SeqCst));
                busy[lane].store(false, SeqCst);
            });
            assert!(visits.iter().all(|count| count.load(SeqCst) == 1));

            // A body that takes at most three indices is called again for the rest.
            parallel_shares(visits.len(), |indices| indices.take(3).for_each(|at| _ = visits[at].fetch_add(1, SeqCst)));
            assert!(visits.iter().all(|count| count.load(SeqCst) == 2));

            let mut values = [0; 100];
            parallel_chunks(&mut values, 7, |index, chunk| chunk.fill(index));
            assert!(values.iter().enumerate().all(|(at, &index)| index == at / 7));
        }));
        engine.wait_all().unwrap();
    }
}

#[test]
fn a_loop_uses_the_other_workers_and_passes_their_panic_on() {
    let engine = threaded(2).build().unwrap();
    engine.push(job("loop", || {
        let both_in = Barrier::new(2);
        parallel_for(2, |index| {
            both_in.wait();
            assert!(index == 0, "second");
        });
    }));
    assert_eq!(engine.wait_all().unwrap_err().to_string(), "loop failed: it panicked: second");
}

#[test]
fn dropping_an_engine_finishes_its_work() {
    let (engine, var, done) = (threaded(2).build().unwrap(), Var::new(), Arc::new(AtomicUsize::new(0)));
    for _ in 0..100 {
        let done = done.clone();
        engine.push(job("count", move || _ = done.fetch_add(1, SeqCst)).uses(&var, Access::Update));
    }
    drop(engine);
    assert_eq!(done.load(SeqCst), 100);
}

#[test]
fn a_wrong_thread_count_is_refused() {
    assert!(threaded(0).build().is_err_and(|error| error.to_string().contains("1 to 1024 threads, not 0")));
}

#[test]
fn a_sequential_section_keeps_its_loops_on_one_thread() {
    let engine = Engine::builder().threads(4).build().unwrap();
    let seen = engine.read([], || {
        let (own, inside) = (std::thread::current().id(), mxrs_engine::sequentially(mxrs_engine::parallelism));
        let check = |_| assert_eq!(std::thread::current().id(), own);
        mxrs_engine::sequentially(|| mxrs_engine::parallel_for(100_000, check));
        (inside, mxrs_engine::parallelism())
    });
    assert_eq!(seen.unwrap(), (1, 4));
}

#[test]
fn a_lane_runs_its_jobs_on_one_thread_and_holds_no_worker_up() {
    let engine = threaded(1).build().unwrap();
    let (lane, [fed, other]) = (engine.lane("feeder").unwrap(), Default::default());
    let ((release, released), (tell, names)) = (mpsc::channel(), mpsc::channel());
    engine.push(job("wait", move || released.recv().unwrap()).uses(&fed, Access::Write).on(&lane));
    engine.push(job("fail", || panic!("unfed")).on(&lane));
    let name = move || tell.send(std::thread::current().name().map(String::from)).unwrap();
    engine.push(job("name", name).uses(&fed, Access::Read).on(&lane));
    engine.push(job("release", move || release.send(()).unwrap()).uses(&other, Access::Write));
    assert!(engine.wait_all().unwrap_err().to_string().contains("unfed"));
    assert_eq!(names.recv().unwrap().as_deref(), Some("feeder"));
}
