//! Sequences of tensors. The import keeps track of them, and the graph has only the tensors.

use super::prelude::*;
use super::shape::split;

pub(super) fn add(t: &mut Table) {
    t.one("SequenceEmpty", "dtype", |n| sequence(n, &[]));
    t.one("SequenceConstruct", "", |n| sequence(n, &n.all()?));
    t.one("SequenceLength", "", |n| n.graph.constant(&[items(n)?.len() as i64], []));
    t.one("SequenceAt", "", |n| {
        let items = items(n)?;
        Ok(items[place(n.input(1)?.int()?, items.len(), 0)?])
    });
    t.one("SequenceInsert", "", |n| {
        let mut items = items(n)?;
        items.insert(n.optional(2).map_or(Ok(items.len()), |at| place(at.int()?, items.len(), 1))?, n.input(1)?);
        sequence(n, &items)
    });
    t.one("SequenceErase", "", |n| {
        let mut items = items(n)?;
        items.remove(place(n.optional(1).map_or(Ok(-1), Value::int)?, items.len(), 0)?);
        sequence(n, &items)
    });
    t.one("ConcatFromSequence", "axis new_axis", |n| {
        let (items, is_new) = (items(n)?, n.flag("new_axis", false)?);
        let rank = required("tensors", items.first())?.rank() + usize::from(is_new);
        let axis = axis_among(required("axis", n.optional_int("axis")?)?, rank)?;
        if is_new { n.graph.stack(&items, axis) } else { n.graph.concat(&items, axis) }
    });
    t.one("SplitToSequence", "axis keepdims", |n| {
        let x = n.input(0)?;
        let (axis, given) = (x.axis(n.int("axis", 0)?)?, n.optional(1));
        let (len, mut sizes) = (x.shape()[axis], lengths(&given.map_or(Ok(vec![1]), Value::ints)?)?);
        if let (true, &[size @ (1..)]) = (given.is_none_or(|given| given.rank() == 0), &sizes[..]) {
            n.graph.spend(len / size)?;
            sizes = (0..len).step_by(size).map(|start| size.min(len - start)).collect();
        }
        let dropped = if given.is_none() && !n.flag("keepdims", true)? { vec![axis] } else { Vec::new() };
        sequence(n, &split(x, axis, &sizes)?.iter().map(|part| part.squeeze(&dropped)).collect::<Result<Vec<_>>>()?)
    });
}

fn sequence<'g>(n: &Node<'_, 'g>, items: &[Value<'g>]) -> Result<Value<'g>> {
    Ok(n.graph.value(n.graph.sequence(items.iter().map(|item| item.id).collect())?))
}

fn items<'g>(n: &Node<'_, 'g>) -> Result<Vec<Value<'g>>> {
    required("sequence", n.anything(0)?.items())
}

/// A position among so many items, or up to `beyond` past the last.
fn place(position: i64, count: usize, beyond: usize) -> Result<usize> {
    let found = usize::try_from(if position < 0 { position + count as i64 } else { position }).ok();
    found.filter(|&at| at < count + beyond).map_or_else(|| bail!("a sequence of {count} has no place {position}"), Ok)
}
