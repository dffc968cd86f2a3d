//! Every instruction set, on several numbers of threads, against sums in integers and in f64.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::LazyLock;

use mxrs_base::epilogue::Clamp;
use mxrs_base::geometry::{Axis, Divisor, Geometry, Layout};
use mxrs_engine::Engine;
use mxrs_storage::Context;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use crate::isa::Twin;
use crate::*;

/// Lengths on either side of every vector, panel and block.
const AWKWARD: &[usize] = &[1, 2, 3, 4, 5, 8, 9, 16, 17, 24, 31, 32, 47, 49, 64, 65, 70, 100, 130];
/// What no kernel may write over.
const UNTOUCHED: u8 = 77;

fn everywhere(check: impl Fn(&dyn Kernels)) {
    static ENGINES: LazyLock<[Engine; 2]> =
        LazyLock::new(|| [1, 3].map(|threads| Engine::builder().threads(threads).build().unwrap()));
    let twins: [(_, &dyn Kernels); 3] =
        [("like avx512", &Twin::<16, 4, 0>), ("like avx-vnni", &Twin::<8, 2, 0>), ("like neon", &Twin::<4, 4, 128>)];
    for (index, (name, kernels)) in crate::kernels::available().chain(twins).enumerate() {
        for engine in ENGINES.iter().skip(name.starts_with("like").into()) {
            if let Err(panic) = engine.read([], || catch_unwind(AssertUnwindSafe(|| check(kernels)))).unwrap() {
                eprintln!("with {name} ({index}) on {} threads", engine.threads());
                resume_unwind(panic);
            }
        }
    }
}

/// Bytes of which half are at one end of their range.
fn bytes(len: usize, seed: u64) -> Vec<u8> {
    let mut state = seed.wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let next = |_| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        [0, 255, (state >> 40) as u8, (state >> 48) as u8][(state >> 62) as usize]
    };
    (0..len).map(next).collect()
}

fn floats(len: usize, seed: u64) -> Vec<f32> {
    bytes(len, seed).into_iter().map(|byte| (f32::from(byte) - 127.5) / 64.0).collect()
}

fn any_grid() -> impl Strategy<Value = Grid> {
    (0.005..0.05f32, prop_oneof![Just(0u8), Just(255), any::<u8>()])
        .prop_map(|(scale, zero)| Grid { scale, zero: zero.into() })
}

/// An ending and a target. Without a grid, the residual or the target is floats.
#[derive(Clone, Copy, Debug, Default)]
struct Finishing {
    gelu: bool,
    residual: Option<Option<Grid>>,
    clamps: bool,
    target: Option<Grid>,
}

fn any_finishing() -> impl Strategy<Value = Finishing> {
    let optional = || prop::option::of(any_grid());
    (prop::bool::weighted(0.2), prop::option::of(optional()), any::<bool>(), optional())
        .prop_map(|(gelu, residual, clamps, target)| Finishing { gelu, residual, clamps, target })
}

impl Finishing {
    /// `expected` has the values before the ending, and `None` for each place that must stay as it is.
    fn check(&self, expected: &[Option<f64>], tolerance: f64, kernel: impl Fn(Ending<'_>, Target<'_>)) {
        let (len, clamp) = (expected.len(), Clamp::between(-0.25f32, 3.0));
        let (added_levels, added_floats) = (bytes(len, 11), floats(len, 12));
        let added =
            |grid: Option<Grid>| grid.map_or(Values::Floats(&added_floats), |it| Values::Levels(&added_levels, it));
        let ending =
            Ending { gelu: self.gelu, residual: self.residual.map(added), clamp: self.clamps.then_some(clamp) };
        let (mut levels, mut values) = (vec![UNTOUCHED; len], vec![f32::from(UNTOUCHED); len]);
        kernel(ending, self.target.map_or(Target::Floats(&mut values), |grid| Target::Levels(&mut levels, grid)));
        for (at, expected) in expected.iter().enumerate() {
            let Some(mut x) = *expected else {
                assert_eq!((levels[at], values[at]), (UNTOUCHED, UNTOUCHED.into()), "element {at}");
                continue;
            };
            let tolerance = (tolerance + if self.gelu { 2e-4 } else { 0.0 }) * x.abs().max(1.0);
            x *= if self.gelu { 0.5 + 0.5 * libm::erf(x / 2f64.sqrt()) } else { 1.0 };
            x +=
                self.residual.map_or(0.0, |grid| grid.map_or(added_floats[at], |it| it.value(added_levels[at]))) as f64;
            x = if self.clamps { clamp.map(f64::from).apply(x) } else { x };
            let (actual, x, step) = match self.target {
                Some(grid) => {
                    (grid.value(levels[at]), x.clamp(grid.value(0).into(), grid.value(255).into()), grid.scale)
                }
                None => (values[at], x, 0.0),
            };
            assert!(
                (f64::from(actual) - x).abs() <= f64::from(step) / 2.0 + tolerance,
                "element {at} is {actual}, not {x}"
            );
        }
    }
}

/// An axis whose input is lengthened, if need be, until one window fits.
fn axis(input: usize, kernel: usize, stride: usize, pad: usize, dilate: usize) -> Axis {
    let extent = (kernel - 1) * dilate + 1;
    let input = input.max(extent.saturating_sub(2 * pad));
    Axis { input, output: (input + 2 * pad - extent) / stride + 1, kernel, stride, pad, dilate }
}

fn any_axis() -> impl Strategy<Value = Axis> {
    (1..12usize, select(&[1, 1, 2, 3, 3, 5][..]), 1..4usize, select(&[0, 0, 1, 4][..]), select(&[1, 1, 2][..]))
        .prop_map(|(input, kernel, stride, pad, dilate)| axis(input, kernel, stride, pad, dilate))
}

/// The taps of a window that are no padding, each with its input.
fn taps(axis: &Axis, output: usize) -> impl Iterator<Item = (usize, usize)> {
    let input = move |tap| (output * axis.stride).checked_add_signed(axis.offset(tap)).filter(|&at| at < axis.input);
    (0..axis.kernel).filter_map(move |tap| Some((tap, input(tap)?)))
}

struct Problem {
    geometry: Geometry,
    is_paired: bool,
    levels: Vec<u8>,
    grids: Vec<Grid>,
    weights: Vec<i8>,
}

impl Problem {
    /// With `parts` grids, each a little unlike the last.
    fn new(geometry: Geometry, is_paired: bool, grid: Grid, parts: usize) -> Self {
        let Geometry { batch, channels, filters, groups, height, width, gaps, .. } = geometry;
        let (taps, depth) = (height.kernel * width.kernel, height.kernel * width.kernel * channels / groups);
        let mut weights: Vec<_> = bytes(filters * depth, 2).into_iter().map(|it| (it ^ 0x80).cast_signed()).collect();
        for (given, filter) in floats(filters * depth, 3).chunks(depth).zip(weights.chunks_mut(depth)) {
            is_paired.then(|| quantize_filter(given, (taps, true), filter));
        }
        let levels = bytes(batch * height.input * width.input * (channels + gaps.0) - gaps.0, 1);
        let varied = |part| Grid {
            scale: grid.scale + (part % 3) as f32 / 99.0,
            zero: (grid.zero + 37.0 * part as f32) % 256.0,
        };
        Self { geometry, is_paired, levels, grids: (0..parts).map(varied).collect(), weights }
    }

    fn sum(&self, pixel: usize, filter: usize, zero: i64) -> i64 {
        let Geometry { channels, filters, groups, height, width, gaps, input_layout, .. } = self.geometry;
        let (line, reads, mut sum) = (pixel / width.output, channels / groups, 0);
        for (down, row) in taps(&height, line % height.output) {
            for (across, column) in taps(&width, pixel % width.output) {
                for read in 0..reads {
                    let (image, channel) = (line / height.output, filter / (filters / groups) * reads + read);
                    let at = match input_layout {
                        Layout::ChannelsFirst => {
                            ((image * channels + channel) * height.input + row) * width.input + column
                        }
                        Layout::ChannelsLast => {
                            ((image * height.input + row) * width.input + column) * (channels + gaps.0) + channel
                        }
                    };
                    let weight = self.weights[((filter * reads + read) * height.kernel + down) * width.kernel + across];
                    sum += (i64::from(self.levels[at]) - zero) * i64::from(weight);
                }
            }
        }
        sum
    }

    /// Without a `finishing` it checks the very sums, as floats hold them.
    fn check(mut self, finishing: Option<Finishing>) {
        let Geometry { batch, filters, height, width, gaps, .. } = self.geometry;
        let (filter, pixels) = (Filter::of(&self.geometry, self.is_paired), batch * height.output * width.output);
        let (mut scales, mut bias) = (vec![1.0; filters], vec![0.0; filters]);
        match finishing {
            Some(_) => (scales, bias) = (floats(filters, 4).iter().map(|it| it / 999.0).collect(), floats(filters, 5)),
            None => self.grids.iter_mut().for_each(|grid| grid.scale = 1.0),
        }
        let expected = |at: usize| {
            let (pixel, column) = (at / (filters + gaps.1), Some(at % (filters + gaps.1)).filter(|&it| it < filters)?);
            let grid = self.grids[pixel * self.grids.len() / pixels];
            let sum = self.sum(pixel, column, grid.zero as i64) as f32;
            Some(f64::from(sum) * f64::from(grid.scale) * f64::from(scales[column]) + f64::from(bias[column]))
        };
        let expected: Vec<_> = (0..pixels * (filters + gaps.1) - gaps.1).map(expected).collect();
        everywhere(|kernels| {
            let (mut weights, mut sums) = (vec![-1; kernels.packed_len(&filter)], vec![f32::NAN; filters]);
            kernels.pack(&filter, &self.weights, &mut weights, &mut sums).unwrap();
            let grids = if let [grid] = self.grids[..] { Grids::One(grid) } else { Grids::Many(&self.grids) };
            let source = Source { levels: &self.levels, grids };
            let packed = Packed { weights: &weights, sums: &sums, scales: &scales, bias: &bias };
            finishing.unwrap_or_default().check(&expected, finishing.map_or(0.0, |_| 2e-5), |ending, target| {
                let convolution = Convolution { geometry: &self.geometry, filter, source, packed, ending };
                kernels.convolve(Context::default(), &convolution, target).unwrap();
            });
        });
    }
}

fn on_images(batch: usize, [groups, reads, writes]: [usize; 3], axes: [Axis; 2], planar: bool, gap: usize) -> Geometry {
    Geometry {
        input_layout: if planar { Layout::ChannelsFirst } else { Layout::ChannelsLast },
        output_layout: Layout::ChannelsLast,
        gaps: (if planar { 0 } else { gap }, gap),
        ..Geometry::channels_first(batch, (groups * reads, groups * writes), groups, &axes)
    }
}

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 32, ..Config::default() })]

    #[test]
    fn any_window_gives_the_exact_sums(
        batch in 1..3usize, sizes in [select(&[1, 2][..]), select(&[1, 3, 4, 6, 8][..]), select(&AWKWARD[..15])],
        axes in [any_axis(), any_axis()], [planar, is_paired, by_image] in any::<[bool; 3]>(), gap in 0..6usize,
        grid in any_grid(),
    ) {
        Problem::new(on_images(batch, sizes, axes, planar, gap), is_paired, grid, if by_image { batch } else { 1 }).check(None);
    }

    #[test]
    fn a_depthwise_filter_matches_the_reference(
        channels in select(&AWKWARD[1..]), down in any_axis(), across in prop_oneof![any_axis(), (1..70usize, 1..3usize).prop_map(|(len, stride)| axis(len, 3, stride, 1, 1))],
        grid in any_grid(), parts in 1..3usize, finishing in prop::option::of(any_finishing()),
    ) {
        Problem::new(on_images(2, [channels, 1, 1], [down, across], false, 0), false, grid, parts).check(finishing);
    }

    #[test]
    fn a_dense_layer_matches_the_reference_with_any_ending(
        [rows, channels, filters] in [select(AWKWARD), select(AWKWARD), select(AWKWARD)],
        [is_paired, by_row] in any::<[bool; 2]>(), grid in any_grid(), finishing in any_finishing(),
    ) {
        Problem::new(Geometry::dense(rows, channels, filters), is_paired, grid, if by_row { rows } else { 1 }).check(Some(finishing));
    }

    #[test]
    fn conversions_match_the_reference(
        rows in select(&[1, 7, 300][..]), channels in select(AWKWARD), by_channel: bool,
        grid in prop::option::of(any_grid()), finishing in any_finishing(),
    ) {
        let (levels, values) = (bytes(rows * channels, 1), floats(rows * channels, 2));
        let affine: Vec<_> = floats(channels, 3).into_iter().zip(floats(channels, 4)).collect();
        let expected = |at: usize| {
            let (factor, addend) = if by_channel { affine[at % channels] } else { (1.0, 0.0) };
            Some(f64::from(grid.map_or(values[at], |grid| grid.value(levels[at]))) * f64::from(factor) + f64::from(addend))
        };
        let expected: Vec<_> = (0..levels.len()).map(expected).collect();
        let source = grid.map_or(Values::Floats(&values), |grid| Values::Levels(&levels, grid));
        everywhere(|kernels| finishing.check(&expected, 1e-5, |ending, target| {
            kernels.convert(source, by_channel.then_some(&affine), ending, target);
        }));
    }

    #[test]
    fn each_part_gets_the_grid_that_spans_it(
        parts in 1..5usize, len in select(AWKWARD), size in select(&[0.0, 1e-20, 1.0, 1e37f32][..]),
        spoiled in prop::option::of((any::<prop::sample::Index>(), select(&[f32::NAN, f32::INFINITY][..]))),
    ) {
        let mut x: Vec<_> = floats(parts * len, 1).iter().map(|it| (it + 1.0) * size).collect();
        spoiled.into_iter().for_each(|(at, value)| *at.get_mut(&mut x) = value);
        everywhere(|kernels| {
            let (mut levels, mut grids) = (vec![0; x.len()], vec![Grid::spanning(0.0, 0.0); parts]);
            kernels.quantize_parts(&x, &mut levels, &mut grids);
            for ((x, levels), grid) in x.chunks(len).zip(levels.chunks(len)).zip(grids) {
                let ends = [f32::min, f32::max].map(|end| f64::from(x.iter().copied().fold(0.0, end)));
                assert_eq!(grid.scale.is_nan(), !x.iter().all(|it| it.is_finite()));
                assert!(grid.scale.is_nan() || grid == Grid::spanning(ends[0], ends[1]));
                assert!(!x.iter().zip(levels).any(|(x, &level)| (grid.value(level) - x).abs() > 0.501 * grid.scale));
            }
        });
    }

    #[test]
    fn pooling_matches_the_reference(
        channels in select(AWKWARD), axes in [any_axis(), any_axis()], grid in any_grid(),
        divisor in select(&[Divisor::One, Divisor::Inside, Divisor::WithPadding][..]), target in prop::option::of(any_grid()),
    ) {
        let [height, width] = axes.map(|it| axis(it.input, it.kernel, it.stride, it.pad % it.kernel, 1));
        let (pooling, x) = (Pooling { batch: 2, channels, height, width }, bytes(2 * height.input * width.input * channels, 1));
        let window = |at: usize| {
            let (line, column) = (at / channels / width.output, at / channels % width.output);
            let rows = taps(&height, line % height.output).map(|(_, row)| line / height.output * height.input + row);
            let pixels = rows.flat_map(|row| taps(&width, column).map(move |(_, column)| row * width.input + column));
            let weight = divisor.weights::<f64>(&height)[line % height.output] * divisor.weights::<f64>(&width)[column];
            (Vec::from_iter(pixels.map(|pixel| x[pixel * channels + at % channels])), weight)
        };
        let windows: Vec<_> = (0..2 * height.output * width.output * channels).map(window).collect();
        let mean = |(levels, weight): &(Vec<u8>, f64)| Some(levels.iter().map(|&it| f64::from(grid.value(it))).sum::<f64>() * weight);
        let means: Vec<_> = windows.iter().map(mean).collect();
        everywhere(|kernels| {
            let mut most = vec![UNTOUCHED; windows.len()];
            kernels.max_pool(&pooling, &x, &mut most);
            assert!(most.iter().eq(windows.iter().filter_map(|(levels, _)| levels.iter().max())));
            let finishing = Finishing { target, ..Finishing::default() };
            finishing.check(&means, 1e-5, |_, target| kernels.average_pool(&pooling, divisor, (&x, grid), target));
        });
    }

    #[test]
    fn weights_are_rounded_to_half_a_step_and_paired(channels in 1..9usize, taps in 1..4usize, is_paired: bool, seed: u64) {
        let (weights, mut levels) = (floats(channels * taps, seed), vec![0; channels * taps]);
        let scale = quantize_filter(&weights, (taps, is_paired), &mut levels);
        prop_assert!(weights.iter().zip(&levels).all(|(it, &level)| (it - f32::from(level) * scale).abs() <= 0.501 * scale));
        let least = if is_paired { 63 } else { 127 };
        prop_assert!(levels.iter().any(|level| level.abs() >= least));
        let filter = Filter { channels, filters: 1, groups: 1, taps, is_paired };
        let kernels = kernels().unwrap();
        kernels.pack(&filter, &levels, &mut vec![0; kernels.packed_len(&filter)], &mut [0.0]).unwrap();
    }
}

#[test]
fn the_longest_sums_of_the_most_extreme_bytes_are_exact() {
    let depth = 65_792;
    assert!(Filter::of(&Geometry::dense(1, depth, 1), false).sums_fit());
    assert!(!Filter::of(&Geometry::dense(1, depth + 2, 1), false).sums_fit());
    for (level, zero) in [(255, 0.0), (0, 255.0)] {
        for (is_paired, filters) in
            [(false, [[127, 127], [-128, -128]]), (true, [[127, 1], [-64, -64]]), (true, [[1, 0], [-1, 0]])]
        {
            let weights = filters.iter().flat_map(|pair| pair.repeat(depth / 2)).collect();
            let (geometry, grids) = (Geometry::dense(1, depth, 2), vec![Grid { scale: 1.0, zero }]);
            Problem { geometry, is_paired, levels: vec![level; depth], grids, weights }.check(None);
        }
    }
}

#[test]
fn windows_that_outlast_a_short_sum_give_the_exact_sums() {
    for (channels, dilate) in [(100, 1), (200, 1), (130, 2)] {
        let geometry = on_images(1, [1, channels, 24], [axis(3, 3, 1, 1, dilate); 2], false, 0);
        Problem::new(geometry, dilate == 1, Grid { scale: 1.0, zero: 9.0 }, 1).check(None);
    }
}

#[test]
fn many_bands_give_the_exact_sums() {
    for sizes in [[1, 4, 3], [5, 1, 1]] {
        let geometry = on_images(3, sizes, [axis(45, 3, 1, 1, 1), axis(77, 3, 2, 1, 1)], false, 0);
        Problem::new(geometry, true, Grid { scale: 1.0, zero: 9.0 }, 3).check(None);
    }
}

#[test]
fn weights_that_are_not_paired_as_they_claim_are_refused() {
    let (filter, kernels) = (Filter::of(&Geometry::dense(1, 2, 1), true), kernels().unwrap());
    assert!(kernels.pack(&filter, &[65, 64], &mut vec![0; kernels.packed_len(&filter)], &mut [0.0]).is_err());
}
