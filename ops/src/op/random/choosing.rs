//! Choices among equals: whole numbers, and orders.

use super::draws::{Draws, fill};
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["_random_randint", "random_randint"], RandomInt::parse);
    registry.add(&["_shuffle", "shuffle"], Shuffle::parse);
    registry.order("_random_randint", "low high shape ctx dtype");
}

attributes! {
    /// `_random_randint`: whole numbers from `low` up to but not including `high`.
    RandomInt {
        required { low: isize, high: isize, shape: Vec<usize> }
        optional {
            /// int32, which is the default, or int64.
            dtype: DType = DType::I32,
        }
        ignored { "ctx" }
    }
}

impl Operator for RandomInt {
    fn name(&self) -> &'static str {
        "_random_randint"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&[])
    }

    fn properties(&self) -> Properties {
        Properties { is_random: true, ..Properties::NONE }
    }

    fn check(&self) -> Result<()> {
        let Self { low, high, dtype, .. } = *self;
        ensure!(matches!(dtype, DType::I32 | DType::I64), "it draws int32 or int64, not {dtype}");
        ensure!(low < high, "there is no whole number from {low} up to {high}");
        let fits = dtype == DType::I64 || [low, high - 1].iter().all(|&end| i32::try_from(end).is_ok());
        ensure!(fits, "int32 cannot hold the numbers from {low} up to {high}");
        Ok(())
    }

    fn infer(&self, _: &[&Spec]) -> Result<Specs> {
        output(&self.shape[..], self.dtype)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let (stream, low, count) = (call.random, self.low as i64, self.high.abs_diff(self.low) as u64);
        mxrs_base::with_type!(self.dtype, T => {
            fill(stream, call.output(), |_, draws| T::from_i64(low.wrapping_add_unsigned(draws.below(count))))
        }, [I64 => i64, I32 => i32], F16 | BF16 | F32 | F64 | U8 | I8 | Bool);
        Ok(())
    }
}

attributes! {
    /// `_shuffle`: a copy with the first axis in a random order.
    Shuffle {}
}

impl Operator for Shuffle {
    fn name(&self) -> &'static str {
        "_shuffle"
    }

    fn properties(&self) -> Properties {
        Properties { is_random: true, takes_half: true, ..Properties::NONE }
    }

    /// The second output is where each row went.
    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let rows = inputs[0].shape()[axis_of(0, inputs[0].shape())?];
        Ok(smallvec![inputs[0].clone(), Spec::new([rows], DType::I64)?])
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let (x, mut draws) = (call.input::<u8>(0), Draws::new(call.random));
        let [y, places] = call.outputs::<u8, 2>();
        let places = bytemuck::cast_slice_mut::<_, i64>(places);
        for row in 0..places.len() {
            places[row] = row as i64;
            places.swap(row, draws.below(row as u64 + 1) as usize);
        }
        let len = x.len() / places.len();
        for (row, &place) in places.iter().enumerate() {
            y[place as usize * len..][..len].copy_from_slice(&x[row * len..][..len]);
        }
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        Ok(vec![Some(g.apply(Unshuffle, &[Head(0), Output(1)])?)])
    }
}

/// Fetches each row back from the place that it went to.
#[derive(Debug)]
struct Unshuffle;

impl Attributes for Unshuffle {}

impl Operator for Unshuffle {
    fn name(&self) -> &'static str {
        "_mxrs_unshuffle"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["head", "places"])
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        like_first(inputs)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let (head, places) = (call.input::<u8>(0), call.input::<i64>(1));
        let len = head.len() / places.len();
        for (row, &place) in call.output().chunks_mut(len).zip(places) {
            row.copy_from_slice(&head[place as usize * len..][..len]);
        }
        Ok(())
    }
}
