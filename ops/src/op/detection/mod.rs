//! Anchors, boxes and regions.

mod bipartite_matching;
mod box_coding;
mod box_iou;
mod box_nms;
mod boxes;
mod multibox_detection;
mod multibox_prior;
mod multibox_target;
mod position_sensitive;
mod proposal;
mod roi;
mod rotated_roi;
mod sensitive_bins;

pub use boxes::BoxFormat;

// The exports and the `register` of the files above, from `build.rs`.
include!(concat!(env!("OUT_DIR"), "/detection.rs"));
