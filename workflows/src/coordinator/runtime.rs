//! What a coordinator needs from the actor or the simulation that runs it.

use std::time::Duration;

use melra_core::store::StoreError;

use super::{store::RunStore, work::Work};
use crate::{Event, Run, Workflow};

/// The background work, timers and listeners of one advance.
///
/// Dropping the runtime must stop all its work. The MELRA tasks that the work started still run to their end.
pub trait CoordinatorRuntime {
    type Store: RunStore;

    fn store(&self) -> &Self::Store;

    /// Encrypts `plain` for the record at `key`.
    fn seal(&self, key: &str, plain: &[u8]) -> Result<Vec<u8>, StoreError>;

    /// Returns the time since this advance began, on a clock that never steps back.
    fn elapsed(&self) -> Duration;

    /// Performs `work` in the background, and passes the message that it returns to the coordinator.
    fn spawn(&mut self, work: Work);

    /// Passes [`super::CoordinatorMessage::SaveDue`] to the coordinator after `delay`.
    fn start_save_timer(&mut self, delay: Duration);

    /// Ends every [`crate::StepHost::sleep_until`] of this advance, now and from now on.
    fn wake_sleepers(&mut self);

    /// Holds back a save, for `limit` at most, so that a command such as a pause can commit first. This waits only if
    /// [`super::control::wait_for_halt`] has reported a new request to yield and has not yet withdrawn that request.
    fn yield_to_command(&mut self, limit: Duration) -> impl Future<Output = ()> + Send;

    /// Reports the state of the run just before its first node is scheduled.
    fn on_scheduling_began(&mut self, _workflow: &Workflow, _run: &Run) {}

    /// Reports that `events` are on disk, and that they lead to `run`.
    fn on_saved(&mut self, run: &Run, events: Vec<Event>);

    /// Reports that a save met a version conflict, because another process had added to the log.
    fn on_version_conflict(&mut self) {}

    /// Returns the mistake that the coordinator is to make on purpose, so that a test can show that the mistake is
    /// caught.
    ///
    /// Only the simulation overrides this. The runtime is a type parameter of the coordinator, so for the shipped
    /// actor this is `None` at compile time, and no feature, setting or input can change that.
    fn planted_flaw(&self) -> Option<CoordinatorFlaw> {
        None
    }
}

/// A deliberate mistake in the coordinator. See [`CoordinatorRuntime::planted_flaw`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CoordinatorFlaw {
    /// After a version conflict, the coordinator saves its events unchanged, over those of the other process.
    SkipsRebase,
}
