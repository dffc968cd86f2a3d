//! Operators that cut an array into parts along an axis.

use super::Concat;
use crate::cpu::strided::{Piece, join};
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["SliceChannel", "split"], SliceChannel::parse);
    registry.add(&["_split_v2"], SplitV2::parse);
}

attributes! {
    /// `SliceChannel`, which is `split`: copies of `num_outputs` equal parts along an axis.
    SliceChannel {
        required { num_outputs: usize }
        optional {
            /// The default is 1.
            axis: isize = 1,
            /// Removes the axis from the parts, where it must have length one.
            squeeze_axis: bool = false,
        }
    }
}

attributes! {
    /// `_split_v2`: copies of the parts along an axis that begin at `indices`. The last runs to the end.
    SplitV2 {
        required { indices: Vec<usize> }
        optional {
            /// The default is 1.
            axis: isize = 1,
            /// Removes the axis from the parts, where it must have length one.
            squeeze_axis: bool = false,
            /// Cuts into so many parts in place of those of `indices`. If they cannot be equal, the first are longer.
            sections: usize = 0,
        }
    }
}

impl SliceChannel {
    fn count(&self) -> usize {
        self.num_outputs
    }

    fn bounds(&self, len: usize) -> Result<Vec<usize>> {
        ensure!(
            len.is_multiple_of(self.num_outputs),
            "an axis of length {len} has no {} equal parts",
            self.num_outputs
        );
        Ok(sections(len, self.num_outputs))
    }
}

impl SplitV2 {
    fn count(&self) -> usize {
        if self.sections > 0 { self.sections } else { self.indices.len() }
    }

    fn bounds(&self, len: usize) -> Result<Vec<usize>> {
        let bounds =
            if self.sections > 0 { sections(len, self.sections) } else { [&self.indices[..], &[len]].concat() };
        ensure!(bounds[0] == 0 && bounds.is_sorted(), "its indices must ascend from 0, and not pass the length {len}");
        Ok(bounds)
    }
}

fn sections(len: usize, count: usize) -> Vec<usize> {
    (0..=count).map(|part| part * (len / count) + part.min(len % count)).collect()
}

/// An array's shape, the axis that is cut, and where each part begins and the last ends.
struct Cuts<'a> {
    shape: &'a Shape,
    axis: usize,
    bounds: Vec<usize>,
}

impl Cuts<'_> {
    fn shapes(&self) -> impl Iterator<Item = Shape> {
        self.bounds.windows(2).map(|part| {
            let mut shape = self.shape.clone();
            shape[self.axis] = part[1] - part[0];
            shape
        })
    }

    fn specs(&self, squeezed: bool, dtype: DType) -> Result<Specs> {
        let spec = |shape: Shape| {
            let len = shape[self.axis];
            ensure!(!squeezed || len == 1, "squeeze_axis needs parts of length 1, not {len}");
            Ok(Spec::new(without_axes(&shape, |axis| squeezed && axis == self.axis), dtype)?)
        };
        self.shapes().map(spec).collect()
    }

    fn copy(&self, call: Call<'_, '_>) {
        let (x, unit) =
            (call.input::<u8>(0), self.shape[self.axis + 1..].iter().product::<usize>() * call.dtype().size());
        for (output, part) in call.outputs.iter_mut().zip(self.bounds.windows(2)) {
            let (stride, len) = (self.shape[self.axis] * unit, (part[1] - part[0]) * unit);
            join(&[Piece::Bytes { source: &x[part[0] * unit..], stride, len }], output.bytes());
        }
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        let heads = self.shapes().enumerate().map(|(part, shape)| g.reshape(Head(part), shape));
        let heads: Vec<_> = heads.collect::<Result<_>>()?;
        Ok(vec![Some(g.apply(Concat::new(heads.len()).dim(self.axis as isize), &heads)?)])
    }
}

macro_rules! split {
    ($type:ty, $name:literal) => {
        impl $type {
            fn cuts<'a>(&self, shape: &'a Shape) -> Result<Cuts<'a>> {
                let axis = axis_of(self.axis, shape)?;
                Ok(Cuts { shape, axis, bounds: self.bounds(shape[axis])? })
            }
        }

        impl Operator for $type {
            fn name(&self) -> &'static str {
                $name
            }

            fn output_names(&self) -> &[&'static str] {
                &[]
            }

            fn output_count(&self) -> usize {
                self.count()
            }

            fn takes_f16(&self) -> bool {
                true
            }

            fn check(&self) -> Result<()> {
                some_outputs(self.count())
            }

            fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
                self.cuts(inputs[0].shape())?.specs(self.squeeze_axis, inputs[0].dtype())
            }

            fn run(&self, call: Call<'_, '_>) -> Result<()> {
                self.cuts(call.shape(0))?.copy(call);
                Ok(())
            }

            fn kernels(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
                let shape = inputs[0].shape();
                let Cuts { axis, bounds, .. } = self.cuts(&shape)?;
                for (output, part) in outputs.iter().zip(bounds.windows(2)) {
                    let part = inputs[0].narrowed(axis, part[0]..part[1]);
                    work.copy(&part, &output.reshaped(&part.shape()));
                }
                Ok(())
            }

            fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
                self.cuts(g.inputs()[0].shape())?.gradient(g)
            }
        }
    };
}

split!(SliceChannel, "SliceChannel");
split!(SplitV2, "_split_v2");
