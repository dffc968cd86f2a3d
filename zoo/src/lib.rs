//! MXNet's model zoo: image classifiers under MXNet's names, which load the weights that MXNet saved.
//!
//! ```
//! use mxrs_gluon::prelude::*;
//!
//! let cpu = Context::cpu(0);
//! let net = mxrs_zoo::Model::new("mobilenet0.25", 10)?.hybridize();
//! net.initialize(init::Xavier::default(), cpu)?;
//!
//! let scores = net.forward(&NDArray::normal(0.0, 1.0, [2, 3, 224, 224], cpu)?)?;
//! assert_eq!(scores.shape()[..], [2, 10]);
//! # Ok::<(), Error>(())
//! ```
//!
//! [`pretrained`] gives a network that has learned ImageNet. The feature `download` lets it fetch weights, and the
//! feature `image` lets its [`Preprocessing`] read photos. Both are on by default.

#![forbid(unsafe_code)]

mod classifier_info;
#[cfg(feature = "download")]
mod download;
mod folders;
mod model;
mod networks;
#[cfg(feature = "image")]
mod photo;
mod preprocessing;
mod pretrained;
#[cfg(feature = "download")]
mod published;
mod pytorch;

/// The manual's whole programs, so that they go on compiling.
#[cfg(doctest)]
#[doc = concat!(include_str!("../../README.md"), include_str!("../../docs/getting-started.md"))]
struct Manual;

pub use classifier_info::ClassifierInfo;
pub use model::{Model, NAMES, get_model};
pub use preprocessing::Preprocessing;
pub use pretrained::{Pretrained, pretrained, pretrained_with_progress};
