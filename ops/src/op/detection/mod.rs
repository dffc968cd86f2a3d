//! Anchors, boxes and regions.

mod boxes;
mod regions;
mod sensitive_bins;
#[cfg(test)]
mod tests;

pub use boxes::BoxFormat;

super::declare::family! {
    bipartite_matching,
    box_coding,
    box_iou,
    box_nms,
    multibox_detection,
    multibox_prior,
    multibox_target,
    position_sensitive,
    proposal,
    roi,
}
