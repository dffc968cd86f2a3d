//! Between floats and the integers that stand for them.
//!
//! Each step has an exact form in plain arithmetic. Where the [hints](Hint) allow, floats are instead rounded with
//! [`op::RoundToInt8`] and weights widened with [`op::Int8Weights`], between which a plan multiplies bytes.

use mxrs_ops::integers::integer_range;

use super::prelude::*;
use super::table::Import;

/// A scale and a zero point, for a whole array or for each place along an axis.
#[derive(Clone, Copy)]
pub(super) struct Scaling<'g> {
    pub(super) scale: Value<'g>,
    pub(super) zero: Option<Value<'g>>,
    pub(super) axis: i64,
    /// If it is not zero, so many neighbours along the axis share a scale, and the other axes have their own.
    pub(super) block: usize,
}

impl<'g> Scaling<'g> {
    /// From the input `at` and the one after it.
    pub(super) fn of(n: &Node<'_, 'g>, at: usize, axis: i64) -> Result<Self> {
        Ok(Self { scale: n.input(at)?, zero: n.optional(at + 1), axis, block: 0 })
    }

    /// The scale or the zero point, in a shape that broadcasts against `x`.
    pub(super) fn beside(&self, setting: Value<'g>, x: Value<'g>) -> Result<Value<'g>> {
        if self.block > 0 {
            let (axis, repeat) = (x.axis(self.axis)?, op::Repeat::new(self.block).axis(x.axis(self.axis)? as isize));
            return setting.map(repeat)?.slice(axis, 0..x.shape()[axis]);
        }
        match setting.shape()[..] {
            _ if setting.size() == 1 => setting.reshape(&[]),
            [_] => setting.with_axes(0, x.rank() - x.axis(self.axis)? - 1),
            _ => Ok(setting),
        }
    }

    /// The two numbers, if they are constants for the whole array.
    fn grid(&self) -> Option<[f64; 2]> {
        let scale =
            self.scale.number().filter(|&scale| (1e-20..1e20).contains(&scale) && self.scale.dtype() == DType::F32)?;
        Some([scale, self.zero.map_or(Some(0.0), Value::number)?])
    }

    pub(super) fn quantize(&self, x: Value<'g>, dtype: DType) -> Result<Value<'g>> {
        let Some(range) = integer_range(dtype).filter(|_| dtype.size() == 1) else {
            bail!("mxrs quantises only to int8 and uint8")
        };
        let x = x.cast(if self.scale.dtype().is_float() { self.scale.dtype() } else { DType::F32 })?;
        let steps = x.div(self.beside(self.scale.cast(x.dtype())?, x)?)?.widened()?.numpy("_npi_around", &[], &[])?;
        let steps = self.zero.map_or(Ok(steps), |zero| steps.add(self.beside(zero, x)?.cast(steps.dtype())?))?;
        let levels = steps.clip(*range.start() as f64, *range.end() as f64)?.cast(dtype)?;
        let Some(grid) = self.grid().filter(|_| !x.is_fixed()) else { return Ok(levels) };
        Ok(levels.hinting(Hint::Levels { floats: rounded(x, grid, dtype)?.id, grid }))
    }

    pub(super) fn dequantize(&self, levels: Value<'g>) -> Result<Value<'g>> {
        if let Some(Hint::Levels { floats, grid }) = levels.hint()
            && self.grid() == Some(grid)
        {
            return Ok(levels.graph.value(floats));
        }
        ensure!(
            !levels.dtype().is_float() && self.scale.dtype().is_float(),
            "it takes integers, and a scale that is a float"
        );
        let floats = self
            .centred(levels, DType::F32)?
            .mul(self.beside(self.scale.widened()?, levels)?)?
            .cast(self.scale.dtype())?;
        match self.grid() {
            _ if levels.is_fixed() => Ok(floats.hinting(self.as_weights(levels))),
            Some(grid) if levels.dtype().size() == 1 => rounded(floats, grid, levels.dtype()),
            _ => Ok(floats),
        }
    }

    /// Less the zero point.
    pub(super) fn centred(&self, levels: Value<'g>, dtype: DType) -> Result<Value<'g>> {
        let levels = levels.cast(dtype)?;
        self.zero.map_or(Ok(levels), |zero| levels.sub(self.beside(zero, levels)?.cast(dtype)?))
    }

    /// Stored levels as signed bytes, if their zero point is the middle one.
    pub(super) fn signed(&self, levels: Value<'g>) -> Option<Value<'g>> {
        let middle =
            [(DType::I8, 0), (DType::U8, 128)].into_iter().find(|it| it.0 == levels.dtype() && levels.is_fixed())?.1;
        let zeros = self.zero.map_or(Some(vec![0]), |zero| zero.is_fixed().then(|| zero.ints().ok())?)?;
        zeros.iter().all(|&zero| zero == middle).then_some(())?;
        if middle == 0 { Some(levels) } else { levels.sub(128.0).and_then(|it| it.cast(DType::I8)).ok() }
    }

    fn as_weights(&self, levels: Value<'g>) -> Option<Hint> {
        let axis = if self.scale.size() == 1 { None } else { Some(levels.axis(self.axis).ok()?) };
        let fits =
            self.block == 0 && self.scale.is_fixed() && self.scale.dtype() == DType::F32 && self.scale.rank() < 2;
        Some(Hint::Weights { levels: self.signed(levels).filter(|_| fits)?.id, scale: self.scale.id, axis })
    }
}

fn rounded(x: Value<'_>, [scale, zero]: [f64; 2], dtype: DType) -> Result<Value<'_>> {
    let lowest = if dtype == DType::I8 { -128.0 } else { 0.0 } - zero;
    x.map(op::RoundToInt8::new().range(vec![lowest * scale, (lowest + 255.0) * scale]).axis(1))
}

/// Signed bytes with their filters first, times one scale or one for each filter.
pub(super) fn scaled<'g>(levels: Value<'g>, scale: Value<'g>) -> Result<Value<'g>> {
    levels.op(op::Int8Weights::new(op::WeightForm::Scaled), &[scale.flattened()?.broadcast_to(&[levels.len(0)?])?])
}

/// A layer's weights, in the form that a plan can pack as bytes if they were made from such.
pub(super) fn int8_weights(weight: Value<'_>) -> Result<Value<'_>> {
    let transposed = weight.producer().filter(|(op, _)| op.is::<op::Transpose>() && weight.rank() == 2);
    let (stored, filters) = transposed.map_or((weight, 0), |(_, inputs)| (inputs[0], 1));
    match stored.hint() {
        Some(Hint::Weights { levels, scale, axis }) if axis.is_none_or(|axis| axis == filters) && weight.size() > 0 => {
            scaled(weight.graph.value(levels).move_axis(filters, 0)?, weight.graph.value(scale))
        }
        _ => Ok(weight),
    }
}

/// Does to the floats behind a node's levels what it has done to those. It only moves or picks elements.
pub(super) fn carry_through<'g>(mut n: Node<'_, 'g>, output: Value<'g>, import: &Import) -> Result<()> {
    if let Some(Hint::Levels { floats, grid }) = n.optional(0).and_then(Value::hint) {
        n.inputs[0] = Some(n.graph.value(floats));
        output.hinting(Hint::Levels { floats: import(&n)?[0].id, grid });
    }
    Ok(())
}
