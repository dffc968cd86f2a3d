//! Decoding boxes and suppressing them.

use super::boxes::{Boxes, at_most, best, column, compacted};
use super::prelude::*;

pub(super) fn add(forms: &mut Forms) {
    forms.add(box_nms);
    forms.add(multibox_detection);
    forms.add(|n, op: &op::BoxIou| {
        let is_centred = op.format == op::BoxFormat::Center;
        let first = n.data().wide().unsqueeze(n.rank(0) - 1..n.rank(0) + n.rank(1) - 2);
        Ok(Boxes::read(first, is_centred).iou(Boxes::read(n.inputs[1].wide(), is_centred)).squeeze(-1))
    });
    forms.add(|n, op: &op::BoxDecode| {
        let scales = [op.std0, op.std1, op.std2, op.std3];
        let anchors = Boxes::read(n.inputs[1].wide(), op.format == op::BoxFormat::Center);
        Ok(anchors.moved_by(n.data().wide(), &scales, op.clip).written(false))
    });
    forms.add(box_encode);
}

fn box_encode<'g>(n: &Node<'_, 'g>, _: &op::BoxEncode) -> Result<Value<'g>> {
    let [samples, matches, anchors, boxes, means, deviations] = std::array::from_fn(|input| n.inputs[input].wide());
    let is_positive = samples.is("Greater", 0.5).unsqueeze([2]);
    let places = is_positive.choose(matches.unsqueeze([2]).cast(DType::I64), 0.0);
    let matched = boxes.op("GatherND", &[places]).set("batch_dims", 1i64);
    let offsets = (Boxes::read(anchors, false).offsets_to(Boxes::read(matched, false)) - means) / deviations;
    n.several([is_positive.choose(offsets, 0.0), is_positive.expand(offsets.shape())])
}

fn box_nms<'g>(n: &Node<'_, 'g>, op: &op::BoxNms) -> Result<Value<'g>> {
    let (threshold, limit, start) = (op.overlap_thresh, op.topk as i64, op.coord_start as i64);
    ensure!((0.0..=1.0).contains(&threshold) && limit != 0, "with overlap_thresh={threshold} and topk={limit}");
    let [from_centred, to_centred] = [op.in_format, op.out_format].map(|format| format == op::BoxFormat::Center);
    let (class_index, background) = (Some(op.id_index as i64).filter(|&at| at >= 0), op.background_id as i64);
    let (count, width) = (n.len(0, n.rank(0) - 2), n.len(0, n.rank(0) - 1));
    let all = n.data().wide().op("Reshape", &[Value::concat(&[n.graph.ints(&[-1]), count, width], 0)]);

    let scores = column(all, op.score_index as i64);
    let mut valid = scores.is("Greater", op.valid_thresh);
    if let Some(at) = class_index {
        valid = valid.binary("And", column(all, at).cast(DType::I64).is("Equal", background as f64).map("Not"));
    }
    let (mut rows, valid) = best(all, valid, scores, at_most(count, limit));
    let (boxes, is_forced) = (Boxes::read(rows.slice(2, start, start + 4), from_centred), op.force_suppress);
    let kept = boxes.survivors(valid, class_index.filter(|_| !is_forced).map(|at| column(rows, at)), threshold);
    if from_centred != to_centred {
        rows = Value::concat(&[rows.slice(2, 0, start), boxes.written(to_centred), rows.slice(2, start + 4, END)], 2);
    }
    let pads = Value::concat(&[n.graph.ints(&[0; 4]), count - at_most(count, limit), n.graph.ints(&[0])], 0);
    n.fit(compacted(rows, kept).op("Pad", &[pads, rows.number(-1.0)]))
}

fn multibox_detection<'g>(n: &Node<'_, 'g>, op: &op::MultiBoxDetection) -> Result<Value<'g>> {
    let (threshold, limit, is_forced) = (op.nms_threshold, op.nms_topk as i64, op.force_suppress);
    ensure!(n.fixed(0, 1)? > 1, "with no class but the background");
    let (scores, classes) = n.data().wide().slice(1, 1, END).transpose([0, 2, 1]).top(n.graph.ints(&[1]), 2, true);
    let offsets = n.inputs[1].wide().reshape(&[0, -1, 4]);
    let corners = Boxes::read(n.inputs[2].wide(), false).moved_by(offsets, &op.variances, 0.0).written(false);
    let corners = if op.clip { corners.clip(0.0, 1.0) } else { corners };
    let valid = scores.squeeze(2).is("GreaterOrEqual", op.threshold);
    let rows = compacted(Value::concat(&[classes.cast(scores.dtype), scores, corners], 2), valid);
    if threshold <= 0.0 || threshold > 1.0 {
        return Ok(rows);
    }

    let count = at_most(n.len(0, 2), limit);
    let (ranked, valid) = best(rows, column(rows, 0).is("GreaterOrEqual", 0.0), column(rows, 1), count);
    // Here an overlap that only reaches the threshold suppresses too.
    let (classes, threshold) = (column(ranked, 0), f64::from((threshold as f32).next_down()));
    let kept = Boxes::read(ranked.slice(2, 2, 6), false).survivors(valid, (!is_forced).then_some(classes), threshold);
    let front = Value::concat(&[kept.choose(classes, -1.0).unsqueeze([2]), ranked.slice(2, 1, 6)], 2);
    // The rows past the limit stay where they were, without a class.
    let rest = rows
        .op("Slice", &[Value::concat(&[count, n.graph.ints(&[1])], 0), n.graph.ints(&[END; 2]), n.graph.ints(&[1, 2])]);
    Ok(Value::concat(&[front, rest.op("Pad", &[n.graph.ints(&[0, 0, 1, 0, 0, 0]), rest.number(-1.0)])], 1))
}
