use super::*;

pub const FAMILY: Family = Family { differentiable: DIFFERENTIABLE, others: OTHERS, in_domain };

const SQUARES: &[&[usize]] = &[&[2, 3, 3]];
const ON_THE_LEFT: &[&[usize]] = &[&[2, 3, 3], &[2, 3, 2]];
const ON_THE_RIGHT: &[&[usize]] = &[&[3, 3], &[2, 3]];

const DIFFERENTIABLE: &[Case] = &[
    ("_linalg_det", SQUARES),
    ("_linalg_extractdiag offset=-1", SQUARES),
    ("_linalg_extracttrian offset=1", SQUARES),
    ("_linalg_maketrian lower=False", &[&[2, 3]]),
    ("_linalg_gelqf", SQUARES),
    ("_linalg_gemm transpose_a=True alpha=2 beta=0.5", &[&[3, 2], &[3, 4], &[2, 4]]),
    ("_linalg_inverse", SQUARES),
    ("_linalg_makediag offset=1", &[&[2, 3]]),
    ("_linalg_potri", SQUARES),
    ("_linalg_potri lower=False", SQUARES),
    ("_linalg_slogdet", SQUARES),
    ("_linalg_sumlogdiag", SQUARES),
    ("_linalg_syrk transpose=True alpha=0.5", BLOCK),
    ("_linalg_trmm alpha=2", ON_THE_LEFT),
    ("_linalg_trmm rightside=True transpose=True lower=False", ON_THE_RIGHT),
    ("_linalg_trsm alpha=2", ON_THE_LEFT),
    ("_linalg_trsm transpose=True lower=False", ON_THE_LEFT),
    ("_linalg_trsm rightside=True", ON_THE_RIGHT),
    ("_linalg_trsm rightside=True transpose=True", ON_THE_RIGHT),
];

const OTHERS: &[Case] = &[("_linalg_potrf", SQUARES), ("_linalg_potrf lower=False", SQUARES)];

/// The diagonal of a square matrix outweighs the rest of its row.
fn in_domain(_: &Op, role: &str, values: Array) -> Array {
    let ("A", [.., 3, 3]) = (role, &values.shape()[..]) else { return values };
    let weighted = |(at, value): (usize, f64)| 0.25 * value + f64::from((at % 9).is_multiple_of(4));
    array(&read(&values).into_iter().enumerate().map(weighted).collect::<Vec<_>>(), values.shape())
}
