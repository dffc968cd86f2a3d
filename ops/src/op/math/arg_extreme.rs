use mxrs_base::geometry::Channels;
use mxrs_cpu::elementwise::CHUNK;
use mxrs_engine::parallel_chunks;

use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["argmax"], ArgExtreme::parse);
    registry.add(&["argmax_channel"], ArgmaxChannel::parse);
    registry.add(&["argmin"], |unread| ArgExtreme::parse(unread).map(ArgExtreme::of_least));
}

attributes! {
    /// `argmax` and `argmin`: the index of the first extreme along an axis, or of the first NaN. It has the input's data
    /// type.
    ArgExtreme {
        optional {
            /// The default looks through the flattened array.
            axis: Option<isize> = None,
            /// Keeps the axis, with length one.
            keepdims: bool = false,
        }
        inner {
            /// Whether it is `argmin`.
            pub least: bool,
        }
    }
}

impl ArgExtreme {
    /// `argmax`
    pub fn max() -> Self {
        Self::new()
    }

    /// `argmin`
    pub fn min() -> Self {
        Self::new().of_least()
    }

    pub(super) fn of_least(self) -> Self {
        Self { least: true, ..self }
    }

    fn compute<T: Number>(&self, Channels { count, inner, .. }: Channels, x: &[T], y: &mut [T]) {
        let beats = |x: T, best: T| {
            (if self.least { x < best } else { x > best }) | (x.is_not_a_number() & !best.is_not_a_number())
        };
        if inner == 1 {
            let rows = CHUNK.div_ceil(count);
            return parallel_chunks(y, rows, |task, y| {
                for (y, row) in y.iter_mut().zip(x[task * rows * count..].chunks(count)) {
                    let keep = |best: (usize, T), (index, &x)| if beats(x, best.1) { (index, x) } else { best };
                    *y = T::from_i64(row.iter().enumerate().fold((0, row[0]), keep).0 as i64);
                }
            });
        }
        const COLUMNS: usize = 256;
        let blocks = CHUNK.div_ceil(count * inner);
        parallel_chunks(y, blocks * inner, |task, y| {
            for (y, x) in y.chunks_mut(inner).zip(x[task * blocks * count * inner..].chunks(count * inner)) {
                parallel_chunks(y, COLUMNS, |part, y| {
                    let (x, mut best) = (&x[part * COLUMNS..], [T::default(); COLUMNS]);
                    best[..y.len()].copy_from_slice(&x[..y.len()]);
                    y.fill(T::default());
                    for (index, row) in (1..).map(T::from_i64).zip(x.chunks(inner).skip(1)) {
                        for ((y, best), &x) in y.iter_mut().zip(&mut best).zip(row) {
                            (*y, *best) = if beats(x, *best) { (index, x) } else { (*y, *best) };
                        }
                    }
                });
            }
        });
    }
}

impl Operator for ArgExtreme {
    fn name(&self) -> &'static str {
        if self.least { "argmin" } else { "argmax" }
    }

    fn properties(&self) -> Properties {
        Properties { items: Items::Apart, ..Properties::NONE }
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let (shape, dtype) = (inputs[0].shape(), same_number(inputs)?);
        let count = along(self.axis, shape)?.count;
        ensure!(count > 0, "it has no elements to choose from");
        holds_indices(dtype, count)?;
        super::Reduce::sum().axis(self.axis.as_slice()).keepdims(self.keepdims).infer(inputs)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let lines = along(self.axis, call.shape(0))?;
        with_number!(call.dtype(), T => self.compute::<T>(lines, call.input(0), call.output()));
        Ok(())
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        let lines = along(self.axis, &inputs[0].shape())?;
        let (x, y, total) = (
            inputs[0].by_channel(lines),
            outputs[0].flat(),
            if self.least { Total::FirstLowest } else { Total::FirstHighest },
        );
        let totals = Map::over(&x).read("x", &x).position("index", &[lines.count, 1]).fold(
            work,
            &[false, true, false],
            total,
            "x, index",
        );
        Map::over(&y).totals(&totals).write("y", &y).run(work, "y = total.index;");
        Ok(())
    }

    fn gradient(&self, _: &mut Rule<'_>) -> Result<Slots> {
        Ok(Vec::new())
    }
}

attributes! {
    /// `argmax_channel`: the `argmax` of older models, along axis 1.
    ArgmaxChannel {}
}

impl ArgmaxChannel {
    fn resolved(&self, _: &Spec) -> Result<ArgExtreme> {
        Ok(ArgExtreme::max().axis(Some(1)))
    }
}

impl Operator for ArgmaxChannel {
    fn name(&self) -> &'static str {
        "argmax_channel"
    }

    fn properties(&self) -> Properties {
        Properties { items: Items::ApartInData, ..Properties::NONE }
    }

    fn definition(&self, inputs: &[&Spec]) -> Result<Definition<'_>> {
        Ok(self.resolved(inputs[0])?.into())
    }
}
