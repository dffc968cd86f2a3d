use mxrs_base::geometry::Selection;
use mxrs_storage::Context;
use proptest::prelude::*;

use super::*;
use crate::testing::{Check, assert_close, check_everywhere, narrowed, noise, seeded, written_by};

const SCALES: [f64; 2] = [0.5, 2.0];
const TEMPERATURE: f64 = 0.75;

/// Heads that lie side by side in each position, as a dense layer gives them. The mask hides some keys.
#[derive(Clone, Copy, Debug)]
struct Heads {
    heads: usize,
    queries: usize,
    keys: usize,
    depth: usize,
    /// Whether the keys are stored with a row for each of their elements.
    has_turned_keys: bool,
    has_lengths: bool,
    /// What multiplies the softmax, if anything does.
    after: Option<f32>,
    precision: Precision,
}

impl Heads {
    fn by_head(&self, positions: usize) -> Selection {
        Selection::whole(&[positions, self.heads, self.depth]).permuted(&[1, 0, 2])
    }

    fn key_columns(&self) -> Selection {
        match self.has_turned_keys {
            true => Selection::whole(&[self.heads, self.depth, self.keys]),
            false => self.by_head(self.keys).permuted(&[0, 2, 1]),
        }
    }

    fn attention(&self) -> Attention {
        let rows = |positions: usize| Matrices::new(self.by_head(positions), (positions, self.depth)).unwrap();
        Attention {
            queries: rows(self.queries),
            keys: Matrices::new(self.key_columns(), (self.depth, self.keys)).unwrap(),
            values: rows(self.keys),
            results: rows(self.queries),
            scales: SCALES,
            before: vec![Adjustment::Add(Mask { input: 0, rows: Vec::new() })],
            temperature: TEMPERATURE,
            after: Vec::from_iter(self.after.map(|scale| Adjustment::Affine { scale, shift: 0.0 })),
            precision: self.precision,
        }
    }

    /// By head and query. Some are zero, and some are past the last key.
    fn lengths(&self) -> Vec<usize> {
        let length = |row: usize| if self.has_lengths { row * 7 % (self.keys + 3) } else { self.keys };
        (0..self.heads * self.queries).map(length).collect()
    }

    /// The results, and the gradients of the queries, the keys and the values.
    fn reference(&self, [q, k, v, dy, mask]: &[Vec<f64>; 5]) -> [Vec<f64>; 4] {
        let Self { heads, queries, keys, depth, .. } = *self;
        let [mut y, mut dq, mut dk, mut dv] = [q, q, k, v].map(|like| vec![0.0; like.len()]);
        let (columns, gain) = (self.key_columns(), SCALES[1] * f64::from(self.after.unwrap_or(1.0)));
        for (row, length) in self.lengths().into_iter().enumerate() {
            let (head, keys, sharpness) = (row / queries, 0..length.min(keys), SCALES[0] / TEMPERATURE);
            let of = |position: usize, at: usize| (position * heads + head) * depth + at;
            let of_key = |key, at| [head, at, key].iter().zip(&columns.axes).map(|(at, it)| at * it.1 as usize).sum();
            let (own, of_key): (_, &dyn Fn(usize, usize) -> usize) = (|at| of(row % queries, at), &of_key);
            let score = |key| (0..depth).map(|at| q[own(at)] * k[of_key(key, at)]).sum::<f64>();
            let powers = Vec::from_iter(keys.clone().map(|key| (sharpness * score(key) + mask[key]).exp()));
            let total: f64 = powers.iter().sum();
            let slope = |key| gain * (0..depth).map(|at| dy[own(at)] * v[of(key, at)]).sum::<f64>();
            let mean: f64 = keys.clone().map(|key| powers[key] / total * slope(key)).sum();
            for key in keys {
                let weight = powers[key] / total;
                let of_score = sharpness * weight * (slope(key) - mean);
                for at in 0..depth {
                    y[own(at)] += gain * weight * v[of(key, at)];
                    dv[of(key, at)] += gain * weight * dy[own(at)];
                    dq[own(at)] += of_score * k[of_key(key, at)];
                    dk[of_key(key, at)] += of_score * q[own(at)];
                }
            }
        }
        [y, dq, dk, dv]
    }
}

impl Check for Heads {
    fn check<S: Simd>(&self, s: S, context: Context) {
        let drawn = |positions: usize, seed| noise(positions * self.heads * self.depth, seed);
        let mask = Vec::from_iter((0..self.keys).map(|key| if key % 3 == 1 { f64::NEG_INFINITY } else { 0.0 }));
        let exact = [drawn(self.queries, 1), drawn(self.keys, 2), drawn(self.keys, 3), drawn(self.queries, 4), mask];
        let ([q, k, v, dy, mask], lengths) = (exact.each_ref().map(|values| narrowed::<S::T>(values)), self.lengths());
        let lengths = self.has_lengths.then_some(&lengths[..]);
        let given = Given { factors: [&q, &k, &v].map(Vec::as_slice), masks: &[&mask], lengths };
        let (attention, [y, gradients @ ..]) = (self.attention(), self.reference(&exact));

        let is_rounded = self.precision == Precision::BF16 && size_of::<S::T>() == 4;
        let actual = written_by(context, y.len(), |y| attention.forward(s, context, given, y).unwrap());
        // bfloat16 has 16 bits fewer.
        assert_close("results", &actual, &y, if is_rounded { 4.0 * 65536.0 } else { 16.0 });
        if self.precision == Precision::F32 && !self.has_turned_keys {
            let actual = written_by(context, q.len() + 2 * k.len(), |all| {
                let (dq, others) = all.split_at_mut(q.len());
                let (dk, dv) = others.split_at_mut(k.len());
                attention.backward(s, context, (given, &dy), [dq, dk, dv]).unwrap();
            });
            assert_close("gradients", &actual, &gradients.concat(), 128.0);
        }
    }
}

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn attention_and_its_gradients_equal_their_formulas(
        heads in 1..4usize, queries in 1..60usize, keys in 1..140usize, depth in 1..80usize,
        has_turned_keys in prop::bool::weighted(0.3), has_lengths: bool, after in prop::option::of(Just(0.25)),
        precision in prop_oneof![2 => Just(Precision::F32), 1 => Just(Precision::BF16)],
    ) {
        check_everywhere(Heads { heads, queries, keys, depth, has_turned_keys, has_lengths, after, precision });
    }
}

#[test]
fn a_long_sequence_goes_a_few_queries_at_a_time() {
    let (has_turned_keys, has_lengths, after, precision) = (false, true, None, Precision::F32);
    check_everywhere(Heads {
        heads: 1,
        queries: 150,
        keys: 1100,
        depth: 3,
        has_turned_keys,
        has_lengths,
        after,
        precision,
    });
}
