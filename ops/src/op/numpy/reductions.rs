//! Reductions. Unlike MXNet 1.x's, they take `axis=()` for no axis, and can leave none.

use super::prelude::*;
use super::spectra::singular_values;
use crate::attributes::Reader;

#[derive(Clone)]
struct Axes {
    /// `None` is all.
    axis: Option<Vec<isize>>,
    keepdims: bool,
}

impl Axes {
    fn read(a: &mut Reader<'_, '_>) -> Result<Self> {
        Ok(Self { axis: a.get("axis")?, keepdims: a.or("keepdims", false)? })
    }

    fn reduced(&self, shape: &Shape) -> Result<Vec<bool>> {
        self.axis.as_ref().map_or(Ok(vec![true; shape.len()]), |axis| named_axes(axis, shape))
    }

    fn result(&self, shape: &Shape) -> Result<Shape> {
        let kept = |(&len, reduced): (&usize, bool)| if reduced { self.keepdims.then_some(1) } else { Some(len) };
        Ok(shape.iter().zip(self.reduced(shape)?).filter_map(kept).collect())
    }

    fn apply(&self, g: &mut Rule<'_>, op: op::Reduce, x: Slot) -> Result<Slot> {
        let shape = g.shape(x);
        let axes: Vec<_> = (0..).zip(self.reduced(&shape)?).filter_map(|(axis, is)| is.then_some(axis)).collect();
        let y = if axes.is_empty() { x } else { g.apply(op.axis(axes).keepdims(self.keepdims), &[x])? };
        g.reshape(y, self.result(&shape)?)
    }

    /// A maximum or a minimum, of bools too.
    fn extreme(&self, g: &mut Rule<'_>, op: op::Reduce, x: Slot) -> Result<Slot> {
        let dtype = g.dtype(x);
        let y = g.as_type(x, if dtype == DType::Bool { DType::U8 } else { dtype })?;
        self.apply(g, op, y).and_then(|y| g.as_type(y, dtype))
    }
}

fn starting_from(g: &mut Rule<'_>, initial: Option<f64>, kind: ScalarKind, y: Slot) -> Result<Slot> {
    initial.map_or(Ok(y), |initial| g.apply(kind.by(initial), &[y]))
}

/// What bools add up to.
fn counting(dtype: DType) -> DType {
    if dtype == DType::Bool { DType::I64 } else { dtype }
}

fn register_totals(registry: &mut Registry) {
    type Total = (&'static [&'static str], fn() -> op::Reduce, fn(DType) -> DType, ScalarKind);
    let totals: [Total; 3] = [
        (&["_npi_sum", "_np_sum"], op::Reduce::sum, counting, ScalarKind::Plus),
        (&["_npi_prod", "_np_prod", "_np_product"], op::Reduce::prod, counting, ScalarKind::Mul),
        (&["_npi_mean"], op::Reduce::mean, fractional, ScalarKind::Plus),
    ];
    for (names, op, natural, kind) in totals {
        registry.compose(names, Form::Takes(1), move |a| {
            let (axes, dtype, initial) = (Axes::read(a)?, a.get("dtype")?, a.get("initial")?);
            steps(move |g| {
                let natural = natural(g.dtype(Input(0)));
                let dtype = dtype.unwrap_or(natural);
                let y = g.as_type(Input(0), promoted(natural, dtype)).and_then(|x| axes.apply(g, op(), x))?;
                starting_from(g, initial, kind, y).and_then(|y| g.as_type(y, dtype))
            })
        });
    }
    registry.compose(&["_npi_cumsum"], Form::Takes(1), |a| {
        let (axis, dtype) = (a.get("axis")?, a.get::<DType>("dtype")?);
        steps(move |g| {
            let dtype = dtype.unwrap_or(counting(g.dtype(Input(0))));
            g.as_type(Input(0), dtype).and_then(|x| g.apply(op::Cumsum::new().axis(axis), &[x]))
        })
    });
}

fn register_extremes(registry: &mut Registry) {
    let register = |registry: &mut Registry, names: [&[_]; 2], position, op: op::Reduce, arg: op::ArgExtreme, kind| {
        let of_values = op.clone();
        registry.compose(names[0], Form::Takes(1), move |a| {
            let (axes, initial, op) = (Axes::read(a)?, a.get("initial")?, of_values.clone());
            steps(move |g| axes.extreme(g, op.clone(), Input(0)).and_then(|y| starting_from(g, initial, kind, y)))
        });
        registry.compose(names[1], Form::Takes(1), move |a| {
            let (axes, op) = (Axes::read(a)?, op.clone());
            steps(move |g| match g.shape(Input(0)) {
                // Of no elements, none is true and all are.
                shape if shape.size() == 0 => {
                    g.filled(&axes.result(&shape)?, f64::from(kind == ScalarKind::Minimum), DType::Bool)
                }
                _ => g.as_type(Input(0), DType::Bool).and_then(|x| axes.extreme(g, op.clone(), x)),
            })
        });
        registry.compose(&[position], Form::Takes(1), move |a| {
            let (axis, axes) = (a.get("axis")?, Axes::read(a)?);
            let arg = arg.clone().axis(axis);
            steps(move |g| {
                // As in NumPy, a scalar counts as a vector here.
                if g.shape(Input(0)).is_empty() {
                    return along(axis, &[1].into()).and_then(|_| g.filled(&[], 0.0, DType::I64));
                }
                // The index comes in the input's data type, which must be able to hold it.
                let (own, shape) = (g.dtype(Input(0)), g.shape(Input(0)));
                let holds = own != DType::Bool && holds_indices(own, along(axis, &shape)?.count).is_ok();
                let x = if axis.is_some() { Input(0) } else { g.flattened(Input(0))? };
                let y = g.as_type(x, if holds { own } else { DType::F64 }).and_then(|x| g.apply(arg.clone(), &[x]))?;
                g.as_type(y, DType::I64).and_then(|y| g.reshape(y, axes.result(&shape)?))
            })
        });
    };
    let largest = [&["_npi_max", "_npi_amax", "_np_max"][..], &["_npi_any", "_np_any", "_np_sometrue"]];
    register(registry, largest, "_npi_argmax", op::Reduce::max(), op::ArgExtreme::max(), ScalarKind::Maximum);
    let least = [&["_npi_min", "_npi_amin", "_np_min"][..], &["_npi_all", "_np_all"]];
    register(registry, least, "_npi_argmin", op::Reduce::min(), op::ArgExtreme::min(), ScalarKind::Minimum);
}

fn variance(g: &mut Rule<'_>, axes: &Axes, ddof: f64, dtype: Option<DType>) -> Result<Slot> {
    let x = g.as_type(Input(0), fractional(dtype.unwrap_or(g.dtype(Input(0)))))?;
    let mean = Axes { keepdims: true, ..axes.clone() }.apply(g, op::Reduce::mean(), x)?;
    let count = g.spec(x).size() as f64 / g.spec(mean).size() as f64;
    let squares = g.sub(x, mean).and_then(|distance| g.apply(Unary::Square, &[distance]))?;
    axes.apply(g, op::Reduce::mean(), squares).and_then(|mean| g.scale(mean, count / (count - ddof)))
}

/// The sum of the singular values, or for an `ord` of ±1, ±2 or ±∞ the extreme among the columns' sums, those values or
/// the rows' sums.
fn matrix_norm(g: &mut Rule<'_>, x: Slot, axes: &Axes, ord: Option<f64>) -> Result<Slot> {
    let (shape, mut order) = (g.shape(x), Vec::from_iter(0..g.shape(x).len()));
    for &axis in axes.axis.as_deref().unwrap_or(&[0, 1]) {
        let axis = axis_of(axis, &shape)?;
        order.retain(|&other| other != axis);
        order.push(axis);
    }
    let matrices = g.permuted(x, &order)?;
    let sums = |g: &mut Rule<'_>, axis: isize| {
        g.chain(matrices, &[Unary::Abs.into(), op::Reduce::sum().axis(vec![axis]).into()])
    };
    let sizes = match ord.map(f64::abs) {
        None | Some(2.0) => singular_values(g, matrices)?,
        Some(1.0) => sums(g, -2)?,
        Some(f64::INFINITY) => sums(g, -1)?,
        Some(_) => bail!("the ord of a matrix's norm must be 1, 2 or infinity, or the negative of one"),
    };
    let total = ord.map_or(op::Reduce::sum(), |ord| if ord > 0.0 { op::Reduce::max() } else { op::Reduce::min() });
    g.apply(total.axis(vec![-1]), &[sizes]).and_then(|y| g.reshape(y, axes.result(&shape)?))
}

/// `flag` is 1 for the Frobenius norm, 2 for the nuclear one and -2 for that of all the elements. Otherwise two axes
/// mean a matrix's norm.
fn norm(g: &mut Rule<'_>, axes: &Axes, ord: f64, flag: isize) -> Result<Slot> {
    let (shape, x) = (g.shape(Input(0)), g.as_type(Input(0), fractional(g.dtype(Input(0))))?);
    let count = axes.reduced(&shape)?.iter().filter(|&&reduced| reduced).count();
    let euclidean = matches!(flag, 1 | -2);
    if count == 2 && !euclidean {
        return matrix_norm(g, x, axes, (flag != 2).then_some(ord));
    }
    ensure!(
        flag != 2 && (count == 1 || count > 1 && euclidean),
        "a norm is taken along one axis, or two for a matrix's"
    );
    if ord.is_infinite() {
        let extreme = if ord > 0.0 { op::Reduce::max() } else { op::Reduce::min() };
        return g.apply(Unary::Abs, &[x]).and_then(|sizes| axes.apply(g, extreme, sizes));
    }
    if ord == 0.0 {
        return g.apply(ScalarKind::NotEqual.by(0.0), &[x]).and_then(|set| axes.apply(g, op::Reduce::sum(), set));
    }
    if ord != 1.0 && ord != 2.0 {
        let powers = g.apply(Unary::Abs, &[x]).and_then(|sizes| g.apply(ScalarKind::Power.by(ord), &[sizes]))?;
        return axes
            .apply(g, op::Reduce::sum(), powers)
            .and_then(|sum| g.apply(ScalarKind::Power.by(1.0 / ord), &[sum]));
    }
    let y = g.apply(op::Norm::new().ord(ord as usize).axis(axes.axis.clone().unwrap_or_default()), &[x])?;
    g.reshape(y, axes.result(&shape)?)
}

/// The average, and the sum of its weights. As in MXNet, the average of integers is an integer.
fn average(g: &mut Rule<'_>, axes: &Axes) -> Result<[Slot; 2]> {
    let [x, mut weights] = g.promoted_inputs()?[..] else {
        let mean = axes.apply(g, op::Reduce::mean(), Input(0))?;
        let count = g.spec(Input(0)).size() / g.spec(mean).size().max(1);
        return Ok([mean, g.filled(&[], count as f64, g.dtype(mean))?]);
    };
    let (shape, given) = (g.shape(x), g.shape(weights));
    if given != shape {
        let Some(&[axis]) = axes.axis.as_deref() else { bail!("weights of shape {given} for {shape} need one axis") };
        let axis = axis_of(axis, &shape)?;
        ensure!(given[..] == [shape[axis]], "weights of shape {given} do not fit axis {axis} of shape {shape}");
        weights = g.reshape(weights, (0..shape.len()).map(|at| if at == axis { shape[at] } else { 1 }).collect())?;
    }
    let total = g.mul(x, weights).and_then(|weighted| axes.apply(g, op::Reduce::sum(), weighted))?;
    let weight = axes.apply(g, op::Reduce::sum(), weights)?;
    Ok([g.div(total, weight)?, weight])
}

/// The differences of neighbours, taken `times` times.
fn diff(g: &mut Rule<'_>, times: usize, axis: isize) -> Result<Slot> {
    let mut shape = g.shape(Input(0));
    let axis = axis_of(axis, &shape)?;
    if times >= shape[axis] {
        shape[axis] = 0;
        return g.filled(&shape, 0.0, g.dtype(Input(0)));
    }
    (0..times).try_fold(Input(0), |x, done| {
        let len = shape[axis] - done;
        let (later, earlier) = (g.part(x, axis, 1..len)?, g.part(x, axis, 0..len - 1)?);
        g.sub(later, earlier)
    })
}

pub(super) fn register(registry: &mut Registry) {
    register_totals(registry);
    register_extremes(registry);
    for (name, root) in [("_npi_var", false), ("_npi_std", true)] {
        registry.compose(&[name], Form::Takes(1), move |a| {
            let (axes, ddof, dtype) = (Axes::read(a)?, a.or("ddof", 0.0)?, a.get("dtype")?);
            steps(move |g| {
                let y = variance(g, &axes, ddof, dtype)?;
                if root { g.apply(Unary::Sqrt, &[y]) } else { Ok(y) }
            })
        });
    }
    let form = Form::Counted { count: |a| Ok(1 + usize::from(a.or("weighted", true)?)), is_random: false };
    registry.compose(&["_npi_average"], form, |a| {
        let axes = Axes { axis: a.get("axis")?, keepdims: false };
        if !a.or("returned", false)? {
            return steps(move |g| Ok(average(g, &axes)?[0]));
        }
        steps_to_pair(move |g| {
            let [average, weight] = average(g, &axes)?;
            Ok([average, g.broadcast_to(weight, &g.shape(average))?])
        })
    });
    registry.compose(&["_npi_diff"], Form::Takes(1), |a| {
        let (times, axis) = (a.or("n", 1)?, a.or("axis", -1)?);
        steps(move |g| diff(g, times, axis))
    });
    registry.compose(&["_npi_norm"], Form::Takes(1), |a| {
        let (axes, ord, flag) = (Axes::read(a)?, a.or("ord", 2.0)?, a.or("flag", -1)?);
        steps(move |g| norm(g, &axes, ord, flag))
    });
    registry.order("_npi_sum", "axis dtype keepdims initial");
    registry.order("_npi_prod", "axis dtype keepdims initial");
    registry.order("_npi_mean", "axis dtype keepdims initial");
    registry.order("_npi_var", "axis dtype ddof keepdims");
    registry.order("_npi_std", "axis dtype ddof keepdims");
    registry.order("_npi_average", "axis returned weighted");
}
