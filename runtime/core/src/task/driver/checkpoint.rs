//! One task in memory beside its last commit. A transition is handed out only after it is committed.
//!
//! Shared records are those that other tasks write too, such as a grant's usage or a target's circuit breaker.

use std::sync::Arc;

use super::host::TaskHost;
use crate::{
    id::{CommitId, TaskId},
    refusal::Refusal,
    request::Plan,
    store::{StoreError, Version},
    task::{
        Task,
        draft::{Draft, SharedRecordReadings},
        machine::{Event, Record, Transition},
        records::{
            self, Stored,
            key::{self, KeyKind},
        },
    },
};

/// A task, with the stored versions that its next commit must expect.
pub(super) struct Checkpoint {
    /// The current state. It is ahead of `stored` after a transition that needs no commit, like starting a plain read.
    pub task: Task,
    pub plan: Arc<Plan>,
    /// The task as it was last read or committed. `None` for a draft, which is a task that has never been stored.
    stored: Option<Stored<Task>>,
    /// The records of a draft, which go with its first commit.
    draft_records: Vec<Record>,
    readings: SharedRecordReadings,
}

/// A transition whose commit may or may not have landed.
pub(super) struct UnconfirmedCommit {
    /// The event that the transition answers.
    pub event: Event,
    pub error: StoreError,
    /// A resend uses the same id, so that the store applies the commit at most once.
    id: CommitId,
    transition: Transition,
}

/// Why an event did not lead to a committed transition.
pub(super) enum CommitError {
    /// The state machine refused the event, or the commit could not be built.
    Refused(Refusal),
    /// Another process wrote the task first. The checkpoint has been reloaded.
    VersionConflict,
    /// Another task took this draft's idempotency key first.
    KeyTaken,
    Unconfirmed(Box<UnconfirmedCommit>),
}

impl<E: Into<Refusal>> From<E> for CommitError {
    fn from(error: E) -> Self {
        Self::Refused(error.into())
    }
}

/// What became of a commit that met no [`CommitError`].
#[expect(clippy::large_enum_variant, reason = "nearly every commit lands, and a box would cost each an allocation")]
pub(super) enum CommitOutcome {
    /// The transition's records are on disk.
    Landed(Transition),
    /// Nothing landed, because a shared record had changed. All have been read again, so reapply the event.
    SharedRecordChanged,
}

impl Checkpoint {
    pub(super) async fn load(host: &impl TaskHost, id: TaskId) -> Result<Self, Refusal> {
        let (stored, plan) = host.read_task_and_plan(id).await?;
        Self::from_stored(host, stored, plan).await
    }

    pub(super) async fn from_stored(
        host: &impl TaskHost,
        stored: Stored<Task>,
        plan: Arc<Plan>,
    ) -> Result<Self, Refusal> {
        let readings = host.read_shared_records(&stored.value).await?;
        Ok(Self { task: stored.value.clone(), plan, stored: Some(stored), draft_records: Vec::new(), readings })
    }

    pub(super) fn from_draft(draft: Draft) -> Self {
        let Draft { creation, plan, readings } = draft;
        // The transition that is committed first brings its own records of these two kinds.
        let mut draft_records = creation.records;
        draft_records.retain(|record| !matches!(record, Record::Task | Record::RunControlUnchanged(_)));
        Self { task: creation.task, plan, stored: None, draft_records, readings }
    }

    /// Reads the task and its shared records again.
    ///
    /// If either read fails, nothing changes: an unconfirmed commit must never be resent against a newer version.
    pub(super) async fn reload(&mut self, host: &impl TaskHost) -> Result<(), Refusal> {
        let stored = host.read_task(self.task.id).await?;
        self.readings = host.read_shared_records(&stored.value).await?;
        self.task = stored.value.clone();
        self.stored = Some(stored);
        Ok(())
    }

    /// Whether the stored task has an owner. A read can be running in memory while it has none.
    pub(super) fn is_claimed(&self) -> bool {
        self.stored.as_ref().is_some_and(|stored| stored.value.owner().is_some())
    }

    /// Applies an event, and returns the transition once its records are on disk.
    pub(super) async fn advance(&mut self, host: &impl TaskHost, event: Event) -> Result<Transition, CommitError> {
        loop {
            let mut transition = host.transition(&self.task, event.clone(), &self.plan, &self.readings.shared)?;
            if transition.records.is_empty() {
                self.task = transition.task.clone();
                return Ok(transition);
            }
            if self.stored.is_none() {
                transition.records.extend_from_slice(&self.draft_records);
            }

            match self.commit(host, host.new_commit_id(), transition, &event).await? {
                CommitOutcome::Landed(transition) => return Ok(transition),
                CommitOutcome::SharedRecordChanged => {}
            }
        }
    }

    /// Sends an unconfirmed commit again, to learn whether it has landed or to make it land.
    pub(super) async fn resend(
        &mut self,
        host: &impl TaskHost,
        unconfirmed: UnconfirmedCommit,
    ) -> Result<CommitOutcome, CommitError> {
        self.commit(host, unconfirmed.id, unconfirmed.transition, &unconfirmed.event).await
    }

    /// Commits the transition's records, and then makes its task the current state.
    async fn commit(
        &mut self,
        host: &impl TaskHost,
        id: CommitId,
        transition: Transition,
        event: &Event,
    ) -> Result<CommitOutcome, CommitError> {
        let commit = records::commit(id, self.stored.as_ref(), &transition, &self.readings.versions, host.vault())?;
        match host.commit(commit).await {
            Ok(version) => self.remember_commit(&transition, version),
            // Only the simulation plants a flaw, to prove that its checks would catch this mistake.
            Err(error) if host.planted_flaw().is_some_and(|flaw| flaw.ignores(&error)) => {}
            Err(error) => {
                let failed = UnconfirmedCommit { event: event.clone(), error, id, transition };
                // Boxing a rare path keeps it out of the future that every commit builds.
                return Box::pin(self.handle_store_error(host, Box::new(failed))).await;
            }
        }

        self.task = transition.task.clone();
        Ok(CommitOutcome::Landed(transition))
    }

    /// Works out what a failed commit means, and reads again whatever it conflicted with.
    ///
    /// If that read fails, the commit counts as unconfirmed: its resend meets the same conflict, and comes back here.
    async fn handle_store_error(
        &mut self,
        host: &impl TaskHost,
        mut failed: Box<UnconfirmedCommit>,
    ) -> Result<CommitOutcome, CommitError> {
        let StoreError::Conflict { key } = &failed.error else {
            return Err(CommitError::Unconfirmed(failed));
        };

        if KeyKind::of(key) == KeyKind::Idempotency {
            return Err(CommitError::KeyTaken);
        }

        // The conflict is over the task's own record, or else over a shared one.
        if *key == key::task(self.task.id) {
            match self.reload(host).await {
                Ok(()) => {
                    // Only the task's owner saw how its command was confined, so the reload must not lose that.
                    if self.task.accepts_late_result_from(host.process()) {
                        self.task.notes.confinement = failed.transition.task.notes.confinement;
                    }
                    return Err(CommitError::VersionConflict);
                }
                Err(Refusal::Store(read_error)) => failed.error = read_error,
                Err(refusal) => return Err(CommitError::Refused(refusal)),
            }
        } else {
            match host.read_shared_records(&self.task).await {
                Ok(readings) => {
                    self.readings = readings;
                    return Ok(CommitOutcome::SharedRecordChanged);
                }
                Err(read_error) => failed.error = read_error,
            }
        }
        Err(CommitError::Unconfirmed(failed))
    }

    /// Updates the remembered records and versions after a commit, so that the next one needs no read.
    fn remember_commit(&mut self, transition: &Transition, version: Version) {
        let SharedRecordReadings { shared, versions } = &mut self.readings;
        for record in &transition.records {
            match record {
                Record::Task => self.stored = Some(Stored { value: transition.task.clone(), version }),
                Record::Usage { grant, usage } => {
                    shared.usages.insert(grant.clone(), usage.clone());
                    versions.insert(key::usage(grant), version);
                }
                Record::Circuit(circuit) => {
                    shared.circuit = *circuit;
                    let key = key::circuit(&transition.task);
                    if circuit.is_some() {
                        versions.insert(key, version);
                    } else {
                        versions.remove(&key);
                    }
                }
                _ => {}
            }
        }
    }
}
