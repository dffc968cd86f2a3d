//! Shares out a machine's cores among its ranks.

use mxrs_autograd::Result;

use super::ranks::{Place, Transport};

/// Asks every rank for its machine and its cores.
pub(super) fn place(transport: &dyn Transport, rank: usize, machine: &str) -> Result<Place> {
    let status = |process: &str| std::fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
    let own_status = status("self");
    let (allowed, launcher_status) = (field(&own_status, "Cpus_allowed_list"), status(field(&own_status, "PPid")));
    let seats = transport.gather(format!("{machine}\n{allowed}").as_bytes())?;
    let is_local = |seat: &&Vec<u8>| seat.starts_with(format!("{machine}\n").as_bytes());
    let sharers = seats.iter().filter(|seat| **seat == seats[rank]).count();
    let local_ranks = seats.iter().filter(is_local).count();
    Ok(Place {
        rank,
        count: seats.len(),
        local_rank: seats[..rank].iter().filter(is_local).count(),
        cores: (mxrs_engine::cores() / sharers).max(1),
        leaves_cores_idle: count(allowed) < count(field(&launcher_status, "Cpus_allowed_list")) / local_ranks,
    })
}

/// Empty where the system has no `/proc`.
fn field<'a>(status: &'a str, name: &str) -> &'a str {
    status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap_or_default().trim()
}

/// The cores in a list such as `0-3,8`.
fn count(list: &str) -> usize {
    let span = |span: &str| {
        let (first, last) = span.split_once('-').unwrap_or((span, span));
        (last.parse::<usize>().ok()? + 1).checked_sub(first.parse().ok()?)
    };
    list.split(',').filter_map(span).sum()
}

#[test]
fn a_list_of_cores_is_counted() {
    let status = "Cpus_allowed:\t10f\nCpus_allowed_list:\t0-3,8\n";
    assert_eq!([count(field(status, "Cpus_allowed_list")), count(field("", "PPid"))], [5, 0]);
}
