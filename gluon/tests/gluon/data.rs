//! Data sets and their loader.

use std::fs;

use mxrs_gluon::data::{ArrayDataset, Cifar10, LastBatch, Split};
use mxrs_gluon::prelude::*;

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
    let batches: Vec<_> = loader.into_iter().map(|batch| labels(batch.unwrap())).collect();
    assert_eq!(batches.len(), loader.batches());
    batches
}

#[test]
fn a_ragged_last_batch_is_kept_or_discarded() {
    let loader = DataLoader::new(counting(5), 2);
    assert_eq!(epoch(&loader), [&[0, 1][..], &[2, 3], &[4]]);
    assert_eq!(epoch(&loader.last_batch(LastBatch::Discard)), [[0, 1], [2, 3]]);
    assert!(epoch(&DataLoader::new(counting(0), 2)).is_empty());
}

#[test]
fn each_shuffled_epoch_has_every_sample_in_a_new_order() {
    let (_turn, loader) = (random_turn(), DataLoader::new(counting(30), 7).shuffle(true));
    let (mut first, second) = (epoch(&loader).concat(), epoch(&loader).concat());
    assert!(first != second && !first.is_sorted());
    first.sort_unstable();
    assert!(first.into_iter().eq(0..30));
}

#[test]
fn a_failing_transform_fails_its_own_batch_and_names_the_sample() {
    let picky = counting(6).transform_first(|x| if read(x)[0] == 6.0 { x.reshape([5]) } else { x.copy() });
    let mut batches: Vec<_> = DataLoader::new(picky, 2).into_iter().collect();
    assert_fails(batches.remove(1), &["sample 3", "Reshape"]);
    assert!(batches.len() == 2 && batches.iter().all(Result::is_ok));
}

#[test]
fn samples_and_sizes_that_make_no_batch_are_refused() {
    let first = |loader: DataLoader| loader.into_iter().next().unwrap();
    let uneven = counting(2).transform_first(|x| x.slice(0..1 + usize::from(read(x)[0] > 0.0)));
    assert_fails(first(DataLoader::new(uneven, 2)), &["sample 1", "(2,)", "(1,)"]);
    assert_fails(first(DataLoader::new(counting(2), 0)), &["batch size"]);
    assert_fails(ArrayDataset::new(scattered([3, 2]), scattered([2])), &["(3, 2)", "(2,)"]);
}

/// The red, green and blue planes are 10, 20 and 30, but for the second green pixel.
fn record(label: u8) -> Vec<u8> {
    let mut record = [&[label][..], &[10; 1024], &[20; 1024], &[30; 1024]].concat();
    record[1 + 1024 + 1] = 99;
    record
}

#[test]
fn cifar_gives_its_files_in_order_with_channels_last() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let inner = folder.path().join("cifar-10-batches-bin");
    fs::create_dir(&inner).unwrap();
    for number in 1..=5 {
        fs::write(inner.join(format!("data_batch_{number}.bin")), [record(number), record(9)].concat()).unwrap();
    }
    for folder in [folder.path(), &inner] {
        let cifar = Cifar10::open(folder, Split::Train)?;
        assert_fails(cifar.get(10), &["10 samples"]);
        let (images, labels) = DataLoader::new(cifar, 16).into_iter().next().unwrap()?;
        assert_eq!(labels.to_vec::<i32>()?, [1, 9, 2, 9, 3, 9, 4, 9, 5, 9]);
        assert_eq!(images.shape()[..], [10, 32, 32, 3]);
        assert_eq!(images.to_vec::<u8>()?[..6], [10, 20, 30, 10, 99, 30]);
    }
    Ok(())
}

#[test]
fn bad_cifar_files_are_named_with_their_fault() {
    let folder = tempfile::tempdir().unwrap();
    let open = || Cifar10::open(folder.path(), Split::Test);
    assert_fails(open(), &["test_batch.bin", "no such file"]);
    fs::write(folder.path().join("test_batch"), "pickle").unwrap();
    assert_fails(open(), &["Python version"]);
    let cut = record(1)[..3000].to_vec();
    for (bytes, fault) in [(Vec::new(), "0 bytes"), (cut, "cut off"), ([record(1), record(10)].concat(), "label 10")] {
        fs::write(folder.path().join("test_batch.bin"), bytes).unwrap();
        assert_fails(open(), &["test_batch.bin", fault]);
    }
}
