//! Operators on sequences: embeddings, recurrent layers, attention and their loss.

mod attention;
mod ctc_loss;
mod embedding;
mod hawkes;
mod lengths;
mod rnn;
mod rnn_attributes;
mod rnn_gradient;
mod rnn_packed;
mod steps;
mod warp_ctc;

// The exports and the `register` of the files above, from `build.rs`.
include!(concat!(env!("OUT_DIR"), "/sequence.rs"));
