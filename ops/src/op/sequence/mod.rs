//! Operators on sequences: embeddings, recurrent layers, attention and their loss.

mod lengths;
mod rnn_gradient;

super::declare::family! {
    attention,
    ctc_loss,
    embedding,
    rnn,
    steps,
}
