use super::prelude::*;

pub(super) fn add(t: &mut Table) {
    t.many("BatchNormalization", "epsilon momentum spatial training_mode", batch);
    t.formula("InstanceNormalization", "epsilon", |n, x| {
        x.op(op::InstanceNorm::new().eps(epsilon(n)?), &[n.input(1)?.widened()?, n.input(2)?.widened()?])
    });
    // Before opset 21 the weights are for each group, which mxrs's operator tells by their shape.
    t.formula("GroupNormalization", "epsilon num_groups stash_type", |n, x| {
        let norm = op::GroupNorm::new().num_groups(n.count("num_groups", None)?).eps(epsilon(n)?);
        let images = x.with_axes(0, usize::from(x.rank() == 2))?;
        images.op(norm, &[n.input(1)?.widened()?, n.input(2)?.widened()?])?.reshape(&x.shape())
    });
    t.many("LayerNormalization", "axis epsilon stash_type", layer);
    t.one("RMSNormalization", "axis epsilon stash_type", |n| {
        let (x, scale) = (n.input(0)?.widened()?, n.input(1)?);
        let squares = x.map(Unary::Square)?.mean(x.axis(n.int("axis", -1)?)?..x.rank())?;
        x.mul(squares.add(epsilon(n)?)?.map(Unary::Rsqrt)?)?.cast(scale.dtype())?.mul(scale)
    });
    t.formula("MeanVarianceNormalization", "axes epsilon", |n, x| {
        let axes = n.axes(x.rank(), usize::MAX)?.unwrap_or(vec![0, 2, 3]);
        let (distance, variance) = spread(x, &axes)?;
        distance.div(variance.map(Unary::Sqrt)?.add(n.float("epsilon", 1e-9)?)?)
    });
    t.formula("LpNormalization", "axis p", |n, x| {
        let (axis, degree) = (x.axis(n.int("axis", -1)?)?, n.count("p", 2)?);
        let norm = x.map(op::Norm::new().ord(degree).axis(vec![axis as isize]).keepdims(true))?;
        x.div(norm.choose(norm, 1.0)?)
    });
    t.formula("LRN", "alpha beta bias size", |n, x| {
        let (size, shape) = (n.count("size", None)?, x.shape());
        ensure!(size % 2 == 1 && x.rank() > 2, "mxrs has it only for images, and with an odd size");
        let norm =
            op::Lrn::new(size).alpha(n.float("alpha", 1e-4)?).beta(n.float("beta", 0.75)?).knorm(n.float("bias", 1.0)?);
        if x.rank() == 4 {
            x.map(norm)
        } else {
            x.reshape(&[shape[0], shape[1], Shape::from(&shape[2..]).size(), 1])?.map(norm)?.reshape(&shape)
        }
    });
}

fn epsilon(n: &Node<'_, '_>) -> Result<f64> {
    n.float("epsilon", 1e-5)
}

/// The distance from the mean along some axes, and the variance.
fn spread<'g>(x: Value<'g>, axes: &[usize]) -> Result<(Value<'g>, Value<'g>)> {
    let distance = x.sub(x.mean(axes.iter().copied())?)?;
    Ok((distance, distance.map(Unary::Square)?.mean(axes.iter().copied())?))
}

fn batch<'g>(n: &Node<'_, 'g>) -> Result<Vec<Value<'g>>> {
    let [given, gamma, beta, mean, variance] = n.first()?;
    ensure!(n.flag("spatial", true)?, "mxrs has it only with spatial=1");
    let (x, momentum) = (given.widened()?, n.float("momentum", 0.9)?);
    let weights: Vec<_> = [gamma, beta, mean, variance].iter().map(|it| it.cast(x.dtype())).collect::<Result<_>>()?;
    let norm = op::BatchNorm::new().eps(epsilon(n)?).momentum(momentum).fix_gamma(false);
    let y = if x.rank() == 1 { x.unsqueeze(1)?.op(norm, &weights)?.flattened()? } else { x.op(norm, &weights)? };
    if !n.flag("training_mode", false)? {
        return Ok(vec![y.cast(given.dtype())?]);
    }
    let axes = Vec::from_iter((0..x.rank()).filter(|&axis| axis != 1));
    let ((distance, own), by_channel) =
        (spread(x, &axes)?, |it: Value<'g>| it.with_axes(0, x.rank().saturating_sub(2)));
    let y = distance
        .mul(own.add(epsilon(n)?)?.map(Unary::Rsqrt)?)?
        .mul(by_channel(weights[0])?)?
        .add(by_channel(weights[1])?)?;
    let moved = |old: Value<'g>, new: Value<'g>| {
        old.mul(momentum)?.add(new.flattened()?.mul(1.0 - momentum)?)?.cast(mean.dtype())
    };
    Ok(vec![y.cast(given.dtype())?, moved(weights[2], x.mean(axes.iter().copied())?)?, moved(weights[3], own)?])
}

fn layer<'g>(n: &Node<'_, 'g>) -> Result<Vec<Value<'g>>> {
    let (given, scale) = (n.input(0)?, n.input(1)?.widened()?);
    let (x, bias) = (given.widened()?, n.optional(2).map(Value::widened).transpose()?);
    let (shape, axis) = (x.shape(), x.axis(n.int("axis", -1)?)?);
    let (distance, variance) = spread(x, &Vec::from_iter(axis..x.rank()))?;
    let (factor, row) = (variance.add(epsilon(n)?)?.map(Unary::Rsqrt)?, Shape::from(&shape[axis..]));
    let y = if scale.shape() == row && bias.is_none_or(|bias| bias.shape() == row) && row.size() > 0 {
        let bias = bias.map_or_else(|| n.graph.full(&[row.size()], 0.0, x.dtype()), Value::flattened)?;
        let normalised = |rows: Value<'g>| rows.op(op::LayerNorm::new().eps(epsilon(n)?), &[scale.flattened()?, bias]);
        if row.len() == 1 {
            normalised(x)?
        } else {
            normalised(x.reshape(&[&shape[..axis], &[row.size()]].concat())?)?.reshape(&shape)?
        }
    } else {
        let scaled = distance.mul(factor)?.mul(scale)?;
        bias.map_or(Ok(scaled), |bias| scaled.add(bias))?
    };
    let stash = n.dtype("stash_type")?.unwrap_or(DType::F32);
    Ok(vec![y.cast(given.dtype())?, x.mean(axis..x.rank())?.cast(stash)?, factor.cast(stash)?])
}
