//! Everything that the task driver needs from the outside world.

use std::{sync::Arc, time::Duration};

use uuid::Uuid;

use super::flaw::DriverFlaw;
use crate::{
    id::{CommitId, ProcessId, TaskId},
    refusal::Refusal,
    request::Plan,
    snapshot::summary::ChangeSummary,
    store::{Commit, StoreError, Vault, Version},
    task::{
        Task,
        draft::SharedRecordReadings,
        machine::{Command, Event, SharedRecords, StopReason, Transition},
        records::Stored,
        report::Report,
    },
    time::Timestamp,
};

/// The store, clock, ids, timers and workers of one task's driver.
///
/// The task actor and the simulation each implement this. Neither makes any decision about the task.
pub trait TaskHost: Send + Sync {
    /// The channel on which a caller's request to the task, such as an execute or a cancel, is answered.
    type Reply: Send;
    /// The right to be one of the tasks that run at once. The driver releases it by dropping it.
    type Slot: Send;
    type Workers: Workers;

    /// The id under which this process owns tasks.
    fn process(&self) -> ProcessId;

    fn now(&self) -> Timestamp;

    /// Whether the process is shutting down, and so must start nothing new.
    fn is_closing(&self) -> bool;

    /// The home's key, which encrypts the parts of a task's records that may hold secrets.
    fn vault(&self) -> &dyn Vault;

    fn new_commit_id(&self) -> CommitId;

    /// Calls the task state machine with this process's policy, clock and source of ids.
    fn transition(
        &self,
        task: &Task,
        event: Event,
        plan: &Arc<Plan>,
        shared: &SharedRecords,
    ) -> Result<Transition, Refusal>;

    fn read_task(&self, id: TaskId) -> impl Future<Output = Result<Stored<Task>, Refusal>> + Send;

    /// Reads a task together with its plan, which holds the request as it was before redaction.
    fn read_task_and_plan(&self, id: TaskId)
    -> impl Future<Output = Result<(Stored<Task>, Arc<Plan>), Refusal>> + Send;

    /// Reads the records that `task` shares with other tasks, such as how much of a grant has been used.
    fn read_shared_records(&self, task: &Task)
    -> impl Future<Output = Result<SharedRecordReadings, StoreError>> + Send;

    /// Sends a commit once. See [`Store::commit`](crate::store::Store::commit).
    fn commit(&self, commit: Commit) -> impl Future<Output = Result<Version, StoreError>> + Send;

    /// See [`Store::is_alive`](crate::store::Store::is_alive).
    fn is_alive(&self, process: ProcessId) -> impl Future<Output = Result<bool, StoreError>> + Send;

    /// Has the workspace recorded after a task whose owner is gone, and returns what its command changed, if it ran
    /// one.
    fn record_abandoned_command(&self, _task: &Task) -> impl Future<Output = Option<ChangeSummary>> + Send {
        std::future::ready(None)
    }

    /// Creates an empty group of workers, with a [`Workers::generation`] of its own.
    fn new_workers(&self) -> Self::Workers;

    /// Delivers [`Message::Resend`](super::Message::Resend) to the driver after `delay`, so that it sends a commit
    /// again whose outcome it does not know.
    fn schedule_resend(&self, delay: Duration);

    /// Answers a caller's request.
    fn reply(&self, reply: Self::Reply, result: Result<Report, Refusal>);

    /// Logs that another process ended a change whose result this process was about to record.
    fn warn_result_came_too_late(&self, task: &Task);

    /// A deliberate bug for the driver to have. Only the simulation overrides this, to prove that it detects the bug.
    fn planted_flaw(&self) -> Option<DriverFlaw> {
        None
    }
}

/// A group of workers that carry out one task's commands, and report back in [`Message`](super::Message)s.
///
/// Dropping the group tells all of its workers to stop.
pub trait Workers: Send {
    /// The id that tells this group's reports from those of a group that the driver has abandoned.
    fn generation(&self) -> Uuid;

    /// Starts to carry out a command, without waiting for it.
    ///
    /// `is_claimed` says whether the store already names the task's owner. `time_left` is [`Task::time_left`].
    fn start(&self, command: Command, plan: &Arc<Plan>, is_claimed: bool, time_left: Option<Duration>);

    /// Tells the adapter's running call to stop. This writes nothing, so it works even when the store is unavailable.
    fn stop(&self, reason: StopReason);

    /// The first reason for which the dispatch was told to stop, if it was.
    fn stop_reason(&self) -> Option<StopReason>;
}
