//! Matrix products, as cuBLAS wants them described.

use mxrs_storage::DType;

/// How a matrix of a batch lies in memory. cuBLAS stores by column.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Stored {
    /// Whether memory holds its transpose.
    pub(crate) transposed: bool,
    /// From one stored column to the next.
    pub(crate) leading: i32,
    /// From one matrix to the next.
    pub(crate) stride: i64,
}

/// `C = alpha A B + beta C` for each of a batch, where C has `m` rows and `n` columns.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gemm {
    pub(crate) m: i32,
    pub(crate) n: i32,
    pub(crate) k: i32,
    pub(crate) batch: i32,
    /// A, B and C.
    pub(crate) stored: [Stored; 3],
    pub(crate) alpha: f64,
    pub(crate) beta: f64,
    pub(crate) dtype: DType,
    pub(crate) tf32: bool,
}

/// The lengths and strides of a batch, its rows and its columns.
type Axes = [(usize, isize); 3];

impl Stored {
    /// The transpose of a matrix, which is how cuBLAS sees one that is stored by row.
    fn transpose_of([batch, rows, columns]: Axes) -> Option<Self> {
        let is_unit = |(len, stride): (usize, isize)| len == 1 || stride == 1;
        let (transposed, within, across) =
            if is_unit(columns) { (false, columns, rows) } else { (true, rows, columns) };
        let leading = if across.0 == 1 { within.0 as isize } else { across.1 };
        let stored = Self { transposed, leading: leading.try_into().ok()?, stride: batch.1 as i64 };
        (is_unit(within) && leading >= within.0 as isize).then_some(stored)
    }
}

impl Gemm {
    /// For `c = a b`, which cuBLAS computes as its transpose: A is `b` and B is `a`. No axis may be empty.
    pub(super) fn new([a, b, c]: [Axes; 3], dtype: DType) -> Option<Self> {
        let [batch, n, m, k] = [c[0].0, c[1].0, c[2].0, a[2].0].map(|len| i32::try_from(len).ok());
        let stored =
            [Stored::transpose_of(b)?, Stored::transpose_of(a)?, Stored::transpose_of(c).filter(|c| !c.transposed)?];
        Some(Self { m: m?, n: n?, k: k?, batch: batch?, stored, alpha: 1.0, beta: 0.0, dtype, tf32: false })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    /// A batch of matrices by row or by column, with gaps between the lines and between the matrices.
    fn laid_out([batch, rows, columns]: [usize; 3], (by_column, gap): (bool, usize)) -> Axes {
        let line = (if by_column { rows } else { columns } + gap) as isize;
        let (down, across) = if by_column { (1, line) } else { (line, 1) };
        [(batch, line * (rows + columns) as isize), (rows, down), (columns, across)]
    }

    /// Where the cuBLAS manual puts an element of `op(matrix)`, after checking the least leading dimension that it names.
    fn documented(stored: Stored, rows: i32, columns: i32, [item, row, column]: [usize; 3]) -> isize {
        let ((row, column), stored_rows) =
            if stored.transposed { ((column, row), columns) } else { ((row, column), rows) };
        assert!(stored.leading >= stored_rows.max(1));
        item as isize * stored.stride as isize + row as isize + column as isize * stored.leading as isize
    }

    proptest! {
        #![proptest_config(seeded(512))]

        #[test]
        fn cublas_finds_every_element_where_it_is(
            [batch, rows, depth, columns] in [1..4usize, 1..4, 1..4, 1..4],
            [left, right] in [(any::<bool>(), 0..3usize), (any::<bool>(), 0..3)],
            gap in 0..3usize,
        ) {
            let [a, b, c] = [([batch, rows, depth], left), ([batch, depth, columns], right), ([batch, rows, columns], (false, gap))]
                .map(|(shape, layout)| laid_out(shape, layout));
            let Gemm { m, n, k, stored, .. } = Gemm::new([a, b, c], DType::F32).unwrap();
            prop_assert_eq!([m, n, k].map(|len| len as usize), [columns, rows, depth]);
            for (axes, stored, (height, width)) in [(b, stored[0], (m, k)), (a, stored[1], (k, n)), (c, stored[2], (m, n))] {
                for at in 0..axes.iter().map(|axis| axis.0).product() {
                    let [item, row, column] = [at / axes[2].0 / axes[1].0, at / axes[2].0 % axes[1].0, at % axes[2].0];
                    let ours = item as isize * axes[0].1 + row as isize * axes[1].1 + column as isize * axes[2].1;
                    prop_assert_eq!(documented(stored, height, width, [item, column, row]), ours);
                }
            }
        }
    }

    #[test]
    fn a_length_that_an_int_cannot_hold_is_refused() {
        let long = 1 << 31;
        let axes = [[1, 1, long], [1, long, 1], [1, 1, 1]].map(|shape| laid_out(shape, (false, 0)));
        assert_eq!(Gemm::new(axes, DType::F32), None);
    }
}
