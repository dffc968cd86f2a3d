//! Batch normalisation, with the addition and the clamp that follow it in the same passes.

use mxrs_base::epilogue::Epilogue;
use mxrs_base::geometry::Channels;

use super::epilogue::ending;
use crate::{Map, Tensor, Total, Work};

const OVER_CHANNELS: [bool; 3] = [true, false, true];
/// Both passes must get the same bits from this, so it leaves the compiler no choice.
const NORMALISED: &str = "fma(x / 2 - mean / 2, 2 * gamma * inverse, beta)";
/// Half of a distance cannot overflow.
const STANDARD: &str = "((x / 2 - mean / 2) * (2 * inverse))";

/// `(x - mean) * gamma * inverse + beta`, by channel.
pub struct Affine<'a> {
    pub channels: Channels,
    pub x: &'a Tensor,
    /// `None` stands for ones.
    pub gamma: Option<&'a Tensor>,
    pub beta: &'a Tensor,
    pub mean: &'a Tensor,
    /// The reciprocal of the deviation.
    pub inverse: &'a Tensor,
    pub epilogue: &'a Epilogue,
}

impl Affine<'_> {
    /// Takes the mean and the deviation from the moving statistics.
    pub fn recall(&self, work: &mut Work, eps: f64, [mean, variance]: [&Tensor; 2]) {
        let map = self.of_statistics(eps).read("moving_mean", mean).read("moving_variance", variance);
        map.run(work, "mean = moving_mean; inverse = 1 / sqrt(moving_variance + eps);");
    }

    /// Takes them from the batch, and moves the moving ones.
    pub fn measure(&self, work: &mut Work, (eps, momentum): (f64, f64), [mean, variance]: [&Tensor; 2]) {
        if self.x.size() == 0 {
            return self.of_statistics(eps).run(work, "mean = 0; inverse = 1;");
        }
        let x = self.x.by_channel(self.channels);
        let totals = Map::over(&x).read("x", &x).fold(work, &OVER_CHANNELS, Total::Moments, "x");
        let map =
            self.of_statistics(eps).totals(&totals).update("moving_mean", mean).update("moving_variance", variance);
        map.numbers([("kept", momentum), ("rest", 1.0 - momentum)]).run(
            work,
            "mean = total.mean;
            inverse = 1 / total.deviation(eps);
            moving_mean = kept * moving_mean + rest * mean;
            moving_variance = smaller(kept * moving_variance + rest * total.variance(), greatest<T>());",
        );
    }

    fn of_statistics(&self, eps: f64) -> Map {
        Map::over(self.mean).write("mean", self.mean).write("inverse", self.inverse).number("eps", eps)
    }

    /// A map that has what [`NORMALISED`] needs.
    fn normalising(&self) -> Map {
        let x = self.x.by_channel(self.channels);
        let map = Map::over(&x).read("x", &x).read_or("gamma", self.gamma.map(Tensor::per_channel).as_ref(), 1.0);
        let constants = [("beta", self.beta), ("mean", self.mean), ("inverse", self.inverse)];
        constants.into_iter().fold(map, |map, (name, vector)| map.read(name, &vector.per_channel()))
    }

    pub fn forward(&self, work: &mut Work, residual: Option<&Tensor>, y: &Tensor) {
        let map = self.normalising().write("y", &y.by_channel(self.channels));
        let (map, code) =
            ending(self.epilogue, map, NORMALISED, residual.map(|it| it.by_channel(self.channels)).as_ref());
        map.run(work, &code);
    }

    /// The outputs are the gradients of the data, gamma and beta. With `y`, that of a residual behind a ReLU follows.
    pub fn backward(
        &self,
        work: &mut Work,
        dy: &Tensor,
        [y, addend]: [Option<&Tensor>; 2],
        from_batch: bool,
        outputs: &[Tensor],
    ) {
        let like_x = |tensor: &Tensor| tensor.by_channel(self.channels);
        let (low, high) = self.epilogue.open().unwrap_or_default();
        let mut sums = self.normalising().read("dy", &like_x(dy)).numbers([("low", low.into()), ("high", high.into())]);
        let mut gradients = self.normalising().numbers([("low", low.into()), ("high", high.into())]);
        // What passes a ReLU behind a residual is stored by the first pass, so the second need not read `y`.
        let passed = match (y, self.epilogue.open()) {
            (Some(y), _) => {
                sums = sums.read("y", &like_x(y)).write("d_residual", &like_x(&outputs[3]));
                ["(d_residual = y > 0 ? dy : T(0))".into(), "dy".into()]
            }
            (None, Some(_)) => [(); 2].map(|()| format!("({NORMALISED} > low && {NORMALISED} < high ? dy : T(0))")),
            (None, None) => ["dy".into(), "dy".into()],
        };
        let totals = sums.fold(work, &OVER_CHANNELS, Total::Weighted, &format!("{}, {STANDARD}", passed[0]));

        let [drift, slope] = [(); 2].map(|()| work.scratch(&[self.channels.count], self.x.computed()));
        let share = if from_batch { (self.channels.population() as f64).recip() } else { 0.0 };
        let map = Map::over(&drift).totals(&totals).number("share", share);
        map.write("d_gamma", &outputs[1])
            .write("d_beta", &outputs[2])
            .write("drift", &drift)
            .write("slope", &slope)
            .run(
                work,
                "d_beta = total.plain;
            d_gamma = total.weighted;
            drift = share > 0 ? d_beta * share : T(0);
            slope = share > 0 ? d_gamma * share : T(0);",
            );

        gradients = gradients.read("dy", &like_x(if y.is_some() { &outputs[3] } else { dy }));
        gradients = gradients.read("drift", &drift.per_channel()).read("slope", &slope.per_channel());
        let map = gradients.read_or("addend", addend.map(like_x).as_ref(), 0.0).write("dx", &like_x(&outputs[0]));
        map.run(work, &format!("dx = ({} - ({STANDARD} * slope + drift)) * (gamma * inverse) + addend;", passed[1]));
    }
}
