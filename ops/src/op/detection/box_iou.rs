use mxrs_cpu::elementwise::for_chunks;

use super::boxes::{BoxFormat, Rect};
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["_contrib_box_iou"], BoxIou::parse);
}

attributes! {
    /// `_contrib_box_iou`: the intersection over the union of each box of one array with each box of another.
    BoxIou {
        optional {
            /// The default is corners.
            format: BoxFormat = BoxFormat::Corner,
        }
    }
}

impl Operator for BoxIou {
    fn name(&self) -> &'static str {
        "_contrib_box_iou"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["lhs", "rhs"])
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        match (&inputs[0].shape()[..], &inputs[1].shape()[..]) {
            ([left @ .., 4], [right @ .., 4]) if !left.is_empty() && !right.is_empty() => {
                output([left, right].concat(), same_float(inputs)?)
            }
            _ => bail!("both inputs must have at least two axes, with a box's four numbers along the last"),
        }
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        with_float!(call.dtype(), T => {
            let read = |input| call.input::<T>(input).chunks(4).map(|values| Rect::read(values, self.format));
            let [left, right]: [Vec<_>; 2] = [0, 1].map(|input| read(input).collect());
            for_chunks(call.output(), |start, part| {
                for (at, iou) in (start..).zip(part) {
                    *iou = left[at / right.len()].iou(right[at % right.len()]);
                }
            });
        });
        Ok(())
    }

    fn gradient(&self, _: &mut Rule<'_>) -> Result<Slots> {
        Ok(Vec::new())
    }
}
