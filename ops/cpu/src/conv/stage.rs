//! Copies a box of pixels into scratch memory, channels last and with the padding written out as zeros.
//!
//! After that the micro-kernel needs no border cases and reads either layout alike.

use std::ops::Range;

use mxrs_base::geometry::Layout;

use super::geometry::{End, Pitches};
use crate::layout::transpose_from;
use crate::matmul::Upcoming;
use crate::norm::Source;
use crate::simd::{Simd, for_vectors};

/// What to copy. Rows and columns outside the image are padding.
#[derive(Clone)]
pub(super) struct Region {
    pub(super) images: Range<usize>,
    pub(super) rows: Range<isize>,
    pub(super) columns: Range<isize>,
    pub(super) channels: Range<usize>,
    /// The distance between two pixels of the copy.
    pub(super) pitch: usize,
}

/// The part of `range` that lies in `0..len`, and how far into `range` it starts.
fn inside(range: &Range<isize>, len: usize) -> (Range<usize>, usize) {
    let clamp = |at: isize| at.clamp(0, len as isize) as usize;
    (clamp(range.start)..clamp(range.end), (-range.start).clamp(0, range.len() as isize) as usize)
}

impl Region {
    pub(super) fn pitches(&self) -> Pitches {
        Pitches::new(self.rows.len(), self.columns.len(), self.pitch)
    }

    pub(super) fn len(&self) -> usize {
        self.images.len().saturating_mul(self.pitches().image)
    }

    pub(super) fn has_padding(&self, end: &End) -> bool {
        inside(&self.rows, end.height).0.len() < self.rows.len()
            || inside(&self.columns, end.width).0.len() < self.columns.len()
    }

    /// The memory that it is read from, if that is one stretch of which most is wanted.
    pub(super) fn upcoming<T>(&self, end: &End, source: &[T]) -> Upcoming {
        if end.layout == Layout::ChannelsFirst || 2 * self.channels.len() <= end.pitches.pixel {
            return Upcoming::default();
        }
        let (rows, at) = (inside(&self.rows, end.height).0, end.pitches);
        if at.row > end.width * at.pixel {
            return Upcoming::default();
        }
        Upcoming::of(
            source.as_ptr(),
            source.len(),
            at.at(self.images.start, rows.start, 0)..at.at(self.images.end - 1, rows.end, 0),
        )
    }

    /// The same, or else its own channels of its pixels, for a product that takes a step for each pixel.
    pub(super) fn upcoming_in_steps<T>(&self, end: &End, source: &[T]) -> Upcoming {
        let (rows, at) = (inside(&self.rows, end.height).0, end.pitches);
        if end.layout == Layout::ChannelsFirst || self.channels.len() == at.pixel || at.row > end.width * at.pixel {
            return self.upcoming(end, source);
        }
        let start = at.at(self.images.start, rows.start, 0) + self.channels.start;
        Upcoming::columns(source.as_ptr(), start, self.channels.len(), at.pixel)
    }

    pub(super) fn copy<S: Simd>(
        &self,
        s: S,
        end: &End,
        Source { values: source, prologue }: Source<'_, S::T>,
        scratch: &mut [S::T],
    ) {
        assert!(prologue.is_none() || end.layout == Layout::ChannelsLast);
        let ((rows, top), (columns, left)) = (inside(&self.rows, end.height), inside(&self.columns, end.width));
        let pitches = self.pitches();
        let copied = left * self.pitch..(left + columns.len()) * self.pitch;
        for (image, copy) in self.images.clone().zip(scratch.chunks_mut(pitches.image)) {
            if self.has_padding(end) {
                for (row, line) in copy.chunks_mut(pitches.row).enumerate() {
                    let kept = if (top..top + rows.len()).contains(&row) { copied.clone() } else { 0..0 };
                    line[..kept.start].fill(S::T::default());
                    line[kept.end..].fill(S::T::default());
                }
            }
            if rows.is_empty() || columns.is_empty() {
                continue;
            }
            let source = &source[image * end.pitches.image..];
            let copy = &mut copy[pitches.at(0, top, left)..];
            match end.layout {
                Layout::ChannelsLast => {
                    self.copy_pixels(s, end, Source { values: source, prologue }, (&rows, &columns), copy)
                }
                Layout::ChannelsFirst => self.copy_planes(s, end, source, (&rows, &columns), copy),
            }
        }
    }

    fn copy_pixels<S: Simd>(
        &self,
        s: S,
        end: &End,
        Source { values: source, prologue }: Source<'_, S::T>,
        area: (&Range<usize>, &Range<usize>),
        copy: &mut [S::T],
    ) {
        let ((rows, columns), from) = (area, end.pitches);
        let (line, pitch, len) = (self.pitches().row, self.pitch, self.channels.len());
        // When every channel is wanted, a row is one stretch.
        let (pixels, len) = if len == from.pixel && len == pitch && prologue.is_none() {
            (1, len * columns.len())
        } else {
            (columns.len(), len)
        };
        let source = &source[from.at(0, rows.start, columns.start) + self.channels.start..];
        s.vectorize(
            #[inline(always)]
            || {
                for row in 0..rows.len() {
                    for pixel in 0..pixels {
                        let source = &source[from.at(0, row, pixel)..][..len];
                        // Spare lanes get zeros, which are never slow to multiply.
                        let copy = &mut copy[row * line + pixel * pitch..][..len.max(pitch)];
                        if let Some(prologue) = prologue {
                            prologue.copy(s, self.channels.start, source, copy);
                            continue;
                        }
                        for_vectors::<S>(
                            len,
                            #[inline(always)]
                            |at, count| {
                                s.store(s.load(&source[at..at + count]), &mut copy[at..]);
                            },
                        );
                    }
                }
            },
        );
    }

    fn copy_planes<S: Simd>(
        &self,
        s: S,
        end: &End,
        source: &[S::T],
        area: (&Range<usize>, &Range<usize>),
        copy: &mut [S::T],
    ) {
        let ((rows, columns), plane) = (area, end.height * end.width);
        let (line, pitch) = (self.pitches().row, self.pitch);
        if self.channels.len() == 3 && (3..=4).contains(&pitch) {
            for (row, copy) in rows.clone().zip(copy.chunks_mut(line)) {
                let start = self.channels.start * plane + row * end.width;
                let colours = [0, 1, 2].map(|colour| &source[start + colour * plane..][columns.clone()]);
                s.vectorize(
                    #[inline(always)]
                    || if pitch == 3 { weave::<_, 3>(colours, copy) } else { weave::<_, 4>(colours, copy) },
                );
            }
            return;
        }
        if 4 * self.channels.len() <= S::LANES.max(12) {
            // A first layer's few channels would leave the vectors nearly empty.
            for (row, copy) in rows.clone().zip(copy.chunks_mut(line)) {
                for (place, channel) in self.channels.clone().enumerate() {
                    let values = &source[channel * plane + row * end.width..][columns.clone()];
                    copy.chunks_exact_mut(pitch).zip(values).for_each(|(pixel, &value)| pixel[place] = value);
                }
            }
            return;
        }
        // Whole rows follow each other in a plane, so they are transposed as one stretch, which fills the vectors.
        let (stretches, rows_each) = if columns.len() == end.width { (1, rows.len()) } else { (rows.len(), 1) };
        let places: Vec<_> =
            (0..rows_each).flat_map(|row| (0..columns.len()).map(move |column| row * line + column * pitch)).collect();
        for stretch in 0..stretches {
            let source = &source[self.channels.start * plane + (rows.start + stretch) * end.width + columns.start..];
            let copy = &mut copy[stretch * line..];
            s.vectorize(
                #[inline(always)]
                || {
                    transpose_from(
                        s,
                        (self.channels.len(), places.len()),
                        (source, plane),
                        #[inline(always)]
                        |pixel, channel, _, vector| s.store(vector, &mut copy[places[pixel]..][channel..pitch]),
                    )
                },
            );
        }
    }
}

/// Makes pixels of a line of each colour. A fourth channel is zero.
#[inline(always)]
fn weave<T: Copy + Default, const PITCH: usize>([red, green, blue]: [&[T]; 3], copy: &mut [T]) {
    for (pixel, ((&red, &green), &blue)) in
        copy.as_chunks_mut::<PITCH>().0.iter_mut().zip(red.iter().zip(green).zip(blue))
    {
        pixel.copy_from_slice(&[red, green, blue, T::default()][..PITCH]);
    }
}
