//! Operators that read or write at coordinates.

use mxrs_base::geometry::Channels;
use mxrs_cpu::elementwise::CHUNK;
use mxrs_cpu::tensor::lookup::Lookup;
use mxrs_engine::parallel_chunks;
use mxrs_storage::View;

use super::index::{Gather, Indexing, whole_numbers};
use super::{ArangeLike, Like, SliceAxis, Where};
use crate::op::prelude::*;
use crate::op::{Arithmetic, Binary, Cast};

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["gather_nd"], GatherNd::parse);
    registry.add(&["one_hot"], OneHot::parse);
    registry.add(&["scatter_nd"], ScatterNd::parse);
}

attributes! {
    /// `gather_nd`: the slices at some coordinates along the first axes. Row `i` of the indices holds those along axis
    /// `i`. Negative ones count from the end, and one that is out of range makes the work fail.
    GatherNd {}
}

impl Indexing for GatherNd {
    fn chosen(&self, data: &Shape, indices: &Shape) -> Result<Shape> {
        ensure!(indices.len() > 1, "its indices must have at least 2 axes");
        let axes = indices[0];
        ensure!((1..=data.len()).contains(&axes), "it has coordinates along {axes} axes, for shape {data}");
        Ok([&indices[1..], &data[axes..]].concat().into())
    }

    fn lookup(&self, data: &Shape, indices: &View<'_>) -> Result<Lookup> {
        let (axes, coordinates) = (indices.shape()[0], whole_numbers(indices));
        let mut rows = vec![0; coordinates.len() / axes];
        for (axis, coordinates) in coordinates.chunks(rows.len().max(1)).enumerate() {
            let len = data[axis] as i64;
            for (row, &index) in rows.iter_mut().zip(coordinates) {
                ensure!(index != i64::MIN, "an index along axis {axis} is not a number");
                ensure!((-len..len).contains(&index), "axis {axis} has length {len}, and no index {index}");
                *row = *row * data[axis] + (if index < 0 { index + len } else { index }) as usize;
            }
        }
        Ok(Lookup { tables: Channels::across(data, 0..axes), rows })
    }
}

impl Operator for GatherNd {
    fn name(&self) -> &'static str {
        "gather_nd"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data", "indices"])
    }

    fn properties(&self) -> Properties {
        Properties::MOVES
    }

    fn definition(&self, _: &[&Spec]) -> Result<Definition<'_>> {
        Ok(Gather(self.clone()).into())
    }
}

attributes! {
    /// `scatter_nd`: zeros in `shape`, with the data where [`GatherNd`] would find it. If coordinates repeat, the last
    /// stays.
    ScatterNd { required { shape: Vec<usize> } }
}

impl Operator for ScatterNd {
    fn name(&self) -> &'static str {
        "scatter_nd"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data", "indices"])
    }

    fn properties(&self) -> Properties {
        Properties::MOVES
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let whole = Spec::new(&self.shape[..], inputs[0].dtype())?;
        let gathered = GatherNd {}.infer(&[&whole, inputs[1]])?;
        ensure!(gathered[0] == *inputs[0], "its data must have shape {}", gathered[0].shape());
        Ok(smallvec![whole])
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let lookup = GatherNd {}.lookup(&self.shape[..].into(), &call.inputs[1])?;
        with_size!(call.dtype(), T => lookup.scatter(call.input::<T>(0), call.output()));
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        let (indices, shape) = (Input(1), g.shape(Input(0)));
        if shape.size() == 0 {
            return Ok(Vec::new());
        }
        // Slices that were overwritten get no gradient. Scattering each one's number tells which those are.
        let (axes, count) = (g.shape(indices)[0], g.shape(indices)[1..].iter().product::<usize>());
        let indices = g.reshape(indices, [axes, count].into())?;
        let numbers = g.apply(SliceAxis::new(0, 0, Some(1)), &[indices])?;
        let numbers = g.apply(Cast::new(DType::I64), &[numbers])?;
        let numbers = g.apply(ArangeLike::new().axis(Some(1)), &[numbers])?;
        let scattered = g.apply(Self::new(self.shape[..axes].to_vec()), &[numbers, indices])?;
        let found = g.apply(GatherNd {}, &[scattered, indices])?;
        let stayed = g.apply(Binary::elemwise(Arithmetic::Equal), &[found, numbers])?;

        let heads = g.apply(GatherNd {}, &[Head(0), indices])?;
        let gradient =
            g.apply(Like::Zeros, &[heads]).and_then(|zeros| g.apply(Where::new(), &[stayed, heads, zeros]))?;
        Ok(vec![Some(g.reshape(gradient, shape)?)])
    }
}

attributes! {
    /// `one_hot`: a row of `depth` values for each index, which are off but at the index, if that is in range.
    OneHot {
        required { depth: usize }
        optional {
            /// The default is 1.
            on_value: f64 = 1.0,
            /// The default is 0.
            off_value: f64 = 0.0,
            /// The default is float32.
            dtype: DType = DType::F32,
        }
    }
}

impl Operator for OneHot {
    fn name(&self) -> &'static str {
        "one_hot"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["indices"])
    }

    fn properties(&self) -> Properties {
        Properties { items: Items::ApartInData, ..Properties::MOVES }
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        output([inputs[0].shape(), &[self.depth][..]].concat(), number_dtype(self.dtype)?)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let (indices, per_task) = (whole_numbers(&call.inputs[0]), CHUNK.div_ceil(self.depth));
        with_stored!(self.dtype, T => parallel_chunks(call.output(), per_task * self.depth, |task, y| {
            y.fill(T::from_f64(self.off_value));
            for (row, &index) in y.chunks_mut(self.depth).zip(&indices[task * per_task..]) {
                if let Some(hot) = usize::try_from(index).ok().and_then(|index| row.get_mut(index)) {
                    *hot = T::from_f64(self.on_value);
                }
            }
        }));
        Ok(())
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        let y = outputs[0].reshaped(&[inputs[0].size(), self.depth]);
        let map =
            Map::over(&y).write("y", &y).read("index", &inputs[0].per_channel()).position("column", &[self.depth]);
        map.numbers([("on", self.on_value), ("off", self.off_value)])
            .run(work, "y = index == index && whole(index) == column ? on : off;");
        Ok(())
    }

    fn gradient(&self, _: &mut Rule<'_>) -> Result<Slots> {
        Ok(Vec::new())
    }
}
