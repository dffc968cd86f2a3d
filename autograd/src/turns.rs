//! Has the calls of a model and the changes of its weights take turns, so that a call sees all of a change or none.
//!
//! A call holds each weight from its first use until the call has pushed its work, which the engine then keeps in
//! order. A change claims all its weights at once, when no call holds any. Models that share no weight never meet.
//!
//! A fork waits for both, since nothing would end them in the child.

use std::cell::RefCell;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::ThreadId;
use std::time::{Duration, Instant};

use mxrs_engine::fork::Pass;
use smallvec::SmallVec;

/// How long a call stands back for a change that is waiting for older calls. Without that, calls that overlap would
/// keep a change out for ever. Without a limit, so would an older call that waits for this one.
const PATIENCE: Duration = Duration::from_secs(2);
/// How often a call that stands back looks whether it is itself among those that the change waits for.
const GLANCE: Duration = Duration::from_millis(2);

/// Who is using one weight.
#[derive(Debug, Default)]
pub(crate) struct Turn {
    users: Mutex<Users>,
    freed: Condvar,
}

#[derive(Debug, Default)]
struct Users {
    calls: SmallVec<[ThreadId; 4]>,
    /// The changes that are waiting or under way.
    changes: usize,
    is_claimed: bool,
}

impl Users {
    fn is_busy(&self) -> bool {
        self.is_claimed || !self.calls.is_empty()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Doing {
    Nothing,
    Call,
    Change,
}

struct ThisThread {
    id: ThreadId,
    doing: Doing,
    held: Vec<Arc<Turn>>,
}

thread_local! {
    static THIS_THREAD: RefCell<ThisThread> =
        RefCell::new(ThisThread { id: std::thread::current().id(), doing: Doing::Nothing, held: Vec::new() });
}

/// Only a call or a change locks, and its pass covers that.
fn lock(users: &Mutex<Users>) -> MutexGuard<'_, Users> {
    users.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Whether the thread was doing nothing. What starts inside a call or a change is a part of that.
fn begin(doing: Doing) -> bool {
    THIS_THREAD.with_borrow_mut(|thread| {
        let is_outermost = thread.doing == Doing::Nothing;
        if is_outermost {
            thread.doing = doing;
        }
        is_outermost
    })
}

impl Turn {
    /// Holds the weight until the end of this thread's call, if it is in one.
    pub(crate) fn hold(self: &Arc<Self>) {
        THIS_THREAD.with_borrow_mut(|thread| {
            if thread.doing != Doing::Call {
                return;
            }
            let mut users = lock(&self.users);
            if users.calls.contains(&thread.id) {
                return;
            }
            if users.changes > 0 {
                drop(users);
                users = self.wait_for_changes(&thread.held);
            }
            users.calls.push(thread.id);
            thread.held.push(self.clone());
        });
    }

    fn wait_for_changes(&self, held: &[Arc<Self>]) -> MutexGuard<'_, Users> {
        let start = Instant::now();
        loop {
            let goes_first = start.elapsed() > PATIENCE || held.iter().any(|turn| lock(&turn.users).changes > 0);
            let users = lock(&self.users);
            if users.changes == 0 || (goes_first && !users.is_claimed) {
                return users;
            }
            drop(self.freed.wait_timeout(users, GLANCE));
        }
    }

    fn try_claim(&self) -> bool {
        let mut users = lock(&self.users);
        let is_free = !users.is_busy();
        users.is_claimed |= is_free;
        is_free
    }

    fn release(&self, leave: impl FnOnce(&mut Users)) {
        let mut users = lock(&self.users);
        // Nobody waits unless there is a change, and waking is a system call.
        let may_have_waiters = users.changes > 0;
        leave(&mut users);
        if may_have_waiters {
            self.freed.notify_all();
        }
    }
}

/// While it lives, no other thread changes a weight that this thread has used.
#[derive(Debug)]
#[must_use]
pub struct Call {
    is_outermost: bool,
    _pass: Pass,
}

impl Call {
    /// It holds no weight yet.
    pub fn begin() -> Self {
        Self { _pass: Pass::take(), is_outermost: begin(Doing::Call) }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        if self.is_outermost {
            THIS_THREAD.with_borrow_mut(|ThisThread { id, doing, held }| {
                held.drain(..).for_each(|turn| turn.release(|users| users.calls.retain(|call| call != id)));
                *doing = Doing::Nothing;
            });
        }
    }
}

/// While it lives, no other thread's call or change uses its weights.
#[derive(Debug)]
#[must_use]
pub struct Change {
    /// `None` inside a call or another change, where waiting could close a circle.
    claimed: Option<Vec<Arc<Turn>>>,
    _pass: Pass,
}

impl Change {
    pub(crate) fn claim(turns: impl Iterator<Item = Arc<Turn>>) -> Self {
        let _pass = Pass::take();
        let claimed = begin(Doing::Change).then(|| {
            // In one order, so that two changes do not keep undoing each other's claims.
            let mut turns: Vec<_> = turns.collect();
            turns.sort_unstable_by_key(Arc::as_ptr);
            turns.dedup_by_key(|turn| Arc::as_ptr(turn));
            turns.iter().for_each(|turn| lock(&turn.users).changes += 1);
            // It waits with nothing claimed, since the call that it waits for may need any of them.
            while let Some(busy) = turns.iter().position(|turn| !turn.try_claim()) {
                turns[..busy].iter().for_each(|turn| turn.release(|users| users.is_claimed = false));
                let Turn { users, freed } = &*turns[busy];
                drop(freed.wait_while(lock(users), |users| users.is_busy()).unwrap_or_else(PoisonError::into_inner));
            }
            turns
        });
        Self { claimed, _pass }
    }
}

impl Drop for Change {
    fn drop(&mut self) {
        let Some(claimed) = &self.claimed else { return };
        for turn in claimed {
            turn.release(|users| (users.is_claimed, users.changes) = (false, users.changes - 1));
        }
        THIS_THREAD.with_borrow_mut(|thread| thread.doing = Doing::Nothing);
    }
}
