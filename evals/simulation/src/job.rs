//! The unit that the simulation schedules.

use std::pin::Pin;

use melra_core::time::Timestamp;

/// The wake time of a job that waits for no timer.
pub(crate) const NEVER: Timestamp = Timestamp(i64::MAX);

/// A future that belongs to one simulated process, as a tokio task does to a real one.
pub(crate) struct Job {
    /// The slot of the job's process.
    pub slot: usize,
    /// When the job is polled next.
    pub wake_at: Timestamp,
    /// Whether the job is also polled as soon as another job of its process notifies.
    pub awaits_notification: bool,
    /// A call that has not arrived yet has not begun. It outlives a crash, and reaches the slot's next process.
    pub has_begun: bool,
    pub future: Pin<Box<dyn Future<Output = ()> + Send>>,
}

/// What the job that is being polled asks of the scheduler.
pub(crate) struct PollRequests {
    /// See [`Job::wake_at`].
    pub wake_at: Timestamp,
    /// See [`Job::awaits_notification`].
    pub awaits_notification: bool,
    /// Whether the other jobs of the process that await a notification are to be polled.
    pub notifies: bool,
    /// Whether the job's process has crashed.
    pub crashed: bool,
}

impl Default for PollRequests {
    fn default() -> Self {
        Self { wake_at: NEVER, awaits_notification: false, notifies: false, crashed: false }
    }
}
