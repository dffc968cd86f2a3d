//! Layers, training, files and data, through the public interface.

mod common;
mod data;
mod export;
mod hybrid;
mod initialization;
mod mxnet;
mod saving;
mod training;
