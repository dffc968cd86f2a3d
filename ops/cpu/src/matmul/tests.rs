//! Convolutions and dense layers test the micro-kernel on this machine's instruction sets. This has NEON's tiles too.

use mxrs_base::epilogue::Clamp;
use mxrs_base::number::Number;
use mxrs_storage::Context;
use proptest::collection::vec;
use proptest::prelude::*;

use super::*;
use crate::memory::Disjoint;
use crate::simd::LikeNeon;
use crate::testing::{Check, assert_exact, check_everywhere, narrowed, noise, seeded, sixteenths};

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

/// Panels that two calls take several at a time, beside the same panels one by one.
struct SeveralPanels {
    size: [usize; 3],
    /// The share of the panels that the first call has.
    share: f64,
    has_bias: bool,
    has_epilogue: bool,
}

impl Check for SeveralPanels {
    fn check<S: Simd>(&self, s: S, _: Context) {
        let ([height, columns, depth], panels) = (self.size, Panels::of::<S>(self.size[1]));
        let lengths = [height * depth, depth * columns.next_multiple_of(S::LANES), columns, height * columns];
        let [a, b, bias, residual] = lengths.map(|len| narrowed::<S::T>(&noise(len, len as u64)));
        let clamp = Clamp { low: -1.0, high: 2.0, drops_nan: false }.map(S::T::from_f64);
        let epilogue =
            BoundEpilogue { residual: Some(&residual[..]), in_place: true, clamp: Some(clamp), gating: None };
        let [together, alone] = [true, false].map(|together| {
            let mut c = narrowed::<S::T>(&noise(height * columns, 1));
            let product = Product {
                a: &a,
                rows: &Rows::evenly_spaced(height, Row { a: depth, c: columns }),
                runs: &[Run { a: 0, len: depth }],
                step: 1,
                b: &b,
                b_is_cached: false,
                columns,
                c: Disjoint::new(&mut c),
                start: if self.has_bias { Start::Bias(&bias) } else { Start::Resume },
                epilogue: if self.has_epilogue { epilogue } else { BoundEpilogue::default() },
                upcoming: Default::default(),
                repeat: Repeat::ONCE,
            };
            let cut = (self.share * panels.count as f64) as usize;
            // SAFETY: no other thread has C.
            unsafe {
                if together {
                    multiply_panels(s, &product, &(0..cut), Home::Cache);
                    multiply_panels(s, &product, &(cut..panels.count), Home::Memory);
                } else {
                    (0..panels.count).for_each(|at| multiply(s, &product.columns_in(panels.columns(&(at..at + 1)))));
                }
            }
            c
        });
        assert_exact("the product", &together, &Vec::from_iter(alone.iter().map(|value| value.as_f64())));
    }
}

proptest! {
    #![proptest_config(seeded(192))]

    #[test]
    fn several_panels_at_once_give_the_bits_of_one_at_a_time(
        size in (prop_oneof![1..7usize, 1..15usize], 1..330usize, prop_oneof![7 => 1..40usize, 1 => 2050..2200usize]),
        (share, has_bias, has_epilogue) in (0.0..1.0, any::<bool>(), any::<bool>()),
    ) {
        check_everywhere(SeveralPanels { size: size.into(), share, has_bias, has_epilogue });
    }
}
