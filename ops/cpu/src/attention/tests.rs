use mxrs_base::number::Number;
use proptest::prelude::*;

use super::*;
use crate::testing::{Check, check_everywhere, narrowed, noise, seeded, written_by};

/// Heads that lie side by side in each position, as a dense layer gives them. The mask hides some keys.
struct Heads {
    heads: usize,
    queries: usize,
    keys: usize,
    depth: usize,
    /// Whether the keys are stored with a row for each of their elements.
    has_turned_keys: bool,
}

impl Check for Heads {
    fn check<S: Simd>(&self, s: S, context: Context) {
        let Self { heads, queries, keys, depth, has_turned_keys } = *self;
        let (q, k, v) =
            (noise(queries * heads * depth, 1), noise(keys * heads * depth, 2), noise(keys * heads * depth, 3));
        let mask = Vec::from_iter((0..keys).map(|key| if key % 3 == 1 { f64::NEG_INFINITY } else { 0.0 }));
        let by_head = |positions: usize| Selection::whole(&[positions, heads, depth]).permuted(&[1, 0, 2]);
        let columns =
            if has_turned_keys { Selection::whole(&[heads, depth, keys]) } else { by_head(keys).permuted(&[0, 2, 1]) };
        let attention = Attention {
            queries: Matrices::new(by_head(queries), (queries, depth)).unwrap(),
            keys: Matrices::new(columns.clone(), (depth, keys)).unwrap(),
            values: Matrices::new(by_head(keys), (keys, depth)).unwrap(),
            results: Matrices::new(by_head(queries), (queries, depth)).unwrap(),
            scales: [0.5, 2.0],
            before: vec![Adjustment::Add(Mask { input: 0, rows: Vec::new() })],
            temperature: 0.75,
            after: vec![Adjustment::Affine { scale: 0.25, shift: 0.0 }],
        };
        let inputs = [&q, &k, &v, &mask].map(|values| narrowed::<S::T>(values));
        let actual = written_by(context, q.len(), |y| {
            attention.compute(s, context, [&inputs[0], &inputs[1], &inputs[2]], &[&inputs[3]], y).unwrap()
        });
        for (row, actual) in actual.chunks(depth).enumerate() {
            let head = row % heads;
            let place = |at: [usize; 3]| at.iter().zip(&columns.axes).map(|(at, it)| at * it.1 as usize).sum::<usize>();
            let score = |key: usize| (0..depth).map(|at| q[row * depth + at] * k[place([head, at, key])]).sum::<f64>();
            let powers = Vec::from_iter((0..keys).map(|key| ((0.5 * score(key) + mask[key]) / 0.75).exp()));
            for (at, actual) in actual.iter().enumerate() {
                let mixed: f64 = (0..keys).map(|key| powers[key] * v[(key * heads + head) * depth + at]).sum();
                let expected = 0.5 * mixed / powers.iter().sum::<f64>();
                assert!((actual.as_f64() - expected).abs() < 16.0 * S::T::epsilon().as_f64(), "{row}: {expected}");
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn attention_equals_its_formula(
        heads in 1..4usize, queries in 1..60usize, keys in 1..140usize, depth in 1..40usize, has_turned_keys: bool,
    ) {
        check_everywhere(Heads { heads, queries, keys, depth, has_turned_keys });
    }
}
