//! Sorting. It is stable, and a NaN counts as greater than infinity.

use mxrs_cpu::elementwise::for_chunks;
use mxrs_cpu::tensor::lines::rank;

use super::cast::convert;
use crate::op::prelude::*;
use crate::op::{Indexing, PickMany, put_back};

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["argsort"], Argsort::parse);
    registry.add(&["sort"], Sort::parse);
    registry.add(&["topk"], TopK::parse);
}

choice! {
    /// What a [`TopK`] gives.
    TopKOutput {
        Value = "value",
        Indices = "indices",
        /// The input's shape and data type, with ones at the chosen elements and zeros elsewhere.
        Mask = "mask",
        /// The values, and then the indices.
        Both = "both",
    }
}

attributes! {
    /// `topk`: the `k` greatest elements along an axis, greatest first. Equal ones keep their order, and a NaN is the
    /// greatest of all.
    TopK {
        optional {
            /// The default is the last. `None` looks through the flattened array.
            axis: Option<isize> = Some(-1),
            /// The default is 1. Below that, it takes all.
            k: isize = 1,
            /// The default is the indices.
            ret_typ: TopKOutput = TopKOutput::Indices,
            /// Takes the least instead.
            is_ascend: bool = false,
            /// The indices' data type. The default is float32.
            dtype: DType = DType::F32,
        }
    }
}

impl TopK {
    fn chosen(&self, count: usize) -> usize {
        if self.k < 1 { count } else { self.k as usize }
    }
}

impl Operator for TopK {
    fn name(&self) -> &'static str {
        "topk"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data"]).with_outputs(match self.ret_typ {
            TopKOutput::Value => &["output0"],
            TopKOutput::Both => &["output0", "output1"],
            _ => &["output"],
        })
    }

    fn properties(&self) -> Properties {
        Properties { items: Items::ApartUnlessAlong(self.axis.unwrap_or(0)), ..Properties::NONE }
    }

    /// The hidden last output holds the indices as int64.
    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let (dtype, count) = (same_number(inputs)?, along(self.axis, inputs[0].shape())?.count);
        ensure!(self.chosen(count) <= count, "it cannot choose {} of {count} elements", self.k);
        let mut shape = if self.axis.is_some() { inputs[0].shape().clone() } else { [count].into() };
        let axis = axis_of(self.axis.unwrap_or(0), &shape)?;
        shape[axis] = self.chosen(count);
        let values = Spec::new(&shape, dtype)?;
        let indices =
            || holds_indices(self.dtype, count).and_then(|()| Ok(Spec::new(&shape, number_dtype(self.dtype)?)?));
        let mut outputs: Specs = match self.ret_typ {
            TopKOutput::Value => smallvec![values],
            TopKOutput::Indices => smallvec![indices()?],
            TopKOutput::Mask => like_first(inputs)?,
            TopKOutput::Both => smallvec![values, indices()?],
        };
        outputs.push(Spec::new(shape, DType::I64)?);
        Ok(outputs)
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        let (lines, dtype) = (along(self.axis, call.shape(0))?, call.dtype());
        let (outputs, hidden) = call.outputs.split_at_mut(self.ports().output_count);
        let mut ranking = Call { outputs: hidden, ..call };
        let size = (lines, self.chosen(lines.count));
        with_number!(dtype, T => rank(call.context, size, self.is_ascend, ranking.input::<T>(0), ranking.output()))?;

        let (indices, mut call) = (ranking.outputs[0].view(), Call { outputs, ..call });
        let lookup = || PickMany(self.axis).lookup(call.inputs[0].shape(), &indices);
        match self.ret_typ {
            TopKOutput::Value | TopKOutput::Both => {
                let lookup = lookup()?;
                with_size!(dtype, T => lookup.gather(call.input::<T>(0), call.output()));
            }
            TopKOutput::Mask => with_number!(dtype, T => {
                let (places, y) = (lookup()?.rows, call.output());
                for_chunks(y, |_, y| y.fill(T::default()));
                places.into_iter().for_each(|place| y[place] = T::from_i64(1));
            }),
            TopKOutput::Indices => {}
        }
        if let (TopKOutput::Indices | TopKOutput::Both, [.., last]) = (self.ret_typ, call.outputs) {
            convert(indices, last);
        }
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        match self.ret_typ {
            TopKOutput::Value | TopKOutput::Both => {
                put_back(&PickMany(self.axis), g, Output(self.ports().output_count))
            }
            _ => Ok(Vec::new()),
        }
    }
}

attributes! {
    /// `sort`: the elements in order along an axis. A NaN is the greatest of all.
    Sort {
        optional {
            /// The default is the last. `None` sorts the flattened array.
            axis: Option<isize> = Some(-1),
            /// Puts the least first. The default is true.
            is_ascend: bool = true,
        }
    }
}

impl Sort {
    fn resolved(&self, _: &Spec) -> Result<TopK> {
        Ok(TopK::new().axis(self.axis).k(0).is_ascend(self.is_ascend).ret_typ(TopKOutput::Value))
    }
}

impl Operator for Sort {
    fn name(&self) -> &'static str {
        "sort"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data"]).with_outputs(&["output0"])
    }

    fn properties(&self) -> Properties {
        Properties { items: Items::ApartUnlessAlong(self.axis.unwrap_or(0)), ..Properties::NONE }
    }

    fn definition(&self, inputs: &[&Spec]) -> Result<Definition<'_>> {
        Ok(self.resolved(inputs[0])?.into())
    }
}

attributes! {
    /// `argsort`: the indices that [`Sort`] takes the elements from. Equal ones keep their order.
    Argsort {
        optional {
            /// The default is the last. `None` sorts the flattened array.
            axis: Option<isize> = Some(-1),
            /// Puts the least first. The default is true.
            is_ascend: bool = true,
            /// The default is float32.
            dtype: DType = DType::F32,
        }
    }
}

impl Argsort {
    fn resolved(&self, _: &Spec) -> Result<TopK> {
        Ok(TopK::new().axis(self.axis).k(0).is_ascend(self.is_ascend).dtype(self.dtype))
    }
}

impl Operator for Argsort {
    fn name(&self) -> &'static str {
        "argsort"
    }

    fn properties(&self) -> Properties {
        Properties { items: Items::ApartUnlessAlong(self.axis.unwrap_or(0)), ..Properties::NONE }
    }

    fn definition(&self, inputs: &[&Spec]) -> Result<Definition<'_>> {
        Ok(self.resolved(inputs[0])?.into())
    }
}
