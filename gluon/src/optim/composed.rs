//! Optimizers whose step is a few operators on arrays, and no kernel of its own.

use mxrs_autograd::{NDArray, Result, Shape};

use super::declare::{self, Common, Stepping, optimizer};
use super::{State, Update, amend};

optimizer! {
    /// Follow the moving leader: minimises a sum of all earlier losses, in which the recent ones weigh most.
    Ftml("ftml", learning_rate = 0.01) {
        /// The share of that sum that a step keeps.
        beta1: f64 = 0.6 => BELOW_ONE,
        /// The share of the mean square that a step keeps.
        beta2: f64 = 0.999 => BELOW_ONE,
        /// Added to the root of the mean square.
        epsilon: f64 = 1e-8 => NOT_NEGATIVE,
    }
}

impl Stepping for Ftml {
    fn states(&self, weight: &Shape) -> Vec<State> {
        ["d", "v", "z"].map(|name| State::new(name, weight)).into()
    }

    fn step(&self, common: &Common, update: Update<'_>) -> Result<()> {
        // The divisor would be infinite.
        if update.learning_rate == 0.0 {
            return Ok(());
        }
        let [divisor, variance, sum] = [0, 1, 2].map(|index| &update.states[index]);
        let gradient = common.prepared(&update)?;
        amend(variance, (variance - gradient.square()?)? * (1.0 - self.beta2))?;
        let spread = ((variance / update.warmth(self.beta2))?.sqrt()? + self.epsilon)?;
        let new = (spread * (update.warmth(self.beta1) / update.learning_rate))?;
        let pull = ((&new - (divisor * self.beta1)?)? * update.weight)?;
        amend(sum, ((sum - &gradient)? * (1.0 - self.beta1))? + &pull)?;
        // Reading the gradient leaves the weight and the divisor as they are if that has failed.
        let nothing = (gradient.sign()? * 0.0)?;
        amend(update.weight, ((sum / &new)? + update.weight)? + &nothing)?;
        amend(divisor, (divisor - new)? + nothing)
    }
}

optimizer! {
    /// [`AdaGrad`](super::AdaGrad) with one sum for each row, which saves most of the states of an embedding.
    GroupAdaGrad("groupadagrad", learning_rate = 0.01) {
        /// Added to the sum before its root is taken.
        eps: f64 = 1e-5 => NOT_NEGATIVE,
    }
}

impl Stepping for GroupAdaGrad {
    fn states(&self, weight: &Shape) -> Vec<State> {
        vec![State::new("history", [weight.first().copied().unwrap_or(1), 1])]
    }

    fn step(&self, common: &Common, update: Update<'_>) -> Result<()> {
        let (history, rows) = (&update.states[0], update.weight.shape().first().copied().unwrap_or(1));
        let by_rows = |array: &NDArray| array.reshape([rows as isize, -1]);
        let gradient = by_rows(&common.prepared(&update)?)?;
        amend(history, gradient.square()?.mean_axes([1])?.reshape_like(history)? * -1.0)?;
        let change = ((gradient * update.learning_rate)? / by_rows(&(history + self.eps)?.sqrt()?)?)?;
        update.subtract(&change.reshape_like(update.weight)?)
    }
}
