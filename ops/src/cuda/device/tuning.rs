//! Chooses how each shape of convolution runs, by timing the ways once. The choice is kept on disk, so that later
//! processes need not time again, and get the same bits.

use std::time::{Duration, Instant};

use mxrs_storage::cuda::{DeviceMemory, guard_exit};

use super::cache;
use super::queue::{Queue, Task, Way};
use crate::cuda::settings::workspace_limit;
use crate::error::Result;

/// A way is timed over as many runs as fit in this, within the bounds of [`RUNS`].
const TIMED: Duration = Duration::from_millis(2);
const RUNS: (u32, u32) = (1, 16);
/// Plain sums can compete with cuDNN only where a filter reads few channels.
const MOST_DIRECT_CHANNELS: usize = 4;

impl Queue {
    pub(super) fn convolve(&mut self, task: Task<'_>) -> Result<()> {
        if let Some(&way) = self.ways.get(task.problem) {
            return self.take(way, task);
        }
        let way = self.choose(task);
        let done = way.and_then(|way| self.take(way, task).map(|()| way));
        guard_exit();
        self.ways.insert(task.problem.clone(), done?);
        Ok(())
    }

    fn take(&mut self, way: Way, task: Task<'_>) -> Result<()> {
        let Way::Library { algorithm, workspace } = way else { return self.dispatch(task.direct, task.address) };
        if self.workspace().1 < workspace {
            self.workspace = None;
            self.workspace = Some(DeviceMemory::outside_pool(self.gpu(), workspace)?);
        }
        let scratch = (self.workspace().0, workspace);
        // SAFETY: `Work::convolve` checked the arrays against the problem, and the workspace is large enough.
        unsafe { self.dnn()?.convolve(task.problem, algorithm, task.places.map(task.address), scratch) }
    }

    /// The address and the size of cuDNN's scratch memory. It moves when it grows.
    pub(crate) fn workspace(&self) -> (u64, usize) {
        self.workspace.as_ref().map_or((0, 0), |memory| (memory.address(), memory.bytes()))
    }

    fn choose(&mut self, task: Task<'_>) -> Result<Way> {
        let (problem, limit) = (task.problem, workspace_limit()?);
        let key = format!("{} with cuDNN {} and {limit} bytes: {problem:?}", self.gpu().name(), self.dnn()?.version()?);
        let mut offered = |algorithm: u32| {
            let workspace = self.dnn()?.workspace(problem, algorithm)?.filter(|&workspace| workspace <= limit);
            Ok(workspace.map(|workspace| Way::Library { algorithm, workspace }))
        };
        let recalled = match cache::recall(&key).as_deref() {
            Some([]) => Some(Way::Direct),
            Some(&[algorithm]) if problem.algorithms().contains(&algorithm.into()) => offered(algorithm.into())?,
            _ => None,
        };
        if let Some(way) = recalled {
            return Ok(way);
        }
        let mut ways: Vec<_> =
            problem.algorithms().iter().copied().map(offered).filter_map(Result::transpose).collect::<Result<_>>()?;
        ways.extend(
            (problem.groups > 1 && problem.channels / problem.groups <= MOST_DIRECT_CHANNELS).then_some(Way::Direct),
        );

        // The trials get a workspace of their own, so that a loser's does not stay.
        let kept = self.workspace.take();
        let times: Vec<_> = ways.iter().map(|&way| self.time(way, task).ok()).collect();
        self.workspace = kept;
        let timed = times.iter().zip(&ways).filter_map(|(time, way)| Some(((*time)?, *way)));
        let best = timed.min_by_key(|(time, _)| *time).map_or(Way::Direct, |(_, way)| way);
        // A way may have failed only for want of memory, so such a choice does not outlast the process.
        if !times.contains(&None) {
            cache::keep(
                &key,
                &if let Way::Library { algorithm, .. } = best { vec![algorithm as u8] } else { Vec::new() },
            );
        }
        Ok(best)
    }

    fn time(&mut self, way: Way, task: Task<'_>) -> Result<Duration> {
        let mut over = |runs: u32| -> Result<Duration> {
            self.gpu().synchronize()?;
            let start = Instant::now();
            (0..runs).try_for_each(|_| self.take(way, task))?;
            self.gpu().synchronize()?;
            Ok(start.elapsed() / runs)
        };
        // The first run loads code.
        let once = over(1).and_then(|_| over(1))?;
        let runs = (TIMED.div_duration_f64(once) as u32).clamp(RUNS.0, RUNS.1);
        Ok(if runs > 1 { once.min(over(runs)?) } else { once })
    }
}
