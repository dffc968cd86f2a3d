//! The layout of an input whose size is still open.

use mxrs_storage::Shape;

use self::Axis::{Batch, Channels, Features, Size};

/// An odd length, which a model takes only if it takes any.
const UNUSUAL: usize = 7;

#[derive(Clone, Copy, PartialEq)]
pub enum Axis {
    Batch,
    Channels(usize),
    Features(usize),
    Size,
}

#[derive(Clone)]
pub struct Form {
    pub axes: Vec<Axis>,
    /// `None` for any, which is tried as one.
    pub batch: Option<usize>,
}

impl Form {
    pub fn rank_of_sizes(&self) -> usize {
        self.axes.iter().filter(|&&axis| axis == Size).count()
    }

    pub fn shape(&self, height: usize, width: usize) -> Shape {
        let last = self.axes.iter().rposition(|&axis| axis == Size);
        let length = |(at, axis): (usize, &Axis)| match *axis {
            Batch => self.batch.unwrap_or(1),
            Channels(len) | Features(len) => len,
            Size if Some(at) == last => width,
            Size => height,
        };
        self.axes.iter().enumerate().map(length).collect()
    }

    pub fn with_unusual_depth(&self) -> Self {
        let unusual = |axis: &Axis| match axis {
            Channels(_) => Channels(UNUSUAL),
            Features(_) => Features(UNUSUAL),
            other => *other,
        };
        Self { axes: self.axes.iter().map(unusual).collect(), ..*self }
    }

    /// Such as "(N, 3, H, W), 3 channels".
    pub fn in_words(&self, takes_any_depth: bool) -> String {
        let mut letters = if self.rank_of_sizes() == 1 { vec!["L"] } else { vec!["D", "H", "W"] };
        let mut depth = String::new();
        let mut name = |axis: &Axis| {
            let (len, letter, noun) = match *axis {
                Batch => return self.batch.map_or_else(|| "N".into(), |batch| batch.to_string()),
                Size => return letters.pop().unwrap_or_default().into(),
                Channels(len) => (len, "C", "channel"),
                Features(len) => (len, "F", "feature"),
            };
            depth = match len {
                _ if takes_any_depth => format!(", as many {noun}s as its weights have"),
                1 => format!(", 1 {noun}"),
                _ => format!(", {len} {noun}s"),
            };
            if takes_any_depth { letter.into() } else { len.to_string() }
        };
        let mut axes: Vec<String> = self.axes.iter().rev().map(&mut name).collect();
        axes.reverse();
        format!("({}){depth}", axes.join(", "))
    }
}
