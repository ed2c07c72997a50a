//! What a dispatch and its thread share: whether to stop, and whether any input has gone out.

use std::{
    sync::{Mutex, PoisonError},
    thread,
    time::Duration,
};

use melra_core::adapter::DispatchHandle;
use tokio::runtime::Handle;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::error::Error;

pub(super) struct Errand {
    stop: CancellationToken,
    progress: Mutex<Progress>,
    runtime: Handle,
}

struct Progress {
    sent: bool,
    /// Held for as long as input could still land.
    leash: Option<DispatchHandle>,
}

impl Errand {
    pub(super) fn new(leash: DispatchHandle) -> Self {
        let progress = Mutex::new(Progress { sent: false, leash: Some(leash) });
        Self { stop: CancellationToken::new(), progress, runtime: Handle::current() }
    }

    pub(super) fn stop_on_drop(&self) -> DropGuard {
        self.stop.clone().drop_guard()
    }

    /// Returns whether input was sent. If not, none will be, even by a thread that is stuck on a frozen display.
    pub(super) fn stop(&self) -> bool {
        let mut progress = self.progress.lock().unwrap_or_else(PoisonError::into_inner);
        self.stop.cancel();
        if !progress.sent {
            progress.leash.take();
        }
        progress.sent
    }

    /// Must come before each event.
    pub(super) fn may_send(&self) -> Result<(), Error> {
        let mut progress = self.progress.lock().unwrap_or_else(PoisonError::into_inner);
        self.check()?;
        progress.sent = true;
        Ok(())
    }

    pub(super) fn check(&self) -> Result<(), Error> {
        if self.stop.is_cancelled() { Err(Error::Cancelled) } else { Ok(()) }
    }

    /// Asks until the answer is yes.
    pub(super) fn wait_until(&self, mut holds: impl FnMut() -> Result<bool, Error>) -> Result<(), Error> {
        while !holds()? {
            self.check()?;
            thread::sleep(Duration::from_millis(2));
        }
        Ok(())
    }

    /// Runs `work` from the errand's thread, and drops it at a stop.
    pub(super) fn block_on<T>(&self, work: impl Future<Output = T>) -> Result<T, Error> {
        self.runtime.block_on(self.stop.run_until_cancelled(work)).ok_or(Error::Cancelled)
    }
}
