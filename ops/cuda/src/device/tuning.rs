//! Chooses how each shape of convolution runs. Where several ways offer, they are timed once, and the winner is kept on
//! disk, so that later processes need not time again, and get the same bits.

use std::time::{Duration, Instant};

use mxrs_base::{Error, Result};
use mxrs_engine::Profile;
use mxrs_storage::cuda::{DeviceMemory, guard_exit};

use super::cache;
use super::queue::{Queue, Task};
use super::ways::{Way, Winner};
use crate::settings::{DEFAULT_WORKSPACE_BYTES, workspace_limit};
use crate::work::Convolution;

/// A way is timed over as many runs as fit in this, within the bounds of [`RUNS`].
const TIMED: Duration = Duration::from_millis(2);
const RUNS: (u32, u32) = (1, 16);
/// Plain sums can compete with cuDNN only where a filter reads few channels.
const MOST_DIRECT_CHANNELS: usize = 4;

const NO_ALGORITHM: Way = Way::Fallback("it has no algorithm for that shape");
const NO_ROOM: Way = Way::Fallback("its algorithms need more than MXRS_GPU_WORKSPACE");

fn is_shortage(error: &Error) -> bool {
    matches!(error, Error::Storage(mxrs_storage::Error::OutOfMemory { .. }))
}

impl Queue {
    pub(super) fn convolve(&mut self, task: Task<'_>) -> Result<()> {
        if let Some(way) = self.ways.get(task.problem)
            && self.take(way, task)?
        {
            return Ok(());
        }
        let way = self.run_first_time(task);
        guard_exit();
        self.ways.insert(task.problem, way?);
        Ok(())
    }

    /// Runs the best way that works, and gives it.
    fn run_first_time(&mut self, task: Task<'_>) -> Result<Way> {
        let (mut ways, mut shortage) = (self.offers(task.problem)?, None);
        if ways.len() > 1 {
            let winner = self.winner(&ways, task)?;
            ways.sort_by_key(|way| way.as_winner() != winner);
        }
        for way in ways {
            match self.take(way, task) {
                Ok(true) => return Ok(way),
                Ok(false) => {}
                Err(error) if is_shortage(&error) => shortage = Some(error),
                Err(error) => return Err(error),
            }
        }
        shortage.map_or_else(|| self.take(NO_ALGORITHM, task).map(|_| NO_ALGORITHM), Err)
    }

    /// `false` if cuDNN finds only now that the way is not for this shape.
    fn take(&mut self, way: Way, task: Task<'_>) -> Result<bool> {
        let Way::Library { algorithm, workspace } = way else {
            if let Way::Fallback(reason) = way {
                let note =
                    || (format!("a convolution of {:?} runs without cuDNN: {reason}", task.problem.shapes()[0]), 0.0);
                Profile::span("note", note, || ());
            }
            return self.dispatch(task.direct, task.address).map(|()| true);
        };
        if self.workspace().1 < workspace {
            self.workspace = None;
            self.workspace = Some(DeviceMemory::outside_pool(self.gpu(), workspace)?);
        }
        let scratch = (self.workspace().0, workspace);
        // SAFETY: `Work::convolve` checked the arrays against the problem, and the workspace is large enough.
        unsafe { self.dnn()?.convolve(task.problem, algorithm, task.places.map(task.address), scratch) }
    }

    /// The address and the size of cuDNN's scratch memory. It moves when it grows.
    pub fn workspace(&self) -> (u64, usize) {
        self.workspace.as_ref().map_or((0, 0), |memory| (memory.address(), memory.bytes()))
    }

    fn offers(&mut self, problem: &Convolution) -> Result<Vec<Way>> {
        let (limit, mut needs) = (workspace_limit()?, Vec::new());
        for &algorithm in problem.algorithms() {
            needs.extend(self.dnn()?.workspace(problem, algorithm)?.map(|workspace| (workspace, algorithm)));
        }
        let library = |&(workspace, algorithm): &_| Way::Library { algorithm, workspace };
        let fitting = needs.iter().filter(|(workspace, _)| *workspace <= limit.unwrap_or(DEFAULT_WORKSPACE_BYTES));
        let suits_direct = problem.groups > 1 && problem.channels / problem.groups <= MOST_DIRECT_CHANNELS;
        let mut ways: Vec<_> = fitting.map(library).chain(suits_direct.then_some(Way::Direct)).collect();
        if ways.is_empty() {
            // Plain sums are so much slower that only a limit which the user has set is worth them.
            ways.extend(needs.iter().min().map(|least| if limit.is_some() { NO_ROOM } else { library(least) }));
        }
        Ok(ways)
    }

    fn winner(&mut self, ways: &[Way], task: Task<'_>) -> Result<Winner> {
        let problem = task.problem;
        if let Some(winner) = self.ways.winner(problem) {
            return Ok(winner);
        }
        let key = format!("{} with cuDNN {}: {ways:?} for {problem:?}", self.gpu().name(), self.dnn()?.version()?);
        let recalled = cache::recall(&key).map(|bytes| bytes.first().copied());
        let winner = recalled.map_or_else(|| self.contest(ways, task, &key), Ok)?;
        self.ways.record_contest(problem, winner);
        Ok(winner)
    }

    fn contest(&mut self, ways: &[Way], task: Task<'_>, key: &str) -> Result<Winner> {
        // The trials get a workspace of their own, so that a loser's does not stay.
        let kept = self.workspace.take();
        let time = |&way| self.time(way, task).or_else(|error| if is_shortage(&error) { Ok(None) } else { Err(error) });
        let times = ways.iter().map(time).collect::<Result<Vec<_>>>();
        self.workspace = kept;
        let timed: Vec<_> =
            times?.into_iter().zip(ways).filter_map(|(time, way)| Some((time?, way.as_winner()))).collect();
        let winner = timed.iter().min().map_or(ways[0].as_winner(), |(_, winner)| *winner);
        // A choice that some way had no part in does not outlast the process.
        if timed.len() == ways.len() {
            cache::keep(key, winner.as_slice());
        }
        Ok(winner)
    }

    fn time(&mut self, way: Way, task: Task<'_>) -> Result<Option<Duration>> {
        // The first run loads code.
        if !self.take(way, task)? {
            return Ok(None);
        }
        let mut over = |runs: u32| -> Result<Duration> {
            self.gpu().synchronize()?;
            let start = Instant::now();
            (0..runs).try_for_each(|_| self.take(way, task).map(drop))?;
            self.gpu().synchronize()?;
            Ok(start.elapsed() / runs)
        };
        let once = over(1)?;
        let runs = (TIMED.div_duration_f64(once) as u32).clamp(RUNS.0, RUNS.1);
        Ok(Some(if runs > 1 { once.min(over(runs)?) } else { once }))
    }
}
