//! Windows, and Fourier transforms as products with a table.

use std::f64::consts::TAU;

use super::prelude::*;

pub(super) fn add(t: &mut Table) {
    t.one("HannWindow", "output_datatype periodic", |n| window(n, [0.5, 0.5, 0.0]));
    t.one("BlackmanWindow", "output_datatype periodic", |n| window(n, [0.42, 0.5, 0.08]));
    t.one("HammingWindow", "alpha beta output_datatype periodic", |n| {
        let (alpha, beta) = if n.opset < 29 { (25.0 / 46.0, 21.0 / 46.0) } else { (0.54, 0.46) };
        window(n, [n.float("alpha", alpha)?, n.float("beta", beta)?, 0.0])
    });
    t.formula("DFT", "axis inverse onesided", |n, x| {
        let axis = if n.opset < 20 { n.int("axis", 1)? } else { n.optional(2).map_or(Ok(-2), Value::int)? };
        let (axis, is_inverse, is_onesided) = (x.axis(axis)?, n.flag("inverse", false)?, n.flag("onesided", false)?);
        ensure!(axis + 1 < x.rank(), "its last axis holds the real and imaginary parts");
        let natural = if is_inverse && is_onesided { 2 * x.shape()[axis].saturating_sub(1) } else { x.shape()[axis] };
        let len = length(n.optional(1).map_or(Ok(natural as i64), Value::int)?)?;
        transform(x.move_axis(axis, x.rank() - 2)?, len, is_inverse, is_onesided)?.move_axis(x.rank() - 2, axis)
    });
    t.formula("STFT", "onesided", |n, x| {
        let ([_, samples, _], step, window) = (x.lengths()?, length(n.input(1)?.int()?)?, n.optional(2));
        let len = length(n.optional(3).map_or(Ok(window.map_or(samples, Value::size) as i64), Value::int)?)?;
        ensure!(step > 0 && len <= samples, "its frames of {len} by {step} do not fit {samples} samples");
        let places =
            n.graph.count_up((samples - len) / step + 1, 1)?.mul(step as f64)?.add(n.graph.count_up(len, 0)?)?;
        let frames = x.take(1, places)?;
        let frames = window.map_or(Ok(frames), |window| frames.mul(window.widened()?.reshape(&[len, 1])?))?;
        transform(frames, len, false, n.flag("onesided", true)?)
    });
}

fn window<'g>(n: &Node<'_, 'g>, [constant, first, second]: [f64; 3]) -> Result<Value<'g>> {
    let len = length(n.input(0)?.int()?)?;
    let turn = TAU / (len as f64 - if n.flag("periodic", true)? { 0.0 } else { 1.0 });
    let value = |at: usize| constant - first * (turn * at as f64).cos() + second * (2.0 * turn * at as f64).cos();
    n.graph.table(&[len], value)?.cast(n.dtype("output_datatype")?.unwrap_or(DType::F32))
}

/// Along the last axis but one. The last has the real parts, and maybe the imaginary ones.
fn transform(x: Value<'_>, len: usize, is_inverse: bool, is_onesided: bool) -> Result<Value<'_>> {
    let (shape, axis, parts) = (x.shape(), x.rank() - 2, x.len(-1)?);
    ensure!(matches!(parts, 1 | 2) && len > 0, "it cannot take shape {shape} to a length of {len}");
    let (half, to_real) = (len / 2 + 1, is_inverse && is_onesided);
    let inputs = shape[axis].min(if to_real { half } else { len });
    let outputs = [if is_onesided && !is_inverse { half } else { len }, if to_real { 1 } else { 2 }];
    let (rows, columns) = (outputs[0] * outputs[1], inputs * parts);
    let factor = |at: usize| {
        let (row, column) = (at / columns, at % columns);
        let (output, input) = (row / outputs[1], column / parts);
        let angle = TAU * (output * input % len) as f64 / len as f64 * if is_inverse { 1.0 } else { -1.0 };
        // The half that is not given mirrors this one.
        let uses = if to_real && input > 0 && 2 * input != len { 2.0 } else { 1.0 };
        let entry = [[angle.cos(), -angle.sin()], [angle.sin(), angle.cos()]][row % outputs[1]][column % parts];
        if is_inverse { entry * uses / len as f64 } else { entry }
    };
    let table = x.graph.table(&[rows, columns], factor)?.cast(x.dtype())?;
    let flat = x.slice(axis, 0..inputs)?.reshape(&[Shape::from(&shape[..axis]).size(), columns])?;
    flat.op(super::dense::layer(rows), &[table])?.reshape(&[&shape[..axis], &outputs].concat())
}
