//! The arithmetic of boxes, and choosing among them, for the detectors' operators.

use super::prelude::*;

/// The corners with the least and the greatest coordinates, each as x and y on the last axis.
#[derive(Clone, Copy)]
pub(super) struct Boxes<'g> {
    pub(super) low: Value<'g>,
    pub(super) high: Value<'g>,
}

impl<'g> Boxes<'g> {
    fn around(centre: Value<'g>, size: Value<'g>) -> Self {
        let half = size * 0.5;
        Self { low: centre - half, high: centre + half }
    }

    pub(super) fn read(numbers: Value<'g>, is_centred: bool) -> Self {
        let (low, high) = (numbers.slice(-1, 0, 2), numbers.slice(-1, 2, 4));
        if is_centred { Self::around(low, high) } else { Self { low, high } }
    }

    fn centre(self) -> Value<'g> {
        (self.low + self.high) * 0.5
    }

    fn size(self) -> Value<'g> {
        self.high - self.low
    }

    pub(super) fn written(self, is_centred: bool) -> Value<'g> {
        Value::concat(&if is_centred { [self.centre(), self.size()] } else { [self.low, self.high] }, -1)
    }

    fn area(self) -> Value<'g> {
        self.size().binary("Max", 0.0).reduce("ReduceProd", [-1])
    }

    pub(super) fn iou(self, other: Self) -> Value<'g> {
        let shared = Self { low: self.low.binary("Max", other.low), high: self.high.binary("Min", other.high) }.area();
        shared.choose(shared / (self.area() + other.area() - shared), 0.0)
    }

    /// Offsets are in units of the size, and then the logarithms of its ratios, which a positive `limit` caps.
    pub(super) fn moved_by(self, offsets: Value<'g>, scales: &[f64], limit: f64) -> Self {
        let offsets = offsets * offsets.graph.numbers(scales, &[4], offsets.dtype);
        let (size, growth) = (self.size(), offsets.slice(-1, 2, 4));
        let growth = if limit > 0.0 { growth.binary("Min", limit) } else { growth };
        Self::around(self.centre() + offsets.slice(-1, 0, 2) * size, size * growth.map("Exp"))
    }

    pub(super) fn offsets_to(self, target: Self) -> Value<'g> {
        let size = self.size();
        Value::concat(&[(target.centre() - self.centre()) / size, (target.size() / size).map("Log")], -1)
    }

    /// Which of the `valid` boxes no earlier one of their class suppresses. All are (batch, box), best first.
    pub(super) fn survivors(self, valid: Value<'g>, classes: Option<Value<'g>>, threshold: f64) -> Value<'g> {
        // ONNX would turn a box that is inside out the right way, where MXNet gives it no area.
        let corners = Self { high: self.high.binary("Max", self.low), ..self }.written(false).cast(DType::F32);
        let count = valid.len(1);
        // Ranks stand in for the scores, so that ties go as they do in MXNet.
        let mut scores = valid.choose((count - count.count_up()).cast(DType::F32), 0.0).unsqueeze([1]);
        if let Some(classes) = classes {
            let classes = valid.choose(classes.cast(DType::I64), 0.0);
            let present = classes.map("Unique").unsqueeze([1]);
            scores = classes.unsqueeze([1]).is("Equal", present).choose(scores, 0.0);
        }
        let limits = [corners.number(threshold), corners.number(0.0)];
        let kept = corners.op("NonMaxSuppression", &[scores, count, limits[0], limits[1]]).typed(DType::I64);
        let places = kept.gather(1, kept.graph.ints(&[0, 2]));
        let (zeros, ones) = (kept.number(0.0).expand(valid.shape()), kept.number(1.0).expand(kept.len(0)));
        zeros.op("ScatterND", &[places, ones]).cast(DType::Bool)
    }
}

pub(super) fn column(rows: Value<'_>, at: i64) -> Value<'_> {
    rows.slice(2, at, at + 1).squeeze(2)
}

/// The `count` rows of each item that are `valid` and have the highest keys, and which of those rows are valid.
pub(super) fn best<'g>(rows: Value<'g>, valid: Value<'g>, keys: Value<'g>, count: Value<'g>) -> (Value<'g>, Value<'g>) {
    let (keys, order) = valid.choose(keys, f64::NEG_INFINITY).top(count, 1, true);
    (rows.op("GatherND", &[order.unsqueeze([2])]).set("batch_dims", 1i64), keys.is("Greater", f64::NEG_INFINITY))
}

/// The `valid` rows in their order, and then rows of -1.
pub(super) fn compacted<'g>(rows: Value<'g>, valid: Value<'g>) -> Value<'g> {
    let (rows, valid) = best(rows, valid, rows.number(0.0), rows.len(1));
    valid.unsqueeze([2]).choose(rows, -1.0)
}

pub(super) fn at_most(count: Value<'_>, limit: i64) -> Value<'_> {
    if limit > 0 { count.binary("Min", limit as f64) } else { count }
}
