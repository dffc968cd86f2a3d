use mxrs_cpu::memory::Workspace;
use mxrs_int8::{Ending, Grid, Target, Values, kernels};

use crate::kernel::Round;
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["_mxrs_round_to_int8"], RoundToInt8::parse);
}

attributes! {
    /// `_mxrs_round_to_int8`: rounds float32 values to 256 evenly spaced levels, one of which is zero.
    ///
    /// A plan stores the result as bytes, and multiplies those by [`Int8Weights`](super::Int8Weights) as integers.
    RoundToInt8 {
        optional {
            /// The least and the greatest level. Values beyond them take those, and a NaN takes the least.
            range: Vec<f64> = Vec::new(),
            /// Without a range, each part from this axis on gets the levels that span it. The default is the last.
            axis: isize = -1,
        }
    }
}

impl RoundToInt8 {
    /// `None` if each part has its own.
    fn grid(&self) -> Option<Grid> {
        if let [low, high] = self.range[..] { Some(Grid::spanning(low, high)) } else { None }
    }

    /// How many parts there are, where each has its own levels.
    fn parts(&self, shape: &Shape) -> Result<usize> {
        Ok(shape[..axis_of(self.axis, shape)?].iter().product())
    }
}

impl Operator for RoundToInt8 {
    fn name(&self) -> &'static str {
        "_mxrs_round_to_int8"
    }

    fn properties(&self) -> Properties {
        let items = Items::ApartUnlessAlong(self.axis);
        match self.grid() {
            Some(_) => Properties { is_proportional: true, ..Properties::ELEMENTWISE },
            None => Properties { is_proportional: true, keeps_shape: true, items, ..Properties::NONE },
        }
    }

    fn check(&self) -> Result<()> {
        let is_finite = |low: f64, high: f64| ((high.abs() + low.abs()) as f32).is_finite();
        let is_range = |range: &[f64]| matches!(*range, [low, high] if low <= high && is_finite(low, high));
        ensure!(
            self.range.is_empty() || is_range(&self.range),
            "its range must be two finite numbers, the lower first"
        );
        Ok(())
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        only_f32(inputs)?;
        self.grid().is_none().then(|| self.parts(inputs[0].shape())).transpose()?;
        like_first(inputs)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let (x, kernels) = (call.input::<f32>(0), kernels()?);
        let mut levels = Workspace::new(call.context, x.len())?;
        if let Some(grid) = self.grid() {
            kernels.convert(Values::Floats(x), None, Ending::default(), Target::Levels(&mut levels, grid));
            kernels.convert(Values::Levels(&levels, grid), None, Ending::default(), Target::Floats(call.output()));
            return Ok(());
        }
        let mut grids = Workspace::new(call.context, self.parts(call.shape(0))?)?;
        kernels.quantize_parts(x, &mut levels, &mut grids);
        let len = x.len() / grids.len();
        for ((y, levels), grid) in call.output::<f32>().chunks_mut(len).zip(levels.chunks(len)).zip(grids.iter()) {
            y.iter_mut().zip(levels).for_each(|(y, &level)| *y = grid.value(level));
        }
        Ok(())
    }

    fn lower(&self, inputs: &[&Spec]) -> Option<Kernel> {
        let (grid, axis) = (self.grid(), self.axis);
        let parts = if grid.is_some() { 1 } else { self.parts(inputs[0].shape()).ok()? };
        Some(Kernel::Round(Round { grid, axis, parts }))
    }
}
