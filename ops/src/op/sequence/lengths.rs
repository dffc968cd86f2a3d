//! Inputs that give the length of each sequence of a batch.

use crate::op::prelude::*;

/// Reads the lengths in the input of this `name`, none of which may pass `most`. Fractions are dropped.
pub(super) fn lengths(name: &str, call: &Call<'_, '_>, input: usize, most: usize) -> Result<Vec<usize>> {
    let length = |(item, length): (usize, f64)| {
        ensure!(length >= 0.0, "its {name} is {length} for item {item}, which is no length");
        ensure!(length as usize <= most, "its {name} is {length} for item {item}, but there is room for only {most}");
        Ok(length as usize)
    };
    call.numbers(input).into_iter().enumerate().map(length).collect()
}

/// [`lengths`] on a GPU: has the work fail if one is out of range.
pub(super) fn check_lengths(work: &mut Work, name: &'static str, lengths: &Tensor, most: usize) {
    let complaint = move |length: f64| match length >= 0.0 {
        true => format!("its {name} is {length} for an item, but there is room for only {most}"),
        false => format!("its {name} is {length} for an item, which is no length"),
    };
    let map = Map::over(lengths).read("length", lengths).whole("most", most.min(i64::MAX as usize)).checking(complaint);
    map.run(work, "if (!(double(length) >= 0) || whole(length) > most) report(fault, length);");
}
