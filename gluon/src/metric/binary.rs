//! Metrics for two classes, of which the second is the positive one.

use mxrs_autograd::{NDArray, Result};
use mxrs_base::ensure;

use super::batch::Classified;
use super::running::{Tally, metric};

/// The counts by label, and then by whether the prediction was right.
#[derive(Clone, Copy, Debug, Default)]
struct Confusion([[f64; 2]; 2]);

impl Tally for Confusion {
    fn count(&self) -> f64 {
        self.0.as_flattened().iter().sum()
    }

    fn merge(&mut self, other: Self) {
        self.0.as_flattened_mut().iter_mut().zip(other.0.as_flattened()).for_each(|(own, other)| *own += other);
    }
}

impl Confusion {
    fn of(labels: &NDArray, predictions: &NDArray) -> Result<Self> {
        let (batch, mut counts) = (Classified::new(labels, predictions, 1, None)?, Self::default());
        ensure!(batch.classes() == 2, "it takes scores for two classes, not {}", batch.classes());
        batch.choices().for_each(|choice| counts.0[choice.label][usize::from(choice.is_among_best(1))] += 1.0);
        Ok(counts)
    }

    fn f1(self) -> f64 {
        let [[false_yes, _], [false_no, true_yes]] = self.0;
        2.0 * true_yes / (2.0 * true_yes + false_yes + false_no).max(1.0)
    }

    fn matthews(self) -> f64 {
        let [[false_yes, true_no], [false_no, true_yes]] = self.0;
        let margins = [true_yes + false_yes, true_yes + false_no, true_no + false_yes, true_no + false_no];
        (true_yes * true_no - false_yes * false_no) / margins.iter().product::<f64>().max(1.0).sqrt()
    }
}

metric! {
    /// The harmonic mean of precision and recall, from labels of 0 and 1 and a score for each along axis 1.
    F1() = "f1", Confusion => Confusion::f1;
}

impl F1 {
    fn tally(&self, labels: &NDArray, predictions: &NDArray) -> Result<Confusion> {
        Confusion::of(labels, predictions)
    }
}

metric! {
    /// Matthews' correlation coefficient, from what [`F1`] takes. It is 0 if either side has only one class.
    Mcc() = "mcc", Confusion => Confusion::matthews;
}

impl Mcc {
    fn tally(&self, labels: &NDArray, predictions: &NDArray) -> Result<Confusion> {
        Confusion::of(labels, predictions)
    }
}
