//! Memory as the system sees it, and comparisons of values.

use std::hash::Hasher;
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context as _, Result};
use mxrs_storage::{Context, Pool};

pub fn mib(bytes: usize) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}

fn status_kib(field: &str) -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    status.lines().find_map(|line| line.strip_prefix(field))?.split_whitespace().next()?.parse().ok()
}

static HIGHEST_SEEN_KIB: AtomicU64 = AtomicU64::new(0);

/// This process's resident memory, in MiB.
fn rss() -> Result<f64> {
    let from_ps = || {
        let printed = Command::new("ps").args(["-o", "rss=", "-p", &std::process::id().to_string()]).output().ok()?;
        String::from_utf8_lossy(&printed.stdout).trim().parse().ok()
    };
    let kib = status_kib("VmRSS:").or_else(from_ps).context("this system does not tell a process's memory")?;
    HIGHEST_SEEN_KIB.fetch_max(kib, Ordering::Relaxed);
    Ok(kib as f64 / 1024.0)
}

/// The most that it has been: exactly on Linux, and elsewhere the most that [`rss`] has seen.
fn peak_rss() -> Result<f64> {
    rss()?;
    Ok(status_kib("VmHWM:").unwrap_or(0).max(HIGHEST_SEEN_KIB.load(Ordering::Relaxed)) as f64 / 1024.0)
}

/// What memory is measured by on a device: the process's RSS or else the pool, where NVIDIA's libraries or
/// AddressSanitizer keep much of their own on the host.
#[derive(Clone, Copy)]
pub struct Memory(pub Context);

impl Memory {
    fn is_pool(self) -> bool {
        self.0.is_gpu() || cfg!(asan)
    }

    pub fn name(self) -> &'static str {
        if self.is_pool() { "pool size" } else { "RSS" }
    }

    /// In MiB.
    pub fn now(self) -> Result<f64> {
        if self.is_pool() { Ok(mib(Pool::of(self.0).stats().reserved)) } else { rss() }
    }

    pub fn peak(self) -> Result<f64> {
        if self.is_pool() { Ok(mib(Pool::of(self.0).stats().peak).max(self.now()?)) } else { peak_rss() }
    }
}

/// How far the highest value is above the lowest, as a share of the lowest.
pub fn spread(values: &[f64]) -> f64 {
    let (low, high) =
        values.iter().fold((f64::INFINITY, 0.0f64), |(low, high), &value| (low.min(value), high.max(value)));
    high / low - 1.0
}

/// The length of the difference over the length of `expected`. It is NaN if they cannot be compared.
pub fn relative_error(actual: &[f32], expected: &[f32]) -> f64 {
    let length = |values: &mut dyn Iterator<Item = f64>| values.map(|value| value * value).sum::<f64>().sqrt();
    let difference = length(&mut actual.iter().zip(expected).map(|(&a, &b)| f64::from(a) - f64::from(b)));
    if actual.len() == expected.len() {
        difference / length(&mut expected.iter().map(|&b| f64::from(b)))
    } else {
        f64::NAN
    }
}

/// Whether values are all finite and not all the same, so that comparing them means something.
pub fn are_telling(values: &[f32]) -> bool {
    values.iter().all(|value| value.is_finite()) && values.iter().any(|value| *value != values[0])
}

pub fn hash_bits(hasher: &mut impl Hasher, values: &[f32]) {
    values.iter().for_each(|value| hasher.write_u32(value.to_bits()));
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn resident_memory_follows_what_is_touched() {
        let before = rss().unwrap();
        let touched = std::hint::black_box(vec![1u8; 64 << 20]);
        assert!(rss().unwrap() > before + 48.0);
        drop(touched);
        assert!(peak_rss().unwrap() > before + 48.0);
    }

    #[test]
    fn values_that_cannot_be_compared_never_pass() {
        assert!(relative_error(&[1.0], &[1.0, 2.0]).is_nan() && relative_error(&[f32::NAN], &[1.0]).is_nan());
        assert!(!are_telling(&[0.0, 0.0]) && !are_telling(&[1.0, f32::INFINITY]) && are_telling(&[1.0, 2.0]));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn growth_by_a_share_measures_as_that_share(values in prop::collection::vec(1.0..9.0f32, 1..20), share in 0.0..1.0f32) {
            let grown: Vec<_> = values.iter().map(|value| value * (1.0 + share)).collect();
            prop_assert!((relative_error(&grown, &values) - f64::from(share)).abs() < 1e-6);
            prop_assert!((spread(&[grown[0].into(), values[0].into()]) - f64::from(share)).abs() < 1e-6);
        }
    }
}
