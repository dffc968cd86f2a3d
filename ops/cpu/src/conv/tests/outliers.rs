//! A value that dwarfs its neighbours changes only the results whose window holds it.

use super::*;
use crate::conv::geometry::Traversal;

const OUTLIERS: &[f64] = &[f64::NAN, f64::INFINITY, f64::NEG_INFINITY, f32::MIN as f64, 1e20, 1e8, -9999.0];

/// Compares Winograd's method with the direct one, on images in which some pixels hold `value`.
#[derive(Debug)]
struct Outliers {
    geometry: Geometry,
    method: Method,
    value: f64,
    /// Counted through the batch, and round again.
    pixels: Vec<usize>,
    /// Whether every channel of those pixels holds it, or only the last.
    in_all_channels: bool,
    /// The size of the other values.
    usual: f64,
    in_place: bool,
}

impl Outliers {
    fn images<T: Number>(&self, direction: Direction) -> Vec<T> {
        let from = self.geometry.ends(direction).0;
        let count = self.geometry.batch * from.height * from.width;
        let mut values: Vec<_> = noise(count * from.channels, 1).iter().map(|value| value * self.usual).collect();
        for pixel in &self.pixels {
            let first = if self.in_all_channels { 0 } else { from.channels - 1 };
            values[pixel % count * from.channels..][first..from.channels].fill(self.value);
        }
        narrowed(&values)
    }

    /// `clean` is whether each result is free of the outliers. The others may round as sums of those do.
    fn compare<T: mxrs_base::number::Float>(&self, [actual, expected]: [Vec<T>; 2], clean: impl Fn(usize) -> bool) {
        for (at, (actual, expected)) in actual.iter().zip(expected).map(|(a, e)| (a.as_f64(), e.as_f64())).enumerate() {
            let tolerance = 1e-4 * if clean(at) { self.usual.max(expected.abs()) } else { self.value.abs() };
            let is_close = expected.is_finite() && (actual - expected).abs() <= tolerance;
            // Sums of the largest numbers overflow or not by the order of their terms.
            let both_overflow = !clean(at) && self.value.abs() == f64::from(f32::MAX);
            let is_same = actual == expected || actual.is_nan() && expected.is_nan();
            assert!(is_close || is_same || both_overflow, "element {at} is {actual}, not {expected}: {self:?}");
        }
    }
}

impl Check for Outliers {
    fn check<S: Simd>(&self, s: S, context: Context) {
        if size_of::<S::T>() != 4 {
            return;
        }
        let (geometry, filter) = (&self.geometry, self.geometry.filter());
        let weights: Vec<_> =
            noise(filter.filters * filter.depth(), 2).iter().map(|it| it.signum() / 8.0 + it / 8.0).collect();
        let weights = narrowed::<S::T>(&weights);
        let holds_outlier = |values: &[S::T], at: usize| values[at].as_f64().abs() > 100.0 || values[at].is_nan();
        let mut reached = Vec::new();
        for direction in [Direction::Backward, Direction::Forward] {
            let (source, to) = (self.images::<S::T>(direction), geometry.ends(direction).1);
            let scaled =
                |len, seed| narrowed::<S::T>(&noise(len, seed).iter().map(|it| it * self.usual).collect::<Vec<_>>());
            let (bias, residual) =
                (scaled(to.channels, 3), scaled(geometry.batch * to.height * to.width * to.channels, 4));
            reached = vec![false; residual.len()];
            for_products(geometry, |input, _, output| {
                let (from, to) = if direction == Direction::Forward { (input, output) } else { (output, input) };
                reached[to] |= holds_outlier(&source, from);
            });
            let results = [self.method, Method::Direct].map(|method| {
                let epilogue = BoundEpilogue {
                    gating: None,
                    residual: (!self.in_place).then_some(&residual[..]),
                    in_place: self.in_place,
                    clamp: None,
                };
                let operands = Operands {
                    source: Source::plain(&source),
                    weights: Weights::Plain(&weights),
                    bias: Some(&bias),
                    epilogue,
                };
                let mut target = residual.clone();
                convolve(s, context, geometry, (direction, method), operands, &mut target).unwrap();
                target
            });
            self.compare(results, |at| !reached[at]);
        }

        // A loss that leaves out the missing data sends no gradient to the outputs that read it.
        if self.value.is_finite() && self.value.abs() >= 1e8 {
            let masked =
                noise(reached.len(), 5).into_iter().zip(&reached).map(|(it, &hit)| if hit { 0.0 } else { it / 8.0 });
            let (x, dy) = (self.images::<S::T>(Direction::Forward), narrowed(&masked.collect::<Vec<_>>()));
            let results = [self.method, Method::Direct].map(|method| {
                let mut dw = vec![S::T::nan(); weights.len()];
                weight_gradient(s, context, (geometry, method), (Source::plain(&x), &dy), &mut dw).unwrap();
                dw
            });
            self.compare(results, |_| true);
        }
    }
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn only_the_windows_that_hold_one_change(
        dilate in proptest::sample::select(&[1, 1, 2, 3][..]),
        tile in select(&Tile::ALL[..]), when in select(&WHEN[..]), batch in 1..3usize, sides in [3..15usize, 3..15],
        [reads, writes] in [select(&[16, 19, 40][..]), select(&[16, 21, 70][..])], pad in 0..3usize,
        value in select(OUTLIERS), pixels in prop::collection::vec(0..400usize, 1..6), run in select(&[1, 1, 3, 30][..]),
        [in_all_channels, in_place] in any::<[bool; 2]>(), usual in select(&[1.0, 1.0, 1e-6, 0.0][..]),
    ) {
        // Beside zeros, a value counts as an outlier when it would be one among ones.
        prop_assume!(usual > 0.0 || value != -9999.0);
        let axes = [0, 1].map(|index| axis(sides[index], [tile.down, tile.across][index].taps, 1, pad, dilate));
        let geometry = geometry(batch, [1, reads, writes], axes, [Layout::ChannelsLast; 2]);
        let (method, pixels) = (Method::Winograd(tile, when), pixels.iter().flat_map(|&at| at..at + run).collect());
        check_everywhere(Outliers { geometry, method, value, pixels, in_all_channels, usual, in_place });
    }
}

#[test]
fn an_image_that_is_mostly_missing_is_redone_in_several_batches() {
    let geometry = geometry(1, [1, 16, 16], [axis(40, 3, 1, 1, 1); 2], [Layout::ChannelsLast; 2]);
    let (method, pixels) = (Method::Winograd(Tile::ALL[0], Transform::Beforehand), (0..1300).collect());
    let (in_all_channels, in_place) = (true, false);
    check_everywhere(Outliers { geometry, method, value: f64::NAN, pixels, in_all_channels, usual: 1.0, in_place });
}
