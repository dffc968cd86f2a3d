//! Build and train neural networks with mxrs.
