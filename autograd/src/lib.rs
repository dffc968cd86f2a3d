//! Arrays with automatic differentiation and tracing for mxrs.
