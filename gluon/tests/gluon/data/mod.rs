//! Data sets, their transforms and their loader.

mod datasets;
#[cfg(feature = "image")]
mod images;
#[cfg(feature = "image")]
mod lists;
mod loader;
#[cfg(feature = "image")]
mod mistaken;
mod records;
mod stored;
mod transforms;

use std::collections::HashMap;

use mxrs_gluon::data::ArrayDataset;
use mxrs_gluon::prelude::*;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use crate::common::*;

/// Sample `n` is `[2n, 2n + 1]`, with label `n`.
fn counting(len: i32) -> ArrayDataset {
    let inputs = NDArray::from_slice(&(0..2 * len).collect::<Vec<_>>(), [len as usize, 2], CPU).unwrap();
    let labels = NDArray::from_slice(&(0..len).collect::<Vec<_>>(), [len as usize], CPU).unwrap();
    ArrayDataset::new(inputs, labels).unwrap()
}

/// Each batch's labels, once it is checked that they are with their inputs.
fn epoch(loader: &DataLoader) -> Vec<Vec<i32>> {
    let labels = |(inputs, labels): (NDArray, NDArray)| {
        let labels: Vec<i32> = labels.to_vec().unwrap();
        assert_eq!(inputs.shape()[..], [labels.len(), 2]);
        assert!(inputs.to_vec::<i32>().unwrap().into_iter().eq(labels.iter().flat_map(|n| [2 * n, 2 * n + 1])));
        labels
    };
    let expected = loader.batches();
    let batches: Vec<_> = start(loader).map(|batch| labels(batch.unwrap())).collect();
    assert_eq!(batches.len(), expected);
    batches
}

/// An epoch that takes no stream from the process, whose random numbers other tests count on.
fn start<B: Send + 'static>(loader: &DataLoader<B>) -> data::Batches<B> {
    random::with_seed(1, || loader.into_iter())
}

/// What MXNet gave in `fixtures/data/make.py`.
fn answers() -> HashMap<String, NDArray> {
    autograd::load(fixture("data/answers.params")).unwrap().into_iter().collect()
}

#[track_caller]
fn assert_levels(what: &str, actual: &NDArray, expected: &NDArray, tolerance: f64) {
    assert_eq!(actual.spec(), expected.spec(), "{what}");
    let gap = read(actual).iter().zip(read(expected)).map(|(a, b)| (a - b).abs()).max_by(f64::total_cmp).unwrap();
    assert!(gap <= tolerance, "{what} is off by {gap}");
}

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

/// Bytes to overwrite, and perhaps a place to cut.
type Corruption = (Vec<(Index, u8)>, Option<Index>);

fn corruption() -> impl Strategy<Value = Corruption> {
    (prop::collection::vec(any::<(Index, u8)>(), 0..4), any::<Option<Index>>())
}

fn corrupted(mut bytes: Vec<u8>, (changes, cut): &Corruption) -> Vec<u8> {
    changes.iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = *byte);
    bytes.truncate(cut.map_or(bytes.len(), |cut| cut.index(bytes.len())));
    bytes
}
