//! How elements are shared out among a kernel's threads.

/// The threads of a block.
pub(crate) const THREADS: usize = 256;
/// Threads loop over what is left. A grid's first axis may be far longer, but its second must stay under 65,536.
const MOST_BLOCKS: usize = 1 << 20;
/// Enough to keep the memory of the largest GPU busy.
const BUSY_BLOCKS: usize = 1024;
/// One thread merges them all.
const MOST_PARTS: usize = 256;
const WARP: usize = 32;

/// The blocks that give each of `items` a thread.
pub(crate) fn blocks(items: usize) -> u32 {
    items.div_ceil(THREADS).clamp(1, MOST_BLOCKS) as u32
}

/// One of a kernel's nested loops.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Loop {
    pub(super) len: usize,
    /// For each operand.
    pub(super) strides: Vec<isize>,
}

/// The same walk in as few loops as will do, outermost first. There is at least one.
pub(super) fn merged(loops: impl Iterator<Item = Loop>, operands: usize) -> Vec<Loop> {
    let mut merged = Vec::<Loop>::new();
    for inner in loops.filter(|it| it.len != 1) {
        let goes_on =
            |outer: &Loop| outer.strides.iter().zip(&inner.strides).all(|(&a, &b)| a == b * inner.len as isize);
        match merged.last_mut().filter(|outer| goes_on(outer)) {
            Some(outer) => *outer = Loop { len: outer.len * inner.len, ..inner },
            None => merged.push(inner),
        }
    }
    padded(merged, 1, operands)
}

/// With loops of one turn in front, up to `rank`.
pub(super) fn padded(loops: Vec<Loop>, rank: usize, operands: usize) -> Vec<Loop> {
    let once = Loop { len: 1, strides: vec![0; operands] };
    std::iter::repeat_n(once, rank.saturating_sub(loops.len())).chain(loops).collect()
}

/// The launch that folds some members into each of some results.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct FoldGrid {
    /// The threads of a block that work on one result. It is a power of two.
    pub(super) depth: usize,
    pub(super) blocks: u32,
    /// The blocks that work on one result, each of which leaves a total.
    pub(super) parts: u32,
}

impl FoldGrid {
    /// If the members lie `in_rows`, neighbouring threads take neighbouring members, and otherwise results.
    pub(super) fn new(results: usize, members: usize, in_rows: bool) -> Self {
        let across = if in_rows { 1 } else { results.min(WARP).next_power_of_two() };
        let depth = (members / 4).clamp(1, THREADS / across).next_power_of_two();
        let blocks = results.div_ceil(THREADS / depth).clamp(1, MOST_BLOCKS);
        let parts = (BUSY_BLOCKS / blocks).min(members / (8 * depth)).clamp(1, MOST_PARTS);
        Self { depth, blocks: blocks as u32, parts: parts as u32 }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    fn offsets(loops: &[Loop], operand: usize) -> Vec<isize> {
        loops.iter().fold(vec![0], |outer, Loop { len, strides }| {
            outer.iter().flat_map(|start| (0..*len as isize).map(move |at| start + at * strides[operand])).collect()
        })
    }

    fn sizes() -> impl Strategy<Value = usize> {
        (0..48u32).prop_flat_map(|bits| 0..=1usize << bits)
    }

    proptest! {
        #![proptest_config(seeded(512))]

        #[test]
        fn merged_loops_visit_the_same_elements(axes in prop::collection::vec((1..4usize, [-1..3isize, -1..3isize]), 0..6)) {
            // Multiples of the dense strides, so that many neighbours can merge.
            let dense = |axis: usize| axes[axis + 1..].iter().map(|axis| axis.0 as isize).product::<isize>();
            let scaled = |(axis, (len, factors)): (usize, &(usize, [isize; 2]))| Loop { len: *len, strides: factors.map(|factor| factor * dense(axis)).into() };
            let loops: Vec<_> = axes.iter().enumerate().map(scaled).collect();
            let fewer = merged(loops.iter().cloned(), 2);
            prop_assert!((1..=loops.len().max(1)).contains(&fewer.len()));
            for operand in 0..2 {
                prop_assert_eq!(offsets(&padded(fewer.clone(), 4, 2), operand), offsets(&loops, operand));
            }
        }

        /// The limits are those of the CUDA programming guide's table of technical specifications.
        #[test]
        fn grids_stay_within_a_gpus_limits(results in sizes(), members in sizes(), in_rows: bool) {
            prop_assert!((1..1 << 31).contains(&blocks(results)) && THREADS <= 1024);
            prop_assert!(blocks(results) as usize * THREADS >= results.min(MOST_BLOCKS * THREADS));
            let FoldGrid { depth, blocks, parts } = FoldGrid::new(results, members, in_rows);
            prop_assert!(depth.is_power_of_two() && depth <= THREADS);
            prop_assert!((1..1 << 31).contains(&blocks) && (1..=65_535).contains(&parts));
            prop_assert!(parts == 1 || parts as usize * depth <= members, "a part would have nothing to do");
        }
    }
}
