//! Hybridized networks run with `static_alloc` off and on, in inference and in training.

use std::hash::{DefaultHasher, Hasher};
use std::process::Stdio;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use mxrs_gluon::prelude::*;
use mxrs_gluon::storage::Pool;
use serde::{Deserialize, Serialize};

use super::common::{check, lively};
use super::options::{Repro, Scenario, WHOLE};
use crate::measure::{Memory, are_telling, hash_bits, mib, spread};

const BATCH: usize = 8;
const CALLS: usize = 3;
/// One hybridized network inside another.
const NESTED: &str = "nested";

/// What one process measured. Sizes are in MiB.
#[derive(Serialize, Deserialize)]
struct Run {
    /// Of every output's bits.
    digest: u64,
    /// Whether any output has a history.
    recorded: bool,
    peak: f64,
    /// The most that the calls added to the weights, their packed copies, their gradients and the optimizer's state.
    working: f64,
    /// What they left in use while their outputs were still held.
    retained: f64,
    arena: f64,
    live_set: f64,
}

pub(super) fn run(options: &Repro, part: &str) -> Result<()> {
    if part != WHOLE {
        let [network, mode, setting] = part.split(' ').collect::<Vec<_>>()[..] else { bail!("{part:?} is no part") };
        println!("{}", serde_json::to_string(&measure(network, mode == "training", setting == "on", options.ctx)?)?);
        return Ok(());
    }
    for (network, mode, limit) in [
        ("resnet50_v1", "inference", Some(70.0)),
        ("resnet50_v1", "training", Some(700.0)),
        (NESTED, "inference", None),
        (NESTED, "training", None),
    ] {
        let run = |setting: &str| -> Result<Run> {
            let mut process = options.process(Scenario::StaticAlloc, &format!("{network} {mode} {setting}"))?;
            let child = process.stderr(Stdio::inherit()).output()?;
            ensure!(child.status.success(), "{network} failed in {mode} with static_alloc {setting}: {}", child.status);
            Ok(serde_json::from_slice(&child.stdout)?)
        };
        let (off, on) = (run("off")?, run("on")?);
        println!("  {network}, batch {BATCH}, {mode}:");
        let close = spread(&[off.peak, on.peak]) <= 0.05;
        check!(
            off.digest == on.digest && close,
            "  off and on give the same bits, at a peak {} of {:.0} and {:.0} MiB",
            Memory(options.ctx).name(),
            off.peak,
            on.peak
        );
        check!(
            on.arena <= 1.15 * on.live_set,
            "  the arena is {:.1} MiB, for a largest live set of {:.1}",
            on.arena,
            on.live_set
        );
        if let Some(limit) = limit {
            let working = off.working.max(on.working);
            check!(working <= limit, "  activations and workspace take {working:.1} MiB (limit {limit})");
        }
        if mode == "inference" {
            let kept = off.retained.max(on.retained - on.arena);
            check!(!off.recorded && !on.recorded && kept < 1.0, "  no tape: {CALLS} outputs keep {kept:.2} MiB alive");
        }
    }
    Ok(())
}

fn measure(network: &str, training: bool, static_alloc: bool, context: Context) -> Result<Run> {
    let block: Arc<dyn Block> = if network == NESTED {
        let inner = lively("mobilenet0.5", context)?.hybridize().static_alloc(static_alloc);
        let outer = nn::Sequential::new().add(inner).add(nn::Activation::relu()).add(nn::Dense::new(10));
        outer.initialize(init::Xavier::default(), context)?;
        Arc::new(outer)
    } else {
        Arc::new(lively(network, context)?)
    };
    let mut trainer = Trainer::new(block.parameters(), optim::Sgd::new(1e-3).momentum(0.9));
    let mut call = |net: &dyn Block, x: &NDArray| -> Result<NDArray> {
        if !training {
            return Ok(net.forward(x)?);
        }
        let (labels, loss) = (NDArray::zeros([x.shape()[0]], context)?, loss::SoftmaxCrossEntropyLoss::new());
        let output = autograd::record(|| net.forward(x))?;
        autograd::record(|| loss.forward(&output, &labels))?.backward()?;
        trainer.step(x.shape()[0])?;
        Ok(output)
    };

    // A plan that is then dropped makes what stays with the weights, so the rest can be told apart.
    let x = NDArray::normal(0.0, 1.0, [BATCH, 3, 224, 224], context)?;
    call(&block.clone().hybridize().static_alloc(static_alloc), &x)?;
    wait_all()?;
    let (pool, memory) = (Pool::of(context), Memory(context));
    pool.empty_cache();
    pool.reset_peak();
    let (live_before, before) = (pool.stats().live, memory.now()?);

    let (net, mut outputs, mut hasher) =
        (block.hybridize().static_alloc(static_alloc), Vec::new(), DefaultHasher::new());
    for _ in 0..CALLS {
        let output = call(&net, &x)?;
        let values = output.to_vec::<f32>()?;
        ensure!(are_telling(&values), "the output is constant or not finite");
        hash_bits(&mut hasher, &values);
        outputs.push(output);
    }
    wait_all()?;
    let stats = pool.stats();
    let [plan] = net.plans()[..] else { bail!("the calls should have shared one plan") };
    Ok(Run {
        digest: hasher.finish(),
        recorded: outputs.iter().any(NDArray::is_recorded),
        peak: memory.peak()?,
        working: mib(stats.peak - live_before).max(memory.peak()? - before),
        retained: mib(stats.live - live_before),
        arena: mib(plan.arena_bytes),
        live_set: mib(plan.live_bytes),
    })
}
