//! Reading images between their pixels.

use super::prelude::*;
use super::window::image_of;

/// The parameter of Keys's cubic kernel.
const SHARPNESS: f64 = -0.75;

pub(super) fn add(t: &mut Table) {
    t.formula("GridSample", "align_corners mode padding_mode", sample);
    t.formula("AffineGrid", "align_corners", |n, theta| {
        let (size, is_aligned) = (lengths(&n.input(1)?.ints()?)?, n.flag("align_corners", false)?);
        let [batch, _, image @ ..] = &size[..] else { bail!("its size must be that of images") };
        ensure!(theta.shape() == [*batch, image.len(), image.len() + 1], "its theta does not fit the size {size:?}");
        let coordinate = |axis: usize| {
            let (len, count) = (image[axis] as f64, image[axis]);
            let place = |at: usize| match is_aligned {
                true if count == 1 => -1.0,
                true => 2.0 * at as f64 / (len - 1.0) - 1.0,
                false => (2.0 * at as f64 + 1.0) / len - 1.0,
            };
            n.graph.table(&[count], place)?.with_axes(0, image.len() - axis - 1)?.broadcast_to(image)
        };
        let rows: Vec<_> = (0..image.len())
            .rev()
            .map(coordinate)
            .chain([n.graph.full(image, 1.0, DType::F64)])
            .collect::<Result<_>>()?;
        let points = n.graph.stack(&rows, image.len())?.reshape(&[Shape::from(image).size(), rows.len()])?;
        points
            .cast(theta.dtype())?
            .matmul(theta.transpose(&[0, 2, 1])?)?
            .reshape(&[&[*batch], image, &[image.len()]].concat())
    });
    t.one("MaxRoiPool", "pooled_shape spatial_scale", |n| {
        let size = lengths(&required("pooled_shape", n.ints("pooled_shape")?)?)?;
        n.input(0)?.op(op::RoiPooling::new(size.to_vec(), n.float("spatial_scale", 1.0)?), &[n.input(1)?])
    });
    t.one(
        "RoiAlign",
        "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale",
        |n| {
            ensure!(n.word("mode", &["avg", "max"])? == "avg", "mxrs has it only with the mode avg");
            let mapping = n.word("coordinate_transformation_mode", &["half_pixel", "output_half_pixel"])?;
            let size = vec![n.count("output_height", 1)?, n.count("output_width", 1)?];
            let samples =
                Some(length(n.int("sampling_ratio", 0)?)? as isize).filter(|&samples| samples > 0).unwrap_or(-1);
            let op = op::RoiAlign::new(size, n.float("spatial_scale", 1.0)?).sample_ratio(samples);
            n.input(0)?.op(op.aligned(n.opset >= 16 && mapping == "half_pixel"), &[regions(n)?])
        },
    );
}

/// Each with its image's number in front.
fn regions<'g>(n: &Node<'_, 'g>) -> Result<Value<'g>> {
    n.graph.concat(&[n.input(2)?.cast(n.input(1)?.dtype())?.with_axes(0, 1)?, n.input(1)?], 1)
}

/// `x` folded into the range between two mirrors.
fn reflected(x: Value<'_>, low: f64, high: f64) -> Result<Value<'_>> {
    let span = high - low;
    x.sub(low)?.binary(Arithmetic::Mod, 2.0 * span)?.sub(span)?.map(Unary::Abs)?.map(Unary::Negative)?.add(high)
}

/// The pixels that each point reads along one axis, with their weights.
fn taps<'g>(n: &Node<'_, 'g>, coordinate: Value<'g>, len: usize) -> Result<Vec<[Value<'g>; 2]>> {
    let (last, margin) = (len as f64 - 1.0, if n.flag("align_corners", false)? { 0.0 } else { 0.5 });
    let x = coordinate.add(1.0)?.mul(last / 2.0 + margin)?.sub(margin)?;
    let (floor, padding) = (x.map(Unary::Floor)?, n.word("padding_mode", &["zeros", "border", "reflection"])?);
    let near = |d: Value<'g>| d.mul(SHARPNESS + 2.0)?.sub(SHARPNESS + 3.0)?.mul(d)?.mul(d)?.add(1.0);
    let far = |d: Value<'g>| d.sub(5.0)?.mul(d)?.add(8.0)?.mul(d)?.sub(4.0)?.mul(SHARPNESS);
    let (past, short) = (x.sub(floor)?, floor.add(1.0)?.sub(x)?);
    let taps = match n.word("mode", &["linear", "bilinear", "nearest", "cubic", "bicubic"])? {
        "nearest" => vec![[x.numpy("_npi_around", &[], &[])?, n.graph.scalar(1.0, x.dtype())?]],
        "linear" | "bilinear" => vec![[floor, short], [floor.add(1.0)?, past]],
        _ => vec![
            [floor.sub(1.0)?, far(past.add(1.0)?)?],
            [floor, near(past)?],
            [floor.add(1.0)?, near(short)?],
            [floor.add(2.0)?, far(short.add(1.0)?)?],
        ],
    };
    let padded = |[place, weight]: [Value<'g>; 2]| {
        let inside =
            if padding == "reflection" { reflected(place, -margin, last + margin)? } else { place }.clip(0.0, last)?;
        let weight =
            if padding == "zeros" { inside.is(Arithmetic::Equal, place)?.choose(weight, 0.0)? } else { weight };
        Ok([inside.cast(DType::I64)?, weight])
    };
    taps.into_iter().map(padded).collect()
}

fn sample<'g>(n: &Node<'_, 'g>, x: Value<'g>) -> Result<Value<'g>> {
    let (grid, image) = (n.input(1)?.cast(x.dtype())?, image_of(x)?);
    let (batch, channels, last) = (x.shape()[0], x.shape()[1], x.rank() - 1);
    let fits = image.len() <= 3 && x.size() > 0 && grid.rank() == x.rank();
    ensure!(
        fits && [grid.len(0)?, grid.len(-1)?] == [batch, image.len()],
        "its grid {} does not fit {}",
        grid.shape(),
        x.shape()
    );
    // Each corner is a row of the pixels, with a weight.
    let mut corners = vec![[n.graph.count_up(batch, image.len())?, n.graph.scalar(1.0, x.dtype())?]];
    for (axis, &len) in image.iter().enumerate() {
        let taps = taps(n, grid.at(last, image.len() - 1 - axis)?, len)?;
        let joined = |([row, share], [place, weight]): (&[Value<'g>; 2], &[Value<'g>; 2])| {
            Ok([row.mul(len as f64)?.add(*place)?, share.mul(*weight)?])
        };
        corners = corners
            .iter()
            .flat_map(|corner| taps.iter().map(move |tap| (corner, tap)))
            .map(joined)
            .collect::<Result<_>>()?;
    }
    let pixels = x.move_axis(1, last)?.reshape(&[x.size() / channels, channels])?;
    let terms: Vec<_> = corners
        .iter()
        .map(|[row, weight]| pixels.take(0, *row)?.mul(weight.with_axes(0, 1)?))
        .collect::<Result<_>>()?;
    terms[1..].iter().try_fold(terms[0], |sum, &term| sum.add(term))?.move_axis(last, 1)
}
