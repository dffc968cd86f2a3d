//! The steps that read or write levels.

use mxrs_base::epilogue::Epilogue;
use mxrs_base::geometry::Axis;
use mxrs_base::number::typed_mut;
use mxrs_int8::{Convolution, Ending, Grid, Grids, Packed, Pooling, Source, Target, Values, kernels};

use crate::kernel::{Conv, Convert, Int8, PackInt8, PoolLevels, QuantizeParts};
use crate::op::prelude::*;

pub(super) fn dtype_on(grid: Option<Grid>) -> DType {
    if grid.is_some() { DType::U8 } else { DType::F32 }
}

fn values<'a>(call: &Call<'_, 'a>, input: usize, grid: Option<Grid>) -> Values<'a> {
    grid.map_or_else(|| Values::Floats(call.input(input)), |grid| Values::Levels(call.input(input), grid))
}

/// The first output, from element `first` on.
fn target<'a>(call: &'a mut Call<'_, '_>, first: usize, grid: Option<Grid>) -> Target<'a> {
    match grid {
        Some(grid) => Target::Levels(&mut call.output()[first..], grid),
        None => Target::Floats(&mut call.output()[first..]),
    }
}

fn ending<'a>(epilogue: &Epilogue, residual: Option<Values<'a>>) -> Ending<'a> {
    Ending { gelu: false, residual, clamp: epilogue.clamp().map(|clamp| clamp.map(|bound| bound as f32)) }
}

/// The three equal parts of an array of constants.
fn thirds(constants: &[f32]) -> [&[f32]; 3] {
    [0, 1, 2].map(|part| &constants[part * constants.len() / 3..][..constants.len() / 3])
}

pub(super) fn convolve(conv: &Conv, int8: Int8, mut call: Call<'_, '_>) -> Result<()> {
    let [sums, scales, bias] = thirds(call.input(2));
    let grids = int8.source.map_or_else(|| Grids::Many(call.input(call.inputs.len() - 1)), Grids::One);
    let residual = conv.residual_input().map(|input| values(&call, input, int8.residual));
    let convolution = Convolution {
        geometry: &conv.geometry,
        filter: int8.filter,
        source: Source { levels: &call.input(0)[conv.first_channels.0..], grids },
        packed: Packed { weights: call.input(1), sums, scales, bias },
        ending: Ending { gelu: conv.gating.is_some(), ..ending(&conv.epilogue, residual) },
    };
    kernels()?.convolve(call.context, &convolution, target(&mut call, conv.first_channels.1, int8.target))
}

impl Attributes for PackInt8 {
    fn equals(&self, other: &dyn std::any::Any) -> bool {
        same_fields(self, other)
    }
}

impl Operator for PackInt8 {
    fn name(&self) -> &'static str {
        "_mxrs_pack"
    }

    fn ports(&self) -> Ports<'_> {
        let others = usize::from(self.has_bias) + self.folding.map_or(0, |_| 4);
        Ports::new(&["weight"])
            .with_input_count(self.weights.input_count + others)
            .with_outputs(&["weight", "constants"])
    }

    fn infer(&self, _: &[&Spec]) -> Result<Specs> {
        let len = kernels()?.packed_len(&self.filter);
        Ok(smallvec![Spec::new([len], DType::I32)?, Spec::new([3, self.filter.filters], DType::F32)?])
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        let (own, filters) = (self.weights.input_count, self.filter.filters);
        let others: Vec<&[f32]> = (own..call.inputs.len()).map(|input| call.input(input)).collect();
        let (levels, mut scales) = self.weights.levels(&call.inputs[..own])?;
        let mut bias = if self.has_bias { others[0].to_vec() } else { vec![0.0; filters] };
        if let Some((folding, norm)) = self.folding.zip(others.last_chunk()) {
            scales.iter_mut().zip(folding.fold(*norm, &mut bias)).for_each(|(scale, factor)| *scale *= factor);
        }
        let (packed, constants) = call.outputs.split_at_mut(1);
        let (sums, constants) = typed_mut::<f32>(constants[0].bytes()).split_at_mut(filters);
        constants.iter_mut().zip(scales.iter().chain(&bias)).for_each(|(constant, value)| *constant = value.flushed());
        kernels()?.pack(&self.filter, &levels, typed_mut(packed[0].bytes()), sums)
    }
}

impl Attributes for Convert {}

impl Operator for Convert {
    fn name(&self) -> &'static str {
        "_mxrs_convert"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data"])
            .with_input_count(1 + usize::from(self.normalises) + usize::from(self.epilogue.has_residual()))
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        output(inputs[0].shape(), dtype_on(self.target))
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let affine = self.normalises.then(|| {
            let [means, scales, betas] = thirds(call.input(1));
            Vec::from_iter((0..means.len()).map(|at| (scales[at], betas[at] - means[at] * scales[at])))
        });
        let residual = self.epilogue.has_residual().then(|| values(&call, call.inputs.len() - 1, self.residual));
        let (source, ending) = (values(&call, 0, self.source), ending(&self.epilogue, residual));
        kernels()?.convert(source, affine.as_deref(), ending, target(&mut call, 0, self.target));
        Ok(())
    }
}

impl Attributes for QuantizeParts {}

impl Operator for QuantizeParts {
    fn name(&self) -> &'static str {
        "_mxrs_quantize_parts"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data"]).with_outputs(&["levels", "grids"])
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        Ok(smallvec![Spec::new(inputs[0].shape(), DType::U8)?, Spec::new([self.0, 2], DType::F32)?])
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let (x, [levels, grids]) = (call.input(0), call.outputs::<u8, 2>());
        kernels()?.quantize_parts(x, levels, typed_mut(grids));
        Ok(())
    }
}

impl Attributes for PoolLevels {}

impl Operator for PoolLevels {
    fn name(&self) -> &'static str {
        "Pooling"
    }

    fn infer(&self, _: &[&Spec]) -> Result<Specs> {
        output(&self.pool.shape, dtype_on(self.target))
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let ((_, height, width), shape) = (Axis::three(&self.pool.axes), &self.pool.shape);
        let (pooling, x) = (Pooling { batch: shape[0], channels: shape[3], height, width }, call.input(0));
        match self.pool.statistic.divisor() {
            Some(divisor) => {
                kernels()?.average_pool(&pooling, divisor, (x, self.source), target(&mut call, 0, self.target))
            }
            None => kernels()?.max_pool(&pooling, x, call.output()),
        }
        Ok(())
    }
}
