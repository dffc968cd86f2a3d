//! The key-value store. Each function has a form for keys that are numbers, and one that ends in `Ex` for names.

use std::sync::Arc;

use super::prelude::*;
use crate::kvstore::{Key, Store};

trait RawKey {
    fn key(&self) -> Result<Key>;
}

impl RawKey for c_int {
    fn key(&self) -> Result<Key> {
        Ok(Key::Number(*self))
    }
}

impl RawKey for Text {
    fn key(&self) -> Result<Key> {
        Ok(Key::Name(self.read()?.into()))
    }
}

type Pairs = Vec<(Key, Value)>;

fn pairs(keys: &List<impl RawKey>, tensors: &Tensors, count: c_uint) -> Result<Pairs> {
    keys.items(count)?.iter().zip(values(tensors, count)?).map(|(key, value)| Ok((key.key()?, value))).collect()
}

fn init(store: &Store, pairs: Pairs) -> Result<()> {
    pairs.iter().try_for_each(|(key, value)| store.init(key, value))
}

fn pull(store: &Store, targets: Pairs, skips_sparse: bool) -> Result<()> {
    targets
        .iter()
        .filter(|(_, target)| !skips_sparse || target.sparse.is_none())
        .try_for_each(|(key, target)| store.pull(key, target))
}

fn pull_rows(store: &Store, targets: Pairs, rows: Vec<Value>) -> Result<()> {
    targets.iter().zip(&rows).try_for_each(|((key, target), rows)| store.pull_rows(key, target, rows))
}

fn broadcast(store: &Store, pairs: Pairs, targets: Pairs) -> Result<()> {
    init(store, pairs).and_then(|()| pull(store, targets, true))
}

fn push_and_pull(store: &Store, pairs: Pairs, targets: Pairs) -> Result<()> {
    store.push(&pairs).and_then(|()| pull(store, targets, true))
}

#[unsafe(no_mangle)]
extern "C" fn MXKVStoreCreate(kind: Text, out: Out<Handle<Store>>) -> Status {
    guard(|| out.give(Store::new(kind.read()?)?))
}

#[unsafe(no_mangle)]
extern "C" fn MXKVStoreFree(store: Owned<Store>) -> Status {
    guard(|| store.free())
}

#[unsafe(no_mangle)]
extern "C" fn MXKVStoreInit(store: Handle<Store>, count: c_uint, keys: List<c_int>, tensors: Tensors) -> Status {
    guard(|| init(store.get()?, pairs(&keys, &tensors, count)?))
}

#[unsafe(no_mangle)]
extern "C" fn MXKVStoreInitEx(store: Handle<Store>, count: c_uint, keys: List<Text>, tensors: Tensors) -> Status {
    guard(|| init(store.get()?, pairs(&keys, &tensors, count)?))
}

#[unsafe(no_mangle)]
extern "C" fn MXKVStorePush(
    store: Handle<Store>,
    count: c_uint,
    keys: List<c_int>,
    tensors: Tensors,
    _priority: c_int,
) -> Status {
    guard(|| store.get()?.push(&pairs(&keys, &tensors, count)?))
}

#[unsafe(no_mangle)]
extern "C" fn MXKVStorePushEx(
    store: Handle<Store>,
    count: c_uint,
    keys: List<Text>,
    tensors: Tensors,
    _priority: c_int,
) -> Status {
    guard(|| store.get()?.push(&pairs(&keys, &tensors, count)?))
}

#[unsafe(no_mangle)]
extern "C" fn MXKVStorePullWithSparse(
    store: Handle<Store>,
    count: c_uint,
    keys: List<c_int>,
    tensors: Tensors,
    _priority: c_int,
    skips_sparse: bool,
) -> Status {
    guard(|| pull(store.get()?, pairs(&keys, &tensors, count)?, skips_sparse))
}

#[unsafe(no_mangle)]
extern "C" fn MXKVStorePullWithSparseEx(
    store: Handle<Store>,
    count: c_uint,
    keys: List<Text>,
    tensors: Tensors,
    _priority: c_int,
    skips_sparse: bool,
) -> Status {
    guard(|| pull(store.get()?, pairs(&keys, &tensors, count)?, skips_sparse))
}

#[unsafe(no_mangle)]
extern "C" fn MXKVStorePullRowSparse(
    store: Handle<Store>,
    count: c_uint,
    keys: List<c_int>,
    tensors: Tensors,
    rows: Tensors,
    _priority: c_int,
) -> Status {
    guard(|| pull_rows(store.get()?, pairs(&keys, &tensors, count)?, values(&rows, count)?))
}

#[unsafe(no_mangle)]
extern "C" fn MXKVStorePullRowSparseEx(
    store: Handle<Store>,
    count: c_uint,
    keys: List<Text>,
    tensors: Tensors,
    rows: Tensors,
    _priority: c_int,
) -> Status {
    guard(|| pull_rows(store.get()?, pairs(&keys, &tensors, count)?, values(&rows, count)?))
}

#[unsafe(no_mangle)]
extern "C" fn MXKVStoreBroadcast(
    store: Handle<Store>,
    count: c_uint,
    keys: List<c_int>,
    target_count: c_uint,
    target_keys: List<c_int>,
    tensors: Tensors,
    targets: Tensors,
    _priority: c_int,
) -> Status {
    guard(|| broadcast(store.get()?, pairs(&keys, &tensors, count)?, pairs(&target_keys, &targets, target_count)?))
}

#[unsafe(no_mangle)]
extern "C" fn MXKVStoreBroadcastEx(
    store: Handle<Store>,
    count: c_uint,
    keys: List<Text>,
    target_count: c_uint,
    target_keys: List<Text>,
    tensors: Tensors,
    targets: Tensors,
    _priority: c_int,
) -> Status {
    guard(|| broadcast(store.get()?, pairs(&keys, &tensors, count)?, pairs(&target_keys, &targets, target_count)?))
}

#[unsafe(no_mangle)]
extern "C" fn MXKVStorePushPull(
    store: Handle<Store>,
    count: c_uint,
    keys: List<c_int>,
    target_count: c_uint,
    target_keys: List<c_int>,
    tensors: Tensors,
    targets: Tensors,
    _priority: c_int,
) -> Status {
    guard(|| push_and_pull(store.get()?, pairs(&keys, &tensors, count)?, pairs(&target_keys, &targets, target_count)?))
}

#[unsafe(no_mangle)]
extern "C" fn MXKVStorePushPullEx(
    store: Handle<Store>,
    count: c_uint,
    keys: List<Text>,
    target_count: c_uint,
    target_keys: List<Text>,
    tensors: Tensors,
    targets: Tensors,
    _priority: c_int,
) -> Status {
    guard(|| push_and_pull(store.get()?, pairs(&keys, &tensors, count)?, pairs(&target_keys, &targets, target_count)?))
}

type Updater<K> = Option<extern "C" fn(K, Handle<Tensor>, Handle<Tensor>, Opaque)>;

#[unsafe(no_mangle)]
extern "C" fn MXKVStoreSetUpdaterEx(
    store: Handle<Store>,
    by_number: Updater<c_int>,
    by_name: Updater<Text>,
    state: Opaque,
) -> Status {
    guard(|| {
        let (Some(by_number), Some(by_name)) = (by_number, by_name) else {
            bail!("a store needs both kinds of updater")
        };
        store.get()?.set_updater(Arc::new(move |key, sum, stored| {
            let (sum, stored) = (Handle::new(sum.into()), Handle::new(stored.into()));
            match key {
                Key::Number(number) => by_number(*number, sum, stored, state),
                Key::Name(name) => by_name(lend_text(name), sum, stored, state),
            }
        }));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXKVStoreGetType(store: Handle<Store>, kind: Out<Text>) -> Status {
    guard(|| kind.set(lend_text(&store.get()?.kind)))
}

#[unsafe(no_mangle)]
extern "C" fn MXKVStoreGetRank(store: Handle<Store>, rank: Out<c_int>) -> Status {
    guard(|| rank.set_count(store.get()?.ranks.rank()))
}

#[unsafe(no_mangle)]
extern "C" fn MXKVStoreGetGroupSize(store: Handle<Store>, size: Out<c_int>) -> Status {
    guard(|| size.set_count(store.get()?.ranks.num_workers()))
}

/// There are no servers.
#[unsafe(no_mangle)]
extern "C" fn MXKVStoreIsWorkerNode(is_worker: Out<c_int>) -> Status {
    guard(|| is_worker.set(1))
}

#[unsafe(no_mangle)]
extern "C" fn MXKVStoreBarrier(store: Handle<Store>) -> Status {
    guard(|| store.get()?.ranks.barrier())
}
