//! Resizing. Each axis gets a table of the elements that it reads, unless one of mxrs's own operators reads those.

use super::prelude::*;

pub(super) fn add(t: &mut Table) {
    let attributes = "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value \
        keep_aspect_ratio_policy mode nearest_mode";
    t.one("Resize", attributes, resize);
    t.one("Upsample", "mode scales", resize);
}

const MAPPINGS: [&str; 7] = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
];

/// What becomes of one axis.
#[derive(Clone, Copy)]
struct Stretch {
    input: usize,
    output: usize,
    scale: f32,
    /// The part that is cut out, as shares of the whole.
    region: [f32; 2],
}

impl Stretch {
    /// Where an output lies in the input. Runtimes work it out in float32, which decides the ties.
    fn source(&self, mapping: &str, at: usize) -> f32 {
        let (at, last, [start, end]) = (at as f32, self.input as f32 - 1.0, self.region);
        let centred = (at + 0.5) / self.scale - 0.5;
        match mapping {
            "asymmetric" => at / self.scale,
            "tf_half_pixel_for_nn" => (at + 0.5) / self.scale,
            "half_pixel_symmetric" => centred + 0.5 * (self.input as f32 - self.output as f32 / self.scale),
            "pytorch_half_pixel" | "align_corners" if self.output == 1 => 0.0,
            "align_corners" => at * last / (self.output - 1) as f32,
            "tf_crop_and_resize" if self.output == 1 => 0.5 * (start + end) * last,
            "tf_crop_and_resize" => start * last + at * (end - start) * last / (self.output - 1) as f32,
            _ => centred,
        }
    }

    fn is_kept(&self) -> bool {
        self.input == self.output && self.scale == 1.0 && self.region == [0.0, 1.0]
    }

    /// Whether the scale is the ratio of the lengths, and no rounding of those has changed that.
    fn is_exact(&self) -> bool {
        self.scale == self.output as f32 / self.input as f32 && self.region == [0.0, 1.0]
    }
}

fn stretches(n: &Node<'_, '_>, x: Value<'_>, crops: bool) -> Result<Vec<Stretch>> {
    let given = |input: usize| n.optional(input).filter(|it| it.size() > 0).map(Value::floats).transpose();
    let stored = n.floats("scales")?.map(|scales| scales.iter().copied().map(f64::from).collect());
    let (scales, sizes) = (given(if n.opset < 11 { 1 } else { 2 })?.or(stored), given(3)?);
    let axes = n.axes(x.rank(), usize::MAX)?.unwrap_or_else(|| (0..x.rank()).collect());
    let regions =
        if crops { given(1)? } else { None }.unwrap_or([vec![0.0; axes.len()], vec![1.0; axes.len()]].concat());
    let numbers = required("scales or sizes", sizes.as_ref().or(scales.as_ref()))?;
    ensure!(numbers.len() == axes.len() && regions.len() == 2 * axes.len(), "it needs one scale or size for each axis");
    ensure!(
        x.size() > 0 && numbers.iter().all(|&number| number > 0.0),
        "it cannot resize {} by {numbers:?}",
        x.shape()
    );

    let mut all =
        Vec::from_iter(x.shape().iter().map(|&input| Stretch { input, output: input, scale: 1.0, region: [0.0, 1.0] }));
    let ratios = Vec::from_iter(axes.iter().zip(numbers).map(|(&axis, &size)| size as f32 / all[axis].input as f32));
    let common = match n.word("keep_aspect_ratio_policy", &["stretch", "not_larger", "not_smaller"])? {
        "not_larger" => ratios.iter().copied().reduce(f32::min),
        "not_smaller" => ratios.iter().copied().reduce(f32::max),
        _ => None,
    };
    for (at, &axis) in axes.iter().enumerate() {
        let (input, region) = (all[axis].input, [regions[at] as f32, regions[axes.len() + at] as f32]);
        let (scale, output) = match (&sizes, common) {
            (None, _) => (numbers[at] as f32, (input as f32 * (region[1] - region[0]) * numbers[at] as f32) as i64),
            (Some(_), None) => (ratios[at], numbers[at] as i64),
            (Some(_), Some(scale)) => (scale, (input as f32 * scale).round() as i64),
        };
        all[axis] = Stretch { input, output: length(output)?, scale, region };
    }
    Ok(all)
}

fn resize<'g>(n: &Node<'_, 'g>) -> Result<Value<'g>> {
    let (given, mode) = (n.input(0)?, n.word("mode", &["nearest", "linear", "bilinear", "cubic"])?);
    let mapping = if n.opset < 11 { "asymmetric" } else { n.word("coordinate_transformation_mode", &MAPPINGS)? };
    let stretches = stretches(n, given, mapping == "tf_crop_and_resize")?;
    let blends_integers = mode != "nearest" && !given.dtype().is_float();
    ensure!(!blends_integers, "mxrs blends only floats, since runtimes round integers in their own ways");
    let x = if mode == "nearest" { given } else { given.widened()? };
    if let Some(op) = native(n, mode, mapping, &stretches)?.filter(|_| x.dtype().is_float()) {
        return x.map(op)?.cast(given.dtype());
    }
    let changed = || stretches.iter().enumerate().filter(|(_, stretch)| !stretch.is_kept());
    let mut y = changed().try_fold(x, |y, (axis, stretch)| match mode {
        "nearest" => y.take(axis, n.graph.constant(&nearest(n, mapping, stretch)?, [stretch.output])?),
        _ => blend(n, y, axis, mapping, stretch),
    })?;
    for (axis, stretch) in changed().filter(|_| mapping == "tf_crop_and_resize") {
        let is_inside = |at: usize| (0.0..=stretch.input as f32 - 1.0).contains(&stretch.source(mapping, at));
        let inside = n.graph.table(&[stretch.output], is_inside)?.with_axes(0, y.rank() - axis - 1)?;
        y = inside.choose(y, n.float("extrapolation_value", 0.0)?)?;
    }
    y.cast(given.dtype())
}

fn native(n: &Node<'_, '_>, mode: &str, mapping: &str, stretches: &[Stretch]) -> Result<Option<Op>> {
    let [batch, channels, height, width] = stretches else { return Ok(None) };
    if !(batch.is_kept() && channels.is_kept() && height.is_exact() && width.is_exact())
        || n.flag("antialias", false)?
    {
        return Ok(None);
    }
    if mode == "nearest" {
        let factor = height.output / height.input;
        let repeats = |it: &Stretch| {
            let is_multiple = it.output == factor * it.input;
            Ok::<_, mxrs_ops::Error>(
                is_multiple && nearest(n, mapping, it)?.into_iter().eq((0..it.output).map(|at| (at / factor) as i64)),
            )
        };
        return Ok((repeats(height)? && repeats(width)?)
            .then(|| op::UpSampling::new(factor, op::SampleType::Nearest, 1).into()));
    }
    // For a single pixel, mxrs's operator reads the first.
    let is_centred = matches!(mapping, "half_pixel" | "pytorch_half_pixel") && height.output.min(width.output) > 1;
    let op = op::BilinearResize2D::new().height(height.output).width(width.output).align_corners(!is_centred);
    Ok((mode != "cubic" && (is_centred || mapping == "align_corners")).then(|| op.into()))
}

fn nearest(n: &Node<'_, '_>, mapping: &str, stretch: &Stretch) -> Result<Vec<i64>> {
    let rounding = match n.opset {
        ..11 if stretch.scale < 1.0 => "ceil",
        ..11 => "floor",
        _ => n.word("nearest_mode", &["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])?,
    };
    let round = |source: f32| match rounding {
        "round_prefer_floor" => (source - 0.5).ceil(),
        "round_prefer_ceil" => (source + 0.5).floor(),
        "floor" => source.floor(),
        _ => source.ceil(),
    };
    n.graph.spend_bytes(stretch.output * 32)?;
    Ok((0..stretch.output)
        .map(|at| (round(stretch.source(mapping, at)) as i64).clamp(0, stretch.input as i64 - 1))
        .collect())
}

/// Keys's kernel.
fn cubic(distance: f64, a: f64) -> f64 {
    match distance.abs() {
        near @ ..=1.0 => ((a + 2.0) * near - (a + 3.0)) * near * near + 1.0,
        far @ ..2.0 => ((a * far - 5.0 * a) * far + 8.0 * a) * far - 4.0 * a,
        _ => 0.0,
    }
}

fn blend<'g>(n: &Node<'_, 'g>, x: Value<'g>, axis: usize, mapping: &str, stretch: &Stretch) -> Result<Value<'g>> {
    let (is_cubic, a) = (n.text("mode")? == Some("cubic"), n.float("cubic_coeff_a", -0.75)?);
    // Against aliasing, the kernel widens as the image shrinks.
    let squeeze = if n.flag("antialias", false)? { f64::from(stretch.scale.min(1.0)) } else { 1.0 };
    let reach = length((if is_cubic { 2.0 } else { 1.0 } / squeeze).ceil() as i64)?;
    let (shape, last, stays_inside) =
        ([stretch.output, 2 * reach], stretch.input as i64 - 1, n.flag("exclude_outside", false)?);
    let tap = |at: usize| {
        let source = f64::from(stretch.source(mapping, at / shape[1]));
        let place = source.floor() + 1.0 + (at % shape[1]) as f64 - reach as f64;
        (place as i64, (place - source) * squeeze)
    };
    let weight = |at: usize| match tap(at) {
        (place, _) if stays_inside && !(0..=last).contains(&place) => 0.0,
        (_, distance) if is_cubic => cubic(distance, a),
        (_, distance) => (1.0 - distance.abs()).max(0.0),
    };
    let (weights, places) = (n.graph.table(&shape, weight)?, n.graph.table(&shape, |at| tap(at).0.clamp(0, last))?);
    let weights = weights.div(weights.sum([1])?)?.cast(x.dtype())?.with_axes(0, x.rank() - axis - 1)?;
    x.take(axis, places)?.mul(weights)?.sum([axis + 1])?.squeeze(&[axis + 1])
}
