//! Turns changes to a run into events. A change that leaves the run as it is emits no event.

use melra_core::{
    id::RunId,
    policy::Mode,
    redact::scrub,
    task::{approval::Channel, workflow_step::Halt},
    time::Timestamp,
};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::{
    Event, EventKind, NodeState, NodeStatus, Run, RunSnapshot, RunStatus, Workflow, WorkflowError,
    event::{AnswerProvenance, CommandedChange, RunState, SCHEMA_VERSION, StatusChange},
};

/// Who gave a command or an answer.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Caller {
    /// An agent that has not authenticated.
    Agent,
    /// An authenticated client, named by its principal.
    Client(String),
    /// An operator, with the name to record, like `cli:ana`, and the mode of the process that they used.
    Operator { name: String, mode: Mode },
}

impl Caller {
    fn name(&self) -> String {
        match self {
            Self::Agent => "agent".into(),
            Self::Client(name) | Self::Operator { name, .. } => name.clone(),
        }
    }

    /// Returns the channel by which the caller's commands and answers arrive, which says how far they are trusted.
    pub fn channel(&self) -> Channel {
        match self {
            Self::Agent | Self::Client(_) => Channel::InBand,
            Self::Operator { mode, .. } => (*mode).into(),
        }
    }
}

/// Something to record about a run. Unlike an event, a change still makes sense after another process has added to the
/// log.
#[derive(Debug, Clone, PartialEq)]
pub enum RunChange {
    /// Give the node at position `node` a new state.
    Node { node: usize, state: NodeState, answered_by: Option<Caller> },
    /// Mark the run as running, to show that a long advance is under way.
    MarkRunning,
    /// Derive the run's status from its nodes.
    DeriveStatus,
    /// Derive the run's status from its nodes, and record that they were rebuilt from their tasks.
    Recover,
    /// Store a snapshot of the run with the next save.
    Checkpoint,
    /// Pause, suspend or cancel the run. With `over_agent`, an operator's halt is recorded even though an agent has
    /// already given the same one.
    Halt { halt: Halt, by: Caller, over_agent: bool },
    /// Let a paused or suspended run go on.
    Resume(Caller),
    /// Let the run go on after the failure of the node at this position.
    TolerateFailure(usize),
    /// Give the nodes that have not succeeded another try.
    Retry(Caller),
}

/// A run, with the events that it has gained since it was loaded or last saved.
#[derive(Debug, Clone, PartialEq)]
pub struct RunLog {
    /// The state with every event applied, saved or not.
    state: RunState,
    unsaved_events: Vec<Event>,
    /// The changes that `unsaved_events` came from, which are made again after a version conflict.
    unsaved_changes: Vec<RunChange>,
}

impl From<RunSnapshot> for RunLog {
    fn from(snapshot: RunSnapshot) -> Self {
        Self::of_state(snapshot.into())
    }
}

impl RunLog {
    pub(crate) fn of_state(state: RunState) -> Self {
        Self { state, unsaved_events: Vec::new(), unsaved_changes: Vec::new() }
    }

    /// Returns the log of a new run, which is planned. A definition that has no id gets one derived from its `digest`.
    pub fn create(
        id: RunId,
        workflow: &Workflow,
        digest: &str,
        client: Option<String>,
        now: Timestamp,
    ) -> Result<Self, WorkflowError> {
        let run = Run {
            schema_version: SCHEMA_VERSION.into(),
            id,
            name: scrub(&workflow.name),
            definition_id: workflow.id.unwrap_or_else(|| derive_uuid(digest)),
            definition_version: workflow.version,
            status: RunStatus::Draft,
            state_version: 0,
            nodes: workflow.nodes.iter().map(|node| (node.id.clone(), NodeState::default())).collect(),
            trace_id: derive_uuid(&format!("{id}/trace")),
            error: None,
            created_at: now,
            updated_at: now,
        };
        let compensations = (0..workflow.nodes.len()).filter(|node| workflow.nodes[*node].is_compensation()).collect();

        let mut log = Self::from(RunSnapshot { run, client, compensations });
        log.emit(EventKind::Created(Box::new(log.snapshot().clone())), now)?;
        log.emit(EventKind::StatusChanged(log.status_change_to(RunStatus::Planned)), now)?;
        Ok(log)
    }

    pub fn run(&self) -> &Run {
        &self.state.snapshot.run
    }

    pub fn into_run(self) -> Run {
        self.state.snapshot.run
    }

    pub fn snapshot(&self) -> &RunSnapshot {
        &self.state.snapshot
    }

    pub(crate) fn state(&self) -> &RunState {
        &self.state
    }

    /// Returns how many times the run has been retried.
    pub fn round(&self) -> u32 {
        self.state.round
    }

    /// Tells whether the node at position `node` has failed, and the run goes on all the same.
    pub fn is_tolerated(&self, node: usize) -> bool {
        self.state.tolerated.contains(&node)
    }

    pub fn unsaved_events(&self) -> &[Event] {
        &self.unsaved_events
    }

    /// Notes that the unsaved events are on disk, and returns them.
    pub fn mark_saved(&mut self) -> Vec<Event> {
        self.unsaved_changes.clear();
        std::mem::take(&mut self.unsaved_events)
    }

    /// Makes the unsaved changes again, on the run as another process has left it.
    pub fn rebase(&mut self, onto: impl Into<Self>, now: Timestamp) -> Result<(), WorkflowError> {
        let previous = std::mem::replace(self, onto.into());
        for change in previous.unsaved_changes {
            self.record(change, now)?;
        }
        Ok(())
    }

    /// Emits the events that `change` calls for in the run's present state. Fails if that state refuses the change.
    pub fn record(&mut self, change: RunChange, now: Timestamp) -> Result<(), WorkflowError> {
        match change.clone() {
            RunChange::Node { node, state, answered_by } => self.set_node_state(node, state, answered_by, now)?,
            RunChange::MarkRunning => self.mark_running(now)?,
            // A halted run keeps its status whatever its nodes say.
            RunChange::DeriveStatus | RunChange::Recover if self.run().status.halt().is_some() => {}
            RunChange::DeriveStatus => {
                let derived = self.derive_status_change(now)?;
                if derived.to != derived.from || derived.error != self.run().error {
                    self.emit(EventKind::StatusChanged(derived), now)?;
                }
            }
            RunChange::Recover => {
                let derived = self.derive_status_change(now)?;
                let kind = match derived.to {
                    RunStatus::RecoveryRequired => EventKind::RecoveryRequired(derived),
                    _ => EventKind::Recovered(derived),
                };
                self.emit(kind, now)?;
            }
            RunChange::Checkpoint => {
                // The event names its own sequence number.
                self.emit(EventKind::CheckpointSaved { sequence: self.run().state_version + 1 }, now)?
            }
            RunChange::Halt { halt: Halt::Cancelled, .. } => self.cancel(now)?,
            RunChange::Halt { halt, by, over_agent } => self.pause_or_suspend(halt, &by, over_agent, now)?,
            RunChange::Resume(by) => self.resume(&by, now)?,
            RunChange::TolerateFailure(node) => self.tolerate_failure(node, now)?,
            RunChange::Retry(by) => self.retry(&by, now)?,
        }
        self.unsaved_changes.push(change);
        Ok(())
    }

    fn mark_running(&mut self, now: Timestamp) -> Result<(), WorkflowError> {
        use RunStatus::{AwaitingApproval, AwaitingInput, Planned, RecoveryRequired, Running};
        if matches!(self.run().status, Planned | AwaitingApproval | AwaitingInput | RecoveryRequired) {
            self.emit(EventKind::StatusChanged(self.status_change_to(Running)), now)?;
        }
        Ok(())
    }

    /// Cancels the run and its open nodes, unless it is already complete or cancelled.
    fn cancel(&mut self, now: Timestamp) -> Result<(), WorkflowError> {
        if self.run().status.has_ended() {
            return Ok(());
        }
        self.set_statuses(0..self.run().nodes.len(), is_open, NodeStatus::Cancelled, now)?;
        self.emit(EventKind::Cancelled(self.status_change_to(RunStatus::Cancelled)), now)
    }

    fn pause_or_suspend(
        &mut self,
        halt: Halt,
        by: &Caller,
        over_agent: bool,
        now: Timestamp,
    ) -> Result<(), WorkflowError> {
        let status = self.run().status;
        if status.has_ended() || status == RunStatus::Failed {
            return Err(WorkflowError::NotHaltable);
        }
        // Repeating a halt changes nothing, unless an operator is taking it over from an agent.
        if status.halt() == Some(halt) && !over_agent {
            return Ok(());
        }

        let kind = match halt {
            Halt::Paused => EventKind::Paused(attribute_to(by, self.status_change_to(RunStatus::Paused))),
            _ => EventKind::Suspended(attribute_to(by, self.status_change_to(RunStatus::Suspended))),
        };
        self.emit(kind, now)
    }

    fn resume(&mut self, by: &Caller, now: Timestamp) -> Result<(), WorkflowError> {
        if !matches!(self.run().status, RunStatus::Paused | RunStatus::Suspended) {
            return Err(WorkflowError::NotPaused);
        }
        let derived = self.derive_status_change(now)?;
        self.emit(EventKind::Resumed(attribute_to(by, derived)), now)
    }

    fn tolerate_failure(&mut self, node: usize, now: Timestamp) -> Result<(), WorkflowError> {
        let (node_id, state) = self.run().nodes.get_index(node).ok_or(WorkflowError::HistoryInvalid)?;
        // A cancelled run goes on after nothing.
        if !state.status.is_failure() || self.is_tolerated(node) || self.run().status == RunStatus::Cancelled {
            return Ok(());
        }
        self.emit(EventKind::FailureTolerated { node_id: node_id.clone() }, now)
    }

    /// Sets every node that has not succeeded back to pending. It keeps its tasks, so that a verified step is adopted.
    fn retry(&mut self, by: &Caller, now: Timestamp) -> Result<(), WorkflowError> {
        let status = self.run().status;
        if !matches!(status, RunStatus::Failed | RunStatus::PartiallyComplete) {
            return Err(WorkflowError::NotRetryable(status));
        }
        for (id, state) in self.snapshot().compensations.iter().filter_map(|node| self.run().nodes.get_index(*node)) {
            // One task may have sent nothing, which only that task can tell.
            if state.status == NodeStatus::Compensated || state.task_ids.len() > 1 {
                return Err(WorkflowError::RolledBack(id.clone()));
            }
        }

        for node in 0..self.run().nodes.len() {
            let state = &self.run().nodes[node];
            if state.status != NodeStatus::VerifiedComplete {
                let is_compensation = self.snapshot().compensations.binary_search(&node).is_ok();
                let task_ids = if is_compensation { Vec::new() } else { state.task_ids.clone() };
                self.set_node_state(node, NodeState { task_ids, ..NodeState::default() }, None, now)?;
            }
        }
        self.emit(EventKind::Retried(attribute_to(by, self.status_change_to(RunStatus::Running))), now)
    }

    fn set_node_state(
        &mut self,
        node: usize,
        mut state: NodeState,
        answered_by: Option<Caller>,
        now: Timestamp,
    ) -> Result<(), WorkflowError> {
        let (node_id, before) = self.run().nodes.get_index(node).ok_or(WorkflowError::HistoryInvalid)?;
        // A cancelled run still records what its steps did, and nothing else. None of its nodes waits any more.
        if self.run().status == RunStatus::Cancelled {
            if is_open(state.status) {
                state = NodeState { status: NodeStatus::Cancelled, approval: None, ..state };
            }
            let has_same_steps = before.status == state.status && before.task_ids == state.task_ids;
            if state.task_ids.is_empty() || has_same_steps {
                return Ok(());
            }
        }
        if *before == state {
            return Ok(());
        }

        let answer =
            answered_by.map(|by| AnswerProvenance { answered_by: by.name(), channel: by.channel(), answered_at: now });
        self.emit(EventKind::NodeChanged { node_id: node_id.clone(), from: before.status, state, answer }, now)
    }

    /// Gives `status` to those of `nodes` whose present status `is_affected`.
    fn set_statuses(
        &mut self,
        nodes: impl IntoIterator<Item = usize>,
        is_affected: fn(NodeStatus) -> bool,
        status: NodeStatus,
        now: Timestamp,
    ) -> Result<(), WorkflowError> {
        for node in nodes {
            if let Some((_, state)) = self.run().nodes.get_index(node)
                && is_affected(state.status)
            {
                self.set_node_state(node, NodeState { status, approval: None, ..state.clone() }, None, now)?;
            }
        }
        Ok(())
    }

    /// Returns the change to the status that follows from the nodes. If the run is complete, this first marks its
    /// compensations as skipped, since they will never be needed.
    fn derive_status_change(&mut self, now: Timestamp) -> Result<StatusChange, WorkflowError> {
        let (status, error) = self.run().derive_status(&self.state.snapshot.compensations, &self.state.tolerated);
        if status.has_ended() {
            let compensations = self.state.snapshot.compensations.clone();
            self.set_statuses(compensations, |status| !status.is_done(), NodeStatus::Skipped, now)?;
        }
        Ok(StatusChange { error, ..self.status_change_to(status) })
    }

    fn status_change_to(&self, status: RunStatus) -> StatusChange {
        StatusChange { from: self.run().status, to: status, error: None }
    }

    /// Applies a new event to the run, and keeps it to be saved. The event's time is never before that of the last
    /// event.
    fn emit(&mut self, kind: EventKind, now: Timestamp) -> Result<(), WorkflowError> {
        let run = self.run();
        let sequence = run.state_version + 1;
        let event = Event {
            schema_version: SCHEMA_VERSION.into(),
            id: derive_uuid(&format!("{}/{sequence}", run.id)),
            aggregate_id: run.id,
            sequence,
            trace_id: run.trace_id,
            fact: kind,
            occurred_at: now.max(run.updated_at),
        };
        self.state.apply(&event)?;
        self.unsaved_events.push(event);
        Ok(())
    }
}

/// Returns a UUID that depends only on `seed`, so that no random numbers are needed.
fn derive_uuid(seed: &str) -> Uuid {
    let digest: [u8; 32] = Sha256::digest(seed).into();
    uuid::Builder::from_random_bytes(digest.first_chunk().copied().unwrap_or_default()).into_uuid()
}

/// Tells whether a node has yet to start, is running, or waits for a person.
fn is_open(status: NodeStatus) -> bool {
    status.is_waiting() || matches!(status, NodeStatus::Pending | NodeStatus::Running)
}

/// Records in `change` that `caller` asked for it.
fn attribute_to(caller: &Caller, change: StatusChange) -> CommandedChange {
    let operator = matches!(caller, Caller::Operator { .. });
    CommandedChange { moved: change, actor: caller.name(), channel: caller.channel(), operator }
}
