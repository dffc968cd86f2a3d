//! Proposing regions of interest, and pooling over them.

use super::boxes::{Boxes, at_most, best, column, compacted};
use super::prelude::*;

pub(super) fn add(forms: &mut Forms) {
    forms.add(|n, op: &op::RoiPooling| {
        let regions = Value::concat(&[items(n).binary("Max", 0.0), n.inputs[1].slice(1, 1, 5)], 1);
        let pooled = n.data().op("MaxRoiPool", &[regions]).set("pooled_shape", ints(&op.pooled_size));
        Ok(without_padding(n, pooled.set("spatial_scale", op.spatial_scale)))
    });
    forms.add(roi_align);
    forms.add(proposal);
}

/// The image of each region, as a column.
fn items<'g>(n: &Node<'_, 'g>) -> Value<'g> {
    n.inputs[1].slice(1, 0, 1)
}

/// A region of a negative image is padding, and gives zeros.
fn without_padding<'g>(n: &Node<'_, 'g>, pooled: Value<'g>) -> Value<'g> {
    items(n).is("Greater", -1.0).unsqueeze([2, 3]).choose(pooled, 0.0)
}

fn roi_align<'g>(n: &Node<'_, 'g>, op: &op::RoiAlign) -> Result<Value<'g>> {
    let size = per_axis(&op.pooled_size, 2, 1);
    let mut pooled = n
        .data()
        .op("RoiAlign", &[n.inputs[1].slice(1, 1, 5), items(n).squeeze(1).cast(DType::I64).binary("Max", 0.0)])
        .set("output_height", size[0])
        .set("output_width", size[1])
        .set("sampling_ratio", (op.sample_ratio as i64).max(0))
        .set("spatial_scale", op.spatial_scale)
        .set("coordinate_transformation_mode", if op.aligned { "half_pixel" } else { "output_half_pixel" });
    if op.position_sensitive {
        // Each bin takes its own channel of a group, which is a diagonal.
        let bins = size[0] * size[1];
        let diagonal = n.graph.ints(&[bins]).count_up() * (bins + 1) as f64;
        pooled = n.fit(pooled.reshape(&[0, n.fixed_output(1)?, -1]).gather(2, diagonal))?;
    }
    Ok(without_padding(n, pooled))
}

/// The anchors of the first pixel, as corners of which the second lies past the box's last pixel.
fn first_anchors<'g>(n: &Node<'_, 'g>, op: &op::Proposal, stride: f64, dtype: DType) -> (Boxes<'g>, i64) {
    let mut corners = Vec::new();
    for &ratio in &op.ratios {
        let width = ((stride * stride) as f32 / ratio as f32).floor().sqrt().round();
        let sides = [width, (width * ratio as f32).round()].map(f64::from);
        for reach in op.scales.iter().flat_map(|scale: &f64| [-scale, *scale]) {
            corners.extend(sides.map(|side| (stride + side * reach) / 2.0));
        }
    }
    let count = corners.len() as i64 / 4;
    (Boxes::read(n.graph.numbers(&corners, &[count, 4], dtype), false), count)
}

/// The corners and then the score of every anchor, as (image, anchor, 5).
fn predicted<'g>(n: &Node<'_, 'g>, op: &op::Proposal) -> Value<'g> {
    let (stride, image) = (op.feature_stride as f64, n.inputs[2].wide().unsqueeze([1, 2]));
    let ((first, kinds), columns) = (first_anchors(n, op, stride, image.dtype), n.len(0, 3));
    let pixels = (n.len(0, 2) * columns).count_up().unsqueeze([1, 2]);
    let places = Value::concat(&[pixels.binary("Mod", columns), pixels / columns], 2).cast(image.dtype);
    let anchors = Boxes { low: first.low + places * stride, high: first.high + places * stride };

    // From here on everything is (image, pixel, kind, number).
    let by_anchor = |x: Value<'g>, width: i64| x.wide().transpose([0, 2, 3, 1]).reshape(&[0, -1, kinds, width]);
    let (scores, offsets) = (by_anchor(n.data().slice(1, kinds, END), 1), by_anchor(n.inputs[1], 4));
    let moved = match op.iou_loss {
        true => Boxes::read(anchors.written(false) + offsets, false),
        false => anchors.moved_by(offsets, &[1.0; 4], 0.0),
    };
    let (sides, least) = (image.gather(3, n.graph.ints(&[1, 0])), image.slice(3, 2, 3) * op.rpn_min_size as f64);
    let [low, high] = [moved.low, moved.high - 1.0].map(|corner| corner.binary("Min", sides - 1.0).binary("Max", 0.0));
    let either = |truths: Value<'g>| truths.slice(3, 0, 1).binary("Or", truths.slice(3, 1, 2));
    let is_small = either((high - low + 1.0).is("Less", least));
    let in_padding = either(places.is("GreaterOrEqual", (sides / stride).map("Floor")));
    let (margin, scores) =
        (is_small.choose(least * 0.5, 0.0), is_small.binary("Or", in_padding).map("Not").choose(scores, -1.0));
    Value::concat(&[low - margin, high + margin, scores], 3).reshape(&[0, -1, 5])
}

fn proposal<'g>(n: &Node<'_, 'g>, op: &op::Proposal) -> Result<Value<'g>> {
    let (all, threshold) = (predicted(n, op), op.threshold);
    ensure!((0.0..=1.0).contains(&threshold), "with threshold={threshold}");
    let (scores, count) = (column(all, 4), at_most(all.len(1), op.rpn_pre_nms_top_n as i64));
    let (rows, valid) = best(all, scores.is("Equal", scores), scores, count);
    let boxes = Boxes::read(rows, false);
    let kept = Boxes { high: boxes.high + 1.0, ..boxes }.survivors(valid, None, threshold);

    // If too few are left, they repeat.
    let left = kept.cast(DType::I64).reduce("ReduceSum", [1]).binary("Max", 1.0);
    let places = n.graph.ints(&[op.rpn_post_nms_top_n as i64]).count_up().binary("Mod", left);
    let rows = compacted(rows, kept).op("GatherND", &[places.unsqueeze([2])]).set("batch_dims", 1i64);
    let images = n.len(0, 0).count_up().unsqueeze([1]).expand(places.shape()).unsqueeze([2]).cast(rows.dtype);
    n.several([n.fit(Value::concat(&[images, rows.slice(2, 0, 4)], 2))?, rows.slice(2, 4, 5).reshape(&[-1, 1])])
}
