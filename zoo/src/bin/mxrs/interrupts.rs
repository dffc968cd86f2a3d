//! Ends the process on Ctrl-C and the like as it would end anyway, but without leaving hidden files.

use std::io;

use mxrs_gluon::storage::file::abandon_saves;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

/// A bit for each signal that the process was started to ignore, as by `nohup`. Only Linux tells.
fn ignored() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    u64::from_str_radix(status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?.trim(), 16).ok()
}

pub fn watch() -> io::Result<()> {
    let bit = |signal: &i32| 1 << (signal - 1);
    let ignored = ignored().unwrap_or(bit(&SIGHUP));
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP].into_iter().filter(|signal| ignored & bit(signal) == 0))?;
    let end = move || {
        if let Some(signal) = signals.forever().next() {
            abandon_saves();
            let _ = emulate_default_handler(signal);
        }
    };
    std::thread::Builder::new().name("interrupts".into()).spawn(end).map(drop)
}
