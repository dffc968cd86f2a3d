//! What only the simulator can bring about: libraries that refuse, fail or want memory.

use std::path::Path;

use mxrs_engine::Profile;
use mxrs_gluon::prelude::*;
use mxrs_storage::{Buffer, Pool};

use crate::GPU;
use crate::alone::alone;
use crate::device::simulated_count;

fn ones(shape: &[usize]) -> Result<NDArray> {
    NDArray::from_slice(&vec![1.0f32; shape.iter().product()], shape, GPU)
}

/// Checks the answer of a convolution of ones.
fn convolve(size: usize) -> Result<()> {
    let y = ones(&[1, 2, size, size])?
        .apply(op::Convolution::new(vec![3, 3], 4).no_bias(true), &[&ones(&[4, 2, 3, 3])?])?;
    assert_eq!(y.to_vec::<f32>()?, vec![18.0; 4 * (size - 2).pow(2)]);
    Ok(())
}

/// A model, and a call that checks its answer.
fn replayed_model() -> Result<impl Fn() -> Result<()>> {
    let net = nn::Sequential::new().add(nn::Conv2D::new(4, 3).use_bias(false)).add(nn::Dense::new(2).use_bias(false));
    let (net, x) = (net.hybridize().static_alloc(true), ones(&[1, 2, 4, 4])?);
    net.initialize(init::One, GPU)?;
    Ok(move || net.forward(&x)?.to_vec::<f32>().map(|answer| assert_eq!(answer, [18.0 * 16.0; 2])))
}

fn notes_of(work: impl FnOnce() -> Result<()>) -> Result<String> {
    let profile = Profile::start();
    work()?;
    Ok(profile.finish().into_iter().filter(|span| span.kind == "note").map(|span| span.name).collect())
}

fn with(settings: &[(&str, &str)], body: impl FnOnce() -> Result<String>) -> Option<String> {
    alone(&format!("{settings:?}"), |command| _ = command.envs(settings.iter().copied()), body)
}

/// The choices on disk, which are smaller than any kernel.
fn choices_in(home: &Path) -> usize {
    let files = std::fs::read_dir(home.join("gpu")).into_iter().flatten();
    files.filter(|file| file.as_ref().unwrap().metadata().unwrap().len() < 100).count()
}

#[test]
#[ignore = "it needs the simulator"]
fn cudnn_is_left_only_for_a_shape_that_it_refuses_and_that_is_shown_and_not_stored() {
    let (no_algorithm, cudnn) = ("without cuDNN: it has no algorithm", "cuDNN ran");
    let cases: [(&[_], _); 11] = [
        (&[("SIMULATED_QUERY", "3002")], no_algorithm),
        (&[("SIMULATED_QUERY", "9")], no_algorithm),
        (&[("SIMULATED_CONVOLUTION", "3010")], no_algorithm),
        (&[("SIMULATED_QUERY", "3007")], "gpu(0) cannot be used: a convolution failed in cuDNN (error 3007"),
        (&[("SIMULATED_QUERY", "1008")], "(error 1008"),
        (&[("SIMULATED_CONVOLUTION", "3009")], "(error 3009"),
        (&[("SIMULATED_CONVOLUTION", "5003")], "(error 5003"),
        (&[("SIMULATED_WORKSPACE", "1025")], cudnn),
        (&[("SIMULATED_WORKSPACE", "20"), ("MXRS_GPU_WORKSPACE", "19")], "need more than MXRS_GPU_WORKSPACE"),
        (&[("SIMULATED_WORKSPACE", "20"), ("SIMULATED_MIB", "19")], "out of memory"),
        // One algorithm finds no memory, and the other needs none.
        (&[("SIMULATED_MIB", "2")], cudnn),
    ];
    for (settings, expected) in cases {
        let home = tempfile::tempdir().unwrap();
        let prepare = |command: &mut std::process::Command| {
            _ = command.envs(settings.iter().copied()).env("MXRS_HOME", home.path())
        };
        let body =
            || Ok(notes_of(|| convolve(5))? + if simulated_count("convolutions") > Some(0) { cudnn } else { "" });
        let Some(outcome) = alone(&format!("{settings:?}"), prepare, body) else { continue };
        assert!(outcome.contains(expected), "{settings:?}: {outcome}");
        assert_eq!(choices_in(home.path()), 0, "{settings:?}");
    }
}

#[test]
#[ignore = "it needs the simulator"]
fn a_layer_is_timed_for_its_first_shapes_only_and_in_one_process_only() {
    let home = tempfile::tempdir().unwrap();
    let timed_shapes = || {
        let is_timed = |size| {
            let before = simulated_count("convolutions").unwrap();
            convolve(size).map(|()| usize::from(simulated_count("convolutions").unwrap() > before + 1))
        };
        Ok((3..30).map(is_timed).sum::<Result<usize>>()?.to_string())
    };
    for (run, expected) in [("first", "8"), ("second", "0")] {
        if let Some(outcome) = alone(run, |command| _ = command.env("MXRS_HOME", home.path()), timed_shapes) {
            assert_eq!((&*outcome, choices_in(home.path())), (expected, 8));
        }
    }
}

#[test]
#[ignore = "it needs the simulator"]
fn the_pool_gives_way_to_a_call_that_wants_memory() {
    const BALLAST: usize = 256 << 20;
    let calls = "cuModuleLoadData cuModuleGetFunction cuLaunchKernel cuGraphInstantiateWithFlags cuGraphLaunch \
                 cublasCreate_v2 cublasGemmStridedBatchedEx cudnnCreate cudnnConvolutionForward";
    for call in calls.split(' ') {
        let body = || {
            drop(Buffer::new(GPU, BALLAST)?);
            assert_eq!(ones(&[1])?.square()?.to_vec::<f32>()?, [1.0]);
            let model = replayed_model()?;
            (0..8).try_for_each(|_| model())?;
            Ok(format!("{} {}", Pool::of(GPU).stats().cached < BALLAST, simulated_count("replays") > Some(0)))
        };
        let outcome = with(&[("SIMULATED_MIB", "310"), ("SIMULATED_NEEDY", call)], body);
        assert!(outcome.as_ref().is_none_or(|outcome| outcome == "true true"), "{call}: {outcome:?}");
    }
}

#[test]
#[ignore = "it needs the simulator"]
fn a_job_that_cannot_be_recorded_still_runs_and_the_profile_says_why() {
    for (call, reason) in [
        ("cuStreamBeginCapture_v2", "error 900"),
        ("cuStreamEndCapture", "error 901"),
        ("cudnnConvolutionForward", "error 5000"),
    ] {
        let body = || {
            let model = replayed_model()?;
            (0..8).try_for_each(|_| model())?;
            assert_eq!(simulated_count("replays"), Some(0));
            notes_of(model)
        };
        let outcome = with(&[("SIMULATED_UNRECORDABLE", call)], body);
        assert!(
            outcome.as_ref().is_none_or(|note| note.contains("not replayed") && note.contains(reason)),
            "{outcome:?}"
        );
    }
}
