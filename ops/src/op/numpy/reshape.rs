//! Operators that only change the shape.

use super::prelude::*;
use crate::attributes::Attribute;
use crate::attributes::Reader;

/// -1 takes what is left over, -2 keeps an axis, -3 drops one of length one, -4 keeps all the remaining axes, -5 merges
/// two, and -6 splits one into the next two lengths. Zero is a length.
fn apply_codes(mut codes: &[isize], mut axes: &[usize], size: usize) -> Option<Vec<usize>> {
    let (mut lengths, mut open) = (Vec::new(), None);
    while let Some(&code) = codes.split_off_first() {
        let axis = axes.split_off_first().copied();
        match code {
            -2 => lengths.push(axis?),
            -3 if axis == Some(1) => {}
            -4 => lengths.extend(axis.iter().chain(std::mem::take(&mut axes))),
            -5 => lengths.push(axis? * axes.split_off_first()?),
            -6 => lengths.extend(apply_codes(codes.split_off(..2)?, &[], axis?).filter(|parts| parts.len() == 2)?),
            -1 if open.replace(lengths.len()).is_none() => lengths.push(1),
            _ => lengths.push(code.try_into().ok()?),
        }
    }
    let product = |lengths: &[usize]| Shape::from(lengths).size();
    if let Some(open) = open {
        lengths[open] = size.checked_div(product(&lengths))?;
    }
    (product(&lengths) == size).then_some(lengths)
}

fn reshape(g: &mut Rule<'_>, codes: &[isize], reverse: bool) -> Result<Slot> {
    fn facing<T: Copy>(values: &[T], reverse: bool) -> Vec<T> {
        if reverse { values.iter().rev().copied().collect() } else { values.to_vec() }
    }
    let shape = g.shape(Input(0));
    match apply_codes(&facing(codes, reverse), &facing(&shape, reverse), shape.size()) {
        Some(lengths) => g.reshape(Input(0), facing(&lengths, reverse).into()),
        None => bail!("shape {} does not fit", codes.to_vec().write()),
    }
}

fn row_major(a: &mut Reader<'_, '_>) -> Result<()> {
    ensure!(a.get::<String>("order")?.is_none_or(|order| order == "C"), "its order must be C");
    Ok(())
}

pub(super) fn register(registry: &mut Registry) {
    registry.compose(&["_npx_reshape", "_np_reshape", "_npi_reshape"], Form::Reshape, |a| {
        let (codes, reverse): (Vec<_>, _) = (a.require("newshape")?, a.or("reverse", false)?);
        row_major(a)?;
        steps(move |g| reshape(g, &codes, reverse))
    });
    registry.compose(&["_npi_squeeze", "_np_squeeze"], Form::Reshape, |a| {
        let axes: Option<Vec<isize>> = a.get("axis")?;
        steps(move |g| {
            let shape = g.shape(Input(0));
            // As in NumPy, a scalar counts as a vector here.
            let shape = if shape.is_empty() { [1].into() } else { shape };
            let every = || Ok(shape.iter().map(|&len| len == 1).collect());
            let dropped = axes.as_ref().map_or_else(every, |axes| named_axes(axes, &shape))?;
            ensure!(shape.iter().zip(&dropped).all(|(&len, is)| !is || len == 1), "its axes must have length 1");
            g.reshape(Input(0), shape.iter().zip(dropped).filter_map(|(&len, is)| (!is).then_some(len)).collect())
        })
    });
}
