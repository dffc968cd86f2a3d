//! Padding, cropping and resizing, from the CPU's tables.

use mxrs_base::geometry::{Axis, Direction, Stretch, Taps};
use mxrs_storage::DType;

use super::windows;
use crate::work::{Argument, Dispatch, Template, blocks};
use crate::{Tensor, Work};

/// There are two or three axes. What reads nothing becomes `fill`.
pub fn resample(
    work: &mut Work,
    (stretches, channels, channels_last): (&[Stretch], usize, bool),
    (direction, fill): (Direction, f64),
    [x, y]: [&Tensor; 2],
) {
    let (mut axes, mut tables) = (Vec::new(), Vec::new());
    for stretch in stretches {
        let Taps { taps, starts, source_len, .. } = Taps::<f64>::new(stretch, direction);
        axes.push(Axis { output: starts.len() - 1, ..Axis::pointwise(source_len) });
        let (places, weights): (Vec<_>, Vec<_>) = taps.into_iter().unzip();
        for wholes in [starts, places] {
            tables.push(work.note(&wholes.into_iter().map(|whole| whole as i32).collect::<Vec<_>>()));
        }
        tables.push(match x.dtype() {
            DType::F64 => work.note(&weights),
            DType::F32 | DType::F16 | DType::BF16 | DType::U8 | DType::I32 | DType::I8 | DType::I64 | DType::Bool => {
                work.note(&weights.iter().map(|&weight| weight as f32).collect::<Vec<_>>())
            }
        });
    }
    let kernel =
        windows::kernel((Template::Resample, "resample"), &axes, channels_last, x.dtype(), x.size().max(y.size()));
    let launch = Dispatch::new(kernel, blocks(y.size()))
        .with(windows::images(channels, &axes, |axis| axis.input))
        .with(windows::images(channels, &axes, |axis| axis.output))
        .with(tables.into_iter().map(Argument::Address));
    work.dispatch(launch.with([y.size()]).with([x, y]).with([Argument::number(fill, x.dtype())]));
}
