//! Layers, training, files and data, through the public interface.

mod blocks;
mod calibration;
mod common;
mod data;
mod devices;
mod empty;
mod export;
mod export_limits;
mod hybrid;
mod initialization;
mod layers;
mod losses;
mod metrics;
#[cfg(feature = "mpi")]
mod mpi;
mod mxnet;
mod optimizers;
mod packed;
mod programs;
mod released;
mod rnn;
mod rows;
mod saving;
mod serving;
mod snapshots;
mod training;
mod transformers;
