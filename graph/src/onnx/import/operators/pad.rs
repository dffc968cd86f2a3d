use super::prelude::*;

pub(super) fn add(t: &mut Table) {
    t.one("Pad", "mode pads value", pad);
    t.one("CenterCropPad", "axes", |n| {
        let (x, wanted) = (n.input(0)?, lengths(&n.input(1)?.ints()?)?);
        let axes = n.axes(x.rank(), usize::MAX)?.unwrap_or_else(|| (0..x.rank()).collect());
        ensure!(axes.len() == wanted.len(), "it has {} lengths for {} axes", wanted.len(), axes.len());
        let mut changes = vec![[0; 2]; x.rank()];
        for (axis, len) in axes.into_iter().zip(wanted) {
            let more = len as i64 - x.shape()[axis] as i64;
            changes[axis] = [more / 2, more - more / 2];
        }
        let (x, widths) = cropped(x, &changes)?;
        x.pad(&widths, 0.0)
    });
}

/// The input without what negative widths take off, and the widths that are left to add.
fn cropped<'g>(mut x: Value<'g>, changes: &[[i64; 2]]) -> Result<(Value<'g>, Vec<[usize; 2]>)> {
    let mut widths = Vec::new();
    for (axis, &[before, after]) in changes.iter().enumerate() {
        let [start, cut] = [before, after].map(|width| length(width.saturating_neg().max(0)));
        let (start, cut, len) = (start?, cut?, x.shape()[axis]);
        ensure!(start + cut <= len, "its pads take more off axis {axis} than its length, {len}");
        if start + cut > 0 {
            x = x.slice(axis, start..len - cut)?;
        }
        widths.push([length(before.max(0))?, length(after.max(0))?]);
    }
    Ok((x, widths))
}

fn pad<'g>(n: &Node<'_, 'g>) -> Result<Value<'g>> {
    let (x, pads) = (n.input(0)?, required("pads", n.list("pads", 1)?)?);
    let axes = n.axes(x.rank(), 3)?.unwrap_or_else(|| (0..x.rank()).collect());
    ensure!(pads.len() == 2 * axes.len(), "it has {} pads for {} axes", pads.len(), axes.len());
    let mut changes = vec![[0; 2]; x.rank()];
    axes.iter().enumerate().for_each(|(at, &axis)| changes[axis] = [pads[at], pads[axes.len() + at]]);
    let ((x, widths), mode) = (cropped(x, &changes)?, n.word("mode", &["constant", "edge", "reflect", "wrap"])?);
    if mode == "constant" {
        let fill = n.optional(2).filter(|fill| fill.size() > 0);
        return x.pad(&widths, fill.map_or_else(|| n.graph.scalar(n.float("value", 0.0)?, x.dtype()), Ok)?);
    }
    let own = [("edge", op::PadMode::Edge), ("reflect", op::PadMode::Reflect)].into_iter().find(|it| it.0 == mode);
    if let Some((_, own)) = own.filter(|_| x.pads_as_image(widths.as_flattened()))
        && let Ok(y) = x.map(op::Pad::new(own, widths.as_flattened()))
    {
        return Ok(y);
    }
    widths.iter().enumerate().filter(|(_, widths)| **widths != [0; 2]).try_fold(x, |y, (axis, &[before, after])| {
        let len = y.shape()[axis] as i64;
        ensure!(len > 0, "an empty axis can be padded only with a constant");
        let source = |at: usize| match (mode, at as i64 - before as i64) {
            ("edge", at) => at.clamp(0, len - 1),
            ("wrap", at) => at.rem_euclid(len),
            (_, at) => len - 1 - (at.rem_euclid((2 * len - 2).max(1)) - (len - 1)).abs(),
        };
        y.take(axis, n.graph.table(&[before + len as usize + after], source)?)
    })
}
