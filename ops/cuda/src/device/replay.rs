//! Replays a routine as a CUDA graph, which is tied to the addresses that it was recorded with.
//!
//! Weights and gradients stay where they are, but each call brings new inputs and outputs. Those that keep moving get
//! a stand-in that does not, and are copied to it or from it.

use std::collections::VecDeque;

use mxrs_base::Result;
use mxrs_engine::Profile;
use mxrs_storage::Buffer;

use super::graph::Graph;
use super::memory::Memory;
use super::queue::Queue;

/// The sets of addresses that are remembered. Calls that overlap have an arena each.
const REMEMBERED: usize = 8;

/// What a routine does with one of its regions.
#[derive(Clone, Copy, Default)]
pub struct Use {
    pub reads: bool,
    pub writes: bool,
}

/// Where one region has been.
#[derive(Default)]
struct Track {
    address: Option<u64>,
    /// A bit for each of the last calls, which is set if it had moved.
    moves: u32,
    stand_in: Option<Buffer>,
}

impl Track {
    /// Whether it keeps moving. Once is no habit: weights may have been loaded anew.
    fn follow(&mut self, address: u64) -> bool {
        let has_moved = self.address.replace(address).is_some_and(|last| last != address);
        self.moves = self.moves << 1 | u32::from(has_moved);
        self.moves.count_ones() > 1
    }
}

/// What has become of one set of addresses.
enum State {
    Seen,
    Recorded(Graph),
    /// Why the driver would not record it.
    Refused(String),
}

#[derive(Default)]
pub struct Replays {
    tracks: Vec<Track>,
    /// The latest first.
    known: VecDeque<(Vec<u64>, State)>,
}

impl Replays {
    /// Tells a profile, under which nothing is replayed, if the last call before it could not be either.
    pub fn note_refusal(&self) {
        if let Some((_, State::Refused(reason))) = self.known.front() {
            Profile::span("note", || (format!("a job is not replayed: {reason}"), 0.0), || ());
        }
    }

    /// Has `launch` put its work on these regions, or on their stand-ins, into the stream. The first region is an
    /// arena, which is too large to copy.
    pub fn run(
        &mut self,
        queue: &mut Queue,
        regions: &[Memory<'_>],
        uses: &[Use],
        launch: impl Fn(&mut Queue, &[Memory<'_>]) -> Result<()>,
    ) -> Result<()> {
        self.tracks.resize_with(regions.len(), Track::default);
        for (track, region) in self.tracks.iter_mut().zip(regions).skip(1) {
            let (moves, kept) = (track.follow(region.address()), track.stand_in.take());
            // Without the memory for one, there is only less to replay.
            let fresh = || Buffer::new(queue.gpu().context(), region.len()).ok();
            track.stand_in = if moves { kept.or_else(fresh) } else { None };
        }
        let stand_ins = self.tracks.iter().map(|track| track.stand_in.as_ref().map(Memory::of));
        let steady: Vec<_> = stand_ins.zip(regions).map(|(stand_in, &own)| stand_in.unwrap_or(own)).collect();
        let moved = || regions.iter().zip(&steady).zip(uses).filter(|((own, steady), _)| own != steady);

        moved().filter(|(_, used)| used.reads).try_for_each(|((&own, &steady), _)| queue.copy(own, steady))?;
        replay(queue, &mut self.known, &steady, |queue| launch(queue, &steady))?;
        moved().filter(|(_, used)| used.writes).try_for_each(|((&own, &steady), _)| queue.copy(steady, own))
    }
}

/// Launches directly the first time that it sees some addresses, records the second time, and then replays.
fn replay(
    queue: &mut Queue,
    known: &mut VecDeque<(Vec<u64>, State)>,
    regions: &[Memory<'_>],
    launch: impl Fn(&mut Queue) -> Result<()>,
) -> Result<()> {
    let addresses = |queue: &Queue| {
        let (address, bytes) = queue.workspace();
        regions.iter().map(|region| region.address()).chain([address, bytes as u64]).collect::<Vec<_>>()
    };
    let now = addresses(queue);
    let found = known.iter().position(|(known, _)| *known == now).and_then(|at| known.remove(at));
    let state = match found.map(|(_, state)| state) {
        None => State::Seen,
        Some(State::Seen) => {
            Graph::record(queue, &launch).map_or_else(|error| State::Refused(error.to_string()), State::Recorded)
        }
        Some(settled) => settled,
    };
    if let State::Recorded(graph) = &state { graph.launch(queue) } else { launch(queue) }?;
    known.push_front((addresses(queue), state));
    known.truncate(REMEMBERED);
    Ok(())
}

#[test]
fn a_region_has_a_stand_in_from_its_second_move_until_it_has_long_been_still() {
    let mut track = Track::default();
    assert_eq!([7, 7, 8, 8, 7].map(|address| track.follow(address)), [false, false, false, false, true]);
    assert_eq!((0..40).filter(|_| track.follow(7)).count(), 29);
}
