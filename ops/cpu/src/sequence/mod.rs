//! The kernels of recurrent layers and their loss.

pub mod ctc;
pub mod rnn;
