//! The zoo and the command, through their public interfaces.

#[cfg(feature = "cli")]
mod batches;
#[cfg(feature = "cli")]
mod commands;
#[cfg(feature = "cli")]
mod convert;
#[cfg(feature = "cli")]
mod data_files;
#[cfg(feature = "cli")]
mod folder;
#[cfg(feature = "cli")]
mod models;
#[cfg(all(feature = "cli", feature = "mpi"))]
mod mpi;
mod networks;
#[cfg(feature = "cli")]
mod old_models;
#[cfg(feature = "cli")]
mod onnx;
#[cfg(feature = "cli")]
mod outputs;
#[cfg(feature = "cli")]
mod pack;
#[cfg(feature = "image")]
mod photos;
#[cfg(feature = "cli")]
mod pixels;
#[cfg(feature = "cli")]
mod quantize;
mod released;
#[cfg(feature = "cli")]
mod resuming;
#[cfg(feature = "cli")]
mod scenes;
#[cfg(feature = "cli")]
mod train;
