//! Memory, copies, failures and back-pressure.

use mxrs_engine::Profile;
use mxrs_gluon::prelude::*;
use mxrs_storage::Pool;
use mxrs_storage::cuda::Gpu;

use crate::GPU;
use crate::common::CPU;

/// How often the simulator has seen something on the first GPU. `None` on hardware.
#[allow(unsafe_code)]
pub fn simulated_count(name: &str) -> Option<usize> {
    let library = &Gpu::of(GPU).unwrap().libraries().nvrtc;
    // SAFETY: that is its signature in `driver.cc`.
    let ask = unsafe { library.function::<extern "C" fn(*const u8, usize) -> usize>("simulatedCount") }.ok()?;
    Some(ask(name.as_ptr(), name.len()))
}

#[test]
#[ignore = "it needs a GPU"]
fn arrays_larger_than_the_staging_memory_go_there_and_back() -> Result<()> {
    let values: Vec<i32> = (0..35_000_001).collect();
    assert!(NDArray::from_slice(&values, [values.len()], GPU)?.copy()?.to_vec::<i32>()? == values);
    Ok(())
}

#[test]
#[ignore = "it needs a GPU"]
fn a_slice_that_is_not_aligned_is_read_and_written_in_place() -> Result<()> {
    let whole = NDArray::arange(0.0, 5000.0, 1.0, GPU)?;
    let part = whole.slice(1..4097)?;
    part.accumulate(&(&part * -2.0)?)?;
    let expected: Vec<_> = (0..5000).map(|at| if (1..4097).contains(&at) { -at } else { at } as f32).collect();
    assert!(whole.to_vec::<f32>()? == expected);
    Ok(())
}

#[test]
#[ignore = "it needs a GPU"]
fn memory_is_reused_in_the_order_of_the_stream_and_the_host_keeps_pace() -> Result<()> {
    const STEPS: usize = 20_000;
    let (pool, mut total) = (Pool::of(GPU), NDArray::zeros([1024], GPU)?);
    wait_all().ok();
    pool.empty_cache();
    let before = pool.stats().reserved;
    for _ in 0..STEPS {
        total = (&total + 1.0)?;
    }
    assert!(total.to_vec::<f32>()? == [STEPS as f32; 1024]);
    assert!(pool.stats().reserved - before < STEPS * 4096 / 4, "{:?}", pool.stats());
    assert!(simulated_count("most waiting").is_none_or(|most| (1..STEPS / 4).contains(&most)));
    pool.empty_cache();
    assert_eq!(pool.stats().cached, 0);
    Ok(())
}

#[test]
#[ignore = "it needs a GPU"]
fn too_large_an_array_is_refused_and_the_gpu_goes_on() -> Result<()> {
    drop(NDArray::zeros([1 << 20], GPU)?.to_vec::<f32>()?);
    let error = NDArray::zeros([1 << 40], GPU).unwrap_err().to_string();
    assert!(error.contains("gpu(0)") && error.contains("memory") && error.contains("smaller arrays"), "{error}");
    assert_eq!(Pool::of(GPU).stats().cached, 0);
    assert_eq!(NDArray::ones([3], GPU)?.sum()?.to_scalar::<f32>()?, 3.0);
    Ok(())
}

#[test]
#[ignore = "it needs a GPU"]
fn a_bad_label_is_named_and_the_weights_survive() -> Result<()> {
    let net = nn::Dense::new(3).in_units(2).hybridize();
    net.initialize(init::One, GPU)?;
    let (x, loss) = (NDArray::ones([2, 2], GPU)?, loss::SoftmaxCrossEntropyLoss::new());
    let labels = NDArray::from_slice(&[1, 77], [2], GPU)?;
    let losses = autograd::record(|| loss.forward(&net.forward(&x)?, &labels))?;
    losses.backward()?;
    Trainer::new(net.parameters(), optim::Sgd::new(1.0)).step(2)?;
    assert!(losses.wait().unwrap_err().to_string().contains("77"));
    assert_eq!(net.parameters().get("weight")?.data()?.to_vec::<f32>()?, [1.0; 6]);
    Ok(())
}

#[test]
#[ignore = "it needs a GPU"]
fn the_profile_names_what_goes_through_the_host() -> Result<()> {
    let (profile, x) = (Profile::start(), NDArray::from_slice(&[3.0f32, 1.0, 2.0], [3], GPU)?);
    assert_eq!(x.square()?.apply(op::Sort::new(), &[])?.to_vec::<f32>()?, [1.0, 4.0, 9.0]);
    let spans = profile.finish();
    let on_host: Vec<_> = spans.iter().filter(|span| span.name.contains("through the host")).collect();
    assert!(on_host.len() == 1 && on_host[0].kind == "sort", "{spans:?}");
    Ok(())
}

#[test]
#[ignore = "it needs a GPU"]
fn threads_share_a_model_that_is_replayed() -> Result<()> {
    let net = nn::Sequential::new().add(nn::Conv2D::new(4, 3)).add(nn::GlobalAvgPool2D::new());
    let net = net.hybridize().static_alloc(true);
    net.initialize(init::One, GPU)?;
    let serve = |thread: usize| {
        for call in 0..40 {
            let (size, level) = (4 + (thread + call) % 3, (thread * 40 + call) as f32);
            let x = NDArray::full([1, 1, size, size], level.into(), DType::F32, CPU)?.as_in_context(GPU)?;
            let answers = net.forward(&x)?.to_vec::<f32>()?;
            assert!(answers.iter().all(|answer| (answer - 9.0 * level).abs() < 0.01), "{answers:?} for {level}");
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..4).map(|thread| scope.spawn(move || serve(thread))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().unwrap())
    })
}
