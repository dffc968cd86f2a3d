//! Measures BatchNorm's statistics afresh.
//!
//! The moving statistics describe the weights of the last twenty steps or so. While a network adapts to new data that
//! can cost ten points of accuracy, which a few batches through the present weights win back.

use std::collections::BTreeMap;

use anyhow::Result;
use mxrs_gluon::prelude::*;

use super::examples::Loader;
use super::network::Network;
use super::ranks::with_own_random_numbers;

const DEFAULT_MOMENTUM: f64 = 0.9;

/// The moving statistics, each with the share of it that one batch leaves.
pub fn moving_statistics(symbol: &Symbol) -> Result<BTreeMap<String, f64>> {
    let mut kept = BTreeMap::new();
    symbol.evaluate(
        |name| Ok(Some(name.to_owned())),
        |_, op, inputs| {
            let attributes: BTreeMap<_, _> = op.attributes().into_iter().collect();
            let momentum = attributes.get("momentum").and_then(|text| text.parse().ok()).unwrap_or(DEFAULT_MOMENTUM);
            for name in inputs.iter().rev().take(op.updated_count()).flatten() {
                *kept.entry(name.clone()).or_insert(1.0) *= momentum;
            }
            Ok(vec![None; op.output_count()])
        },
    )?;
    kept.retain(|_, share| (0.0..1.0).contains(share));
    Ok(kept)
}

/// Replaces each statistic by a weighted mean over the first `batches` of an epoch, and over the ranks.
pub fn recalibrate(network: &Network, loader: &Loader, batches: usize, kvstore: &KVStore) -> Result<()> {
    let (statistics, parameters) = (moving_statistics(network.scores_symbol())?, network.parameters());
    if batches == 0 || statistics.is_empty() {
        return Ok(());
    }
    statistics.keys().try_for_each(|name| parameters.get(name)?.data()?.fill(0.0))?;
    let (mut seen, mut images, epoch) = (0, 0, loader.into_iter());
    with_own_random_numbers(kvstore, || {
        for batch in epoch.take(batches).filter_map(Result::transpose) {
            let (batch, _) = batch?;
            autograd::train_mode(|| network.scores(&batch))?.wait()?;
            (seen, images) = (seen + 1, images + batch.shape()[0]);
        }
        anyhow::Ok(())
    })?;
    let mut all_images = [images as f64];
    kvstore.allreduce(&mut all_images)?;
    anyhow::ensure!(all_images[0] > 0.0, "every image is damaged in the batches for --recalibrate");
    let mut arrays = Vec::new();
    for (name, kept) in statistics {
        let array = parameters.get(&name)?.data()?;
        if seen > 0 {
            // The zeros still have their share.
            array.assign(&(&array / ((1.0 - kept.powi(seen)) * (all_images[0] / images as f64)))?)?;
        }
        arrays.push([array]);
    }
    Ok(kvstore.pushpull(&arrays)?)
}
