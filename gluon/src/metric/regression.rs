//! Metrics for predicting quantities. Labels and predictions have one shape, but for axes of length one.

use mxrs_autograd::{NDArray, Result};

use super::Metric;
use super::batch::{numbers, pairs};
use super::running::{Mean, Tally, metric};

macro_rules! of_errors {
    ($($(#[$doc:meta])* $type:ident = $name:literal, $each:expr => $value:expr;)*) => {$(
        metric! {
            $(#[$doc])*
            $type() = $name, Mean => $value;
        }

        impl $type {
            fn tally(&self, labels: &NDArray, predictions: &NDArray) -> Result<Mean> {
                Ok(pairs(labels, predictions)?.into_iter().map(|(label, guess)| label - guess).map($each).collect())
            }
        }
    )*};
}

of_errors! {
    /// The mean absolute error.
    Mae = "mae", f64::abs => Mean::value;
    /// The mean squared error.
    Mse = "mse", |error| error * error => Mean::value;
    /// The root of the mean squared error.
    Rmse = "rmse", |error| error * error => |mean| mean.value().sqrt();
}

/// Sums of products around the means, which lose nothing when the means are large.
#[derive(Clone, Copy, Debug, Default)]
struct Scatter {
    count: f64,
    means: [f64; 2],
    squares: [f64; 2],
    products: f64,
}

impl Tally for Scatter {
    fn count(&self) -> f64 {
        self.count
    }

    fn merge(&mut self, other: Self) {
        let gaps = [0, 1].map(|side| other.means[side] - self.means[side]);
        let share = other.count / (self.count + other.count);
        for (side, gap) in gaps.into_iter().enumerate() {
            self.means[side] += gap * share;
            self.squares[side] += other.squares[side] + gap * gap * self.count * share;
        }
        self.products += other.products + gaps[0] * gaps[1] * self.count * share;
        self.count += other.count;
    }
}

metric! {
    /// Pearson's correlation between the labels and the predictions. It is NaN if either is constant.
    PearsonCorrelation() = "pearsonr", Scatter => |it| it.products / (it.squares[0] * it.squares[1]).sqrt();
}

impl PearsonCorrelation {
    fn tally(&self, labels: &NDArray, predictions: &NDArray) -> Result<Scatter> {
        let mut scatter = Scatter::default();
        for pair in pairs(labels, predictions)? {
            scatter.merge(Scatter { count: 1.0, means: pair.into(), ..Scatter::default() });
        }
        Ok(scatter)
    }
}

metric! {
    /// The mean of the losses that it is given in the predictions' place. It does not read the labels.
    Loss() = "loss", Mean => Mean::value;
}

impl Loss {
    /// An [`update`](Metric::update) without labels.
    pub fn add(&mut self, losses: &NDArray) -> Result<()> {
        self.update(losses, losses)
    }

    fn tally(&self, _: &NDArray, losses: &NDArray) -> Result<Mean> {
        Ok(numbers(losses)?.into_iter().collect())
    }
}
