//! Keeps a process that is about to be suspended from holding a store, which would hold up every other process.
//!
//! A suspension stops the whole process, so this state is the process's and covers every store that it has open.

use std::{
    sync::{Condvar, LazyLock, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio_util::sync::CancellationToken;

static STATE: LazyLock<Mutex<State>> = LazyLock::new(Mutex::default);
static PERMIT_DROPPED: Condvar = Condvar::new();

#[derive(Default)]
struct State {
    /// How many [`HandOver`] values exist.
    hand_overs: usize,
    /// How many [`HoldPermit`] values exist.
    permits: usize,
    /// The parent of each permit's token.
    step_down: CancellationToken,
}

fn lock_state() -> MutexGuard<'static, State> {
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// While this value lives, this process holds no home's store. Its calls wait, or go to another process that holds it.
///
/// A program makes one before it stops itself, as on SIGTSTP, and drops it once it runs again.
#[derive(Debug)]
#[must_use = "the process may hold a store again as soon as this value is dropped"]
pub struct HandOver(());

impl HandOver {
    /// Finishes the queued commits of every store that this process holds, closes it, and releases its lock.
    ///
    /// This blocks until that is done, or until `timeout` has passed. It needs no runtime to make progress.
    pub fn begin(timeout: Duration) -> Self {
        let mut state = lock_state();
        state.hand_overs += 1;
        std::mem::take(&mut state.step_down).cancel();
        drop(PERMIT_DROPPED.wait_timeout_while(state, timeout, |state| state.permits > 0));
        Self(())
    }
}

impl Drop for HandOver {
    fn drop(&mut self) {
        lock_state().hand_overs -= 1;
    }
}

/// The right to try for a home's lock and to keep it. Drop it only after the lock is free again.
pub(super) struct HoldPermit {
    /// This token is cancelled when the holder must step down.
    pub(super) step_down: CancellationToken,
}

impl HoldPermit {
    /// Returns `None` during a hand-over.
    pub(super) fn try_acquire() -> Option<Self> {
        let mut state = lock_state();
        if state.hand_overs > 0 {
            return None;
        }
        state.permits += 1;
        Some(Self { step_down: state.step_down.child_token() })
    }
}

impl Drop for HoldPermit {
    fn drop(&mut self) {
        lock_state().permits -= 1;
        PERMIT_DROPPED.notify_all();
    }
}
