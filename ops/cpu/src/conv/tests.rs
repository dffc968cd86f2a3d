mod outliers;
mod rounding;

use mxrs_base::epilogue::Clamp;
use mxrs_base::geometry::{Axis, Direction, Geometry, Layout};
use mxrs_base::number::Number;
use mxrs_storage::Context;
use num_traits::Float;
use proptest::prelude::*;
use proptest::sample::select;

use super::filter::Adjacent;
use super::geometry::Traversal;
use super::tile::{Tile, Transform};
use super::{BoundEpilogue, Method, Operands, Weights, convolve, pack, weight_gradient};
use crate::norm::{Normalised, Source};
use crate::simd::Simd;
use crate::testing::*;

const WHEN: [Transform; 2] = [Transform::Beforehand, Transform::InPassing];
const CLAMP: (f64, f64) = (-0.5, 1.25);

/// An axis whose input is lengthened, if need be, until one window fits.
fn axis(input: usize, kernel: usize, stride: usize, pad: usize, dilate: usize) -> Axis {
    let extent = (kernel - 1) * dilate + 1;
    let input = input.max(extent.saturating_sub(2 * pad));
    Axis { input, output: (input + 2 * pad - extent) / stride + 1, kernel, stride, pad, dilate }
}

fn geometry(
    batch: usize,
    [groups, reads, writes]: [usize; 3],
    [height, width]: [Axis; 2],
    ends: [Layout; 2],
) -> Geometry {
    let [input_layout, output_layout] = ends;
    Geometry {
        depth: None,
        batch,
        channels: groups * reads,
        filters: groups * writes,
        groups,
        height,
        width,
        input_layout,
        output_layout,
        gaps: (0, 0),
    }
}

/// Calls `body(input, weight, output)` with the places of the three numbers in each product. Channels come last.
fn for_products(geometry: &Geometry, mut body: impl FnMut(usize, usize, usize)) {
    let Geometry { batch, channels, filters, groups, height, width, .. } = *geometry;
    let links = |axis: Axis| {
        let all = (0..axis.output).flat_map(|output| (0..axis.kernel).map(move |tap| (output, tap)));
        let inside = |(output, tap): (usize, usize)| {
            let input = (output * axis.stride + tap * axis.dilate).checked_sub(axis.pad)?;
            (input < axis.input).then_some((input, tap, output))
        };
        all.filter_map(inside).collect::<Vec<_>>()
    };
    let (rows, columns, reads) = (links(height), links(width), channels / groups);
    for image in 0..batch {
        for (down, across) in rows.iter().flat_map(|down| columns.iter().map(move |across| (down, across))) {
            let input = ((image * height.input + down.0) * width.input + across.0) * channels;
            let output = ((image * height.output + down.2) * width.output + across.2) * filters;
            for filter in 0..filters {
                let first = input + filter / (filters / groups) * reads;
                for channel in 0..reads {
                    let weight = ((filter * reads + channel) * height.kernel + down.1) * width.kernel + across.1;
                    body(first + channel, weight, output + filter);
                }
            }
        }
    }
}

/// The stages around the sums.
#[derive(Clone, Copy, Debug, Default)]
struct Extras {
    bias: bool,
    residual: bool,
    clamp: bool,
    /// Packs the forward pass's weights beforehand, with a scale.
    packed: bool,
    /// Normalises and clamps a channels-last input as it is read.
    prologue: bool,
    /// The residual is in the target to begin with.
    in_place: bool,
}

const ALL_EXTRAS: Extras =
    Extras { bias: true, residual: true, clamp: true, packed: true, prologue: true, in_place: false };

/// A forward or backward-data pass, with its images as they are stored.
struct Pass {
    direction: Direction,
    source: Vec<f64>,
    scale: Option<Vec<f64>>,
    bias: Option<Vec<f64>>,
    residual: Option<Vec<f64>>,
    target: Vec<f64>,
}

struct Problem {
    method: Method,
    geometry: Geometry,
    clamp: Option<(f64, f64)>,
    /// The means, the scales and the betas.
    prologue: Option<[Vec<f64>; 3]>,
    in_place: bool,
    weights: Vec<f64>,
    passes: [Pass; 2],
    d_weights: Vec<f64>,
}

impl Problem {
    fn new(geometry: Geometry, extras: Extras) -> Self {
        let Geometry { batch, channels, filters, height, width, .. } = geometry;
        let x = sixteenths(batch * channels * height.input * width.input, 1);
        let dy = sixteenths(batch * filters * height.output * width.output, 2);
        let weights = sixteenths(filters * geometry.filter().depth(), 3);
        let [mut dx, mut y, mut d_weights] = [&x, &dy, &weights].map(|like| vec![0.0; like.len()]);
        // Whole scales keep the normalised values sixteenths.
        let scales = sixteenths(channels, 8).iter().map(|scale| (2.0 * scale).round()).collect();
        let prologue = Some([sixteenths(channels, 7), scales, sixteenths(channels, 9)])
            .filter(|_| extras.prologue && geometry.input_layout == Layout::ChannelsLast);
        let read = |at: usize| {
            let Some([mean, scale, beta]) = &prologue else { return x[at] };
            ((x[at] - mean[at % channels]) * scale[at % channels] + beta[at % channels]).clamp(CLAMP.0, CLAMP.1)
        };
        let seen: Vec<_> = (0..x.len()).map(read).collect();
        for_products(&geometry, |input, weight, output| {
            y[output] += seen[input] * weights[weight];
            dx[input] += dy[output] * weights[weight];
            d_weights[weight] += seen[input] * dy[output];
        });

        let clamp = extras.clamp.then_some(CLAMP);
        let passes =
            [(Direction::Forward, x, y), (Direction::Backward, dy, dx)].map(|(direction, source, mut target)| {
                let ((from, to), forward) = (geometry.ends(direction), direction == Direction::Forward);
                let scale = (extras.packed && forward).then(|| sixteenths(filters, 4));
                let bias = extras.bias.then(|| sixteenths(to.channels, 5));
                let residual =
                    (extras.residual && to.layout == Layout::ChannelsLast && !geometry.filter().is_depthwise())
                        .then(|| sixteenths(target.len(), 6));
                for (at, sum) in target.iter_mut().enumerate() {
                    let or = |values: &Option<Vec<f64>>, none| values.as_ref().map_or(none, |all| all[at % all.len()]);
                    *sum = *sum * or(&scale, 1.0) + or(&bias, 0.0) + or(&residual, 0.0);
                    *sum = clamp.map_or(*sum, |(low, high)| f64::clamp(*sum, low, high));
                }
                let source = stored(from.layout, (batch, from.channels), &source);
                Pass {
                    direction,
                    source,
                    scale,
                    bias,
                    residual,
                    target: stored(to.layout, (batch, to.channels), &target),
                }
            });
        Self {
            method: Method::Direct,
            geometry,
            clamp,
            prologue,
            in_place: extras.in_place,
            weights,
            passes,
            d_weights,
        }
    }

    /// Direct sums of sixteenths are exact. Winograd's transforms round, in proportion to the largest sums.
    fn compare<T: mxrs_base::number::Float>(&self, what: impl std::fmt::Debug, actual: &[T], expected: &[f64]) {
        if self.method.is_direct() {
            return assert_exact(what, actual, expected);
        }
        let terms = self.geometry.filter().taps() * self.geometry.channels.max(self.geometry.filters);
        let size = expected.iter().fold((terms as f64).sqrt(), |size, value| size.max(value.abs()));
        let worst = actual.iter().zip(expected).map(|(a, e)| (a.as_f64() - e).abs()).max_by(f64::total_cmp);
        assert!(worst.is_some_and(|worst| worst <= 64.0 * T::epsilon().as_f64() * size), "{what:?}: off by {worst:?}");
    }
}

impl Check for Problem {
    fn check<S: Simd>(&self, s: S, context: Context) {
        let is_f32 = size_of::<S::T>() == 4;
        if self.method == Method::Direct || is_f32 {
            self.check_by(self.method, s, context);
        }
        // Sixteenths, and the products of two, are exact in bfloat16 too.
        if self.method == Method::Direct && is_f32 && !self.geometry.filter().is_depthwise() {
            self.check_by(Method::Paired, s, context);
        }
    }
}

impl Problem {
    fn check_by<S: Simd>(&self, method: Method, s: S, context: Context) {
        let (geometry, filter, weights) = (&self.geometry, self.geometry.filter(), narrowed::<S::T>(&self.weights));
        let constants = self.prologue.as_ref().map(|all| all.each_ref().map(|values| narrowed::<S::T>(values)));
        let prologue = constants.as_ref().map(|all| Normalised {
            constants: all.each_ref().map(|values| &values[..]),
            clamp: Clamp::between(CLAMP.0, CLAMP.1).map(S::T::from_f64),
        });
        let clamp = self.clamp.map(|(low, high)| Clamp::between(low, high).map(S::T::from_f64));
        let sources = self.passes.each_ref().map(|pass| narrowed::<S::T>(&pass.source));
        for (pass, source) in self.passes.iter().zip(&sources) {
            let [scale, bias, residual] =
                [&pass.scale, &pass.bias, &pass.residual].map(|values| values.as_deref().map(narrowed::<S::T>));
            let packed = scale.map(|scale| {
                let mut packed = vec![S::T::nan(); method.packed_filter(&filter).packed_len::<S>(pass.direction)];
                pack(s, context, (&filter, method), (&weights, Some(&scale)), &mut packed).unwrap();
                packed
            });
            let (held, residual) = if self.in_place { (residual, None) } else { (None, residual) };
            let operands = Operands {
                source: Source { values: source, prologue: prologue.filter(|_| pass.direction == Direction::Forward) },
                weights: packed.as_deref().map_or(Weights::Plain(&weights), Weights::Packed),
                bias: bias.as_deref(),
                epilogue: BoundEpilogue {
                    residual: residual.as_deref(),
                    in_place: held.is_some(),
                    clamp,
                    gating: None,
                },
            };
            let target = written_by(context, pass.target.len(), |target| {
                held.iter().for_each(|held| target.copy_from_slice(held));
                convolve(s, context, geometry, (pass.direction, method), operands, target).unwrap();
            });
            self.compare((method, pass.direction, geometry), &target, &pass.target);
        }
        let d_weights = written_by(context, weights.len(), |d_weights| {
            weight_gradient(
                s,
                context,
                (geometry, method),
                (Source { values: &sources[0], prologue }, &sources[1]),
                d_weights,
            )
            .unwrap();
        });
        self.compare((method, "weight gradient", geometry), &d_weights, &self.d_weights);
    }
}

fn check_each_layout(batch: usize, sizes: [usize; 3], axes: [Axis; 2]) {
    for (input, output) in LAYOUTS.into_iter().flat_map(|input| LAYOUTS.map(|output| (input, output))) {
        let extras = if input == output { Extras::default() } else { ALL_EXTRAS };
        check_everywhere(Problem::new(geometry(batch, sizes, axes, [input, output]), extras));
    }
}

fn any_axis() -> impl Strategy<Value = Axis> {
    let (strides, pads) = (select(&[1, 1, 1, 2, 2, 3, 5, 11][..]), select(&[0, 0, 0, 1, 1, 2, 5][..]));
    (1..10usize, 1..5usize, strides, pads, select(&[1, 1, 2, 3][..]))
        .prop_map(|(input, kernel, stride, pad, dilate)| axis(input, kernel, stride, pad, dilate))
}

fn any_extras() -> impl Strategy<Value = Extras> {
    any::<[bool; 6]>().prop_map(|[bias, residual, clamp, packed, prologue, in_place]| Extras {
        bias,
        residual,
        clamp,
        packed,
        prologue,
        in_place,
    })
}

fn any_ends() -> impl Strategy<Value = [Layout; 2]> {
    [select(&LAYOUTS[..]), select(&LAYOUTS[..])]
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn any_window_matches_the_reference(
        batch in 1..4usize, sizes in [1..4usize, 1..6, 1..6], axes in [any_axis(), any_axis()], ends in any_ends(),
        extras in any_extras(),
    ) {
        check_everywhere(Problem::new(geometry(batch, sizes, axes, ends), extras));
    }

    #[test]
    fn a_filter_as_wide_as_its_input_matches_the_reference(
        (kernel, stride, pad, dilate) in (2..12usize, 1..4usize, 0..3usize, 1..3usize), spare in 0..3usize,
        down in prop_oneof![any_axis(), Just(axis(0, 4, 1, 0, 1))], ends in any_ends(), extras in any_extras(),
    ) {
        let narrowest = axis(1, kernel, stride, pad, dilate);
        let across = axis(narrowest.input + spare % stride, kernel, stride, pad, dilate);
        check_everywhere(Problem::new(geometry(2, [1, 3, 5], [down, across], ends), extras));
    }

    #[test]
    fn any_channel_count_matches_the_reference(
        groups in 1..3usize, [reads, writes] in [select(AWKWARD), select(AWKWARD)], across in any_axis(),
        rows in 1..4usize, ends in any_ends(), extras in any_extras(),
    ) {
        let axes = [axis(rows, 2, 1, 0, 1), across];
        check_everywhere(Problem::new(geometry(1, [groups, reads, writes], axes, ends), extras));
    }

    #[test]
    fn depthwise_matches_the_reference(
        batch in 1..3usize, channels in select(&AWKWARD[1..]), axes in [any_axis(), any_axis()], ends in any_ends(),
        extras in any_extras(),
    ) {
        check_everywhere(Problem::new(geometry(batch, [channels, 1, 1], axes, ends), extras));
    }

    #[test]
    fn narrow_depthwise_windows_match_the_reference(
        channels in select(&[16, 19, 32, 41][..]), width in 1..30usize, kernel in select(&[3, 3, 5, 7][..]),
        stride in 1..3usize, less_pad in select(&[0, 0, 1][..]), down in prop_oneof![any_axis(), Just(axis(5, 3, 2, 1, 1))],
        extras in any_extras(),
    ) {
        let axes = [down, axis(width, kernel, stride, kernel / 2 - less_pad, 1)];
        check_everywhere(Problem::new(geometry(2, [channels, 1, 1], axes, [Layout::ChannelsLast; 2]), extras));
    }

    #[test]
    fn square_depthwise_windows_match_the_reference(
        batch in 1..4usize, channels in select(&[16, 19, 41][..]), sides in [1..12usize, 1..12], stride in 1..3usize,
        pad_above in 0..3usize, extras in any_extras(),
    ) {
        let axes = [axis(sides[0], 3, stride, pad_above, 1), axis(sides[1], 3, stride, 1, 1)];
        check_everywhere(Problem::new(geometry(batch, [channels, 1, 1], axes, [Layout::ChannelsLast; 2]), extras));
    }

    #[test]
    fn depthwise_channels_that_threads_share_match_the_reference(
        channels in 128..200usize, sides in [1..6usize, 3..9], stride in 1..3usize, dilate in 1..3usize,
        extras in any_extras(),
    ) {
        let axes = sides.map(|side| axis(side, 3, stride, dilate, dilate));
        check_everywhere(Problem::new(geometry(1, [channels, 1, 1], axes, [Layout::ChannelsLast; 2]), extras));
    }

    #[test]
    fn winograd_matches_the_reference(
        batch in 1..4usize, [reads, writes] in [select(AWKWARD), select(AWKWARD)], sides in [1..12usize, 1..12],
        pads in [0..4usize, 0..4], tile in select(&Tile::ALL[..]), when in select(&WHEN[..]), ends in any_ends(),
        extras in any_extras(), dilates in [select(&[1, 1, 2, 3][..]), select(&[1, 1, 2, 4][..])],
    ) {
        let axes = [0, 1].map(|at| axis(sides[at], [tile.down, tile.across][at].taps, 1, pads[at], dilates[at]));
        let problem = Problem::new(geometry(batch, [1, reads, writes], axes, ends), extras);
        check_everywhere(Problem { method: Method::Winograd(tile, when), ..problem });
    }

    #[test]
    fn widely_dilated_filters_match_the_reference(
        batch in 1..3usize, [reads, writes] in [select(&AWKWARD[1..]), select(AWKWARD)], sides in [1..10usize, 1..10],
        dilates in [2..12usize, 1..12], kernel in select(&[1, 3, 3, 5][..]), extras in any_extras(),
    ) {
        let axes = [(3, 0), (kernel, 1)].map(|(taps, at)| axis(sides[at], taps, 1, taps / 2 * dilates[at], dilates[at]));
        let problem = Problem::new(geometry(batch, [1, reads, writes], axes, [Layout::ChannelsLast; 2]), extras);
        check_everywhere(Problem { method: Method::Direct, ..problem });
    }

    #[test]
    fn dense_layers_match_the_reference(
        rows in prop_oneof![1..5usize, 5..10usize, 10..30usize],
        [reads, writes] in [select(AWKWARD), select(AWKWARD)],
        extras in any_extras(),
    ) {
        check_everywhere(Problem::new(Geometry::dense(rows, reads, writes), extras));
    }
}

#[test]
fn sums_longer_than_one_block_of_weights() {
    check_each_layout(1, [1, 125, 3], [axis(3, 3, 1, 1, 1); 2]);
    check_each_layout(1, [1, 3, 125], [axis(3, 3, 1, 1, 1); 2]);
    check_everywhere(Problem::new(Geometry::dense(3, 4200, 5), ALL_EXTRAS));
    check_everywhere(Problem::new(Geometry::dense(3, 4200, 5), Extras { in_place: true, ..ALL_EXTRAS }));
    check_everywhere(Problem::new(Geometry::dense(3, 5, 4200), ALL_EXTRAS));
}

#[test]
fn tall_images_in_several_bands_and_shares() {
    check_each_layout(2, [1, 3, 5], [axis(41, 3, 1, 1, 1), axis(19, 3, 1, 1, 1)]);
    check_each_layout(1, [2, 2, 3], [axis(61, 3, 2, 0, 2), axis(45, 2, 2, 0, 1)]);
    check_each_layout(3, [9, 1, 1], [axis(41, 3, 2, 1, 1), axis(33, 3, 1, 1, 1)]);
}

#[test]
fn winograd_in_several_blocks_of_tiles_and_of_weights() {
    for (batch, sizes, side) in [(2, [1, 5, 18], 27), (1, [1, 70, 131], 3)] {
        for (tile, when) in Tile::ALL.into_iter().flat_map(|tile| WHEN.map(|when| (tile, when))) {
            let axes = [tile.down, tile.across].map(|along| axis(side, along.taps, 1, along.taps / 2, 1));
            let problem = Problem::new(geometry(batch, sizes, axes, [Layout::ChannelsLast; 2]), ALL_EXTRAS);
            check_everywhere(Problem { method: Method::Winograd(tile, when), ..problem });
        }
    }
}

#[test]
fn small_images_share_bands() {
    check_each_layout(47, [1, 3, 5], [axis(4, 3, 1, 1, 1), axis(5, 3, 2, 1, 1)]);
}

#[test]
fn rows_wider_than_a_band() {
    check_each_layout(1, [1, 2, 3], [axis(2, 1, 1, 0, 1), axis(1100, 3, 1, 1, 1)]);
}

#[test]
fn pointwise_filters_with_groups() {
    check_each_layout(3, [2, 5, 9], [Axis::pointwise(13), Axis::pointwise(11)]);
}

#[test]
fn weight_gradients_in_several_blocks() {
    let (first, last) = ([Layout::ChannelsFirst; 2], [Layout::ChannelsLast; 2]);
    let window = [axis(1, 3, 1, 1, 1), axis(2, 3, 1, 1, 1)];
    check_everywhere(Problem::new(geometry(1, [1, 130, 131], window, first), Extras::default()));
    check_everywhere(Problem::new(geometry(1, [2, 260, 3], [Axis::pointwise(17); 2], last), Extras::default()));
    check_everywhere(Problem::new(Geometry::dense(2, 260, 270), Extras::default()));
}

#[test]
fn dense_gradients_in_several_bands_blocks_and_shares() {
    for (rows, channels, filters) in [(41, 64, 1500), (23, 301, 7), (400, 79, 11), (1, 64, 1)] {
        for extras in [Extras::default(), ALL_EXTRAS] {
            check_everywhere(Problem::new(Geometry::dense(rows, channels, filters), extras));
        }
    }
}

struct Denormals(Geometry);

impl Check for Denormals {
    fn check<S: Simd>(&self, s: S, context: Context) {
        let (geometry, filter, least) = (&self.0, self.0.filter(), S::T::min_positive_value());
        let (len, half) = (filter.filters * filter.depth(), S::T::from_f64(0.5));
        let denormals: Vec<_> = (0..len).map(|at| if at % 3 == 0 { -least } else { least } * half).collect();
        for direction in [Direction::Forward, Direction::Backward] {
            let (from, to) = geometry.ends(direction);
            let source = &vec![S::T::from_f64(1e30); from.height * from.width * from.channels];
            let source = Source::plain(source);
            let operands = Operands {
                source,
                weights: Weights::Plain(&denormals),
                bias: None,
                epilogue: BoundEpilogue::default(),
            };
            let target = written_by(context, to.height * to.width * to.channels, |target| {
                convolve(s, context, geometry, (direction, Method::Direct), operands, target).unwrap();
            });
            assert_exact(direction, &target, &vec![0.0; target.len()]);
        }

        let mut packed = vec![S::T::nan(); filter.packed_len::<S>(Direction::Forward)];
        filter.pack(s, Adjacent::Channels, &vec![least; len], None, &mut packed);
        assert_eq!(packed.iter().filter(|&&weight| weight == least).count(), len);
        filter.pack(s, Adjacent::Channels, &vec![least; len], Some(&vec![half; filter.filters]), &mut packed);
        assert_exact("scaled into denormals", &packed, &vec![0.0; packed.len()]);
    }
}

#[test]
fn denormal_weights_are_zeroed() {
    for (sizes, kernel) in [([1, 19, 21], 1), ([1, 19, 900], 1), ([1, 19, 21], 3), ([19, 1, 1], 3)] {
        check_everywhere(Denormals(geometry(1, sizes, [axis(3, kernel, 1, 0, 1); 2], LAYOUTS)));
    }
}
