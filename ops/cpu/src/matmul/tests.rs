//! Convolutions and dense layers test the micro-kernel on this machine's instruction sets. This has NEON's tiles too.

use proptest::collection::vec;
use proptest::prelude::*;

use super::*;
use crate::memory::Disjoint;
use crate::simd::LikeNeon;
use crate::testing::{assert_exact, narrowed, seeded, sixteenths};

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn neons_tiles_give_the_plain_sums(
        (height, columns, step) in (1..20usize, 1..=LikeNeon::PANEL, 1..3usize),
        runs in vec((0..9usize, prop_oneof![9 => 1..14usize, 1 => 1000..1100usize]), 1..4),
    ) {
        let runs: Vec<_> = runs.into_iter().map(|(a, len)| Run { a, len }).collect();
        let reads: Vec<_> = runs.iter().flat_map(|run| (0..run.len).map(|k| run.a + k * step)).collect();
        let (pitch, width) = (reads.iter().max().unwrap() + 1, columns.next_multiple_of(LikeNeon::LANES));
        let (a, b, bias) = (sixteenths(height * pitch, 1), sixteenths(reads.len() * width, 2), sixteenths(columns, 3));
        let sum = |at: usize| {
            let (row, column) = (at / columns, at % columns);
            let terms = reads.iter().enumerate().map(|(k, read)| a[row * pitch + read] * b[k * width + column]);
            bias[column] + terms.sum::<f64>()
        };
        let (mut c, bias) = (vec![f32::NAN; height * columns], narrowed(&bias));
        let product = Product {
            a: &narrowed(&a),
            rows: &Rows::evenly_spaced(height, Row { a: pitch, c: columns }),
            runs: &runs,
            step,
            b: &narrowed(&b),
            b_is_cached: false,
            columns,
            c: Disjoint::new(&mut c),
            start: Start::Bias(&bias),
            epilogue: BoundEpilogue::default(),
            upcoming: Default::default(),
            repeat: Repeat::ONCE,
        };
        // SAFETY: no other thread has C.
        unsafe { multiply(LikeNeon, &product) };
        assert_exact("the product", &c, &(0..c.len()).map(sum).collect::<Vec<_>>());
    }
}
