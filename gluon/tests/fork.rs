//! A forked child computes. These tests have a process of their own, since a fork holds up every other thread.

#![cfg(unix)]
#![allow(unsafe_code)]

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;

use mxrs_gluon::data::SimpleDataset;
use mxrs_gluon::engine::{Access, Engine, Job, Var};
use mxrs_gluon::prelude::*;

const CPU: Context = Context::cpu(0);

/// Whether `body` gives true in a child. One that hangs is ended after a minute.
fn holds_in_child(body: impl FnOnce() -> Result<bool>) -> bool {
    let mut status = 0;
    // SAFETY: the child leaves by `_exit`, and so never returns into the harness.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(60);
            libc::_exit((!matches!(catch_unwind(AssertUnwindSafe(body)), Ok(Ok(true)))).into());
        }
        child > 0 && libc::waitpid(child, &mut status, 0) == child && status == 0
    }
}

fn network() -> Result<Hybrid<nn::Sequential>> {
    let net = nn::Sequential::new().add(nn::Conv2D::new(16, 3)).add(nn::BatchNorm::new()).add(nn::Conv2D::new(4, 3));
    net.initialize(init::Xavier::default(), CPU)?;
    Ok(net.hybridize())
}

#[test]
fn children_and_their_children_give_the_answers_of_a_busy_parent() -> Result<()> {
    let (net, x, is_over) = (network()?, NDArray::normal(0.0, 1.0, [2, 16, 24, 24], CPU)?, AtomicBool::new(false));
    let expected = net.forward(&x)?.to_vec::<f32>()?;
    let answers = || Ok(net.forward(&x)?.to_vec::<f32>()? == expected);
    let chores: [&(dyn Fn(usize) -> Result<bool> + Sync); 5] = [
        &|_| answers(),
        // More sizes than the cache has plans, so that it keeps tracing.
        &|turn| net.forward(&NDArray::uniform(0.0, 1.0, [1, 16, 5 + turn % 20, 5], CPU)?).map(|_| true),
        &|turn| Ok((NDArray::ones([1 + turn % 9000], CPU)? * 2.0)?.max()?.to_scalar::<f32>()? == 2.0),
        &|_| net.parameters().iter().try_for_each(|(_, it)| it.set_data(&it.data()?.copy()?)).map(|()| true),
        &|_| thread::scope(|scope| scope.spawn(wait_all).join().unwrap()).map(|()| true),
    ];
    let held = thread::scope(|scope| {
        for chore in chores {
            let turns = (0..).take_while(|_| !is_over.load(SeqCst));
            scope.spawn(move || turns.for_each(|turn| assert!(chore(turn).unwrap())));
        }
        let held = (0..30).all(|_| {
            let in_flight = net.forward(&x).unwrap();
            let has_arrived = || in_flight.to_vec::<f32>().map(|values| values == expected);
            holds_in_child(|| {
                Ok(has_arrived()? && answers()? && holds_in_child(answers) && chores[1](7)? && chores[3](0)?)
            }) && has_arrived().unwrap()
        });
        is_over.store(true, SeqCst);
        held
    });
    assert!(held);
    Ok(())
}

#[test]
fn an_engine_of_ones_own_and_its_lane_go_on_in_a_child_and_end_there() -> Result<()> {
    let engine = Engine::builder().threads(2).naive(false).build()?;
    let (lane, var, count) = (engine.lane("feeder")?, Var::new(), Arc::new(AtomicUsize::new(0)));
    let push_two = |engine: &Engine| {
        let job = |count: Arc<AtomicUsize>| {
            let add = move || {
                count.fetch_add(1, SeqCst);
                Ok(())
            };
            Job::new("count", add).uses(&var, Access::Update)
        };
        engine.push(job(count.clone()).on(&lane));
        engine.push(job(count.clone()));
    };
    push_two(&engine);
    assert!(holds_in_child(|| {
        push_two(&engine);
        drop(engine);
        Ok(count.load(SeqCst) == 4)
    }));
    assert_eq!(count.load(SeqCst), 2);
    Ok(())
}

#[test]
fn a_child_that_is_forked_inside_a_read_gets_errors() -> Result<()> {
    let fails = || Ok(Engine::global().is_err_and(|error| error.to_string().contains("forked from inside")));
    assert!(Engine::global()?.read([], || holds_in_child(fails))?);
    Ok(())
}

fn numbers(batches: impl IntoIterator<Item = Result<NDArray>>) -> Result<Vec<Vec<i32>>> {
    batches.into_iter().map(|batch| batch?.to_vec()).collect()
}

#[test]
fn an_epoch_goes_on_in_a_child_although_its_data_set_takes_a_lock() -> Result<()> {
    let file = Mutex::new(());
    let dataset = SimpleDataset::new((0..400).collect::<Vec<i32>>()).transform(move |number: i32| {
        let _file = file.lock().unwrap();
        NDArray::from_slice(&[number], [], CPU)? + 1.0
    });
    let loader = DataLoader::new(dataset, 4).shuffle(true).num_workers(2).prefetch(100);
    let epoch = || random::with_seed(1, || (&loader).into_iter());
    let expected = numbers(epoch())?;
    for taken in 0..5 {
        let mut rest = epoch();
        assert_eq!(numbers(rest.by_ref().take(taken))?, expected[..taken]);
        assert!(holds_in_child(|| Ok(numbers(&mut rest)? == expected[taken..] && numbers(epoch())? == expected)));
        assert_eq!(numbers(rest)?, expected[taken..]);
        let unused = epoch();
        assert!(holds_in_child(|| {
            drop(unused);
            Ok(true)
        }));
    }
    Ok(())
}

#[test]
fn a_loader_that_a_fork_cuts_off_in_a_sample_gives_errors_in_the_child() -> Result<()> {
    let ((entered, has_entered), (release, released)) = (mpsc::channel(), mpsc::channel());
    let released = Mutex::new(released);
    let dataset = SimpleDataset::new(vec![7]).transform(move |number: i32| {
        let released = released.lock().unwrap();
        entered.send(()).unwrap();
        released.recv().map(|()| number).map_err(|error| Error::Invalid(error.to_string()))
    });
    let mut epoch = DataLoader::new(dataset, 1).num_workers(1).into_iter();
    has_entered.recv().unwrap();
    let fails = holds_in_child(|| Ok(numbers(&mut epoch).is_err_and(|error| error.to_string().contains("forked"))));
    release.send(()).unwrap();
    assert!(fails);
    assert_eq!(numbers(epoch)?, [[7]]);
    Ok(())
}
