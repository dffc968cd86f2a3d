//! Remembers how each shape of convolution runs.

use std::collections::HashMap;

use mxrs_base::geometry::Axis;

use crate::work::Convolution;

/// A program whose images all differ would otherwise time every layer in every call.
const TIMED_SHAPES: usize = 8;
const REMEMBERED_SHAPES: usize = 1 << 14;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Way {
    /// Our own kernel, for a layer that suits it.
    Direct,
    /// That kernel for want of another, and why there is none.
    Fallback(&'static str),
    Library {
        algorithm: u8,
        workspace: usize,
    },
}

/// What a way has in common with the same one for another shape: cuDNN's algorithm, if it is cuDNN's.
pub(super) type Winner = Option<u8>;

impl Way {
    pub(super) fn as_winner(self) -> Winner {
        if let Self::Library { algorithm, .. } = self { Some(algorithm) } else { None }
    }
}

#[derive(Default)]
pub(super) struct Ways {
    of_shape: HashMap<Convolution, Way>,
    /// For each layer, the shapes that were timed.
    contests: HashMap<Convolution, Vec<(Convolution, Winner)>>,
}

/// A problem without its batch and the size of its images.
fn layer(problem: &Convolution) -> Convolution {
    let axes = problem.axes.iter().map(|&axis| Axis { input: 0, output: 0, ..axis }).collect();
    Convolution { batch: 0, axes, ..*problem }
}

fn windows(problem: &Convolution) -> usize {
    problem.batch * problem.axes.iter().map(|axis| axis.output).product::<usize>()
}

impl Ways {
    pub(super) fn get(&self, problem: &Convolution) -> Option<Way> {
        self.of_shape.get(problem).copied()
    }

    pub(super) fn insert(&mut self, problem: &Convolution, way: Way) {
        // The contests stay, so each shape finds its way again without being timed.
        if self.of_shape.len() >= REMEMBERED_SHAPES {
            self.of_shape.clear();
        }
        self.of_shape.insert(problem.clone(), way);
    }

    /// The winner for this very shape or, once its layer has been timed enough, for the nearest in size.
    pub(super) fn winner(&self, problem: &Convolution) -> Option<Winner> {
        let timed = self.contests.get(&layer(problem))?;
        let distance = |other: &Convolution| (other != problem, windows(other).abs_diff(windows(problem)));
        let (nearest, winner) = timed.iter().min_by_key(|(other, _)| distance(other))?;
        (nearest == problem || timed.len() >= TIMED_SHAPES).then_some(*winner)
    }

    pub(super) fn record_contest(&mut self, problem: &Convolution, winner: Winner) {
        self.contests.entry(layer(problem)).or_default().push((problem.clone(), winner));
    }
}
