//! `--recalibrate`

use anyhow::Result;
use mxrs_gluon::{KVStore, recalibrate_with};

use super::examples::Loader;
use super::network::Network;
use super::ranks::with_own_random_numbers;

/// Measures BatchNorm's statistics on the first `batches` of an epoch, over all ranks.
pub fn recalibrate(network: &Network, loader: &Loader, batches: usize, kvstore: &KVStore) -> Result<()> {
    if batches == 0 || !network.keeps_statistics() {
        return Ok(());
    }
    let batches = loader.into_iter().take(batches).filter_map(Result::transpose);
    Ok(with_own_random_numbers(kvstore, || {
        recalibrate_with(&network.parameters(), kvstore, batches, |(images, _)| network.scores(images))
    })?)
}
