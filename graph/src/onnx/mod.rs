//! ONNX files, written and read.

mod export;
mod import;
mod proto;

pub use export::{OnnxOptions, OnnxReport};
pub use import::{OnnxInput, OnnxModel};
