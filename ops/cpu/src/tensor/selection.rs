//! Copies the elements of a [`Selection`].

use mxrs_base::geometry::Selection;
use mxrs_engine::parallel_chunks;

use crate::elementwise::CHUNK;
use crate::strided::Walk;

/// Its offsets count from `first`.
pub fn walk(selection: &Selection) -> Walk<1> {
    Walk::new(&selection.shape(), [&selection.axes.iter().map(|axis| axis.1 as usize).collect::<Vec<_>>()])
}

/// Copies the selected elements of `x`.
pub fn gather<T: Copy + Send + Sync>(selection: &Selection, x: &[T], y: &mut [T]) {
    let walk = walk(selection);
    let step = walk.steps()[0] as isize;
    walk.fill(y, &|[offset], y| {
        let at = selection.first.wrapping_add(offset);
        match step {
            0 => y.fill(x[at]),
            1 => y.copy_from_slice(&x[at..][..y.len()]),
            -1 => y.iter_mut().zip(x[..=at].iter().rev()).for_each(|(y, &x)| *y = x),
            _ => (0..).zip(y).for_each(|(index, y)| *y = x[at.wrapping_add_signed(index * step)]),
        }
    });
}

/// Puts `values` in the selected places of `y`, which must ascend, and zeros in the others.
pub fn spread<T: Copy + Default + Send + Sync>(selection: &Selection, values: &[T], mut y: &mut [T]) {
    let walk = walk(selection);
    let [step] = walk.steps();
    // Each task owns the output from the place of its first value to that of the next task's.
    let mut parts = Vec::new();
    for start in (CHUNK..values.len()).step_by(CHUNK).rev() {
        walk.for_runs(start, start + 1, &mut |[offset], _| {
            let place = selection.first + offset;
            parts.push((start, place, y.split_off_mut(place..).unwrap_or_default()));
        });
    }
    parts.push((0, 0, y));
    parallel_chunks(&mut parts, 1, |_, part| {
        let (start, place, y) = &mut part[0];
        y.fill(T::default());
        let mut rest = &values[*start..];
        walk.for_runs(*start, values.len().min(*start + CHUNK), &mut |[offset], len| {
            let (run, y) = (rest.split_off(..len).unwrap_or_default(), &mut y[selection.first + offset - *place..]);
            if step == 1 {
                y[..len].copy_from_slice(run);
            } else {
                run.iter().enumerate().for_each(|(index, &value)| y[index * step] = value);
            }
        });
    });
}

/// Puts `values` in the selected places of `y`, and leaves the others.
pub fn put<T: Copy>(selection: &Selection, mut values: &[T], y: &mut [T]) {
    if values.is_empty() {
        return;
    }
    let walk = walk(selection);
    let step = walk.steps()[0] as isize;
    walk.for_runs(0, values.len(), &mut |[offset], len| {
        let (run, at) = (values.split_off(..len).unwrap_or_default(), selection.first.wrapping_add(offset));
        match step {
            1 => y[at..][..len].copy_from_slice(run),
            _ => (0..).zip(run).for_each(|(index, &value)| y[at.wrapping_add_signed(index * step)] = value),
        }
    });
}
