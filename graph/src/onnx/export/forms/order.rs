//! Sorting.

use super::prelude::*;
use super::reduce::along_or_flat;

pub(super) fn add(forms: &mut Forms) {
    forms.add(|n, op: &op::Sort| n.fit(Sorted::new(n, 0, op.axis, op.is_ascend).values));
    forms.add(|n, op: &op::Argsort| n.fit(Sorted::new(n, 0, op.axis, op.is_ascend).positions));
    forms.add(top_k);
}

struct Sorted<'g> {
    data: Value<'g>,
    axis: i64,
    values: Value<'g>,
    positions: Value<'g>,
}

impl<'g> Sorted<'g> {
    /// The first `count` elements, or all of them if that is not positive.
    fn new(n: &Node<'_, 'g>, count: i64, axis: Option<isize>, ascends: bool) -> Self {
        let (data, axis) = along_or_flat(n, n.data().wide(), axis);
        let count = if count > 0 { n.graph.ints(&[count]) } else { data.len(axis) };
        let (values, positions) = data.top(count, axis, !ascends);
        Self { data, axis, values, positions }
    }
}

fn top_k<'g>(n: &Node<'_, 'g>, op: &op::TopK) -> Result<Value<'g>> {
    let Sorted { data, axis, values, positions } = Sorted::new(n, op.k as i64, op.axis, op.is_ascend);
    match op.ret_typ {
        op::TopKOutput::Value => Ok(values),
        op::TopKOutput::Both => n.several([values, positions]),
        op::TopKOutput::Mask => {
            let (zeros, ones) = (data.number(0.0).expand(data.shape()), data.number(1.0).expand(positions.shape()));
            n.fit(zeros.op("ScatterElements", &[positions, ones]).set("axis", axis))
        }
        _ => Ok(positions),
    }
}
