//! The kernels of recurrent layers and their loss.

pub(crate) mod ctc;
pub(crate) mod rnn;
