//! Operators whose shapes depend on values. The import computes them, and so needs those values.

use super::prelude::*;

pub(super) fn add(t: &mut Table) {
    t.one("NonZero", "", |n| {
        let x = n.input(0)?;
        x.with_axes(usize::from(x.rank() == 0), 0)?.map(op::Nonzero::new())?.transpose(&[1, 0])
    });
    t.one("Compress", "axis", |n| {
        let (x, kept) = (n.input(0)?, n.input(1)?.flattened()?.map(op::Nonzero::new())?.flattened()?);
        let (x, axis) =
            n.optional_int("axis")?.map_or(Ok((x.flattened()?, 0)), |axis| x.axis(axis).map(|it| (x, it)))?;
        super::index::gather(x, axis, kept)
    });
    t.many("Unique", "axis sorted", unique);
    t.one("NonMaxSuppression", "center_point_box", suppress);
}

fn unique<'g>(n: &Node<'_, 'g>) -> Result<Vec<Value<'g>>> {
    let x = n.input(0)?;
    let axis = n.optional_int("axis")?.map(|axis| x.axis(axis)).transpose()?;
    let op = op::Unique::new().return_index(true).return_inverse(true).return_counts(true);
    let sorted = n.graph.apply_many(op.axis(axis.map(|axis| axis as isize)), &[x])?;
    let [values, first, inverse, counts] = [0, 1, 2, 3].map(|output| sorted[output]);
    if n.flag("sorted", true)? || first.size() == 0 {
        return Ok(vec![values, first, inverse.flattened()?, counts]);
    }
    let argsort = |x: Value<'g>| x.map(op::Argsort::new().dtype(DType::I64));
    let order = argsort(first)?;
    let inverse = argsort(order)?.take(0, inverse.flattened()?)?;
    Ok(vec![values.take(axis.unwrap_or(0), order)?, first.take(0, order)?, inverse, counts.take(0, order)?])
}

fn suppress<'g>(n: &Node<'_, 'g>) -> Result<Value<'g>> {
    let [boxes, scores] = n.first()?;
    let ([batch, classes, count], g) = (scores.lengths()?, n.graph);
    ensure!(
        boxes.shape() == [batch, count, 4],
        "its boxes have shape {}, for scores of {}",
        boxes.shape(),
        scores.shape()
    );
    ensure!(count <= 1 << f32::MANTISSA_DIGITS, "it has too many boxes: {count}");
    let most = n.optional(2).map_or(Ok(0), Value::int)?.clamp(0, count as i64) as usize;
    if most == 0 || scores.size() == 0 {
        return g.full(&[0, 3], 0.0, DType::I64);
    }
    let (first, second) = (boxes.slice(2, 0..2)?, boxes.slice(2, 2..4)?);
    let corners = match n.flag("center_point_box", false)? {
        true => [first.sub(second.mul(0.5)?)?, first.add(second.mul(0.5)?)?],
        false => [first.binary(Arithmetic::Minimum, second)?, first.binary(Arithmetic::Maximum, second)?],
    };
    let corners = g.concat(&corners, 2)?.unsqueeze(1)?.broadcast_to(&[batch, classes, count, 4])?;
    // Boxes are numbered from one, and those that go become -1.
    let numbers = g.count_up(count, 1)?.cast(scores.dtype())?.add(1.0)?.broadcast_to(&[batch, classes, count, 1])?;
    let op = op::BoxNms::new()
        .overlap_thresh(n.optional(3).map_or(Ok(0.0), Value::float)?)
        .valid_thresh(n.optional(4).map_or(Ok(f64::NEG_INFINITY), Value::float)?);
    let kept = g.concat(&[numbers, scores.unsqueeze(3)?, corners], 3)?.map(op)?.at(3, 0)?.slice(2, 0..most)?;
    let places = kept.map(Unary::Relu)?.map(op::Nonzero::new())?;
    if places.size() == 0 {
        return Ok(places);
    }
    let chosen = kept.op(op::GatherNd::new(), &[places.transpose(&[1, 0])?])?.cast(DType::I64)?.sub(1.0)?;
    g.concat(&[places.slice(1, 0..2)?, chosen.unsqueeze(1)?], 1)
}
