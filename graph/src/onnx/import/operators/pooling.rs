//! Pooling. What mxrs's own cannot do goes axis by axis, by gathering each window's elements.

use op::{PoolConvention, PoolType};

use super::prelude::*;
use super::window::{Window, each, evened, image_of, sliding};

pub(super) fn add(t: &mut Table) {
    t.one("GlobalAveragePool", "", |n| global(n.input(0)?, PoolType::Avg));
    t.one("GlobalMaxPool", "", |n| global(n.input(0)?, PoolType::Max));
    t.formula("GlobalLpPool", "p", |n, x| norm(n, x, |powers| global(powers, PoolType::Sum)));
    t.many("MaxPool", "auto_pad ceil_mode dilations kernel_shape pads storage_order strides", max);
    t.formula("AveragePool", "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides", average);
    t.formula("LpPool", "auto_pad ceil_mode dilations kernel_shape p pads strides", |n, x| {
        norm(n, x, |powers| sums(powers, &windows(n, x)?))
    });
    t.one("MaxUnpool", "kernel_shape pads strides", unpool);
}

pub(super) fn global(x: Value<'_>, kind: PoolType) -> Result<Value<'_>> {
    x.map(op::Pooling::new().kernel(vec![1; image_of(x)?.len().min(3)]).global_pool(true).pool_type(kind))
}

fn kernel(n: &Node<'_, '_>) -> Result<Vec<usize>> {
    lengths(&required("kernel_shape", n.ints("kernel_shape")?)?)
}

fn windows(n: &Node<'_, '_>, x: Value<'_>) -> Result<Vec<Window>> {
    sliding(n, x, &kernel(n)?)
}

fn norm<'g>(n: &Node<'_, 'g>, x: Value<'g>, sum: impl Fn(Value<'g>) -> Result<Value<'g>>) -> Result<Value<'g>> {
    let degree = n.count("p", 2)? as f64;
    sum(x.map(Unary::Abs)?.binary(Arithmetic::Power, degree)?)?.binary(Arithmetic::Power, degree.recip())
}

/// With mxrs's own operator, on an input that lacks only `pad`. `None` if that has other windows.
fn native<'g>(n: &Node<'_, 'g>, x: Value<'g>, windows: &[Window], op: op::Pooling) -> Result<Option<Value<'g>>> {
    let op = op.kernel(each(windows, |it| it.kernel)).stride(each(windows, |it| it.stride));
    let rounding = if n.flag("ceil_mode", false)? { PoolConvention::Full } else { PoolConvention::Valid };
    let fits =
        |y: &Value<'_>| y.shape()[2..] == each(windows, |it| it.output) && windows.iter().all(|it| it.dilate == 1);
    Ok(x.map(op.pooling_convention(rounding)).ok().filter(fits))
}

/// Each window's elements along an axis, as one more axis after that.
fn taps<'g>(x: Value<'g>, axis: usize, window: &Window, fill: f64) -> Result<Value<'g>> {
    let mut widths = vec![[0; 2]; x.rank() - axis];
    widths[0] = [window.pads[0], window.span().saturating_sub(window.pads[0] + window.input)];
    let place = |at: usize| (at / window.kernel * window.stride + at % window.kernel * window.dilate) as i64;
    x.pad(&widths, fill)?.take(axis, x.graph.table(&[window.output, window.kernel], place)?)
}

fn sums<'g>(x: Value<'g>, windows: &[Window]) -> Result<Value<'g>> {
    (2..).zip(windows).try_fold(x, |x, (axis, it)| taps(x, axis, it, 0.0)?.sum([axis + 1])?.squeeze(&[axis + 1]))
}

pub(super) fn average<'g>(n: &Node<'_, 'g>, x: Value<'g>) -> Result<Value<'g>> {
    let (windows, counts_pads) = (windows(n, x)?, n.flag("count_include_pad", false)?);
    let op =
        op::Pooling::new().pool_type(PoolType::Avg).pad(each(&windows, |it| it.pads[0])).count_include_pad(counts_pads);
    if windows.iter().all(|it| it.pads[0] == it.pads[1] && it.pads[0] < it.kernel)
        && let Some(y) = native(n, x, &windows, op)?
    {
        return Ok(y);
    }
    (2..).zip(&windows).try_fold(sums(x, &windows)?, |y, (axis, it)| {
        let [before, after] = it.pads;
        let counted = if counts_pads { 0..before + it.input + after } else { before..before + it.input };
        let count = |at: usize| {
            (0..it.kernel).filter(|tap| counted.contains(&(at * it.stride + tap * it.dilate))).count() as f64
        };
        y.div(n.graph.table(&[it.output], count)?.cast(y.dtype())?.with_axes(0, y.rank() - axis - 1)?)
    })
}

fn max<'g>(n: &Node<'_, 'g>) -> Result<Vec<Value<'g>>> {
    let given = n.input(0)?;
    let (windows, x) =
        (windows(n, given)?, given.cast(if given.dtype().size() == 1 { DType::F32 } else { given.dtype() })?);
    if !n.gives(1) && windows.iter().all(|it| it.pads[0] < it.kernel) {
        let (pad, padded) = evened(x, &windows, f64::NEG_INFINITY)?;
        if let Some(y) = native(n, padded, &windows, op::Pooling::new().pad(pad))? {
            return Ok(vec![y.cast(given.dtype())?]);
        }
    }
    let (mut y, mut places) = (x, positions(n, x)?);
    // The last axis goes first, so that the first of equal elements wins.
    for (axis, window) in (2..x.rank()).zip(&windows).rev() {
        let (values, of_taps) = (taps(y, axis, window, f64::NEG_INFINITY)?, taps(places, axis, window, -1.0)?);
        let best = values.numpy("_npi_argmax", &[("axis", &(axis + 1).to_string())], &[])?;
        y = values.reduce(op::Reduce::max(), [axis + 1])?.squeeze(&[axis + 1])?;
        places = of_taps.op(op::Pick::new().axis(axis as isize + 1), &[best])?;
    }
    Ok(vec![y.cast(given.dtype())?, places])
}

/// Each element's position in the whole array, with the image's axes in the order that the node asks for.
fn positions<'g>(n: &Node<'_, 'g>, x: Value<'g>) -> Result<Value<'g>> {
    let mut order = Vec::from_iter(0..x.rank());
    if n.flag("storage_order", false)? {
        order[2..].reverse();
    }
    let shape = Vec::from_iter(order.iter().map(|&axis| x.shape()[axis]));
    n.graph.count_up(x.size(), 0)?.reshape(&shape)?.transpose(&order)
}

fn unpool<'g>(n: &Node<'_, 'g>) -> Result<Value<'g>> {
    let [x, places] = n.first()?;
    let windows = super::window::as_given(n, &image_of(x)?, &kernel(n)?)?;
    let natural = [&x.shape()[..2], &each(&windows, |it| it.span().saturating_sub(it.pads[0] + it.pads[1]))].concat();
    // The standard's example reads the indices in the natural shape, and the runtimes in the given one.
    let shape = n.optional(2).map_or(Ok(natural.clone()), |shape| lengths(&shape.ints()?))?;
    ensure!(shape == natural, "mxrs has it only with the output_shape that its windows give");
    let scatter = op::ScatterNd::new(vec![Shape::from(&shape[..]).size()]);
    x.flattened()?.op(scatter, &[places.flattened()?.unsqueeze(0)?])?.reshape(&shape)
}
