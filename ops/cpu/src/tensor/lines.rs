//! Kernels that go along each line of an array: ranking and running sums.

use mxrs_base::Result;
use mxrs_base::geometry::Channels;
use mxrs_base::number::Number;
use mxrs_engine::parallel_for;
use mxrs_storage::Context;

use crate::elementwise::CHUNK;
use crate::memory::{Disjoint, parallel_with_scratch};

/// A whole number that is ordered as the value is. A NaN comes after infinity.
#[inline(always)]
fn sort_key<T: Number>(value: T) -> u64 {
    const SIGN: u64 = 1 << 63;
    if !T::DTYPE.is_float() {
        return value.as_i64() as u64 ^ SIGN;
    }
    // The addition turns a negative zero into the other.
    let bits = (value.as_f64() + 0.0).to_bits();
    let key = if bits < SIGN { bits | SIGN } else { !bits };
    if value.is_not_a_number() { u64::MAX } else { key }
}

/// The indices of the `chosen` least or greatest elements of each line, in order. Equal elements keep theirs.
pub fn rank<T: Number>(
    context: Context,
    (Channels { outer, count, inner }, chosen): (Channels, usize),
    ascending: bool,
    x: &[T],
    indices: &mut [i64],
) -> Result<()> {
    let (lines, per_task) = (outer * inner, (CHUNK / 4).div_ceil(count));
    let (indices, flip) = (Disjoint::new(indices), if ascending { 0 } else { u64::MAX });
    // When this many candidates are held, the worse ones go, and the last that stays bars those that cannot beat it.
    let room = count.min(2 * chosen + 32);
    parallel_with_scratch(context, lines.div_ceil(per_task), [room], |(): &mut (), [held]: [&mut [u128]; 1], task| {
        for line in task * per_task..lines.min((task + 1) * per_task) {
            let (slab, column) = (line / inner, line % inner);
            let (x, mut len, mut bar) = (&x[slab * count * inner + column..], 0, u128::MAX);
            for index in 0..count {
                let candidate = u128::from(sort_key(x[index * inner]) ^ flip) << 64 | index as u128;
                if candidate < bar {
                    if len == room {
                        (len, bar) = (chosen, keep_least(&mut held[..len], chosen));
                    }
                    (held[len], len) = (candidate, len + 1);
                }
            }
            if len > chosen {
                keep_least(&mut held[..len], chosen);
            }
            held[..chosen].sort_unstable();
            for (place, &candidate) in held[..chosen].iter().enumerate() {
                // SAFETY: this line is this task's alone.
                unsafe { indices.slice((slab * chosen + place) * inner + column, 1)[0] = candidate as i64 };
            }
        }
    })
}

/// Moves the `count` least to the front, and returns the greatest of those.
fn keep_least(candidates: &mut [u128], count: usize) -> u128 {
    *candidates.select_nth_unstable(count - 1).1
}

/// Replaces each element by the sum of its line up to it, or from it on. The array has elements.
pub fn running_sums<T: Number>(Channels { outer, count, inner }: Channels, backwards: bool, y: &mut [T]) {
    const COLUMNS: usize = 512;
    let (blocks, per_task, y) = (inner.div_ceil(COLUMNS), CHUNK.div_ceil(count * inner), Disjoint::new(y));
    parallel_for(outer.div_ceil(per_task) * blocks, |task| {
        let (first, column) = (task / blocks * per_task, task % blocks * COLUMNS);
        let mut totals = vec![T::Wide::default(); COLUMNS.min(inner - column)];
        let add = |total: &mut T::Wide, y: &mut T| {
            *total = total.plus(y.convert());
            *y = total.convert();
        };
        for slab in first..outer.min(first + per_task) {
            let (rows, mut total) =
                ((0..count).map(|row| if backwards { count - 1 - row } else { row }), T::Wide::default());
            if inner == 1 {
                // SAFETY: this slab is this task's alone.
                let line = unsafe { y.slice(slab * count, count) };
                rows.for_each(|row| add(&mut total, &mut line[row]));
                continue;
            }
            totals.fill(total);
            for row in rows {
                // SAFETY: these columns of this slab are this task's alone.
                let row = unsafe { y.slice((slab * count + row) * inner + column, totals.len()) };
                totals.iter_mut().zip(row).for_each(|(total, y)| add(total, y));
            }
        }
    });
}
