//! The storage type of an operator's result.

use mxrs_storage::StorageType::{self, Csr, Dense, RowSparse};

use crate::attributes::Attributes;

/// The operators of one array that leave a zero a zero.
const KEEP_ZEROS: &str = "abs arcsin arcsinh arctan arctanh cbrt ceil degrees expm1 fix floor log1p negative radians \
    relu rint round sign sin sinh sqrt square tan tanh trunc zeros_like BlockGrad make_loss _copy _copyto \
    _mul_scalar _div_scalar _sparse_retain _scatter_plus_scalar _scatter_minus_scalar _scatter_elemwise_div";

pub fn result_type(operator: &str, attributes: &Attributes, inputs: &[StorageType]) -> StorageType {
    let asked = |key| attributes.text(key).and_then(|name| name.parse().ok());
    if operator == "cast_storage" {
        return asked("stype").unwrap_or(Dense);
    }
    if inputs.iter().all(|&stype| stype == Dense) {
        return Dense;
    }
    let number = |key| attributes.get::<f64>(key).ok().flatten().unwrap_or(0.0);
    let is_set = |key| attributes.or(key, false).unwrap_or(false);
    let (first, scalar, all_alike) = (inputs[0], number("scalar"), inputs.iter().all(|&stype| stype == inputs[0]));
    let is_like_first = match (operator, inputs) {
        ("dot", _) if asked("forward_stype").is_some() => return asked("forward_stype").unwrap_or(Dense),
        ("dot", [Csr, _]) if is_set("transpose_a") => return RowSparse,
        ("dot", [Dense, Csr]) if !is_set("transpose_a") && !is_set("transpose_b") => return Csr,
        ("elemwise_mul", [Dense, other]) => return *other,
        ("elemwise_mul" | "broadcast_mul" | "broadcast_div", [Csr, Dense]) | ("elemwise_mul", [RowSparse, Dense]) => {
            true
        }
        ("elemwise_add" | "elemwise_sub" | "elemwise_mul" | "_grad_add", _) => all_alike,
        ("add_n", [RowSparse, ..]) => all_alike,
        ("Concat", [Csr, ..]) => all_alike && attributes.text("dim") == Some("0"),
        ("slice" | "take", [Csr, ..]) => true,
        ("_square_sum", [RowSparse]) => {
            is_set("keepdims") && attributes.or("axis", vec![0isize]).is_ok_and(|it| it == [1])
        }
        ("clip", _) => number("a_min") <= 0.0 && number("a_max") >= 0.0,
        ("_contrib_quadratic", [Csr]) => number("c") == 0.0,
        ("_equal_scalar", _) => scalar != 0.0,
        ("_not_equal_scalar", _) => scalar == 0.0,
        ("_greater_scalar", _) => scalar >= 0.0,
        ("_greater_equal_scalar", _) => scalar > 0.0,
        ("_lesser_scalar", _) => scalar <= 0.0,
        ("_lesser_equal_scalar", _) => scalar < 0.0,
        _ => KEEP_ZEROS.split(' ').any(|name| name == operator),
    };
    if is_like_first { first } else { Dense }
}
