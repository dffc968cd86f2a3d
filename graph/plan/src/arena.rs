//! Lays values into one arena, so that two share bytes only if they are never live together.

use std::collections::{BTreeMap, BTreeSet};

const ALIGNMENT: usize = 64;
/// Up to this many values, a slower placement is tried when the quick one wastes memory.
const CAREFUL_LIMIT: usize = 4096;

/// A value that needs `bytes` from step `first` to step `last`, both included.
#[derive(Clone, Copy, Debug)]
pub(super) struct Life {
    pub(super) bytes: usize,
    pub(super) first: usize,
    pub(super) last: usize,
}

type Priority = fn(&Life) -> (usize, usize);

pub(super) struct Placement {
    pub(super) offsets: Vec<usize>,
    pub(super) bytes: usize,
    /// The most bytes that are live at one step, which no placement can beat.
    pub(super) live_bytes: usize,
}

impl Life {
    fn size(&self) -> usize {
        self.bytes.max(1).next_multiple_of(ALIGNMENT)
    }

    fn overlaps(&self, other: &Self) -> bool {
        self.first <= other.last && other.first <= self.last
    }
}

/// `None` if the sizes add up to more than can be counted.
pub(super) fn place(lives: &[Life]) -> Option<Placement> {
    lives.iter().try_fold(0usize, |sum, life| sum.checked_add(life.size()))?;
    let end =
        |offsets: &Vec<usize>| lives.iter().zip(offsets).map(|(life, offset)| offset + life.size()).max().unwrap_or(0);
    let (mut offsets, live_bytes) = in_step_order(lives);
    if end(&offsets) > live_bytes + live_bytes / 50 && lives.len() <= CAREFUL_LIMIT {
        let orders: [Priority; 3] = [
            |life| (life.size(), life.last - life.first),
            |life| (life.last - life.first, life.size()),
            |life| (life.last, life.size()),
        ];
        offsets = orders.map(|key| by_priority(lives, key)).into_iter().chain([offsets]).min_by_key(end)?;
    }
    Some(Placement { bytes: end(&offsets), offsets, live_bytes })
}

/// Acts as a best-fit allocator would. Also returns the most bytes that were live.
fn in_step_order(lives: &[Life]) -> (Vec<usize>, usize) {
    let events =
        lives.iter().enumerate().flat_map(|(index, life)| [(life.first, false, index), (life.last, true, index)]);
    let mut events: Vec<_> = events.collect();
    events.sort_unstable();
    let (mut offsets, mut gaps, mut live, mut most) = (vec![0; lives.len()], Gaps::default(), 0, 0);
    for (_, ends, index) in events {
        let size = lives[index].size();
        if ends {
            gaps.release(offsets[index], size);
            live -= size;
        } else {
            offsets[index] = gaps.claim(size);
            live += size;
            most = most.max(live);
        }
    }
    (offsets, most)
}

/// The free stretches below `top`.
#[derive(Default)]
struct Gaps {
    by_offset: BTreeMap<usize, usize>,
    by_size: BTreeSet<(usize, usize)>,
    top: usize,
}

impl Gaps {
    fn remove(&mut self, offset: usize) -> usize {
        let size = self.by_offset.remove(&offset).unwrap_or(0);
        self.by_size.remove(&(size, offset));
        size
    }

    fn claim(&mut self, size: usize) -> usize {
        let Some(&(gap, offset)) = self.by_size.range((size, 0)..).next() else {
            self.top += size;
            return self.top - size;
        };
        self.remove(offset);
        if gap > size {
            self.release(offset + size, gap - size);
        }
        offset
    }

    fn release(&mut self, mut offset: usize, mut size: usize) {
        size += self.remove(offset + size);
        if let Some((&before, _)) =
            self.by_offset.range(..offset).next_back().filter(|(start, len)| **start + **len == offset)
        {
            size += self.remove(before);
            offset = before;
        }
        if offset + size == self.top {
            self.top = offset;
        } else {
            self.by_offset.insert(offset, size);
            self.by_size.insert((size, offset));
        }
    }
}

/// Gives each value, highest `key` first, the lowest offset that is free for all its life.
fn by_priority(lives: &[Life], key: Priority) -> Vec<usize> {
    let mut order: Vec<_> = (0..lives.len()).collect();
    order.sort_by_key(|&index| std::cmp::Reverse(key(&lives[index])));
    let (mut offsets, mut placed) = (vec![0; lives.len()], Vec::<(usize, Life)>::new());
    for index in order {
        let (life, mut offset) = (lives[index], 0);
        for (start, other) in placed.iter().filter(|(_, other)| other.overlaps(&life)) {
            if *start >= offset + life.size() {
                break;
            }
            offset = offset.max(start + other.size());
        }
        placed.insert(placed.partition_point(|(start, _)| *start < offset), (offset, life));
        offsets[index] = offset;
    }
    offsets
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn live_values_never_overlap(drawn in prop::collection::vec((0..5000usize, 0..30usize, 0..12usize), 1..60)) {
            let lives: Vec<_> = drawn.iter().map(|&(bytes, first, span)| Life { bytes, first, last: first + span }).collect();
            let placement = place(&lives).unwrap();
            let live_at = |step| lives.iter().filter(|life| (life.first..=life.last).contains(&step)).map(Life::size).sum();
            prop_assert_eq!(Some(placement.live_bytes), (0..42).map(live_at).max());
            prop_assert!(lives.iter().zip(&placement.offsets).all(|(life, at)| at + life.bytes <= placement.bytes));
            for offsets in [placement.offsets, in_step_order(&lives).0, by_priority(&lives, |life| (life.bytes, 0))] {
                for (a, b) in (0..lives.len()).flat_map(|a| (0..a).map(move |b| (a, b))) {
                    let apart = offsets[a] + lives[a].bytes <= offsets[b] || offsets[b] + lives[b].bytes <= offsets[a];
                    prop_assert!(offsets[a] % ALIGNMENT == 0 && (apart || !lives[a].overlaps(&lives[b])));
                }
            }
        }
    }
}
