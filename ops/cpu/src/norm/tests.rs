use mxrs_base::epilogue::Clamp;
use mxrs_base::geometry::Channels;
use mxrs_base::number::Number;
use mxrs_storage::Context;
use num_traits::Float;
use proptest::prelude::*;
use proptest::sample::select;

use super::{Affine, Followed, moments};
use crate::matmul::BoundEpilogue;
use crate::simd::Simd;
use crate::testing::*;

fn channel_of(channels: Channels, at: usize) -> usize {
    at / channels.inner % channels.count
}

fn totals(channels: Channels, term: impl Fn(usize, usize) -> f64) -> Vec<f64> {
    let mut totals = vec![0.0; channels.count];
    for at in 0..channels.population() * channels.count {
        totals[channel_of(channels, at)] += term(at, channel_of(channels, at));
    }
    totals
}

struct Moments {
    channels: Channels,
    x: Vec<f64>,
    means: Vec<f64>,
    variances: Vec<f64>,
}

impl Moments {
    fn new(channels: Channels, centre: f64) -> Self {
        let population = channels.population() as f64;
        let spread: Vec<_> =
            noise(channels.population() * channels.count, 1).iter().map(|x| (x * 1024.0).round() / 1024.0).collect();
        let offsets: Vec<_> = totals(channels, |at, _| spread[at]).iter().map(|sum| sum / population).collect();
        let squares = totals(channels, |at, _| spread[at] * spread[at]);
        Self {
            channels,
            x: spread.iter().map(|x| centre + x).collect(),
            means: offsets.iter().map(|offset| centre + offset).collect(),
            variances: squares.iter().zip(&offsets).map(|(sum, offset)| sum / population - offset * offset).collect(),
        }
    }
}

impl Check for Moments {
    fn check<S: Simd>(&self, s: S, _: Context) {
        let (means, deviations) = moments(s, self.channels, &narrowed(&self.x));
        let variances: Vec<_> = deviations.iter().map(|deviation| deviation * deviation).collect();
        assert_close("means", &narrowed::<S::T>(&means), &self.means, 16.0);
        assert_close("variances", &narrowed::<S::T>(&variances), &self.variances, 32.0);
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum After {
    Nothing,
    Add,
    Relu,
    /// To 0 and a half.
    Clip,
    AddAndRelu,
}

impl After {
    fn high(self) -> f64 {
        if self == Self::Clip { 0.5 } else { f64::INFINITY }
    }
}

/// Its numbers are sixteenths, so the forward pass and the sums are exact and no rounding can flip a ReLU.
struct Passes {
    channels: Channels,
    after: After,
    from_batch: bool,
    images: [Vec<f64>; 3],
    constants: [Vec<f64>; 4],
    expected: [Vec<f64>; 5],
}

impl Passes {
    fn new(channels: Channels, after: After, from_batch: bool) -> Self {
        let (population, len) = (channels.population() as f64, channels.population() * channels.count);
        let images = [1, 2, 3].map(|seed| sixteenths(len, seed));
        let constants = [4, 5, 6, 7].map(|seed| sixteenths(channels.count, seed));
        let ([x, residual, dy], [mean, scale, beta, inverse_deviation]) = (&images, &constants);
        let each =
            |f: &dyn Fn(usize, usize) -> f64| (0..len).map(|at| f(at, channel_of(channels, at))).collect::<Vec<_>>();
        let (adds, gates) = (
            matches!(after, After::Add | After::AddAndRelu),
            matches!(after, After::Relu | After::Clip | After::AddAndRelu),
        );
        let high = after.high();

        let sum = each(&|at, c| (x[at] - mean[c]) * scale[c] + beta[c] + if adds { residual[at] } else { 0.0 });
        let y = each(&|at, _| if gates { sum[at].clamp(0.0, high) } else { sum[at] });
        let passed = each(&|at, _| if gates && (sum[at] <= 0.0 || sum[at] >= high) { 0.0 } else { dy[at] });
        let standard = each(&|at, c| (x[at] - mean[c]) * inverse_deviation[c]);
        let (d_gamma, d_beta) =
            (totals(channels, |at, _| passed[at] * standard[at]), totals(channels, |at, _| passed[at]));
        let dx = each(&|at, c| {
            let through_statistics = (d_beta[c] + standard[at] * d_gamma[c]) / population;
            scale[c] * (passed[at] - if from_batch { through_statistics } else { 0.0 })
        });
        Self { channels, after, from_batch, images, constants, expected: [y, passed, d_gamma, d_beta, dx] }
    }
}

impl Check for Passes {
    fn check<S: Simd>(&self, s: S, context: Context) {
        let [x, residual, dy] = &self.images.each_ref().map(|values| narrowed::<S::T>(values));
        let [mean, scale, beta, inverse_deviation] = &self.constants.each_ref().map(|values| narrowed::<S::T>(values));
        let [expected_y, passed, expected_d_gamma, expected_d_beta, expected_dx] = &self.expected;
        let affine = Affine { channels: self.channels, mean, scale, beta };
        let bounds = (S::T::default(), S::T::from_f64(self.after.high()));
        let epilogue = BoundEpilogue {
            gating: None,
            residual: matches!(self.after, After::Add | After::AddAndRelu).then_some(&residual[..]),
            in_place: false,
            clamp: (!matches!(self.after, After::Nothing | After::Add)).then_some(Clamp::between(bounds.0, bounds.1)),
        };
        let y = written_by(context, x.len(), |y| affine.forward(s, x, epilogue, y));
        assert_exact("output", &y, expected_y);

        let (mut dx, mut d_residual) = (vec![S::T::nan(); x.len()], vec![S::T::nan(); x.len()]);
        let followed = match self.after {
            After::Nothing | After::Add => Followed::ByNothing,
            After::Relu | After::Clip => Followed::ByClamp(bounds.0, bounds.1),
            After::AddAndRelu => Followed::ByAddAndRelu { y: &y, d_residual: &mut d_residual },
        };
        let [d_gamma, d_beta] =
            affine.backward(s, ([dy, x, affine.mean, inverse_deviation], None), followed, self.from_batch, &mut dx);
        assert_exact("gamma's gradient", &d_gamma, expected_d_gamma);
        assert_exact("beta's gradient", &d_beta, expected_d_beta);
        assert_close("input's gradient", &dx, expected_dx, 8.0);
        if self.after == After::AddAndRelu {
            assert_exact("residual's gradient", &d_residual, passed);
        }
    }
}

const AFTERS: &[After] = &[After::Nothing, After::Add, After::Relu, After::Clip, After::AddAndRelu];

/// Several tasks, each of which moves its sums into f64 more than once: channels last, and channels first.
const LARGE: [Channels; 2] =
    [Channels { outer: 2100, count: 19, inner: 1 }, Channels { outer: 3, count: 5, inner: 2101 }];

fn any_channels() -> impl Strategy<Value = Channels> {
    (1..9usize, select(AWKWARD), prop_oneof![Just(1), select(AWKWARD)]).prop_map(|(outer, count, inner)| Channels {
        outer,
        count,
        inner,
    })
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn moments_match_the_reference_far_from_zero_too(channels in any_channels(), centre in select(&[0.0, 1e4][..])) {
        check_everywhere(Moments::new(channels, centre));
    }

    #[test]
    fn both_passes_match_the_reference(channels in any_channels(), after in select(AFTERS), from_batch: bool) {
        check_everywhere(Passes::new(channels, after, from_batch));
    }
}

#[test]
fn large_batches_are_shared_between_threads() {
    for channels in LARGE {
        check_everywhere(Moments::new(channels, 1e4));
        AFTERS.iter().for_each(|&after| check_everywhere(Passes::new(channels, after, true)));
    }
}

#[test]
fn outputs_far_larger_than_the_cache_are_streamed_whole() {
    let outer = 5 * crate::machine::cache_bytes() / (48 * size_of::<f32>());
    check_everywhere(Passes::new(Channels { outer, count: 48, inner: 1 }, After::AddAndRelu, true));
}
