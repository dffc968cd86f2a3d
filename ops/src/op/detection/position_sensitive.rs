//! R-FCN's pooling, in which each bin of a region reads channels of its own.

use super::boxes::lengths_of;
use super::sensitive_bins::{Bins, Sampling, SensitiveGrid};
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["_contrib_DeformablePSROIPooling"], DeformablePsRoiPooling::parse);
    registry.add(&["_contrib_PSROIPooling"], PsRoiPooling::parse);
}

/// Keeps the work for one bin within bounds.
const MOST_SAMPLES: usize = 1 << 10;

attributes! {
    /// `_contrib_PSROIPooling`: the mean in each bin of a grid over each region.
    ///
    /// The regions are as for [`RoiPooling`](super::RoiPooling). The data has a square of groups for each of the
    /// output's `output_dim` channels, and a bin reads the group at its own place.
    PsRoiPooling {
        required { spatial_scale: f64, output_dim: usize, pooled_size: usize }
        optional {
            /// The side of the square of groups. The default, 0, is `pooled_size`.
            group_size: usize = 0,
        }
    }
}

attributes! {
    /// `_contrib_DeformablePSROIPooling`: [`PsRoiPooling`] of interpolated samples, whose bins move by the input `trans`.
    ///
    /// That has, for each region and class, a square of moves across and one of moves down.
    DeformablePsRoiPooling {
        required { spatial_scale: f64, output_dim: usize, group_size: usize, pooled_size: usize }
        optional {
            /// The side of a square of moves. The default, 0, is `pooled_size`.
            part_size: usize = 0,
            /// The samples along each side of a bin. The default is 1.
            sample_per_part: usize = 1,
            /// Turns a move into a share of the region's side. The default is 0.
            trans_std: f64 = 0.0,
            /// Leaves out the moves.
            no_trans: bool = false,
        }
    }
}

impl PsRoiPooling {
    fn grid(&self) -> SensitiveGrid {
        let (scale, channels, side) = (self.spatial_scale, self.output_dim, self.pooled_size);
        let groups = if self.group_size == 0 { side } else { self.group_size };
        SensitiveGrid { scale, channels, side, groups, sampling: None, moves: false }
    }
}

impl DeformablePsRoiPooling {
    fn grid(&self) -> SensitiveGrid {
        let (scale, channels, side) = (self.spatial_scale, self.output_dim, self.pooled_size);
        let parts = if self.part_size == 0 { side } else { self.part_size };
        let sampling = Some(Sampling { samples: self.sample_per_part, parts, reach: self.trans_std });
        SensitiveGrid { scale, channels, side, groups: self.group_size, sampling, moves: !self.no_trans }
    }
}

impl SensitiveGrid {
    fn inputs(&self) -> &'static [&'static str] {
        &["data", "rois", "trans"][..2 + usize::from(self.moves)]
    }
}

impl Attributes for SensitiveGrid {}

impl Operator for SensitiveGrid {
    fn name(&self) -> &'static str {
        "_mxrs_pool_by_position"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(self.inputs())
    }

    fn check(&self) -> Result<()> {
        ensure!(self.scale >= 0.0 && self.scale.is_finite(), "its spatial_scale must be a number that is not negative");
        let (samples, parts) = self.sampling.map_or((1, 1), |sampling| (sampling.samples, sampling.parts));
        ensure!((1..=MOST_SAMPLES).contains(&samples), "its sample_per_part must be from 1 to {MOST_SAMPLES}");
        let lengths = [("output_dim", self.channels), ("pooled_size", self.side), ("group_size", self.groups)];
        lengths
            .into_iter()
            .chain([("part_size", parts)])
            .try_for_each(|(name, value)| window_attribute(name, &[value], 1, 1))
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let [_, channels, ..] = lengths_of("data", inputs[0], ["batch", "channels", "height", "width"])?;
        let needed = self.channels * self.groups * self.groups;
        ensure!(channels == needed, "its data must have {needed} channels: output_dim times group_size squared");
        let [regions, 5] = inputs[1].shape()[..] else { bail!("its rois must be rows of an index and four corners") };
        if let (Some(Sampling { parts, .. }), Some(moves)) = (self.sampling, inputs.get(2)) {
            let fits = matches!(moves.shape()[..], [count, pairs, rows, columns]
                if [count, pairs % 2, rows, columns] == [regions, 0, parts, parts] && self.channels.is_multiple_of(pairs / 2));
            ensure!(
                fits,
                "its trans must have shape ({regions}, 2 * classes, {parts}, {parts}), where classes divides output_dim"
            );
        }
        output([regions, self.channels, self.side, self.side], same_float(inputs)?)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        with_float!(call.dtype(), T => Bins::<T>::of(*self, &call)?.forward(call.output()));
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        let (grid, count) = (*self, self.inputs().len());
        let operands: Vec<_> = (0..count).map(Input).chain([Head(0)]).collect();
        let of = |input| (input != 1).then(|| g.apply(BinsGradient { grid, input }, &operands)).transpose();
        (0..count).map(of).collect()
    }
}

impl Operator for PsRoiPooling {
    fn name(&self) -> &'static str {
        "_contrib_PSROIPooling"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(self.grid().inputs())
    }

    fn check(&self) -> Result<()> {
        self.grid().check()
    }

    fn definition(&self, _: &[&Spec]) -> Result<Definition<'_>> {
        Ok(self.grid().into())
    }
}

impl Operator for DeformablePsRoiPooling {
    fn name(&self) -> &'static str {
        "_contrib_DeformablePSROIPooling"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(self.grid().inputs())
    }

    fn check(&self) -> Result<()> {
        self.grid().check()
    }

    fn definition(&self, _: &[&Spec]) -> Result<Definition<'_>> {
        Ok(self.grid().into())
    }
}

/// The gradient of the data or of the moves, from the inputs and then the head.
#[derive(Debug)]
struct BinsGradient {
    grid: SensitiveGrid,
    input: usize,
}

impl Attributes for BinsGradient {}

impl Operator for BinsGradient {
    fn name(&self) -> &'static str {
        "_mxrs_position_sensitive_gradient"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data"]).with_input_count(self.grid.ports().inputs.len() + 1)
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        like_first(&inputs[self.input..])
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        with_float!(call.dtype(), T => {
            let (bins, head) = (Bins::<T>::of(self.grid, &call)?, call.input(self.ports().input_count - 1));
            if self.input == 0 { bins.data_gradient(head, call.output()) } else { bins.move_gradient(head, call.output()) }
        });
        Ok(())
    }
}
