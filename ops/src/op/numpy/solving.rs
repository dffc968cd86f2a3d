//! Linear systems. They go through the inverse in float64, which loses less than a float32 can show.

use super::prelude::*;

fn inverse(g: &mut Rule<'_>, matrices: Slot) -> Result<Slot> {
    let matrices = g.as_type(matrices, DType::F64)?;
    if g.spec(matrices).size() == 0 { Ok(matrices) } else { g.apply(op::Inverse::new(), &[matrices]) }
}

/// `b` holds vectors if it has an axis less than `a`, and otherwise matrices.
fn solve(g: &mut Rule<'_>, a: Slot, b: Slot) -> Result<Slot> {
    let (dtype, sides, shape) = (fractional(promoted(g.dtype(a), g.dtype(b))), g.shape(a), g.shape(b));
    ensure!(matches!(sides[..], [.., rows, columns] if rows == columns), "its matrices must be square, not {sides}");
    let columns: Shape =
        if shape.len() + 1 == sides.len() { [&shape[..], &[1]].concat().into() } else { shape.clone() };
    let (inverse, b) = (inverse(g, a)?, g.as_type(b, DType::F64).and_then(|b| g.reshape(b, columns.clone()))?);
    let x = g.apply(Op::parse("_npi_matmul", [])?, &[inverse, b]).and_then(|x| g.as_type(x, dtype))?;
    g.reshape(x, g.shape(x)[..g.shape(x).len() + shape.len() - columns.len()].into())
}

/// The array as a square matrix whose rows are its first `axes` axes.
fn as_square(g: &mut Rule<'_>, x: Slot, axes: usize) -> Result<Slot> {
    let shape = g.shape(x);
    let sides =
        shape.split_at_checked(axes).map(|(rows, columns)| [rows, columns].map(|part| part.iter().product::<usize>()));
    match sides {
        Some([rows, columns]) if rows == columns => g.reshape(x, [rows, rows].into()),
        _ => bail!("the first {axes} axes of shape {shape} must have as many elements as the others"),
    }
}

fn tensorsolve(g: &mut Rule<'_>, last: &[isize]) -> Result<Slot> {
    let (shape, given) = (g.shape(Input(0)), g.shape(Input(1)).len());
    let (is_moved, last): (_, Vec<_>) =
        (named_axes(last, &shape)?, last.iter().map(|&axis| axis_of(axis, &shape)).collect::<Result<_>>()?);
    let a = g.permuted(Input(0), &(0..shape.len()).filter(|&axis| !is_moved[axis]).chain(last).collect::<Vec<_>>())?;
    // NumPy takes `a.shape[b.ndim - a.ndim:]`, whatever the sign of that.
    let first = if shape.len() > given { given } else { shape.len().min(given - shape.len()) };
    let (unknown, len) = (Shape::from(&g.shape(a)[first..]), g.spec(Input(1)).size());
    ensure!(
        unknown.size() == len && shape.size() == len * len,
        "shape {shape} is no square system for {len} equations"
    );
    let (matrix, vector) = (g.reshape(a, [len, len].into())?, g.flattened(Input(1))?);
    solve(g, matrix, vector).and_then(|x| g.reshape(x, unknown))
}

pub(super) fn register(registry: &mut Registry) {
    registry.compose(&["_npi_cholesky"], Form::Takes(1), |_| {
        steps(|g| if g.spec(Input(0)).size() == 0 { Ok(Input(0)) } else { g.apply(op::Potrf::new(), &[Input(0)]) })
    });
    registry.compose(&["_npi_solve"], Form::Takes(2), |_| steps(|g| solve(g, Input(0), Input(1))));
    registry.compose(&["_npi_tensorinv"], Form::Takes(1), |a| {
        let axes = a.or("ind", 2)?;
        ensure!(axes > 0, "its ind must be positive");
        steps(move |g| {
            let (shape, dtype) = (g.shape(Input(0)), fractional(g.dtype(Input(0))));
            let y = as_square(g, Input(0), axes.min(shape.len()))
                .and_then(|x| inverse(g, x))
                .and_then(|y| g.as_type(y, dtype))?;
            let (rows, columns) = shape.split_at(axes.min(shape.len()));
            g.reshape(y, [columns, rows].concat().into())
        })
    });
    registry.compose(&["_npi_tensorsolve"], Form::Takes(2), |a| {
        let last = a.get::<Vec<isize>>("a_axes")?.unwrap_or_default();
        steps(move |g| tensorsolve(g, &last))
    });
}
