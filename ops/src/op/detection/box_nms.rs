use std::ops::Range;

use mxrs_engine::parallel_chunks;

use super::boxes::{BoxFormat, Rect, for_items, half, limit, ranked, survivors};
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["_contrib_box_nms", "_contrib_box_non_maximum_suppression"], BoxNms::parse);
}

attributes! {
    /// `_contrib_box_nms`: sorts each list of boxes by score, and drops those that overlap a better one.
    ///
    /// A box is a row along the last axis. The rows after the kept ones are filled with -1.
    BoxNms {
        optional {
            /// A box goes if its intersection over union with a kept one is above this. The default is 0.5.
            overlap_thresh: f64 = 0.5,
            /// Only boxes that score above this count. The default is zero.
            valid_thresh: f64 = 0.0,
            /// Only this many of the best boxes count. The default, -1, is all. With 0 the input passes unchanged.
            topk: isize = -1,
            /// Where a row's four coordinates start. The default is 2.
            coord_start: usize = 2,
            /// Where a row's score is. The default is 1.
            score_index: usize = 1,
            /// Where a row's class is. The default, -1, is that it has none.
            id_index: isize = -1,
            /// A class whose boxes do not count. The default is -1.
            background_id: isize = -1,
            /// Lets a box suppress those of other classes too.
            force_suppress: bool = false,
            /// The default is corners.
            in_format: BoxFormat = BoxFormat::Corner,
            /// The default is corners.
            out_format: BoxFormat = BoxFormat::Corner,
        }
    }
}

/// The rows in a list, and the numbers in a row.
fn list_size(shape: &Shape) -> (usize, usize) {
    (shape[shape.len() - 2], shape[shape.len() - 1])
}

impl BoxNms {
    fn coordinates(&self) -> Range<usize> {
        self.coord_start..self.coord_start.saturating_add(4)
    }

    fn class_index(&self) -> Option<usize> {
        self.id_index.try_into().ok()
    }

    fn converts(&self) -> bool {
        self.in_format != self.out_format && self.topk != 0
    }

    /// The rows of one list that stay, in their new order.
    fn kept<T: Float>(&self, list: &[T], width: usize) -> Vec<usize> {
        let rows = 0..list.len() / width;
        if self.topk == 0 {
            return rows.collect();
        }
        let score = |row: usize| list[row * width + self.score_index];
        let class = |row: usize| self.class_index().map(|at| list[row * width + at].as_i64());
        let valid = rows.filter(|&row| score(row) > T::from_f64(self.valid_thresh));
        let best = ranked(valid.filter(|&row| class(row) != Some(self.background_id as i64)), limit(self.topk), score);
        let boxes = best.into_iter().map(|row| {
            let rect = Rect::read(&list[row * width + self.coord_start..], self.in_format);
            (row, class(row).filter(|_| !self.force_suppress), rect)
        });
        survivors(boxes, usize::MAX, |overlap| overlap > T::from_f64(self.overlap_thresh))
    }

    fn compute<T: Float>(&self, mut call: Call<'_, '_>) {
        let ((rows, width), data) = (list_size(call.shape(0)), call.input::<T>(0));
        parallel_chunks(call.output(), rows * width, |item, sorted: &mut [T]| {
            let list = &data[item * sorted.len()..][..sorted.len()];
            sorted.fill(-T::one());
            for (to, row) in sorted.chunks_mut(width).zip(self.kept(list, width)) {
                to.copy_from_slice(&list[row * width..][..width]);
                if self.converts() {
                    let converted = Rect::read(&to[self.coordinates()], self.in_format).written(self.out_format);
                    to[self.coordinates()].copy_from_slice(&converted);
                }
            }
        });
    }
}

impl Operator for BoxNms {
    fn name(&self) -> &'static str {
        "_contrib_box_nms"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data"]).with_outputs(&["output0"])
    }

    fn properties(&self) -> Properties {
        Properties { items: Items::ApartUnlessAlong(-2), ..Properties::NONE }
    }

    fn check(&self) -> Result<()> {
        let among_coordinates = |at: usize| self.coordinates().contains(&at);
        let class_clashes = self.class_index().is_some_and(|at| at == self.score_index || among_coordinates(at));
        ensure!(
            !among_coordinates(self.score_index) && !class_clashes,
            "its score_index, its id_index and the four places from coord_start on must all differ"
        );
        Ok(())
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let [.., _, width] = inputs[0].shape()[..] else { bail!("its data must have at least two axes") };
        let last = (self.coordinates().end - 1).max(self.score_index).max(self.class_index().unwrap_or(0));
        ensure!(last < width, "it reads place {last} of each row, but the rows have {width} numbers");
        output(inputs[0].shape(), same_float(inputs)?)
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        with_float!(call.dtype(), T => self.compute::<T>(call));
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        Ok(vec![Some(g.apply(BoxNmsGradient(self.clone()), &[Input(0), Head(0)])?)])
    }
}

/// Finds the kept rows again, and takes their gradients back to where they came from.
#[derive(Debug)]
struct BoxNmsGradient(BoxNms);

impl BoxNmsGradient {
    fn compute<T: Float>(&self, mut call: Call<'_, '_>) {
        let (nms, (rows, width)) = (&self.0, list_size(call.shape(0)));
        let [data, heads] = [0, 1].map(|input| call.input::<T>(input));
        for_items(data.len() / (rows * width), call.outputs(), |item, [gradient]: [&mut [T]; 1]| {
            let [list, heads] = [data, heads].map(|all| &all[item * rows * width..][..rows * width]);
            gradient.fill(T::zero());
            for (head, row) in heads.chunks(width).zip(nms.kept(list, width)) {
                let to = &mut gradient[row * width..][..width];
                to.copy_from_slice(head);
                for at in (nms.coord_start..).take(if nms.converts() { 2 } else { 0 }) {
                    let (first, second) = (head[at], head[at + 2]);
                    (to[at], to[at + 2]) = match nms.out_format {
                        BoxFormat::Center => (half(first) - second, half(first) + second),
                        BoxFormat::Corner => (first + second, half(second - first)),
                    };
                }
            }
        });
    }
}

impl Attributes for BoxNmsGradient {}

impl Operator for BoxNmsGradient {
    fn name(&self) -> &'static str {
        "_mxrs_box_nms_gradient"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data", "head"])
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        like_first(inputs)
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        with_float!(call.dtype(), T => self.compute::<T>(call));
        Ok(())
    }
}
