//! Draws what has been found onto its photo.

use std::ops::Range;

use anyhow::Result;
use font8x8::{BASIC_FONTS, GREEK_FONTS, LATIN_FONTS, UnicodeFonts};
use mxrs_gluon::prelude::*;

use super::findings::{Findings, Names, Object, shares};

type Colour = [u8; 3];

/// All are light enough for black text.
const PALETTE: [Colour; 10] = [
    [255, 193, 7],
    [0, 200, 255],
    [255, 105, 180],
    [118, 230, 60],
    [255, 130, 60],
    [190, 150, 255],
    [0, 225, 180],
    [255, 240, 130],
    [255, 110, 110],
    [150, 190, 255],
];
/// The font's height and width.
const LETTER: usize = 8;
/// Lines and letters get a pixel thicker for each so many of the photo's shorter side.
const PIXELS_PER_STROKE: usize = 320;
const MOST_IN_LEGEND: usize = 12;

fn colour_of(class: usize) -> Colour {
    PALETTE[class % PALETTE.len()]
}

struct Canvas {
    pixels: Vec<u8>,
    height: usize,
    width: usize,
    stroke: usize,
}

/// A copy of an RGB photo with the findings on it.
pub fn drawn(photo: &NDArray, found: &Findings, names: &Names) -> Result<NDArray> {
    let (height, width) = (photo.shape()[0], photo.shape()[1]);
    let mut canvas =
        Canvas { pixels: photo.to_vec()?, height, width, stroke: 1 + height.min(width) / PIXELS_PER_STROKE };
    let text = |class: usize, share: f32| format!("{} {:.0}%", names.of(class), 100.0 * share);
    match found {
        Findings::Classes(ranking) => {
            ranking.iter().take(1).for_each(|&(class, share)| canvas.label(0, 0, &text(class, share), colour_of(0)));
        }
        // The likeliest comes last, and so lies on top.
        Findings::Objects(objects) => objects.iter().rev().for_each(|it| canvas.object(it, &text(it.class, it.score))),
        // Class 0 is the background in most data sets, and is left as it is.
        Findings::Segments(map) => {
            canvas.tint(0..width, 0..height, |x, y| Some(map.at(x, y)).filter(|&class| class > 0).map(colour_of));
            let legend =
                shares(map).into_iter().filter(|&(class, share)| class > 0 && share >= 0.005).take(MOST_IN_LEGEND);
            for (row, (class, share)) in legend.enumerate() {
                canvas.label(0, row * canvas.line_height(), &text(class, share), colour_of(class));
            }
        }
    }
    Ok(NDArray::from_slice(&canvas.pixels, photo.shape(), Context::default())?)
}

impl Canvas {
    fn line_height(&self) -> usize {
        (LETTER + 2) * self.stroke
    }

    fn change(&mut self, columns: Range<usize>, rows: Range<usize>, change: impl Fn(usize, usize, &mut [u8])) {
        for y in rows.start..rows.end.min(self.height) {
            for x in columns.start..columns.end.min(self.width) {
                change(x, y, &mut self.pixels[(y * self.width + x) * 3..][..3]);
            }
        }
    }

    fn fill(&mut self, columns: Range<usize>, rows: Range<usize>, colour: Colour) {
        self.change(columns, rows, |_, _, pixel| pixel.copy_from_slice(&colour));
    }

    /// Mixes half of a colour in. `colour_at` gets a point as shares of the rectangle.
    fn tint(&mut self, columns: Range<usize>, rows: Range<usize>, colour_at: impl Fn(f32, f32) -> Option<Colour>) {
        let share = |at: usize, range: &Range<usize>| ((at - range.start) as f32 + 0.5) / range.len() as f32;
        self.change(columns.clone(), rows.clone(), |x, y, pixel| {
            let colour = colour_at(share(x, &columns), share(y, &rows));
            pixel
                .iter_mut()
                .zip(colour.into_iter().flatten())
                .for_each(|(level, other)| *level = level.midpoint(other));
        });
    }

    fn object(&mut self, object: &Object, text: &str) {
        let ([left, top, right, bottom], colour) =
            (object.corners.map(|it| it.round() as usize), colour_of(object.class));
        if let Some(mask) = &object.mask {
            self.tint(left..right, top..bottom, |x, y| (mask.at(x, y) > 0.5).then_some(colour));
        }
        let thickness = self.stroke + 1;
        for x in [left, right.saturating_sub(thickness)] {
            self.fill(x..x + thickness, top..bottom, colour);
        }
        for y in [top, bottom.saturating_sub(thickness)] {
            self.fill(left..right, y..y + thickness, colour);
        }
        self.label(left, top.checked_sub(self.line_height()).unwrap_or(top), text, colour);
    }

    /// Black text on a colour. It moves left if it would leave the photo.
    fn label(&mut self, left: usize, top: usize, text: &str, colour: Colour) {
        let (stroke, glyph) = (self.stroke, |it| BASIC_FONTS.get(it).or(LATIN_FONTS.get(it)).or(GREEK_FONTS.get(it)));
        let glyphs = Vec::from_iter(text.chars().take(self.width).filter_map(|letter| glyph(letter).or(glyph('?'))));
        let length = (glyphs.len() * LETTER + 2) * stroke;
        let left = left.min(self.width.saturating_sub(length));
        self.fill(left..left + length, top..top + self.line_height(), colour);
        let (columns, rows) = (left + stroke..left + length - stroke, top + stroke..top + (LETTER + 1) * stroke);
        self.change(columns, rows, |x, y, pixel| {
            let (column, row) = ((x - left) / stroke - 1, (y - top) / stroke - 1);
            if glyphs[column / LETTER][row] >> (column % LETTER) & 1 == 1 {
                pixel.fill(0);
            }
        });
    }
}
