//! Where a band's windows lie: in the source itself, or in a channels-last copy whose padding is written out.
//!
//! The padded images count as one tall image, so a band may start and end anywhere.

use std::ops::Range;

use mxrs_base::geometry::{Axis, Geometry, Layout};

use super::tile::Run;
use crate::finish::BLOCK;
use crate::grid::Grids;
use crate::isa::Isa;
use crate::weights::Filter;

/// The neighbouring pixels that are summed at once, and share their loads. It divides the usual widths.
pub(super) const STRIP: usize = 7;

#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub levels: &'a [u8],
    /// Many are for whole rows of a dense layer, or for the images of a batch.
    pub grids: Grids<'a>,
}

pub(super) struct Reading {
    pub(super) geometry: Geometry,
    pub(super) is_staged: bool,
    /// The rows of each image that is read, and the distances between two rows and between two pixels.
    rows: usize,
    pub(super) row: usize,
    pub(super) pixel: usize,
}

/// From the first window's start to the last one's end.
fn reach(axis: &Axis) -> usize {
    (axis.output - 1) * axis.stride + axis.extent()
}

impl Reading {
    pub(super) fn new(geometry: &Geometry, filter: &Filter) -> Self {
        let Geometry { channels, height, width, .. } = *geometry;
        let is_padded = [height, width].iter().any(|axis| axis.pad > 0 || reach(axis) > axis.input);
        // A step reads four channels, and a depthwise strip whole vectors, which may lie past the source's end.
        let is_staged =
            is_padded || geometry.input_layout == Layout::ChannelsFirst || !filter.reads().is_multiple_of(4);
        let (rows, columns, pixel) = match is_staged {
            true => (reach(&height), reach(&width), channels.next_multiple_of(4)),
            false => (height.input, width.input, channels + geometry.gaps.0),
        };
        Self { geometry: *geometry, is_staged, rows, row: columns.saturating_mul(pixel), pixel }
    }

    pub(super) fn pixels(&self) -> usize {
        self.geometry.batch * self.geometry.height.output * self.geometry.width.output
    }

    /// The stretches of a window, in the order of the packed weights.
    pub(super) fn runs<S: Isa>(&self, filter: &Filter) -> Vec<Run> {
        let (Geometry { height, width, .. }, steps) = (self.geometry, filter.reads().div_ceil(4));
        let mut runs: Vec<Run> = Vec::new();
        for tap in (0..filter.taps).cycle().take(filter.passes::<S>() * filter.taps) {
            let start = tap / width.kernel * height.dilate * self.row + tap % width.kernel * width.dilate * self.pixel;
            match runs.last_mut() {
                Some(last) if last.start + 4 * last.steps == start => last.steps += steps,
                _ => runs.push(Run { start, steps }),
            }
        }
        runs.into_iter().flat_map(Run::parts::<S>).collect()
    }

    /// The row of the tall image in which a pixel's window starts.
    fn top(&self, pixel: usize) -> usize {
        let (height, line) = (self.geometry.height, pixel / self.geometry.width.output);
        line / height.output * self.rows + line % height.output * height.stride
    }

    fn rows_of(&self, band: &Range<usize>) -> Range<usize> {
        self.top(band.start)..self.top(band.end - 1) + self.geometry.height.extent()
    }

    /// With room for what a kernel reads past the last pixel.
    pub(super) fn copied_bytes(&self, band: &Range<usize>) -> usize {
        let spare = STRIP * self.geometry.width.stride * self.pixel + BLOCK;
        if self.is_staged { self.rows_of(band).len().saturating_mul(self.row).saturating_add(spare) } else { 0 }
    }

    /// Makes the copy if there is to be one, and lists where each window starts.
    pub(super) fn prepare(&self, band: &Range<usize>, source: Source<'_>, copy: &mut [u8], starts: &mut Vec<usize>) {
        let (width, rows) = (self.geometry.width, self.rows_of(band));
        let skipped = if self.is_staged { rows.start } else { 0 };
        starts.clear();
        // A dense layer's rows are one line, and so are a pointwise filter's pixels.
        let is_pointwise = [self.geometry.height, width].iter().all(|axis| *axis == Axis::pointwise(axis.input));
        let (line, step) = match (width.output, self.geometry.batch) {
            _ if is_pointwise => (usize::MAX, self.pixel),
            (1, 1) => (usize::MAX, self.geometry.height.stride * self.row),
            _ => (width.output, width.stride * self.pixel),
        };
        while starts.len() < band.len() {
            let pixel = band.start + starts.len();
            let first = (self.top(pixel) - skipped) * self.row + pixel % width.output * step;
            starts.extend((0..(line - pixel % line).min(band.end - pixel)).map(|at| first + at * step));
        }
        if self.is_staged {
            rows.zip(copy.chunks_exact_mut(self.row)).for_each(|(row, copy)| self.copy_row(row, source, copy));
        }
    }

    fn copy_row(&self, row: usize, Source { levels, grids }: Source<'_>, copy: &mut [u8]) {
        let Geometry { batch, channels, height, width, gaps, input_layout, .. } = self.geometry;
        let (image, row) = (row / self.rows, (row % self.rows).checked_sub(height.pad));
        let zero = match grids {
            Grids::One(grid) => grid.zero,
            Grids::Many(grids) => grids[image * grids.len() / batch].zero,
        } as u8;
        let Some(row) = row.filter(|&row| row < height.input) else { return copy.fill(zero) };
        let (left, copy) = copy.split_at_mut(copy.len().min(width.pad * self.pixel));
        let (copy, right) = copy.split_at_mut(copy.len().min(width.input * self.pixel));
        left.fill(zero);
        right.fill(zero);
        if input_layout == Layout::ChannelsFirst {
            let line = |channel| &levels[((image * channels + channel) * height.input + row) * width.input..];
            if channels == 3 {
                let colours = line(0).iter().zip(line(1)).zip(line(2));
                for (pixel, ((&red, &green), &blue)) in copy.as_chunks_mut().0.iter_mut().zip(colours) {
                    *pixel = [red, green, blue, 0];
                }
                return;
            }
            for channel in 0..channels {
                copy.chunks_exact_mut(self.pixel).zip(line(channel)).for_each(|(pixel, &it)| pixel[channel] = it);
            }
            return;
        }
        let (pitch, len) = (channels + gaps.0, copy.len());
        let line = &levels[(image * height.input + row) * width.input * pitch..];
        if [channels, pitch] == [self.pixel; 2] {
            return copy.copy_from_slice(&line[..len]);
        }
        for (pixel, given) in copy.chunks_exact_mut(self.pixel).zip(line.chunks(pitch)) {
            pixel[..channels].copy_from_slice(&given[..channels]);
        }
    }
}
