//! Puts a set of sizes into words.

use std::ops::RangeInclusive;

/// Sizes are tried up to this one.
pub const LARGEST: usize = 1024;
/// A run of sizes that gets this far counts as endless.
const FARTHEST: usize = 8 * LARGEST + 1;
const RUNS_SHOWN: usize = 3;

fn runs(sizes: &[usize]) -> Vec<RangeInclusive<usize>> {
    sizes.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..=run[run.len() - 1]).collect()
}

/// Where the run that holds the largest size ends, if it does.
fn end_of_run(fits: impl Fn(usize) -> bool) -> Option<usize> {
    let beyond: Vec<_> = (LARGEST + 1..=FARTHEST).collect();
    let fitting = beyond.partition_point(|&size| fits(size));
    (fitting < beyond.len()).then_some(LARGEST + fitting)
}

/// Such as "any size from 32", or "size 221 to 252". `sizes` ascend, and `fits` tells about those past the largest.
pub fn in_words(noun: &str, sizes: &[usize], fits: impl Fn(usize) -> bool) -> String {
    let runs = runs(sizes);
    let show = |run: &RangeInclusive<usize>| match run.clone().into_inner() {
        (first, last) if first == last => first.to_string(),
        (first, last) => format!("{first} to {last}"),
    };
    let list = |runs: &[RangeInclusive<usize>]| runs.iter().map(show).collect::<Vec<_>>().join(", ");
    let Some((last, earlier)) = runs.split_last() else { return format!("no {noun}") };
    let is_long = last.end() - last.start() > LARGEST / 4;
    let end = if *last.end() == LARGEST { end_of_run(&fits) } else { Some(*last.end()) };
    if is_long && end.is_none() {
        return match (earlier, *last.start()) {
            ([], 1) => format!("any {noun}"),
            ([], first) => format!("any {noun} from {first}"),
            (_, first) => format!("any {noun} from {first}, and some from {}", sizes[0]),
        };
    }
    if runs.len() <= RUNS_SHOWN {
        let last = end.map_or_else(|| format!("{} or more", last.start()), |end| show(&(*last.start()..=end)));
        return format!("{noun} {}{}{last}", list(earlier), if earlier.is_empty() { "" } else { ", " });
    }
    // The first run and the last may be cut short.
    let step = runs[2].start() - runs[1].start();
    let repeats = runs[1..].windows(2).all(|pair| pair[1].start() - pair[0].start() == step)
        && earlier[1..].windows(2).all(|pair| pair[1].end() - pair[0].end() == step)
        && last.start() + step > LARGEST;
    if repeats && sizes[1..].iter().all(|size| size % step == 0) && sizes[0] + step == sizes[1] {
        format!("any {noun} that is a multiple of {step}, from {}", sizes[0])
    } else if repeats {
        format!("{noun} {} and so on, every {step}", list(&runs[..RUNS_SHOWN]))
    } else {
        format!("{noun} {} and others, such as {}", list(&runs[..RUNS_SHOWN]), show(last))
    }
}
