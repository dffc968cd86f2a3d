//! Reads and checks the arrays of one batch.

use mxrs_autograd::{DType, NDArray, Result};
use mxrs_base::{bail, ensure};

use crate::shapes::same_but_for_ones;

pub(super) fn numbers(array: &NDArray) -> Result<Vec<f64>> {
    array.detach()?.astype(DType::F64)?.to_vec()
}

/// Each label with its prediction.
pub(super) fn pairs(labels: &NDArray, predictions: &NDArray) -> Result<Vec<(f64, f64)>> {
    let (given, needed) = (labels.shape(), predictions.shape());
    ensure!(same_but_for_ones(given, needed), "labels of shape {given} do not fit predictions of shape {needed}");
    Ok(numbers(labels)?.into_iter().zip(numbers(predictions)?).collect())
}

pub(super) fn is_whole(value: f64) -> bool {
    value >= 0.0 && value.fract() == 0.0
}

/// A language model's can be too many to widen.
enum Scores {
    Single(Vec<f32>),
    Double(Vec<f64>),
}

/// Predictions with a score for each class, and the right class at each position.
pub(super) struct Classified {
    scores: Scores,
    classes: usize,
    /// How far apart the scores of one position are.
    stride: usize,
    /// The position and the label of each that is not ignored.
    labels: Vec<(usize, usize)>,
}

/// One position of a [`Classified`].
pub(super) struct Choice<'a> {
    batch: &'a Classified,
    position: usize,
    pub(super) label: usize,
}

impl Classified {
    pub(super) fn new(labels: &NDArray, predictions: &NDArray, axis: isize, ignored: Option<i64>) -> Result<Self> {
        let (given, shape) = (labels.shape(), predictions.shape());
        let from_start = if axis < 0 { shape.len().checked_add_signed(axis) } else { Some(axis.unsigned_abs()) };
        let Some(axis) = from_start.filter(|&axis| axis < shape.len()) else {
            bail!("labels of shape {given} do not fit predictions of shape {shape}, which have no axis {axis}");
        };
        let (classes, positions) = (shape[axis], [&shape[..axis], &shape[axis + 1..]].concat());
        let either_is_flat = given.len() == 1 || positions.len() == 1;
        ensure!(
            given.size() == positions.iter().product::<usize>()
                && (either_is_flat || same_but_for_ones(given, &positions)),
            "labels of shape {given} do not fit predictions of shape {shape} with the classes along axis {axis}"
        );

        let class = |(position, label): (usize, f64)| {
            let is_class = is_whole(label) && label < classes as f64;
            ensure!(is_class, "label {label}, at position {position}, is none of the {classes} classes");
            Ok((position, label as usize))
        };
        let counts = |(_, label): &(usize, f64)| ignored.is_none_or(|ignored| *label != ignored as f64);
        let labels = numbers(labels)?.into_iter().enumerate().filter(counts).map(class).collect::<Result<_>>()?;
        let scores = match predictions.dtype() {
            DType::F32 => Scores::Single(predictions.to_vec()?),
            _ => Scores::Double(numbers(predictions)?),
        };
        Ok(Self { scores, classes, stride: shape[axis + 1..].iter().product(), labels })
    }

    pub(super) fn classes(&self) -> usize {
        self.classes
    }

    pub(super) fn choices(&self) -> impl Iterator<Item = Choice<'_>> {
        self.labels.iter().map(|&(position, label)| Choice { batch: self, position, label })
    }
}

impl Choice<'_> {
    fn score(&self, class: usize) -> f64 {
        let Classified { scores, classes, stride, .. } = self.batch;
        let at = (self.position / stride * classes + class) * stride + self.position % stride;
        match scores {
            Scores::Single(scores) => scores[at].into(),
            Scores::Double(scores) => scores[at],
        }
    }

    pub(super) fn score_of_label(&self) -> f64 {
        self.score(self.label)
    }

    /// Whether fewer than `places` classes go before the label's. The first of equals wins, and a NaN is never right.
    pub(super) fn is_among_best(&self, places: usize) -> bool {
        let own = self.score_of_label();
        let goes_before = |&class: &usize| {
            let score = self.score(class);
            score > own || score.is_nan() || (score == own && class < self.label)
        };
        !own.is_nan() && (0..self.batch.classes).filter(goes_before).take(places).count() < places
    }
}
