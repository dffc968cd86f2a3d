use mxrs_autograd::{NDArray, Result};
use mxrs_base::ensure;

/// The keys and values of the positions that one [attention layer](super::MultiHeadAttention) has seen.
///
/// New ones are written in place. When it is full its room doubles, so a step copies nothing that is old.
#[derive(Debug, Default)]
pub struct KeyValueCache {
    /// Each is by position, item and unit, so that the positions in use are a view.
    rooms: Option<[NDArray; 2]>,
    len: usize,
}

impl KeyValueCache {
    /// An empty one.
    pub fn new() -> Self {
        Self::default()
    }

    /// How many positions it holds.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it holds none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Forgets the positions from `len` on.
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// Appends keys and values, and returns all that it then holds.
    pub(super) fn append(&mut self, new: [NDArray; 2]) -> Result<[NDArray; 2]> {
        let (shape, len) = (new[0].shape().clone(), self.len + new[0].shape()[0]);
        let rooms = self.rooms.clone().filter(|_| self.len > 0);
        if let Some([held, _]) = &rooms {
            let (items, given) = (held.shape()[1], shape[1]);
            ensure!(items == given, "the cache is for a batch of {items} sequences, and not of {given}");
        }
        let grown = |at: usize| match &rooms {
            Some(rooms) if rooms[at].shape()[0] >= len => Ok(rooms[at].clone()),
            _ => {
                let room = [len.next_power_of_two(), shape[1], shape[2]];
                let room = NDArray::full(room, 0.0, new[at].dtype(), new[at].context())?;
                rooms.iter().try_for_each(|old| room.slice(0..self.len)?.assign(&old[at].slice(0..self.len)?))?;
                Result::<_>::Ok(room)
            }
        };
        let rooms = [grown(0)?, grown(1)?];
        rooms.iter().zip(&new).try_for_each(|(room, new)| room.slice(self.len..len)?.assign(new))?;
        let held = [rooms[0].slice(0..len)?, rooms[1].slice(0..len)?];
        (self.rooms, self.len) = (Some(rooms), len);
        Ok(held)
    }
}
