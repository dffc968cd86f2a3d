//! Max, average and sum pooling.

use mxrs_base::geometry::{Axis, Divisor};
use mxrs_storage::DType;

use super::windows;
use crate::work::{Argument, Dispatch, Template, blocks};
use crate::{Map, Tensor, Total, Work};

pub struct Pool {
    pub batch: usize,
    pub channels: usize,
    pub axes: Vec<Axis>,
    pub channels_last: bool,
    /// `None` for the maximum.
    pub divisor: Option<Divisor>,
}

impl Pool {
    pub fn forward(&self, work: &mut Work, x: &Tensor, y: &Tensor) {
        if self.axes.iter().all(|axis| axis.kernel == axis.input && axis.pad == 0 && axis.output == 1) {
            return self.globally(work, x, y);
        }
        let lowest = if x.dtype() == DType::F64 { f64::MIN } else { f32::MIN.into() };
        work.dispatch(match self.divisor {
            None => self.launch("maximum", [x, y]).with([Argument::number(lowest, x.dtype())]),
            Some(divisor) => self.launch("average", [x, y]).with([divisor as usize]),
        });
    }

    /// The inputs are the head and, for the maximum, the input and the output.
    pub fn backward(&self, work: &mut Work, inputs: &[Tensor], dx: &Tensor) {
        work.dispatch(match self.divisor {
            None => self.launch("maximum_gradient", [&inputs[0], &inputs[1], &inputs[2], dx]),
            Some(divisor) => self.launch("average_gradient", [&inputs[0], dx]).with([divisor as usize]),
        });
    }

    /// A thread for each element of the last array.
    fn launch<const N: usize>(&self, entry: &'static str, arrays: [&Tensor; N]) -> Dispatch {
        let (axes, count) = (windows::at_least_two(&self.axes), arrays[N - 1].size());
        let largest = arrays.iter().map(|array| array.size()).fold(0, usize::max);
        let kernel = windows::kernel((Template::Pooling, entry), &axes, self.channels_last, arrays[0].dtype(), largest);
        Dispatch::new(kernel, blocks(count))
            .with(windows::images(self.channels, &axes, |axis| axis.input))
            .with(windows::images(self.channels, &axes, |axis| axis.output))
            .with(windows::window(&axes).chain([count]))
            .with(arrays)
    }

    fn globally(&self, work: &mut Work, x: &Tensor, y: &Tensor) {
        let (mut shape, mut folded) = ([self.batch, self.channels, x.size() / y.size()], [false, false, true]);
        shape[1..].rotate_left(self.channels_last.into());
        folded[1..].rotate_left(self.channels_last.into());
        let (total, share) = match self.divisor {
            None => (Total::Highest, 1.0),
            Some(Divisor::One) => (Total::Sum, 1.0),
            Some(_) => (Total::Sum, y.size() as f64 / x.size() as f64),
        };
        let (x, y) = (x.reshaped(&shape), y.flat());
        let totals = Map::over(&x).read("x", &x).fold(work, &folded, total, "x");
        Map::over(&y).totals(&totals).write("y", &y).number("share", share).run(work, "y = total.value * share;");
    }
}
