use mxrs_base::geometry::Layout;
use mxrs_storage::Context;
use proptest::prelude::*;
use proptest::sample::select;

use super::transpose;
use crate::simd::Simd;
use crate::testing::*;

struct Matrices {
    count: usize,
    rows: usize,
    columns: usize,
}

impl Check for Matrices {
    fn check<S: Simd>(&self, s: S, context: Context) {
        let Self { count, rows, columns } = *self;
        let places: Vec<_> = (0..count * rows * columns).map(|at| at as f64).collect();
        let source = narrowed(&places);
        let target = written_by(context, places.len(), |target| transpose(s, &source, (rows, columns), target));
        assert_exact("transposed", &target, &stored(Layout::ChannelsFirst, (count, columns), &places));
    }
}

fn any_side() -> impl Strategy<Value = usize> {
    prop_oneof![3 => select(AWKWARD), 1 => select(&[127, 128, 129, 260][..])]
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn every_element_reaches_its_place(count in 1..4usize, rows in any_side(), columns in any_side()) {
        check_everywhere(Matrices { count, rows, columns });
    }
}
