//! Small operators of `mx.nd` that are a few steps in others.

use super::prelude::*;

/// The first input, with `values` at these coordinates.
fn scattered(g: &mut Rule<'_>, values: Slot, coordinates: Slot) -> Result<Slot> {
    if g.spec(values).size() == 0 {
        return Ok(Input(0));
    }
    let (scatter, marks) =
        (op::ScatterNd::new(g.shape(Input(0)).to_vec()), g.filled(&g.shape(values), 1.0, DType::U8)?);
    let (is_new, new) = (g.apply(scatter.clone(), &[marks, coordinates])?, g.apply(scatter, &[values, coordinates])?);
    g.choose(is_new, new, Input(0))
}

/// The Kronecker products of the inputs' columns.
fn khatri_rao(g: &mut Rule<'_>) -> Result<Slot> {
    same_float(g.inputs())?;
    (1..g.inputs().len()).try_fold(Input(0), |product, next| {
        let (&[rows, columns], &[more, others]) = (&g.shape(product)[..], &g.shape(Input(next))[..]) else {
            bail!("it takes matrices")
        };
        ensure!(columns == others, "its inputs must have as many columns as each other");
        let spread = g.reshape(product, [rows, 1, columns].into())?;
        g.mul(spread, Input(next)).and_then(|y| g.reshape(y, [rows * more, columns].into()))
    })
}

pub(super) fn register(registry: &mut Registry) {
    registry.compose(&["_scatter_set_nd", "_npi_scatter_set_nd"], Form::Takes(3), |a| {
        let shape: Shape = a.require::<Vec<usize>>("shape")?.into();
        steps(move |g| {
            ensure!(
                g.shape(Input(0)) == shape && g.dtype(Input(0)) == g.dtype(Input(1)),
                "its lhs must have shape {shape}, and the type of its rhs"
            );
            scattered(g, Input(1), Input(2))
        })
    });
    registry.compose(&["fill_element_0index"], Form::Takes(3), |_| {
        steps(|g| {
            let [rows, columns] = g.shape(Input(0))[..] else { bail!("its lhs must be a matrix") };
            let (values, marks) =
                (g.reshape(Input(1), [rows, 1].into())?, g.apply(op::OneHot::new(columns), &[Input(2)])?);
            g.choose(marks, values, Input(0))
        })
    });
    registry.compose(&["_contrib_getnnz"], Form::Takes(1), |a| {
        let axes = a.get::<isize>("axis")?.map_or(Vec::new(), |axis| vec![axis]);
        let count =
            [op::Cast::new(DType::Bool).into(), op::Cast::new(DType::I64).into(), op::Reduce::sum().axis(axes).into()];
        steps(move |g| g.chain(Input(0), &count))
    });
    registry.compose(&["khatri_rao"], Form::Variadic, |_| steps(khatri_rao));
    registry.compose(&["_contrib_quadratic"], Form::Elementwise, |a| {
        let [square, linear, constant] = [a.or("a", 0.0)?, a.or("b", 0.0)?, a.or("c", 0.0)?];
        steps(move |g| {
            let slope = g.scale(Input(0), square).and_then(|it| g.apply(ScalarKind::Plus.by(linear), &[it]))?;
            g.mul(slope, Input(0)).and_then(|it| g.apply(ScalarKind::Plus.by(constant), &[it]))
        })
    });
}
