//! Operators that scale images and change their colours. Each takes one image with its channels last, or a batch.

mod color;
mod levels;
mod resize;

// The exports and the `register` of the files above, from `build.rs`.
include!(concat!(env!("OUT_DIR"), "/image.rs"));
