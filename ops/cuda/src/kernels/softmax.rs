//! Softmax along any axis.

use mxrs_base::geometry::Channels;

use crate::{Map, Tensor, Total, Work};

/// `softmax(x / temperature)` over the channels, or its logarithm.
#[derive(Clone, Copy)]
pub struct Softmax<'a> {
    pub channels: Channels,
    pub temperature: f64,
    pub log: bool,
    /// For each softmax, how many of the channels count. The others get zero.
    pub lengths: Option<&'a Tensor>,
}

impl Softmax<'_> {
    pub fn compute(&self, work: &mut Work, x: &Tensor, y: &Tensor) {
        let (lines, dtype) = (Channels { count: 1, ..self.channels }, y.computed());
        let (x, y) = (x.by_channel(self.channels), y.by_channel(self.channels));
        let reading = || {
            let map = Map::over(&y).read("x", &x).number("temperature", self.temperature);
            match self.lengths {
                Some(lengths) => {
                    map.read("length", &lengths.by_channel(lines)).position("channel", &[self.channels.count, 1])
                }
                None => map,
            }
        };
        let counts = if self.lengths.is_some() { "channel < whole(length)" } else { "true" };
        let totals =
            reading().fold(work, &[false, true, false], Total::Exponentials, &format!("T(x) / temperature, {counts}"));

        let [peaks, sums] = [(); 2].map(|()| work.scratch(&[lines.population()], dtype));
        let (sum, value) = match self.log {
            true => ("log(total.sum)", "T(x) / temperature - peak - sum"),
            false => ("1 / total.sum", "exp(T(x) / temperature - peak) * sum"),
        };
        Map::over(&peaks)
            .totals(&totals)
            .write("peak", &peaks)
            .write("sum", &sums)
            .run(work, &format!("peak = total.peak; sum = {sum};"));
        let map = reading().read("peak", &peaks.by_channel(lines)).read("sum", &sums.by_channel(lines));
        map.write("y", &y).run(work, &format!("y = {counts} ? {value} : T(0);"));
    }
}
