//! The images' way to the points.

use std::ops::Range;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use smallvec::SmallVec;

use super::boxes::{Boxes, Planes};
use super::outliers::Energies;
use super::transforms::{PatchToPoints, Way, transform};
use crate::conv::geometry::End;
use crate::conv::tile::{Tile, with_tile};
use crate::norm::Source;
use crate::simd::{Simd, for_vectors};

/// Also adds each patch's [margins](Energies::margins) within `most` to a vector of `margins`.
#[inline(never)]
pub(super) fn transform_patches<S: Simd>(
    s: S,
    patches: &Boxes,
    (source, tiles, channels): (Source<'_, S::T>, Range<usize>, &Range<usize>),
    scratch: (&mut [S::T], Planes),
    (margins, most): (&mut [S::T], f64),
) {
    with_tile!(patches.grid.tile, TILE => {
        // The usual case is compiled apart, without a test at each pixel.
        match source.prologue {
            None => s.vectorize(#[inline(always)] || {
                measuring::<S, TILE>(s, patches, (Source::plain(source.values), tiles, channels), scratch, (margins, most))
            }),
            Some(_) => s.vectorize(#[inline(always)] || {
                measuring::<S, TILE>(s, patches, (source, tiles, channels), scratch, (margins, most))
            }),
        }
    });
}

#[inline(always)]
fn measuring<S: Simd, const TILE: usize>(
    s: S,
    patches: &Boxes,
    part: (Source<'_, S::T>, Range<usize>, &Range<usize>),
    scratch: (&mut [S::T], Planes),
    (margins, most): (&mut [S::T], f64),
) {
    patches.transform::<S, PatchToPoints<TILE>>(
        s,
        part,
        scratch,
        #[inline(always)]
        |row, energies| {
            let sums = &mut margins[row * S::LANES..][..S::LANES];
            s.store(s.add(s.load(sums), energies.margins(s, Tile::ALL[TILE], most)), sums);
        },
    );
}

impl Boxes {
    /// Transforms some channels of some tiles' boxes into planes. Spare lanes get zeros.
    ///
    /// `measured` gets each box's place among them, and its energies.
    #[inline(always)]
    pub(super) fn transform<S: Simd, W: Way>(
        &self,
        s: S,
        (Source { values: images, prologue }, tiles, channels): (Source<'_, S::T>, Range<usize>, &Range<usize>),
        (scratch, planes): (&mut [S::T], Planes),
        mut measured: impl FnMut(usize, &Energies<S>),
    ) {
        let End { height, width, pitches, .. } = self.end;
        assert!(
            pitches.at(self.grid.batch - 1, height - 1, width - 1) + channels.end <= images.len()
                && tiles.end <= self.grid.count
        );
        assert!(planes.fit(scratch.len(), [W::TILE.points(), tiles.len(), channels.len().next_multiple_of(S::LANES)]));
        let zeros = SmallVec::<[S::T; 128]>::from_elem(S::T::default(), channels.len());
        let (images, scratch) = (images[channels.start..].as_ptr(), scratch.as_mut_ptr());
        let mut pixels = [zeros.as_ptr(); Tile::MOST_POINTS];
        for (row, corner) in self.corners(tiles).enumerate() {
            self.for_pixels(
                corner,
                (W::LENGTHS[0].0, W::LENGTHS[1].0),
                #[inline(always)]
                |pixel, offset| pixels[pixel] = offset.map_or(zeros.as_ptr(), |at| images.wrapping_add(at)),
            );
            let mut energies = Energies::new(s);
            for_vectors::<S>(
                channels.len(),
                #[inline(always)]
                |channel, count| {
                    #[allow(
                        clippy::manual_map,
                        reason = "a closure that is not inlined would lose the instruction set"
                    )]
                    let lanes = match &prologue {
                        Some(prologue) => Some(prologue.lanes(s, channels.start + channel, count)),
                        None => None,
                    };
                    let mut point = scratch.wrapping_add(row * planes.pitch + channel);
                    transform::<S, W>(
                        s,
                        #[inline(always)]
                        |pixel| {
                            // SAFETY: each pixel is in the images, by the first assertion, or is the zeros.
                            let value = s.load(unsafe { from_raw_parts(pixels[pixel].add(channel), count) });
                            let value = match &lanes {
                                Some(lanes) if pixels[pixel] != zeros.as_ptr() => lanes.apply(s, value),
                                _ => value,
                            };
                            energies.add(s, W::TILE, pixel, value);
                            value
                        },
                        #[inline(always)]
                        |_, vector| {
                            // SAFETY: the second assertion.
                            s.store(vector, unsafe { from_raw_parts_mut(point, S::LANES) });
                            point = point.wrapping_add(planes.stride);
                        },
                    );
                },
            );
            measured(row, &energies);
        }
    }
}
