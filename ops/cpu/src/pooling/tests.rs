use mxrs_base::geometry::{Axis, Divisor};
use mxrs_base::number::Number;
use mxrs_storage::Context;
use proptest::prelude::*;
use proptest::sample::select;

use super::Pool;
use crate::simd::Simd;
use crate::testing::*;

struct Problem {
    pool: Pool,
    /// `None` for max-pooling.
    divisor: Option<Divisor>,
    x: Vec<f64>,
    dy: Vec<f64>,
}

/// The inputs in a window, and how many places it covers with the padding.
fn window(axis: Axis, output: usize) -> (Vec<usize>, usize) {
    let padded = (output * axis.stride..).take(axis.kernel).filter(|&at| at < axis.input + 2 * axis.pad);
    let inside = padded.clone().filter_map(|at| at.checked_sub(axis.pad)).filter(|&at| at < axis.input);
    (inside.collect(), padded.count())
}

impl Problem {
    /// The input has so few distinct values that most windows hold a tie.
    fn new(pool: Pool, divisor: Option<Divisor>) -> Self {
        let Pool { batch, channels, height, width } = pool;
        let x = noise(batch * height.input * width.input * channels, 1).iter().map(|x| (x * 2.0).round()).collect();
        Self { pool, divisor, x, dy: sixteenths(batch * height.output * width.output * channels, 2) }
    }

    fn reference(&self, lowest: f64) -> (Vec<f64>, Vec<f64>) {
        let (Pool { channels, height, width, .. }, x) = (self.pool, &self.x);
        let (mut y, mut dx) = (Vec::new(), vec![0.0; x.len()]);
        for (pixel, dy) in self.dy.chunks(channels).enumerate() {
            let image = pixel / (width.output * height.output);
            let (rows, padded_rows) = window(height, pixel / width.output % height.output);
            let (columns, padded_columns) = window(width, pixel % width.output);
            let lines = rows.iter().map(|row| (image * height.input + row) * width.input);
            let pixels: Vec<_> = lines.flat_map(|line| columns.iter().map(move |column| line + column)).collect();
            for (channel, dy) in dy.iter().enumerate() {
                let places = pixels.iter().map(|pixel| pixel * channels + channel);
                let count = match self.divisor {
                    Some(Divisor::One) => 1,
                    Some(Divisor::Inside) => pixels.len(),
                    Some(Divisor::WithPadding) => padded_rows * padded_columns,
                    None => {
                        let first_highest = places.clone().reduce(|best, at| if x[at] > x[best] { at } else { best });
                        let winner = places.clone().find(|&at| x[at].is_nan()).or(first_highest);
                        y.push(winner.map_or(lowest, |at| x[at]));
                        winner.into_iter().for_each(|at| dx[at] += dy);
                        continue;
                    }
                };
                y.push(places.clone().map(|at| x[at] / count as f64).sum());
                places.for_each(|at| dx[at] += dy / count as f64);
            }
        }
        (y, dx)
    }
}

impl Check for Problem {
    fn check<S: Simd>(&self, s: S, context: Context) {
        let (pool, x, dy) = (self.pool, narrowed(&self.x), narrowed(&self.dy));
        let y = written_by(context, dy.len(), |y| pool.forward(s, self.divisor, &x, y));
        let dx = written_by(context, x.len(), |dx| match self.divisor {
            Some(divisor) => pool.average_backward(s, divisor, &dy, dx),
            None => pool.max_backward(s, [&dy, &x, &y], dx),
        });
        let expected = self.reference(<S::T as num_traits::Float>::min_value().as_f64());
        let roundings = if self.divisor.is_some() { 16.0 } else { 0.0 };
        assert_close("output", &y, &expected.0, roundings);
        assert_close("gradient", &dx, &expected.1, roundings);
    }
}

fn any_pool() -> impl Strategy<Value = Pool> {
    let any = || (1..9usize, 1..5usize, 1..5usize, select(&[0, 0, 1, 1, 3][..]), proptest::bool::ANY);
    let axis = |(input, kernel, stride, pad, full): (usize, usize, usize, usize, bool)| {
        let input = input.max(kernel.saturating_sub(2 * pad));
        let room = input + 2 * pad - kernel;
        let output = 1 + if full { room.div_ceil(stride) } else { room / stride };
        Axis { input, output, kernel, stride, pad, dilate: 1 }
    };
    let narrow = (1..30usize, select(&[3, 5][..]), 1..3usize, 0..2usize, proptest::bool::ANY);
    (1..4usize, select(AWKWARD), any().prop_map(axis), prop_oneof![any().prop_map(axis), narrow.prop_map(axis)])
        .prop_map(|(batch, channels, height, width)| Pool { batch, channels, height, width })
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn the_first_maximum_gets_the_gradient(pool in any_pool()) {
        check_everywhere(Problem::new(pool, None));
    }

    #[test]
    fn averages_match_the_reference(
        pool in any_pool(), divisor in select(&[Divisor::One, Divisor::Inside, Divisor::WithPadding][..]),
    ) {
        check_everywhere(Problem::new(pool, Some(divisor)));
    }

    #[test]
    fn a_nan_is_the_maximum_of_its_windows(pool in any_pool()) {
        let mut problem = Problem::new(pool, None);
        problem.x.iter_mut().step_by(11).for_each(|x| *x = f64::NAN);
        check_everywhere(problem);
    }
}

#[test]
fn large_images_are_shared_between_threads() {
    let axis = Axis { input: 23, output: 12, kernel: 3, stride: 2, pad: 1, dilate: 1 };
    for divisor in [None, Some(Divisor::Inside)] {
        check_everywhere(Problem::new(Pool { batch: 2, channels: 37, height: axis, width: axis }, divisor));
    }
}

#[test]
fn the_mean_of_one_large_image_is_shared_too() {
    let whole = |len: usize| Axis { input: len, output: 1, kernel: len, stride: 1, pad: 0, dilate: 1 };
    for (height, width, channels) in [(7, 7, 701), (33, 29, 37)] {
        let pool = Pool { batch: 1, channels, height: whole(height), width: whole(width) };
        check_everywhere(Problem::new(pool, Some(Divisor::Inside)));
    }
}
