//! A symbol file and an array file as a pair.

use std::fs;

use mxrs_engine::Access;
use mxrs_graph::{Checkpoint, DType, Error};
use mxrs_ops::launch::Launch;

use crate::common::*;

fn checkpoint(operator: &str) -> Checkpoint {
    let symbol = node("layer", operator, &[&var("data")]);
    let mut arrays = arrays_for(&symbol, [1, 2, 3, 3], DType::F32);
    arrays.remove("data");
    Checkpoint::new(symbol, arrays)
}

#[test]
fn a_pair_loads_in_either_order() {
    let (folder, saved) = (tempfile::tempdir().unwrap(), checkpoint("BatchNorm"));
    let (symbol, params) = saved.save(folder.path().join("réseau v1.0"), 7).unwrap();
    assert!(params.ends_with("réseau v1.0-0007.params"));
    let keys: Vec<_> = mxrs_storage::file::load(&params).unwrap().into_iter().map(|(key, _)| key).collect();
    assert_eq!(keys, ["arg:layer_beta", "arg:layer_gamma", "aux:layer_moving_mean", "aux:layer_moving_var"]);
    for loaded in [Checkpoint::load(&symbol, &params).unwrap(), Checkpoint::load(&params, &symbol).unwrap()] {
        assert_eq!(loaded.symbol.to_json(), saved.symbol.to_json());
        assert!(loaded.arrays.keys().eq(saved.arrays.keys()));
        assert!(loaded.arrays.values().map(read).eq(saved.arrays.values().map(read)));
    }
    assert_fails(Checkpoint::load(&params, &params), &["0007.params", "not a symbol"]);
    assert_fails(Checkpoint::load(&symbol, &symbol), &["symbol.json", "JSON"]);
}

#[test]
fn a_prefix_finds_its_newest_epoch() {
    let folder = tempfile::tempdir().unwrap();
    let prefix = folder.path().join("net");
    assert_fails(Checkpoint::files_of(&prefix), &["net-symbol.json"]);
    let [_, newest, _] = [9999, 10_000, 2].map(|epoch| checkpoint("BatchNorm").save(&prefix, epoch).unwrap());
    checkpoint("BatchNorm").save(folder.path().join("net-large"), 20_000).unwrap();
    for other in ["net-20240131.params", "net-099999.params"] {
        fs::copy(&newest.1, folder.path().join(other)).unwrap();
    }
    assert_eq!(Checkpoint::files_of(&prefix).unwrap(), newest);

    for (name, from) in [("old-symbol.json", &newest.0), ("old-50.params", &newest.1)] {
        fs::copy(from, folder.path().join(name)).unwrap();
    }
    assert!(Checkpoint::files_of(folder.path().join("old")).unwrap().1.ends_with("old-50.params"));
}

#[test]
fn another_graph_does_not_strand_the_other_epochs() {
    let folder = tempfile::tempdir().unwrap();
    let (prefix, mut first) = (folder.path().join("net"), checkpoint("BatchNorm"));
    let (symbol, params) = first.save(&prefix, 1).unwrap();
    for other in ["BatchNorm eps=0.5", "FullyConnected num_hidden=1"] {
        assert_fails(checkpoint(other).save(&prefix, 2), &["net-symbol.json", "another graph", "net-0001.params"]);
    }
    assert_eq!(Checkpoint::files_of(&prefix).unwrap(), (symbol, params.clone()));
    assert_eq!(Checkpoint::load_epoch(&prefix, 1).unwrap().symbol.to_json(), first.symbol.to_json());

    first.symbol = first.symbol.with_attr("__lr_mult__", "0.5").unwrap();
    first.save(&prefix, 2).unwrap();
    fs::remove_file(params).unwrap();
    checkpoint("FullyConnected num_hidden=1").save(&prefix, 2).unwrap();
}

#[test]
fn a_failed_save_leaves_the_old_pair_whole() {
    let folder = tempfile::tempdir().unwrap();
    let prefix = folder.path().join("net");
    let (symbol, params) = checkpoint("BatchNorm").save(&prefix, 0).unwrap();
    let old = [&symbol, &params].map(|path| fs::read(path).unwrap());

    let poisoned = checkpoint("FullyConnected num_hidden=1");
    let mut job = Launch::new("update");
    job.write(&poisoned.arrays["layer_bias"], Access::Write);
    job.push(|_, _| Err(Error::Invalid("it diverged".into()))).unwrap();
    assert_fails(poisoned.save(&prefix, 0), &["update", "diverged"]);
    assert_eq!([&symbol, &params].map(|path| fs::read(path).unwrap()), old);

    fs::remove_file(&symbol).unwrap();
    fs::create_dir(&symbol).unwrap();
    assert_fails(checkpoint("FullyConnected num_hidden=1").save(&prefix, 0), &["net-symbol.json"]);
    assert_eq!(fs::read(&params).unwrap(), old[1]);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
}
