//! Pools are global, so each test has a context of its own.

mod common;

use mxrs_storage::{Buffer, Context, Error, Pool, PoolStats};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

const MIB: usize = 1 << 20;

#[derive(Clone, Debug)]
enum Step {
    Allocate(usize),
    Free(Index),
}

fn steps(sizes: impl Strategy<Value = usize> + 'static) -> impl Strategy<Value = Vec<Step>> {
    vec(prop_oneof![sizes.prop_map(Step::Allocate), any::<Index>().prop_map(Step::Free)], 1..80)
}

fn mixed_sizes() -> impl Strategy<Value = usize> {
    prop_oneof![0..200usize, 0..10_000usize, 100_000..400_000usize]
}

fn run(context: Context, steps: &[Step], mut check: impl FnMut(&[Buffer], PoolStats)) {
    let mut live = Vec::new();
    for step in steps {
        match step {
            Step::Allocate(bytes) => live.push(Buffer::new(context, *bytes).unwrap()),
            Step::Free(_) if live.is_empty() => continue,
            Step::Free(index) => drop(live.swap_remove(index.index(live.len()))),
        }
        check(&live, Pool::of(context).stats());
    }
}

proptest! {
    #![proptest_config(common::seeded(64))]

    #[test]
    fn live_buffers_are_aligned_and_never_overlap(steps in steps(mixed_sizes())) {
        run(Context::cpu(1), &steps, |live, _| {
            let mut ranges: Vec<_> = live.iter().map(|buffer| buffer.as_ptr_range()).collect();
            ranges.sort_by_key(|range| range.start);
            assert!(ranges.iter().all(|range| range.start.addr() % 64 == 0));
            assert!(ranges.windows(2).all(|pair| pair[0].end <= pair[1].start));
        });
    }

    #[test]
    fn statistics_add_up(steps in steps(mixed_sizes())) {
        let context = Context::cpu(2);
        Pool::of(context).reset_peak();
        let mut peak = 0;
        run(context, &steps, |live, stats| {
            peak = stats.live.max(peak);
            assert_eq!(stats.live, live.iter().map(|buffer| buffer.len()).sum::<usize>());
            assert_eq!(stats.peak, peak);
            assert!(stats.reserved >= stats.live + stats.cached);
        });
        let stats = Pool::of(context).stats();
        prop_assert_eq!((stats.live, stats.reserved), (0, stats.cached));
    }

    #[test]
    fn the_cache_stays_under_its_limit(steps in steps(mixed_sizes()), limit in 0..MIB) {
        let context = Context::cpu(3);
        Pool::of(context).set_cache_limit(limit);
        prop_assert!(Pool::of(context).stats().cached <= limit);
        run(context, &steps, |_, stats| assert!(stats.cached <= limit));
    }

    #[test]
    fn the_cache_gives_way_before_the_footprint_grows(steps in steps((1..=16usize).prop_map(|size| size * 4 * MIB))) {
        let context = Context::cpu(4);
        let mut reserved = Pool::of(context).stats().reserved;
        run(context, &steps, |_, stats| {
            if stats.reserved > reserved && stats.cached > 0 {
                assert!(stats.reserved <= stats.peak + stats.peak / 2 + 32 * MIB, "{stats:?}");
            }
            reserved = stats.reserved;
        });
    }
}

#[test]
fn ever_larger_requests_do_not_pile_up() {
    let context = Context::cpu(5);
    for size in 1..=64 {
        drop(Buffer::new(context, size * MIB).unwrap());
    }
    assert!(Pool::of(context).stats().reserved <= (96 + 32) * MIB);
}

#[test]
fn a_pool_that_had_to_evict_borrows_before_it_grows_again() {
    let context = Context::cpu(10);
    let take = |mib| Buffer::new(context, mib * MIB).unwrap();
    // A peak of 128 MiB allows 224. The small ones can borrow none of these, so the last evicts the largest.
    [128, 60, 28].into_iter().for_each(|mib| drop(take(mib)));
    let _small = [1; 9].map(take);
    assert_eq!(Pool::of(context).stats().reserved, 97 * MIB);

    let _borrowed = take(8);
    assert_eq!(Pool::of(context).stats().reserved, 97 * MIB);
}

#[test]
fn a_freed_block_is_reused() {
    let context = Context::cpu(6);
    let address = Buffer::new(context, 1000).unwrap().as_ptr();
    let again = Buffer::new(context, 900).unwrap();
    assert_eq!((again.as_ptr(), again.len(), again.context()), (address, 900, context));
    assert_eq!(Pool::of(context).stats().cached, 0);
}

#[test]
fn empty_cache_spares_live_buffers() {
    let context = Context::cpu(7);
    let mut kept = Buffer::new(context, 4096).unwrap();
    kept.fill(7);
    drop(Buffer::new(context, MIB).unwrap());
    assert_eq!(Pool::of(context).stats().cached, MIB);
    Pool::of(context).empty_cache();
    let stats = Pool::of(context).stats();
    assert_eq!((stats.live, stats.cached, stats.reserved), (4096, 0, 4096));
    assert!(kept.iter().all(|&byte| byte == 7));
}

#[test]
fn running_out_of_memory_releases_the_cache_and_gives_the_sizes() {
    let context = Context::cpu(8);
    let _kept = Buffer::new(context, 100).unwrap();
    drop(Buffer::new(context, MIB).unwrap());
    for size in [usize::MAX / 4, usize::MAX] {
        let error = Buffer::new(context, size).unwrap_err();
        assert!(matches!(error, Error::OutOfMemory { requested, live: 100, .. } if requested == size), "{error}");
        assert!(error.to_string().starts_with(&format!("cpu(8) is out of memory: {size} bytes")));
        let stats = Pool::of(context).stats();
        assert_eq!((stats.live, stats.cached), (100, 0));
    }
    assert_eq!(Buffer::new(context, MIB).unwrap().len(), MIB);
}

#[test]
fn a_buffer_can_pass_two_gibibytes() {
    let (context, size) = (Context::cpu(9), (1 << 31) + 5);
    let mut buffer = Buffer::new(context, size).unwrap();
    (buffer[4], buffer[size - 1]) = (1, 2);
    assert_eq!((buffer.len(), buffer[4], buffer[size - 1]), (size, 1, 2));
    assert_eq!(Pool::of(context).stats().live, size);
    drop(buffer);
    assert_eq!(Pool::of(context).stats().reserved, 0, "it is larger than the cache");
}

#[test]
fn a_gpu_buffer_is_refused_with_advice() {
    let error = Buffer::new(Context::gpu(99), 16).unwrap_err();
    assert!(matches!(error, Error::Device { .. }));
    let text = error.to_string();
    assert!(text.starts_with("gpu(99) cannot be used: ") && text.ends_with("use a cpu context"), "{text}");
}

#[test]
fn a_loader_takes_no_block_of_the_other_threads_and_gets_its_own_back() {
    const BYTES: usize = 1 << 20;
    let (context, pool) = (Context::cpu(77), Pool::of(Context::cpu(77)));
    let load = move || {
        Pool::serve_as_loader();
        Buffer::new(context, BYTES).unwrap()
    };
    drop(Buffer::new(context, BYTES).unwrap());
    for _ in 0..2 {
        let batch = std::thread::spawn(load).join().unwrap();
        assert_eq!((pool.stats().live, pool.stats().cached, pool.stats().reserved), (BYTES, BYTES, 2 * BYTES));
        drop(batch);
    }
    pool.empty_cache();
    assert_eq!(pool.stats().reserved, 0);
}
