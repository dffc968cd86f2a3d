//! What a run needs beyond the trainer when it has several ranks.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use anyhow::{Result, anyhow};
use clap::ValueEnum;
use mxrs_gluon::prelude::*;
use mxrs_zoo::Preprocessing;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::examples::Examples;
use super::settings::Settings;
use crate::terminal;

/// The value of `--kvstore`.
#[derive(Clone, Copy, ValueEnum)]
pub enum Kind {
    /// This process trains by itself, whatever has started it
    Local,
    /// It trains together with the other processes of its MPI job
    Mpi,
}

/// Only rank 0 speaks from here on.
pub fn join(kind: Option<Kind>) -> Result<KVStore> {
    let kvstore = match kind {
        Some(Kind::Local) => KVStore::local(),
        Some(Kind::Mpi) => KVStore::mpi()?,
        None if cfg!(feature = "mpi") => KVStore::from_launcher()?,
        None => KVStore::from_launcher()
            .map_err(|error| anyhow!("{error}. For separate runs, give each `--kvstore local` and its own --out"))?,
    };
    if kvstore.rank() > 0 {
        terminal::silence();
    }
    Ok(kvstore)
}

/// Ends the job for all ranks. Rank 0 gives the reason at once, since a launcher kills it when another rank has exited.
pub fn fail(kvstore: &KVStore, error: anyhow::Error) -> anyhow::Error {
    if kvstore.num_workers() == 1 {
        return error;
    }
    terminal::report(kvstore.abort(format_args!("{error:#}")));
    terminal::silence();
    error
}

/// Every rank's value.
pub fn gather<T: Serialize + DeserializeOwned>(kvstore: &KVStore, own: &T) -> Result<Vec<T>> {
    kvstore.all_gather(&serde_json::to_vec(own)?)?.iter().map(|bytes| Ok(serde_json::from_slice(bytes)?)).collect()
}

/// Runs `body` on one rank of each machine first, so that the others find what it has downloaded.
pub fn one_first<R>(kvstore: &KVStore, body: impl FnOnce() -> Result<R>) -> Result<R> {
    if kvstore.local_rank() > 0 {
        kvstore.barrier()?;
        return body();
    }
    let result = body()?;
    kvstore.barrier()?;
    Ok(result)
}

/// Runs `body` with random numbers that differ from rank to rank, and leaves the process's alike on all.
pub fn with_own_random_numbers<R>(kvstore: &KVStore, body: impl FnOnce() -> R) -> R {
    if kvstore.num_workers() == 1 {
        body()
    } else {
        mxrs_base::random::Stream::next().derive(kvstore.rank() as u64).scope(body)
    }
}

/// Refuses ranks that differ in what the trainer cannot see.
pub fn check_alike(
    kvstore: &KVStore,
    symbol: &Symbol,
    preprocessing: &Preprocessing,
    examples: &Examples,
    settings: &Settings,
) -> Result<()> {
    let mut layers = Vec::new();
    symbol.evaluate(
        |name| Ok(name.to_owned()),
        |name, op, inputs| {
            let attributes = op.attributes().into_iter().map(|(key, value)| format!("{key}={value}"));
            let arguments: Vec<_> = inputs.iter().cloned().chain(attributes).collect();
            layers.push(format!("{name} = {}({})", op.name(), arguments.join(", ")));
            Ok((0..op.ports().output_count)
                .map(|at| if at == 0 { name.into() } else { format!("{name}[{at}]") })
                .collect())
        },
    )?;
    kvstore.check_same("models", &layers)?;

    let mut options = settings.describe()?;
    options.push(format!("{preprocessing:?}"));
    kvstore.check_same("options", &options)?;

    let parts = [("training", &examples.training), ("held-out", &examples.held_out)];
    let counts = parts.map(|(name, part)| format!("{} {name} images", part.len()));
    let labels = parts.map(|(name, part)| {
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(part.members());
        format!("{name} labels with the checksum {hash:016x}")
    });
    Ok(kvstore.check_same("data sets", &[counts, labels].concat())?)
}
