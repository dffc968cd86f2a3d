//! Measures BatchNorm's statistics afresh.

use mxrs_autograd::internal::{Observed, observe};
use mxrs_autograd::op::BatchNorm;
use mxrs_autograd::{DType, NDArray, Result, pause, random, train_mode};
use mxrs_base::ensure;

use crate::block::Block;
use crate::kvstore::KVStore;
use crate::parameters::Parameters;

/// Replaces the moving statistics of every BatchNorm in `net` by their mean over some batches of its input.
///
/// The moving statistics describe the weights of the last twenty steps or so, or still those of the old task. After a
/// short fine-tuning that can cost half of the accuracy, which a few batches through the present weights win back.
/// Call it before the network is evaluated or saved, with shuffled batches of the training data.
///
/// A layer with `use_global_stats` keeps its statistics. If the call fails, so do all.
///
/// ```
/// # use mxrs_gluon::prelude::*;
/// let (net, cpu) = (nn::BatchNorm::new(), Context::cpu(0));
/// net.initialize(init::Zero, cpu)?;
/// let samples = NDArray::from_slice(&[9.0f32, 11.0], [2, 1], cpu)?;
/// let loader = DataLoader::new(data::ArrayDataset::new(samples, NDArray::zeros([2], cpu)?)?, 2);
///
/// mxrs_gluon::recalibrate(&net, loader.into_iter().take(16).map(|batch| Ok(batch?.0)))?;
/// let mean = net.parameters().get("running_mean")?.data()?.to_scalar::<f32>()?;
/// assert!((mean - 10.0).abs() < 1e-4);
/// # Ok::<(), Error>(())
/// ```
pub fn recalibrate(net: &impl Block, batches: impl IntoIterator<Item = Result<NDArray>>) -> Result<()> {
    recalibrate_with(&net.parameters(), &KVStore::local(), batches, |batch| net.forward(batch))
}

/// [`recalibrate`] for a network with several inputs or devices, or on several ranks, which must all call it.
///
/// `forward` runs the network on a batch, and gives any output that has a row for each sample.
pub fn recalibrate_with<B>(
    parameters: &Parameters,
    kvstore: &KVStore,
    batches: impl IntoIterator<Item = Result<B>>,
    mut forward: impl FnMut(&B) -> Result<NDArray>,
) -> Result<()> {
    pause(|| {
        let mut batches = batches.into_iter().peekable();
        let states = || parameters.iter().map(|(_, parameter)| parameter).filter(|parameter| parameter.is_state());
        if let Some(Ok(first)) = batches.peek().filter(|_| states().any(|state| state.stored().is_none())) {
            // Layers learn their sizes from the first batch.
            forward(first)?;
        }
        let statistics =
            states().filter(|state| state.stored().is_some()).map(|state| Statistic::new(state.list_data()?));
        let mut statistics: Vec<_> = statistics.collect::<Result<_>>()?;
        if statistics.is_empty() {
            return Ok(());
        }
        let measured = measure(&mut statistics, batches, |batch| train_mode(|| forward(batch)));
        statistics.iter().try_for_each(Statistic::restore)?;
        kvstore.or_abort(|| settle(&statistics, measured?, kvstore))
    })
}

/// One array of moving means or variances.
struct Statistic {
    /// One for each device.
    replicas: Vec<NDArray>,
    before: Vec<NDArray>,
    /// The share of it that a batch replaces, if any does.
    renewed: Option<f64>,
    /// Of each batch's statistic times its samples.
    sum: NDArray,
    samples: usize,
}

impl Statistic {
    fn new(replicas: Vec<NDArray>) -> Result<Self> {
        let before = replicas.iter().map(NDArray::copy).collect::<Result<_>>()?;
        let sum = NDArray::zeros(replicas[0].shape(), replicas[0].context())?;
        let sum = if replicas[0].dtype() == DType::F64 { sum.astype(DType::F64)? } else { sum };
        Ok(Self { replicas, before, renewed: None, sum, samples: 0 })
    }

    fn find_among(&mut self, calls: &[Observed]) -> Result<()> {
        for replica in &self.replicas {
            let array = replica.array()?;
            let own = calls.iter().filter(|call| call.updated.iter().any(|updated| updated.shares_memory_with(array)));
            let kept: f64 = own.map(momentum).product();
            self.renewed = self.renewed.or((0.0..1.0).contains(&kept).then_some(1.0 - kept));
        }
        Ok(())
    }

    /// Returns the versions by which [`add`](Self::add) tells whether a batch came this way.
    fn clear(&self) -> Result<Vec<u64>> {
        let cleared = |replica: &NDArray| replica.fill(0.0).and_then(|()| Ok(replica.array()?.version()));
        self.replicas.iter().filter(|_| self.renewed.is_some()).map(cleared).collect()
    }

    fn add(&mut self, cleared: &[u64], samples: usize) -> Result<()> {
        let Some(renewed) = self.renewed else { return Ok(()) };
        for (replica, &version) in self.replicas.iter().zip(cleared) {
            if replica.array()?.version() != version {
                let share = replica.astype(self.sum.dtype())?.as_in_context(self.sum.context())?;
                self.sum = (&self.sum + (share * (samples as f64 / renewed))?)?;
                self.samples += samples;
            }
        }
        Ok(())
    }

    fn restore(&self) -> Result<()> {
        self.replicas.iter().zip(&self.before).try_for_each(|(replica, before)| replica.assign(before))
    }
}

fn momentum(call: &Observed) -> f64 {
    call.op.downcast::<BatchNorm>().map_or_else(|| BatchNorm::new().momentum, |norm| norm.momentum)
}

/// Returns the number of samples.
fn measure<B>(
    statistics: &mut [Statistic],
    batches: impl Iterator<Item = Result<B>>,
    mut forward: impl FnMut(&B) -> Result<NDArray>,
) -> Result<usize> {
    let mut total = 0;
    for batch in batches {
        let batch = batch?;
        if total == 0 {
            // This pass only shows which layers keep statistics, so it leaves the caller's random numbers alone.
            let (output, calls) = random::with_seed(0, || observe(|| forward(&batch)));
            output?.wait()?;
            statistics.iter_mut().try_for_each(|statistic| statistic.find_among(&calls))?;
        }
        let cleared: Vec<_> = statistics.iter().map(Statistic::clear).collect::<Result<_>>()?;
        let output = forward(&batch)?;
        output.wait()?;
        let samples = output.shape().first().copied().unwrap_or(1);
        statistics.iter_mut().zip(cleared).try_for_each(|(statistic, cleared)| statistic.add(&cleared, samples))?;
        total += samples;
    }
    Ok(total)
}

/// Stores the means over all ranks.
fn settle(statistics: &[Statistic], own_samples: usize, kvstore: &KVStore) -> Result<()> {
    let samples = statistics.iter().map(|statistic| statistic.samples).chain([own_samples]);
    let mut samples: Vec<_> = samples.map(|samples| samples as f64).collect();
    kvstore.allreduce(&mut samples)?;
    ensure!(samples.pop() != Some(0.0), "there is no sample on which to measure BatchNorm's statistics");
    kvstore.pushpull(&statistics.iter().map(|statistic| [statistic.sum.clone()]).collect::<Vec<_>>())?;
    for (statistic, samples) in statistics.iter().zip(samples).filter(|(_, samples)| *samples > 0.0) {
        let mean = (&statistic.sum / samples)?.astype(statistic.replicas[0].dtype())?;
        statistic.replicas.iter().try_for_each(|replica| replica.assign(&mean.as_in_context(replica.context())?))?;
    }
    Ok(())
}
