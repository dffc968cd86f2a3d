//! The zoo and the command, through their public interfaces.

#[cfg(feature = "cli")]
mod commands;
#[cfg(feature = "cli")]
mod convert;
#[cfg(feature = "cli")]
mod folder;
#[cfg(all(feature = "cli", feature = "mpi"))]
mod mpi;
mod networks;
#[cfg(feature = "cli")]
mod old_models;
#[cfg(feature = "cli")]
mod pack;
#[cfg(feature = "image")]
mod photos;
#[cfg(feature = "cli")]
mod released;
#[cfg(feature = "cli")]
mod train;
