//! Symbolic graphs for mxrs: MXNet's JSON, inference, gradients, fusion and memory planning.
