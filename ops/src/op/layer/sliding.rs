//! The attributes of a window that slides over images, as convolutions and pooling have them.

use mxrs_base::geometry::Axis;

use crate::op::prelude::*;

/// All but the kernel may be empty, for their defaults.
pub(super) struct Sliding<'a> {
    pub(super) kernel: &'a [usize],
    pub(super) stride: &'a [usize],
    pub(super) dilate: &'a [usize],
    pub(super) pad: &'a [usize],
}

impl Sliding<'_> {
    pub(super) fn check(&self) -> Result<()> {
        let axes = self.kernel.len();
        ensure!((1..=3).contains(&axes), "its kernel must have one, two or three axes, not {axes}");
        window_attribute("kernel", self.kernel, axes, 1)?;
        window_attribute("stride", self.stride, axes, 1)?;
        window_attribute("dilate", self.dilate, axes, 1)?;
        window_attribute("pad", self.pad, axes, 0)
    }

    /// The axes over `image`. `settle(index, axis)` gets each with the image's length at both ends, and corrects that.
    pub(super) fn axes(&self, image: &[usize], settle: impl Fn(usize, Axis) -> Result<Axis>) -> Result<Vec<Axis>> {
        let axes = self.kernel.len();
        ensure!(
            image.len() == axes,
            "its kernel of {axes} axes needs an input of {}: batch, channels and image",
            axes + 2
        );
        let axis = |(index, &len): (usize, &usize)| {
            let [kernel, stride, dilate] =
                [self.kernel, self.stride, self.dilate].map(|all| all.get(index).copied().unwrap_or(1));
            let pad = self.pad.get(index).copied().unwrap_or(0);
            settle(index, Axis { input: len, output: len, kernel, stride, pad, dilate })
        };
        image.iter().enumerate().map(axis).collect()
    }

    /// How far the window can move along the padded input.
    pub(super) fn room(&self, axis: &Axis) -> Result<usize> {
        let Some(room) = (axis.input + 2 * axis.pad).checked_sub(axis.extent()) else {
            bail!("its kernel {} reaches further than the padded image", Shape::from(self.kernel));
        };
        Ok(room)
    }
}

/// Checks that `count` channels or filters part into groups.
pub(super) fn check_groups(count: usize, what: &str, groups: usize) -> Result<()> {
    ensure!(count > 0 && count.is_multiple_of(groups), "its {count} {what} do not part into {groups} groups");
    Ok(())
}
