//! Tells a holder that will not answer from one that is only slow, sooner than a timeout can.
//!
//! The holder is the one process that has the database open. A signal such as SIGSTOP can stop it at any moment.

use std::{
    fs,
    path::PathBuf,
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use super::procfs::{self, ProcessStop};
use crate::{layout::Layout, os, timeouts::with_timeout};

/// A stop that is shorter than this fails no call.
const TOLERATED_STOP: Duration = Duration::from_millis(400);
const SAMPLE_INTERVAL: Duration = Duration::from_millis(25);
/// The timeout for a holder that has let a whole timeout pass and has not answered since. It is not zero, so that the
/// first call after the holder resumes succeeds.
pub(super) const SHORT_TIMEOUT: Duration = Duration::from_millis(200);

/// Why a wait for the holder's answer was given up.
pub(super) enum NoAnswer {
    Stopped,
    TimedOut,
}

/// Remembers the stop in which it last saw the holder, and when it first saw that stop.
#[derive(Default)]
pub(super) struct StopDetector(Mutex<Option<(ProcessStop, Instant)>>);

impl StopDetector {
    /// Waits for `answer`, which must come from the process `pid`. That is `None` if the process is in a pid namespace
    /// that this one cannot see, and then only the timeout ends the wait.
    pub(super) async fn wait_for_answer<T>(
        &self,
        pid: Option<u32>,
        timeout: Duration,
        answer: impl Future<Output = T>,
    ) -> Result<T, NoAnswer> {
        if self.is_still_stopped(pid) {
            return Err(NoAnswer::Stopped);
        }
        let long_stop = async {
            loop {
                tokio::time::sleep(SAMPLE_INTERVAL).await;
                if self.is_stopped_for_long(pid) {
                    return;
                }
            }
        };
        tokio::select! {
            biased;
            answer = with_timeout(timeout, answer) => answer.ok_or(NoAnswer::TimedOut),
            () = long_stop => Err(NoAnswer::Stopped),
        }
    }

    /// Like [`Self::is_stopped_for_long`], but makes no system call unless the last look found the holder stopped.
    pub(super) fn is_still_stopped(&self, pid: Option<u32>) -> bool {
        let was_stopped = self.last_stop().is_some();
        was_stopped && self.is_stopped_for_long(pid)
    }

    /// Looks at the process `pid`, and returns whether it has been in one stop for longer than is tolerated.
    pub(super) fn is_stopped_for_long(&self, pid: Option<u32>) -> bool {
        let current = pid.and_then(procfs::current_stop);
        let mut last_stop = self.last_stop();
        if let Some((stop, first_seen)) = *last_stop
            && current == Some(stop)
        {
            return first_seen.elapsed() >= TOLERATED_STOP;
        }
        *last_stop = current.map(|stop| (stop, Instant::now()));
        false
    }

    fn last_stop(&self) -> MutexGuard<'_, Option<(ProcessStop, Instant)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// An empty file which says that the holder let a process wait a whole timeout to connect, and has admitted none since.
/// It spares the processes that start later that wait. The mark is only a hint, so its errors are ignored.
pub(super) struct TimeoutMark(PathBuf);

impl TimeoutMark {
    pub(super) fn of(layout: &Layout) -> Self {
        Self(layout.holder_lock_file().with_extension("unresponsive"))
    }

    pub(super) fn is_set(&self) -> bool {
        self.0.exists()
    }

    pub(super) fn set(&self) {
        let _ = os::open_private(&self.0);
    }

    pub(super) fn clear(&self) {
        let _ = fs::remove_file(&self.0);
    }
}
