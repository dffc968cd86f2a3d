//! Several processes. Each test starts itself again under Open MPI's `mpirun`.

use std::process::{Command, Output};
use std::sync::atomic::{AtomicI32, Ordering};

use mxrs_gluon::data::ArrayDataset;
use mxrs_gluon::prelude::*;

use crate::common::*;
use crate::devices::{DEVICES, assert_like, backward_on, optimizer, replicas, wide_network};

const TIMEOUT: &str = "MXRS_KVSTORE_TIMEOUT";
const PASSED: &str = "this rank has passed";

/// In a rank, runs `body` and gives nothing. Otherwise starts the test of this name on each rank.
fn launch(
    test: &str,
    ranks: usize,
    settings: &[(&str, &str)],
    body: impl FnOnce(KVStore) -> Result<()>,
) -> Option<Output> {
    if std::env::var_os("OMPI_COMM_WORLD_RANK").is_some() {
        body(KVStore::from_launcher().unwrap()).unwrap();
        println!("{PASSED}");
        return None;
    }
    let (folder, mut mpirun) = (tempfile::tempdir().unwrap(), Command::new("mpirun"));
    mpirun.args("--allow-run-as-root --oversubscribe --bind-to none --timeout 300 --mca btl self,vader -n".split(' '));
    mpirun.arg(ranks.to_string()).arg(std::env::current_exe().unwrap());
    mpirun.args(["--exact", &format!("mpi::{test}"), "--nocapture", "--include-ignored"]).env_remove("MXRS_THREADS");
    Some(mpirun.env("TMPDIR", folder.path()).env_remove(TIMEOUT).envs(settings.iter().copied()).output().unwrap())
}

#[track_caller]
fn on_ranks(test: &str, counts: &[usize], body: impl Fn(KVStore) -> Result<()>) {
    on_ranks_with(test, counts, &[], body);
}

#[track_caller]
fn on_ranks_with(test: &str, counts: &[usize], settings: &[(&str, &str)], body: impl Fn(KVStore) -> Result<()>) {
    for &ranks in counts {
        let Some(Output { status, stdout, stderr }) = launch(test, ranks, settings, &body) else { return };
        let said = String::from_utf8_lossy(&[stdout, stderr].concat()).into_owned();
        assert!(status.success() && said.matches(PASSED).count() == ranks, "{ranks} ranks: {said}");
    }
}

#[track_caller]
fn assert_same_bits_on_all(kvstore: &KVStore, net: &dyn Block) {
    let values = replicas(net).concat().iter().flat_map(read).flat_map(f64::to_ne_bytes).collect::<Vec<_>>();
    assert!(kvstore.all_gather(&values).unwrap().iter().all(|other| *other == values));
}

/// Twenty steps on batches of 7, 7, 7 and 1.
fn learn(net: &dyn Block, kvstore: &KVStore, devices: &[Context]) -> Result<()> {
    random::seed(kvstore.rank() as u64);
    net.parameters().initialize(init::Xavier::default(), devices)?;
    net.forward(&scattered([1, 2, 4, 4]).as_in_context(devices[0])?)?;
    let mut trainer = Trainer::new(net.parameters(), optimizer()).kvstore(kvstore)?;
    let loader =
        DataLoader::new(ArrayDataset::new(scattered([22, 2, 4, 4]), scattered([22]))?, 7).shuffle(true).shard(kvstore);
    for batch in (0..5).flat_map(|_| &loader) {
        let batch = batch?.map(|(images, _)| images);
        batch.iter().try_for_each(|batch| backward_on(net, batch, devices))?;
        trainer.step(batch.map_or(0, |batch| batch.shape()[0]))?;
    }
    assert_eq!(trainer.num_update(), 20);
    Ok(())
}

#[test]
fn ranks_learn_the_weights_of_one_process_and_hold_the_same_bits() {
    on_ranks("ranks_learn_the_weights_of_one_process_and_hold_the_same_bits", &[2, 3], |kvstore| {
        let alone = wide_network().hybridize();
        learn(&alone, &KVStore::local(), &[CPU])?;
        kvstore.broadcast(&replicas(&alone))?;
        let (planned, imperative) = (wide_network().hybridize(), wide_network());
        for (net, devices) in [(&planned as &dyn Block, &DEVICES[..1]), (&imperative, &DEVICES[..2])] {
            learn(net, &kvstore, devices)?;
            assert_like(net, &alone, 1e-5);
            assert_same_bits_on_all(&kvstore, net);
        }
        assert!(planned.plans().iter().any(|plan| plan.backward_jobs > 1));
        Ok(())
    });
}

#[test]
#[ignore = "it needs two GPUs and NCCL"]
fn ranks_on_gpus_sum_through_nccl_unless_two_share_one() {
    on_ranks("ranks_on_gpus_sum_through_nccl_unless_two_share_one", &[2, 3], |kvstore| {
        let (alone, net) = (wide_network().hybridize(), wide_network().hybridize());
        learn(&alone, &KVStore::local(), &[CPU])?;
        kvstore.broadcast(&replicas(&alone))?;
        let gpu = Context::gpu(kvstore.rank() as u32 % 2);
        learn(&net, &kvstore, &[gpu])?;
        assert_eq!(kvstore.uses_nccl(), kvstore.num_workers() == 2);
        assert_like(&net, &alone, 1e-5);
        assert_same_bits_on_all(&kvstore, &net);

        let index = NDArray::from_slice(&[if kvstore.rank() == 1 { 77 } else { 0 }], [1], gpu)?;
        let losses = loss::SoftmaxCrossEntropyLoss::new().forward(&NDArray::zeros([1, 2], gpu)?, &index)?;
        assert_fails(kvstore.pushpull(&[[losses]]), &["rank 1: ", "77"]);
        Ok(())
    });
}

/// Sums on a simulated network that has this fault, and checks that the GPU goes on.
fn sum_on_a_bad_network(test: &str, fault: &str, check: impl Fn(Result<Vec<f32>>)) {
    on_ranks_with(test, &[2], &[("SIMULATED_NETWORK", fault), (TIMEOUT, "8")], |kvstore| {
        let ones = || NDArray::from_slice(&[1.0f32], [1], Context::gpu(kvstore.rank() as u32));
        let values = [[ones()?]];
        kvstore.barrier()?;
        check(kvstore.pushpull(&values).and_then(|()| values[0][0].to_vec()));
        assert_eq!(ones()?.to_vec::<f32>()?, [1.0]);
        Ok(())
    });
}

#[test]
#[ignore = "it needs the simulator"]
fn a_fault_in_nccl_is_an_error() {
    sum_on_a_bad_network("a_fault_in_nccl_is_an_error", "1", |sum| assert_fails(sum, &["NCCL", "remote error"]));
}

#[test]
#[ignore = "it needs the simulator"]
fn a_sum_that_never_ends_is_an_error() {
    sum_on_a_bad_network("a_sum_that_never_ends_is_an_error", "2", |sum| assert_fails(sum, &["waited 8 s in NCCL"]));
}

#[test]
#[ignore = "it needs the simulator"]
fn ranks_that_nccl_cannot_join_sum_through_the_host() {
    sum_on_a_bad_network("ranks_that_nccl_cannot_join_sum_through_the_host", "3", |sum| {
        assert_eq!(sum.unwrap(), [2.0])
    });
}

/// What MPI has said about the thread that ended it.
static WAS_MAIN_THREAD: AtomicI32 = AtomicI32::new(-1);

/// Takes the place of the library's, as MPI's profiling interface allows.
#[allow(unsafe_code, non_snake_case)]
#[unsafe(no_mangle)]
extern "C" fn MPI_Finalize() -> i32 {
    unsafe extern "C" {
        fn PMPI_Is_thread_main(flag: *mut i32) -> i32;
        fn PMPI_Finalize() -> i32;
    }
    // SAFETY: MPI is running, and no other thread is using it or the flag.
    unsafe {
        PMPI_Is_thread_main(WAS_MAIN_THREAD.as_ptr());
        PMPI_Finalize()
    }
}

#[test]
fn mpi_ends_on_its_main_thread_whichever_drops_the_store() {
    on_ranks("mpi_ends_on_its_main_thread_whichever_drops_the_store", &[2], |kvstore| {
        std::thread::spawn(move || kvstore.barrier()).join().unwrap()?;
        assert_eq!(WAS_MAIN_THREAD.load(Ordering::SeqCst), 1);
        Ok(())
    });
}

#[test]
fn statistics_half_precision_and_late_shapes_stay_alike() {
    on_ranks("statistics_half_precision_and_late_shapes_stay_alike", &[3], |kvstore| {
        random::seed(kvstore.rank() as u64);
        let net = nn::Sequential::new().add(nn::BatchNorm::new().momentum(0.5)).add(nn::Dense::new(2)).hybridize();
        net.initialize(init::Xavier::default(), CPU)?;
        net.cast(DType::F16)?;
        let mut trainer = Trainer::new(net.parameters(), optim::Adam::new(0.01)).kvstore(&kvstore)?;
        for (level, ranks, mean) in [(2.0, 3, 1.0), (4.0, 2, 3.0), (9.0, 0, 3.0)] {
            // The first step takes rank 0's statistics, as it does the weights.
            let x = NDArray::full([2, 1], level + 2.0 * kvstore.rank() as f64, DType::F16, CPU)?;
            let samples = if kvstore.rank() < ranks { backward_on(&net, &x, &[CPU]).map(|()| 2)? } else { 0 };
            trainer.step(samples)?;
            assert_eq!(values(&net, "0.running_mean"), [mean]);
            assert_same_bits_on_all(&kvstore, &net);
        }
        assert_eq!(trainer.num_update(), 2);
        Ok(())
    });
}

#[test]
fn arrays_of_any_type_are_summed_and_the_cores_are_shared_out() {
    on_ranks("arrays_of_any_type_are_summed_and_the_cores_are_shared_out", &[2], |kvstore| {
        let share = (mxrs_engine::cores() / 2).max(1);
        assert_eq!((mxrs_engine::Engine::global()?.threads(), KVStore::mpi()?.local_rank()), (share, kvstore.rank()));
        let kinds = [(DType::I32, 3), (DType::F32, 0), (DType::F64, 5), (DType::F32, 5_000_000), (DType::F16, 1)];
        let own = |(dtype, len)| [NDArray::full([len], 1.0 + kvstore.rank() as f64, dtype, DEVICES[1]).unwrap()];
        let values = kinds.map(own);
        kvstore.pushpull(&values)?;
        assert!(values.iter().flatten().flat_map(read).all(|sum| sum == 3.0));
        Ok(())
    });
}

fn joined(net: &dyn Block, kvstore: &KVStore, rate: f64) -> Result<Trainer> {
    net.parameters().initialize(Scattered(0), CPU)?;
    net.forward(&NDArray::zeros([1, 2], CPU)?)?;
    Trainer::new(net.parameters(), optim::Sgd::new(rate)).kvstore(kvstore)
}

#[test]
fn ranks_whose_models_differ_are_refused() {
    on_ranks("ranks_whose_models_differ_are_refused", &[3], |kvstore| {
        let refused = joined(&nn::Dense::new(if kvstore.rank() == 2 { 5 } else { 4 }), &kvstore, 0.1);
        assert_fails(refused, &["models differ", "rank 0 has parameter \"bias\"", "(4,)", "rank 2", "(5,)"]);
        assert_fails(kvstore.barrier(), &["models differ"]);
        Ok(())
    });
}

#[test]
fn ranks_whose_rates_differ_are_refused() {
    on_ranks("ranks_whose_rates_differ_are_refused", &[2], |kvstore| {
        let mut trainer = joined(&nn::Dense::new(4), &kvstore, [0.1, 0.2][kvstore.rank()])?;
        assert_fails(trainer.step(0), &["learning rate of 0.1", "0.2"]);
        Ok(())
    });
}

#[test]
fn a_backward_pass_that_fails_on_one_rank_changes_no_weight_on_any() {
    on_ranks("a_backward_pass_that_fails_on_one_rank_changes_no_weight_on_any", &[3], |kvstore| {
        let net = nn::Dense::new(4);
        let (mut trainer, before) = (joined(&net, &kvstore, 0.1)?, all_values(&net));
        let label = NDArray::from_slice(&[if kvstore.rank() == 1 { 77 } else { 0 }], [1], CPU)?;
        let loss = loss::SoftmaxCrossEntropyLoss::new();
        autograd::record(|| loss.forward(&net.forward(&scattered([1, 2]))?, &label))?.backward()?;
        assert_fails(trainer.step(1), &["rank 1: ", "77"]);
        assert_eq!(all_values(&net), before);
        Ok(())
    });
}

#[test]
fn a_rank_that_leaves_early_is_named() {
    on_ranks("a_rank_that_leaves_early_is_named", &[3], |kvstore| {
        let mut trainer = joined(&nn::Dense::new(4), &kvstore, 0.1)?;
        if kvstore.rank() != 1 {
            assert_fails(trainer.step(0), &["rank 1 has ended"]);
        }
        drop((trainer, kvstore));
        assert_fails(KVStore::mpi(), &["only once"]);
        Ok(())
    });
}

#[test]
fn ranks_that_make_different_calls_are_told() {
    on_ranks("ranks_that_make_different_calls_are_told", &[2], |kvstore| {
        let outcome = if kvstore.rank() == 0 { kvstore.barrier() } else { kvstore.allreduce(&mut [1.0]) };
        assert_fails(outcome, &["out of step", "barrier", "numbers to sum"]);
        Ok(())
    });
}

#[test]
fn a_rank_that_stands_still_ends_the_job() {
    let output = launch("a_rank_that_stands_still_ends_the_job", 2, &[(TIMEOUT, "5")], |kvstore| {
        while kvstore.rank() == 1 {
            std::thread::park();
        }
        kvstore.barrier()
    });
    let Output { status, stderr, .. } = output.expect("no rank gets past the barrier");
    let said = String::from_utf8_lossy(&stderr);
    assert!(status.code() == Some(1) && said.contains("has waited 5 s"), "{said}");
}
