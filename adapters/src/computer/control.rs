//! The state that a dispatch shares with the thread that performs its action: whether to stop, and whether any input
//! has been sent.

use std::{
    sync::{Mutex, PoisonError},
    thread,
    time::Duration,
};

use melra_core::adapter::DispatchHandle;
use tokio::runtime::Handle;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::error::ComputerError;

/// The pause between two checks in [`ActionControl::wait_until`].
const POLL_INTERVAL: Duration = Duration::from_millis(2);

/// Lets a dispatch stop its action's thread, and know for certain whether that thread has sent input.
pub(super) struct ActionControl {
    stop: CancellationToken,
    /// Stopping and sending both take this lock, so no first event can follow a stop that reported none.
    progress: Mutex<InputProgress>,
    /// The runtime that drives the async parts of the action, for [`Self::block_on`].
    runtime: Handle,
}

/// How far an action has got with its input.
struct InputProgress {
    input_was_sent: bool,
    /// The dispatch's handle. The kernel does not look for the action's effect while this is held, so it is kept for as
    /// long as input could still arrive at the display.
    handle: Option<DispatchHandle>,
}

impl ActionControl {
    /// Creates the control of one action. Must be called inside the runtime.
    pub(super) fn new(handle: DispatchHandle) -> Self {
        let progress = Mutex::new(InputProgress { input_was_sent: false, handle: Some(handle) });
        Self { stop: CancellationToken::new(), progress, runtime: Handle::current() }
    }

    /// Returns a guard that tells the action to stop when it is dropped.
    pub(super) fn stop_on_drop(&self) -> DropGuard {
        self.stop.clone().drop_guard()
    }

    /// Tells the action to stop, and returns whether it has sent input.
    ///
    /// If it has sent none, it never will, even if its thread is stuck on a frozen display. So the dispatch's handle is
    /// released here, and the kernel need not wait for that thread.
    pub(super) fn stop(&self) -> bool {
        let mut progress = self.progress.lock().unwrap_or_else(PoisonError::into_inner);
        self.stop.cancel();
        if !progress.input_was_sent {
            progress.handle.take();
        }
        progress.input_was_sent
    }

    /// Records that an input event is about to be sent, or fails if the action was told to stop. Must be called before
    /// each event.
    pub(super) fn begin_event(&self) -> Result<(), ComputerError> {
        let mut progress = self.progress.lock().unwrap_or_else(PoisonError::into_inner);
        self.check_not_stopped()?;
        progress.input_was_sent = true;
        Ok(())
    }

    pub(super) fn check_not_stopped(&self) -> Result<(), ComputerError> {
        if self.stop.is_cancelled() { Err(ComputerError::Cancelled) } else { Ok(()) }
    }

    /// Blocks until `condition` returns true. Fails if `condition` fails, or if the action is told to stop.
    pub(super) fn wait_until(
        &self,
        mut condition: impl FnMut() -> Result<bool, ComputerError>,
    ) -> Result<(), ComputerError> {
        while !condition()? {
            self.check_not_stopped()?;
            thread::sleep(POLL_INTERVAL);
        }
        Ok(())
    }

    /// Runs `future` on the action's own thread, and drops it if the action is told to stop.
    pub(super) fn block_on<T>(&self, future: impl Future<Output = T>) -> Result<T, ComputerError> {
        self.runtime.block_on(self.stop.run_until_cancelled(future)).ok_or(ComputerError::Cancelled)
    }
}
