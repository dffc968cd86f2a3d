//! Products in bfloat16 of values that it does not hold, beside sums in f64 of the `half` crate's roundings.

use mxrs_storage::bf16;

use super::*;

/// Values that round in each special way, and none so small that an instruction would take it for zero.
const EXTREMES: [f32; 10] =
    [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, f32::MAX, -3.38e38, 1e-30, -0.0, 1.003_906_3, 1.011_718_8, 255.9];

struct Rounded {
    geometry: Geometry,
    /// The input, the weights and the output's gradient.
    given: [Vec<f32>; 3],
    /// For each element of the gradients of those, or of the output: the sum, and that of its terms' sizes.
    expected: [Vec<(f64, f64)>; 3],
}

impl Rounded {
    fn new(geometry: Geometry, extreme: Option<(usize, usize, f32)>) -> Self {
        let Geometry { batch, channels, filters, height, width, .. } = geometry;
        let (inputs, outputs) = (height.input * width.input * channels, height.output * width.output * filters);
        let lengths = [batch * inputs, filters * geometry.filter().depth(), batch * outputs];
        let mut given = [0, 1, 2].map(|at| narrowed::<f32>(&noise(lengths[at], at as u64)));
        extreme.into_iter().for_each(|(array, at, value)| given[array][at % lengths[array]] = value);
        let mut expected = lengths.map(|len| vec![(0.0, 0.0); len]);
        for_products(&geometry, |input, weight, output| {
            let places = [input, weight, output];
            let [x, w, dy] = [0, 1, 2].map(|at| bf16::from_f32(given[at][places[at]]).to_f64());
            for (at, term) in [w * dy, x * dy, x * w].into_iter().enumerate() {
                let (sum, size) = &mut expected[at][places[at]];
                (*sum, *size) = (*sum + term, *size + term.abs());
            }
        });
        Self { geometry, given, expected }
    }
}

impl Check for Rounded {
    fn check<S: Simd>(&self, s: S, context: Context) {
        if size_of::<S::T>() != 4 {
            return;
        }
        let [x, weights, dy] = self.given.each_ref().map(|values| bytemuck::cast_slice::<f32, S::T>(values));
        let pass = |direction: Direction, source: &[S::T], len: usize| {
            let (source, weights) = (Source::plain(source), Weights::Plain(weights));
            let operands = Operands { source, weights, bias: None, epilogue: BoundEpilogue::default() };
            let method = (direction, Method::Paired);
            written_by(context, len, |target| convolve(s, context, &self.geometry, method, operands, target).unwrap())
        };
        let d_weights = written_by(context, weights.len(), |target| {
            weight_gradient(s, context, (&self.geometry, Method::Paired), (Source::plain(x), dy), target).unwrap();
        });
        let results = [pass(Direction::Backward, dy, x.len()), d_weights, pass(Direction::Forward, x, dy.len())];
        for (array, (actual, expected)) in results.iter().zip(&self.expected).enumerate() {
            for (at, (actual, &(sum, size))) in actual.iter().map(|it| it.as_f64()).zip(expected).enumerate() {
                let is_close = (actual - sum).abs() <= 8.0 * f64::from(f32::EPSILON) * size && sum.is_finite();
                let is_right = is_close || actual == sum || actual.is_nan() && sum.is_nan();
                assert!(is_right, "element {at} of result {array} is {actual}, not {sum}");
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn factors_round_to_the_nearest_and_an_extreme_one_reaches_only_its_own_sums(
        batch in 1..4usize, sizes in [select(&[1, 2][..]), select(&AWKWARD[1..14]), select(&AWKWARD[..14])],
        sides in [1..6usize, 1..4], extreme in proptest::option::of((0..3usize, 0..9999usize, select(&EXTREMES[..]))),
        kernel in 1..3usize,
    ) {
        // Padding counts as zeros, so windows that are cut off, in either direction, would spread an infinity.
        let spreads = extreme.is_some_and(|(array, _, value)| array == 1 && !bf16::from_f32(value).is_finite());
        let axes = sides.map(|side| axis(side, if spreads { 1 } else { kernel }, 1, 0, 1));
        check_everywhere(Rounded::new(geometry(batch, sizes, axes, [Layout::ChannelsLast; 2]), extreme));
    }
}
