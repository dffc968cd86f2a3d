//! Layer, group and instance normalisation.

use mxrs_base::geometry::Channels;

use crate::{Map, Tensor, Total, Work};

/// Half of a distance cannot overflow.
const STANDARD: &str = "((x / 2 - mean / 2) / deviation * 2)";

/// Each set of channels is normalised by itself.
pub struct RowNorm {
    pub channels: Channels,
    pub eps: f64,
    /// How many gammas the rows take in turn. Otherwise there is one for each of the channels.
    pub groups: Option<usize>,
}

impl RowNorm {
    /// The data on three axes, the one of them that is normalised, and the weights' along the middle one.
    fn shape(&self) -> ([usize; 3], usize) {
        let Channels { outer, count, inner } = self.channels;
        self.groups.map_or(([outer, count, inner], 1), |groups| ([outer / groups, groups, count], 2))
    }

    fn along_rows(&self) -> [bool; 3] {
        [0, 1, 2].map(|axis| axis == self.shape().1)
    }

    fn per_row(&self, values: &Tensor) -> Tensor {
        let (mut shape, axis) = self.shape();
        shape[axis] = 1;
        values.reshaped(&shape)
    }

    /// Each row's mean and deviation.
    fn measure(&self, work: &mut Work, x: &Tensor) -> [Tensor; 2] {
        let totals = Map::over(x).read("x", x).fold(work, &self.along_rows(), Total::Moments, "x");
        let [means, deviations] = [(); 2].map(|()| work.scratch(&[self.channels.population()], x.computed()));
        let map = Map::over(&means).totals(&totals).write("mean", &means).write("deviation", &deviations);
        map.number("eps", self.eps).run(work, "mean = total.mean; deviation = total.deviation(eps);");
        [means, deviations]
    }

    fn standardising(&self, [x, gamma]: [&Tensor; 2], [means, deviations]: &[Tensor; 2]) -> Map {
        let map = Map::over(x).read("x", x).read("gamma", &gamma.per_channel());
        map.read("mean", &self.per_row(means)).read("deviation", &self.per_row(deviations))
    }

    /// Any outputs after the first get the means and the deviations.
    pub fn forward(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) {
        let [x, y] = [&inputs[0], &outputs[0]].map(|array| array.reshaped(&self.shape().0));
        let moments = self.measure(work, &x);
        let map = self.standardising([&x, &inputs[1]], &moments).read("beta", &inputs[2].per_channel());
        map.write("y", &y).run(work, &format!("y = {STANDARD} * gamma + beta;"));
        moments.iter().zip(&outputs[1..]).for_each(|(moment, output)| work.copy(moment, &output.flat()));
    }

    /// From the head, the data and gamma to the gradients of the data, gamma and beta.
    pub fn backward(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) {
        let [dy, x, dx] = [&inputs[0], &inputs[1], &outputs[0]].map(|array| array.reshaped(&self.shape().0));
        let moments = self.measure(work, &x);
        let reading = || self.standardising([&x, &inputs[2]], &moments).read("dy", &dy);

        let totals = reading().fold(work, &[true, false, true], Total::Weighted, &format!("dy, {STANDARD}"));
        let map = Map::new(&outputs[1].shape(), x.dtype()).totals(&totals).write("d_gamma", &outputs[1]);
        map.write("d_beta", &outputs[2]).run(work, "d_gamma = total.weighted; d_beta = total.plain;");

        let totals = reading().fold(work, &self.along_rows(), Total::Weighted, &format!("dy * gamma, {STANDARD}"));
        let [drifts, slopes] = [(); 2].map(|()| work.scratch(&[self.channels.population()], x.computed()));
        let map = Map::over(&drifts).totals(&totals).write("drift", &drifts).write("slope", &slopes);
        map.number("count", self.channels.count as f64)
            .run(work, "drift = total.plain / count; slope = total.weighted / count;");
        let map = reading().read("drift", &self.per_row(&drifts)).read("slope", &self.per_row(&slopes));
        map.write("dx", &dx).run(work, &format!("dx = (dy * gamma - ({STANDARD} * slope + drift)) / deviation;"));
    }
}
