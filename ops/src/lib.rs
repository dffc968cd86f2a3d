//! MXNet's operators and their tuned CPU kernels.
