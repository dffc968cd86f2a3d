//! The forward pass of a filter that is dilated so widely that many of its taps read only padding.
//!
//! Each tap is one product, over just the pixels for which it falls inside the image.

use std::ops::Range;

use mxrs_base::geometry::{Axis, Direction, Geometry, Layout};
use mxrs_engine::parallel_for;

use super::Operands;
use super::bands::Bands;
use super::geometry::Traversal;
use crate::matmul::{BoundEpilogue, Product, Repeat, Row, Rows, Run, Start, Upcoming, apply_gating, multiply};
use crate::memory::Disjoint;
use crate::simd::Simd;

/// Such filters are large, and are read once for each band.
const BAND_PIXELS: usize = 1024;
/// With more of the taps inside, one product for all of them is as fast.
const MOST_INSIDE: f64 = 0.75;

/// The outputs for which a tap falls inside the image.
fn inside(axis: &Axis, tap: usize) -> Range<usize> {
    let shifted = |at: usize| at.saturating_add_signed(-axis.offset(tap)).min(axis.output);
    shifted(0)..shifted(axis.input)
}

/// A tap that falls inside for every output.
fn anchor(axis: &Axis) -> Option<usize> {
    (0..axis.kernel).find(|&tap| inside(axis, tap).len() == axis.output)
}

/// The share of the multiplications that is left, if this way is worth taking.
pub(super) fn share(geometry: &Geometry) -> Option<f64> {
    let axes = [&geometry.height, &geometry.width];
    let is_plain = geometry.groups == 1 && geometry.channels > 1 && axes.iter().all(|axis| axis.stride == 1);
    (is_plain && axes.iter().any(|axis| axis.dilate > 1)).then_some(())?;
    let share = |axis: &Axis| {
        let pairs: f64 = (0..axis.kernel).map(|tap| inside(axis, tap).len() as f64).sum();
        anchor(axis).map(|_| pairs / axis.kernel as f64 / axis.output as f64)
    };
    Some(share(axes[0])? * share(axes[1])?).filter(|&share| share <= MOST_INSIDE)
}

pub(super) fn fits<T>(geometry: &Geometry, operands: &Operands<'_, T>) -> bool {
    let layouts = [geometry.input_layout, geometry.output_layout];
    layouts == [Layout::ChannelsLast; 2] && operands.source.prologue.is_none() && share(geometry).is_some()
}

pub(super) fn convolve<S: Simd>(
    s: S,
    geometry: &Geometry,
    packed: &[S::T],
    operands: Operands<'_, S::T>,
    target: &mut [S::T],
) {
    let (Geometry { height, width, channels, batch, .. }, filter) = (*geometry, geometry.filter());
    let ((from, to), panels) = (geometry.ends(Direction::Forward), filter.panel_count::<S>(Direction::Forward));
    let (bands, target) =
        (Bands::new(batch, height.output, (BAND_PIXELS / width.output).max(1)), Disjoint::new(target));
    // One half of a tap that covers every pixel starts the sums, and the other half finishes them.
    let whole = anchor(&height).unwrap_or(0) * width.kernel + anchor(&width).unwrap_or(0);
    let others = (0..filter.taps()).filter(|&tap| tap != whole).map(|tap| (tap, 0..channels));
    let parts =
        Vec::from_iter([(whole, 0..channels / 2)].into_iter().chain(others).chain([(whole, channels / 2..channels)]));

    parallel_for(bands.count() * panels, |task| {
        let (band, panel) = (bands.get(task / panels), filter.panel::<S>(Direction::Forward, task % panels));
        let mut rows = Rows::default();
        for (at, (tap, part)) in parts.iter().enumerate() {
            let (down, across) = (tap / width.kernel, tap % width.kernel);
            let (lines, columns) = (inside(&height, down), inside(&width, across));
            let lines = lines.start.max(band.rows.start)..lines.end.min(band.rows.end);
            if lines.is_empty() || columns.is_empty() {
                continue;
            }
            rows.reset(band.images.len() * lines.len() * columns.len());
            for (image, line) in band.images.clone().flat_map(|image| lines.clone().map(move |line| (image, line))) {
                let (y, x) = (
                    line.wrapping_add_signed(height.offset(down)),
                    columns.start.wrapping_add_signed(width.offset(across)),
                );
                let first = Row { a: from.pitches.at(image, y, x), c: to.pitches.at(image, line, columns.start) };
                rows.push_line(first, Row { a: from.pitches.pixel, c: to.pitches.pixel }, columns.len());
            }
            let (is_first, is_last) = (at == 0, at + 1 == parts.len());
            let residual = operands.epilogue.residual.map(|all| &all[panel.first..]);
            let ending =
                if is_last { BoundEpilogue { residual, ..operands.epilogue } } else { BoundEpilogue::default() };
            let start = operands.bias.map_or(Start::Zero, |bias| Start::Bias(&bias[panel.first..]));
            let product = Product {
                a: operands.source.values,
                rows: &rows,
                runs: &[Run { a: part.start, len: part.len() }],
                step: 1,
                b: &packed[panel.offset + (tap * channels + part.start) * panel.width..],
                b_is_cached: false,
                columns: panel.columns,
                c: target.skip(panel.first),
                start: if is_first { start } else { Start::Resume },
                epilogue: BoundEpilogue { in_place: is_first && operands.epilogue.in_place, ..ending },
                upcoming: [Upcoming::default(); 2],
                repeat: Repeat::ONCE,
            };
            // SAFETY: no other task has this band and this panel.
            unsafe {
                multiply(s, &product);
                apply_gating(s, &product);
            }
        }
    });
}
