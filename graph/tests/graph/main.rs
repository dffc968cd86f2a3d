//! Symbols, their files and their plans, through the public interface.

mod attention;
mod checkpoints;
mod common;
mod depth;
mod executor;
mod formulas;
mod json;
mod old_models;
mod onnx;
mod plans;
mod precision;
mod predictor;
mod quantized;
mod random_graphs;
mod random_networks;
mod sparse;
mod symbols;
