//! Linear maps along one axis: padding, cropping, and the ways to resize.

use std::ops::Range;

use super::axis::Direction;
use crate::number::Float;

/// How the places along one axis of the output read the input.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stretch {
    pub input: usize,
    pub output: usize,
    pub rule: Sampling,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sampling {
    /// The output starts at this place of the input, which may be outside it.
    From(isize, Border),
    /// Each input is repeated.
    Nearest,
    /// The mean of all the inputs that the output's share of the axis touches.
    Average,
    /// Between two inputs. If the corners are aligned, the first and last places coincide, and not their outer edges.
    Linear { align_corners: bool },
}

/// What lies outside the input.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Border {
    Nothing,
    Edge,
    /// The mirror image, without the edge itself.
    Reflect,
}

impl Stretch {
    /// An axis that stays as it is.
    pub const fn kept(len: usize) -> Self {
        Self { input: len, output: len, rule: Sampling::From(0, Border::Nothing) }
    }

    /// Calls `read(input, weight)` for all that one output reads.
    fn reads(&self, place: usize, mut read: impl FnMut(usize, f64)) {
        let Self { input, output, .. } = *self;
        match self.rule {
            Sampling::From(start, border) => {
                let (at, last) = (place as isize + start, input as isize - 1);
                match border {
                    Border::Nothing if !(0..=last).contains(&at) => {}
                    Border::Reflect => read((last - (last - at.abs()).abs()) as usize, 1.0),
                    _ => read(at.clamp(0, last) as usize, 1.0),
                }
            }
            Sampling::Nearest => read(place / (output / input), 1.0),
            Sampling::Average => {
                let inputs = place * input / output..((place + 1) * input).div_ceil(output);
                inputs.clone().for_each(|at| read(at, 1.0 / inputs.len() as f64));
            }
            Sampling::Linear { align_corners } => {
                let at = match align_corners {
                    // MXNet gives a single output the first input, however the corners lie.
                    _ if output == 1 => 0.0,
                    true => (place * (input - 1)) as f64 / (output - 1) as f64,
                    false => ((place as f64 + 0.5) * input as f64 / output as f64 - 0.5).clamp(0.0, (input - 1) as f64),
                };
                read(at as usize, 1.0 - at.fract());
                if at.fract() > 0.0 {
                    read(at as usize + 1, at.fract());
                }
            }
        }
    }
}

/// For each place along an axis of the target, the places of the source that it reads and their weights.
pub struct Taps<T> {
    pub taps: Vec<(usize, T)>,
    /// Where each place's taps start, and where the last ones end.
    pub starts: Vec<usize>,
    pub source_len: usize,
    /// The longest stretch of the target that is a plain copy.
    pub copied: Range<usize>,
}

impl<T: Float> Taps<T> {
    pub fn new(stretch: &Stretch, direction: Direction) -> Self {
        let forward = direction == Direction::Forward;
        let (source_len, len) = if forward { (stretch.input, stretch.output) } else { (stretch.output, stretch.input) };
        let mut links = Vec::new();
        for place in 0..stretch.output {
            stretch.reads(place, |at, weight| {
                let (target, source) = if forward { (place, at) } else { (at, place) };
                links.push((target, (source, T::from_f64(weight))));
            });
        }
        links.sort_by_key(|link| link.0);
        let starts = (0..=len).map(|place| links.partition_point(|link| link.0 < place)).collect();
        let mut taps = Self { taps: links.into_iter().map(|link| link.1).collect(), starts, source_len, copied: 0..0 };
        let mut first = 0;
        for place in 0..len {
            match taps.copies(place) {
                None => first = place + 1,
                Some(at) if place > first && taps.copies(place - 1).map(|before| before + 1) != Some(at) => {
                    first = place
                }
                Some(_) => {}
            }
            if place + 1 - first > taps.copied.len() {
                taps.copied = first..place + 1;
            }
        }
        taps
    }

    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    #[inline(always)]
    pub fn of(&self, place: usize) -> &[(usize, T)] {
        &self.taps[self.starts[place]..self.starts[place + 1]]
    }

    /// The place of the source that this one is a copy of, if it is one.
    fn copies(&self, place: usize) -> Option<usize> {
        match *self.of(place) {
            [(at, weight)] if weight == T::one() => Some(at),
            _ => None,
        }
    }
}
