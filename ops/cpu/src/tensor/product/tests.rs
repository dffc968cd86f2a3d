use super::*;
use crate::testing::{Check, assert_exact, check_everywhere, narrowed, sixteenths, written_by};

struct Problem {
    products: Products,
    factors: [Vec<f64>; 2],
    expected: Vec<f64>,
}

impl Problem {
    fn new([outer, middle, rows, depth, columns]: [usize; 5], transposed: [bool; 2]) -> Self {
        let factors = [(rows, 1), (columns, 2)].map(|(lines, seed)| sixteenths(outer * middle * lines * depth, seed));
        let mut expected = vec![0.0; outer * rows * middle * columns];
        for (at, y) in expected.iter_mut().enumerate() {
            let (slab, row, item, column) =
                (at / columns / middle / rows, at / columns / middle % rows, at / columns % middle, at % columns);
            let element = |side: usize, down: (usize, usize), across: (usize, usize)| {
                let (down, across) = if transposed[side] { (across, down) } else { (down, across) };
                factors[side][((slab * down.1 + down.0) * middle + item) * across.1 + across.0]
            };
            for step in 0..depth {
                *y -= 0.5 * element(0, (row, rows), (step, depth)) * element(1, (step, depth), (column, columns));
            }
        }
        Self { products: Products { outer, middle, rows, depth, columns, transposed, scale: -0.5 }, factors, expected }
    }
}

impl Check for Problem {
    fn check<S: Simd>(&self, s: S, context: Context) {
        let [a, b] = self.factors.each_ref().map(|factor| narrowed(factor));
        let y = written_by(context, self.expected.len(), |y| self.products.compute(s, context, [&a, &b], y).unwrap());
        assert_exact(self.products, &y, &self.expected);
    }
}

#[test]
fn every_way_to_cut_a_product_gives_the_plain_sums() {
    let sizes = [
        [2, 3, 7, 5, 9],
        [140, 1, 2, 3, 2],
        [2, 1, 1, 70, 19],
        [2, 1, 19, 70, 1],
        [1, 1, 1, 4200, 1],
        [1, 2, 1, 9, 1],
        [1, 1, 3, 0, 2],
        [1, 1, 290, 3, 17],
        [1, 1, 3, 260, 18],
        [1, 1, 2, 3, 530],
        [1, 1, 50, 80, 70],
    ];
    for size in sizes {
        for transposed in [[false, false], [false, true], [true, false], [true, true]] {
            check_everywhere(Problem::new(size, transposed));
        }
    }
}
