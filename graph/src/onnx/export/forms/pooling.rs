//! Pooling. ONNX's own operators serve where they agree with MXNet's at the edges; elsewhere the padding is spelled
//! out.

use mxrs_ops::op::{PoolConvention, PoolType};

use super::prelude::*;

pub(super) fn add(forms: &mut Forms) {
    forms.add(|n, op: &op::Pooling| {
        let (rank, channels) = (n.rank(0), if op.has_channels_last() { n.rank(0) - 1 } else { 1 });
        Ok(pooling(n, op, n.data().move_axis(rank, channels, 1))?.move_axis(rank, 1, channels))
    });
    forms.add(adaptive_average);
}

/// The windows along one axis.
struct Windows {
    kernel: i64,
    stride: i64,
    pad: i64,
    /// The lengths of the input and the output, unless they are symbolic.
    lengths: Option<(i64, i64)>,
    /// Whether their number is rounded up, so that the last may hang over the padding.
    rounds_up: bool,
    /// Whether one starts at every stride, as with the convention `same`.
    is_same: bool,
}

impl Windows {
    /// How far the last window reaches past the padding.
    fn overhang(&self) -> Result<i64> {
        match self.lengths {
            _ if !self.rounds_up => Ok(0),
            Some((input, output)) => Ok(((output - 1) * self.stride + self.kernel - input - 2 * self.pad).max(0)),
            None if self.stride == 1 => Ok(if self.is_same { self.kernel - 1 } else { 0 }),
            None => bail!("that rounds up in this way, when the image's size is symbolic"),
        }
    }

    /// ONNX's `ceil_mode` drops a last window that starts past the image, and MXNet keeps it.
    fn all_start_in_image(&self) -> bool {
        match self.lengths {
            Some((input, output)) => (output - 1) * self.stride < input + self.pad,
            None => !self.rounds_up || self.stride + self.pad <= self.kernel,
        }
    }

    /// The factors that turn averages over whole windows into MXNet's, which never count the overhang.
    fn corrections(&self, counts_pad: bool) -> Result<Vec<f64>> {
        let Some((input, output)) = self.lengths else { bail!("with this padding, when the image's size is symbolic") };
        let (low, high) = if counts_pad { (0, input + 2 * self.pad) } else { (self.pad, input + self.pad) };
        let covered = |start: i64| (start + self.kernel).min(high) - start.max(low);
        ensure!(output <= 1 << 24, "with {output} windows on one axis");
        Ok((0..output).map(|window| self.kernel as f64 / covered(window * self.stride).max(1) as f64).collect())
    }
}

fn pooling<'g>(n: &Node<'_, 'g>, op: &op::Pooling, x: Value<'g>) -> Result<Value<'g>> {
    let (counts_pad, power) = (op.count_include_pad, op.p_value.unwrap_or(0) as f64);
    let (axes, first) = (n.shape(0).len() - 2, if op.has_channels_last() { 1 } else { 2 });
    let (kernel, stride, pad) = (ints(&op.kernel), per_axis(&op.stride, axes, 1), per_axis(&op.pad, axes, 0));
    let along = |axis: usize| Windows {
        kernel: kernel[axis],
        stride: stride[axis],
        pad: pad[axis],
        lengths: n.shape(0)[first + axis].fixed().zip(n.output().shape[first + axis].fixed()),
        rounds_up: op.pooling_convention != PoolConvention::Valid,
        is_same: op.pooling_convention == PoolConvention::Same,
    };
    let windows: Option<Vec<_>> = (!op.global_pool).then(|| (0..axes).map(along).collect());
    let sum = |x: Value<'g>| match &windows {
        Some(windows) => {
            Ok(padded(x, "AveragePool", windows, 0.0)? * kernel.iter().map(|&len| len as f64).product::<f64>())
        }
        None => Result::<_>::Ok(x.reduce("ReduceSum", 2..n.rank(0))),
    };
    match (op.pool_type, &windows) {
        (PoolType::Max, None) => Ok(x.map("GlobalMaxPool")),
        (PoolType::Avg, None) => Ok(x.map("GlobalAveragePool")),
        (PoolType::Max, Some(windows)) => match plain(x, "MaxPool", windows) {
            Some(pooled) => Ok(pooled),
            None => padded(x, "MaxPool", windows, lowest(x.dtype)),
        },
        (PoolType::Avg, Some(windows)) => average(x, windows, counts_pad),
        (PoolType::Sum, _) => sum(x.wide()),
        (PoolType::Lp, _) if power == 1.0 => sum(x.wide()),
        (PoolType::Lp, _) => {
            let total = sum(x.wide().binary("Pow", power))?;
            Ok(total.map("Sign") * total.map("Abs").binary("Pow", 1.0 / power))
        }
        _ => bail!("with pool_type={:?}", op.pool_type),
    }
}

/// The maximum of a window that covers only padding.
fn lowest(dtype: DType) -> f64 {
    match dtype {
        DType::F16 => mxrs_storage::f16::MIN.into(),
        DType::BF16 => mxrs_storage::bf16::MIN.into(),
        DType::F32 => f32::MIN.into(),
        DType::F64 | DType::U8 | DType::I32 | DType::I8 | DType::I64 | DType::Bool => f64::MIN,
    }
}

fn each(windows: &[Windows], field: impl Fn(&Windows) -> i64) -> Vec<i64> {
    windows.iter().map(field).collect()
}

fn slide<'g>(x: Value<'g>, op: &'static str, windows: &[Windows]) -> Value<'g> {
    x.map(op).set("kernel_shape", each(windows, |axis| axis.kernel)).set("strides", each(windows, |axis| axis.stride))
}

fn hang_over(windows: &[Windows]) -> bool {
    windows.iter().any(|axis| !matches!(axis.overhang(), Ok(0)))
}

/// One ONNX operator, if every window covers some of the image.
fn plain<'g>(x: Value<'g>, op: &'static str, windows: &[Windows]) -> Option<Value<'g>> {
    let fits = windows.iter().all(|axis| !axis.is_same && axis.pad < axis.kernel && axis.all_start_in_image());
    let pads = each(windows, |axis| axis.pad).repeat(2);
    fits.then(|| slide(x, op, windows).set("pads", pads).set("ceil_mode", hang_over(windows)))
}

/// Pads the image until it holds every window.
fn padded<'g>(x: Value<'g>, op: &'static str, windows: &[Windows], filling: f64) -> Result<Value<'g>> {
    let ends: Vec<_> = windows.iter().map(|axis| Ok(axis.pad + axis.overhang()?)).collect::<Result<_>>()?;
    let pads = [vec![0; 2], each(windows, |axis| axis.pad), vec![0; 2], ends].concat();
    let is_needed = pads.iter().any(|&pad| pad > 0);
    Ok(slide(if is_needed { x.op("Pad", &[x.graph.ints(&pads), x.number(filling)]) } else { x }, op, windows))
}

fn average<'g>(x: Value<'g>, windows: &[Windows], counts_pad: bool) -> Result<Value<'g>> {
    let counts_pad = counts_pad && windows.iter().any(|axis| axis.pad > 0);
    // Runtimes disagree on whether count_include_pad counts the overhang.
    if let Some(pooled) = plain(x, "AveragePool", windows).filter(|_| !(counts_pad && hang_over(windows))) {
        return Ok(pooled.set("count_include_pad", counts_pad));
    }
    let mut pooled = padded(x.wide(), "AveragePool", windows, 0.0)?;
    for (axis, along) in windows.iter().enumerate() {
        let (factors, mut shape) = (along.corrections(counts_pad)?, vec![1; windows.len() - axis]);
        shape[0] = factors.len() as i64;
        pooled = pooled * x.graph.numbers(&factors, &shape, pooled.dtype);
    }
    Ok(pooled)
}

fn adaptive_average<'g>(n: &Node<'_, 'g>, _: &op::AdaptiveAvgPooling2D) -> Result<Value<'g>> {
    let (x, output) = (n.data(), [n.fixed_output(2)?, n.fixed_output(3)?]);
    if output == [1, 1] {
        return Ok(x.map("GlobalAveragePool"));
    }
    let input = [n.fixed(0, 2)?, n.fixed(0, 3)?];
    if input[0] % output[0] == 0 && input[1] % output[1] == 0 {
        let kernel = vec![input[0] / output[0], input[1] / output[1]];
        return Ok(x.map("AveragePool").set("kernel_shape", kernel.clone()).set("strides", kernel));
    }
    // Windows of different lengths are a matrix for each axis, with a row for each window.
    let matrix = |axis: usize| {
        let (input, output) = (input[axis], output[axis]);
        ensure!(input.saturating_mul(output) <= 1 << 24, "from {input} to {output} pixels");
        let row = |window: i64| {
            let covered = window * input / output..((window + 1) * input + output - 1) / output;
            (0..input).map(move |at| f64::from(covered.contains(&at)) / (covered.end - covered.start) as f64)
        };
        Ok(n.graph.numbers(&(0..output).flat_map(row).collect::<Vec<_>>(), &[output, input], x.wide().dtype))
    };
    Ok(matrix(0)?.op("MatMul", &[x.wide()]).op("MatMul", &[matrix(1)?.transpose([1, 0])]))
}
