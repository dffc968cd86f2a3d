//! Cuts a window out of an image and scales it.

use mxrs_autograd::{NDArray, Result, Spec};
use mxrs_cpu::image::{self, Frame, Interpolation, Window};

use crate::data::host;

/// The window, which must lie inside the image, at the size `[width, height]`.
pub(super) fn resample(x: &NDArray, window: Window, size: [usize; 2], interpolation: Interpolation) -> Result<NDArray> {
    let to = Frame::of(x.shape())?.resized(size[0], size[1])?;
    let spec = Spec::new(to.shape(), x.dtype())?;
    host::read(x, |view| host::make_raw(spec, |mut out| image::resample(view, window, to, interpolation, out.bytes())))
}
