//! Counts the cores that this process can keep busy.

/// The cores that this process may run on, within its share of the machine's time. Hyperthreads of one core count once,
/// since they share its multipliers and its cache.
pub fn cores() -> usize {
    let allowed = std::thread::available_parallelism().map_or(1, usize::from);
    physical().map_or(allowed, |physical| physical.clamp(1, allowed))
}

#[cfg(not(target_os = "linux"))]
fn physical() -> Option<usize> {
    Some(num_cpus::get_physical())
}

#[cfg(target_os = "linux")]
fn physical() -> Option<usize> {
    let status = std::fs::read_to_string("/proc/thread-self/status").ok()?;
    let allowed = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:"))?;
    count_among(allowed, "/sys/devices/system/cpu".as_ref())
}

/// The cores of the processors in a list such as `0-3,8`. Those that are offline have no topology.
#[cfg(target_os = "linux")]
fn count_among(list: &str, processors: &std::path::Path) -> Option<usize> {
    let span = |span: &str| {
        let (first, last) = span.split_once('-').unwrap_or((span, span));
        Some(first.parse::<usize>().ok()?..=last.parse().ok()?)
    };
    let siblings = |number| std::fs::read(processors.join(format!("cpu{number}/topology/thread_siblings_list"))).ok();
    let cores: std::collections::BTreeSet<_> =
        list.trim().split(',').filter_map(span).flatten().filter_map(siblings).collect();
    Some(cores.len()).filter(|&count| count > 0)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn hyperthreads_count_once_and_only_where_the_process_may_run() {
        let processors = tempfile::tempdir().unwrap();
        // Two cores with two threads each, and two with one.
        for (number, siblings) in ["0,2", "1,3", "0,2", "1,3", "4", "5"].into_iter().enumerate() {
            let folder = processors.path().join(format!("cpu{number}/topology"));
            fs::create_dir_all(&folder).unwrap();
            fs::write(folder.join("thread_siblings_list"), siblings).unwrap();
        }
        let counts = ["\t0-5", "0-63", "0,2", "0-1", "1,3-4", "9"].map(|list| count_among(list, processors.path()));
        assert_eq!(counts, [Some(4), Some(4), Some(1), Some(2), Some(2), None]);
    }
}
