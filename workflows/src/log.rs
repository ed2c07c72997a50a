//! Turns changes into events. What changes nothing emits nothing.

use melra_core::{
    id::RunId,
    policy::Mode,
    redact::scrub,
    task::{approval::Channel, step::Halt},
    time::Timestamp,
};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::{
    Event, Fact, NodeKind, NodeState, NodeStatus, Origin, Run, RunStatus, Workflow, WorkflowError,
    event::{Answered, Commanded, Move, SCHEMA_VERSION},
};

/// Who gave a command or an answer.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Caller {
    Agent,
    /// An authenticated one, by its principal.
    Client(String),
    /// By recorded name, like `cli:ana`, and the mode of the process that they used.
    Operator {
        name: String,
        mode: Mode,
    },
}

impl Caller {
    fn name(&self) -> String {
        match self {
            Self::Agent => "agent".into(),
            Self::Client(name) | Self::Operator { name, .. } => name.clone(),
        }
    }

    pub fn channel(&self) -> Channel {
        if let Self::Operator { mode, .. } = self { (*mode).into() } else { Channel::InBand }
    }
}

/// What is to be recorded. Unlike an event, it still makes sense after another process has added to the log.
#[derive(Debug, Clone, PartialEq)]
pub enum Change {
    Node {
        node: usize,
        state: NodeState,
        answered_by: Option<Caller>,
    },
    /// Shows that a long advance is under way.
    Underway,
    /// Derives the status from the nodes.
    Settle,
    /// The same, after nodes were rebuilt from their tasks.
    Recover,
    Checkpoint,
    /// `over_agent` records an operator's halt even though an agent has already given the same one.
    Halt {
        halt: Halt,
        by: Caller,
        over_agent: bool,
    },
    Resume(Caller),
}

/// A run, with the events that it has gained since it was loaded or last saved.
#[derive(Debug, Clone, PartialEq)]
pub struct Log {
    origin: Origin,
    unsaved: Vec<Event>,
    changes: Vec<Change>,
}

/// A UUID that follows from `seed`.
fn derived(seed: &str) -> Uuid {
    let digest: [u8; 32] = Sha256::digest(seed).into();
    uuid::Builder::from_random_bytes(digest.first_chunk().copied().unwrap_or_default()).into_uuid()
}

impl Log {
    /// A new run, planned. A definition that has no id gets one that follows from its `digest`.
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
            definition_id: workflow.id.unwrap_or_else(|| derived(digest)),
            definition_version: workflow.version,
            status: RunStatus::Draft,
            state_version: 0,
            nodes: workflow.nodes.iter().map(|node| (node.id.clone(), NodeState::default())).collect(),
            trace_id: derived(&format!("{id}/trace")),
            error: None,
            created_at: now,
            updated_at: now,
        };
        let compensates = |at: &usize| matches!(workflow.nodes[*at].kind, NodeKind::Compensation { .. });
        let mut log =
            Self::from(Origin { run, client, compensations: (0..workflow.nodes.len()).filter(compensates).collect() });
        log.emit(Fact::Created(Box::new(log.origin.clone())), now)?;
        log.emit(Fact::StatusChanged(log.moved(RunStatus::Planned, None)), now)?;
        Ok(log)
    }

    pub fn run(&self) -> &Run {
        &self.origin.run
    }

    pub fn into_run(self) -> Run {
        self.origin.run
    }

    pub fn snapshot(&self) -> &Origin {
        &self.origin
    }

    pub fn unsaved(&self) -> &[Event] {
        &self.unsaved
    }

    /// Call once the unsaved events are on disk.
    pub fn saved(&mut self) -> Vec<Event> {
        self.changes.clear();
        std::mem::take(&mut self.unsaved)
    }

    /// Makes the unsaved changes again, on the run as another process has left it.
    pub fn rebase(&mut self, onto: Origin, now: Timestamp) -> Result<(), WorkflowError> {
        let Self { changes, .. } = std::mem::replace(self, onto.into());
        changes.into_iter().try_for_each(|change| self.record(change, now))
    }

    pub fn record(&mut self, change: Change, now: Timestamp) -> Result<(), WorkflowError> {
        use RunStatus::*;
        let status = self.run().status;
        match (change.clone(), status) {
            (Change::Node { node, state, answered_by }, _) => self.set_node(node, state, answered_by, now)?,
            (Change::Checkpoint, _) => {
                self.emit(Fact::CheckpointSaved { sequence: self.run().state_version + 1 }, now)?
            }
            (Change::Underway, Planned | AwaitingApproval | AwaitingInput | RecoveryRequired) => {
                self.emit(Fact::StatusChanged(self.moved(Running, None)), now)?;
            }
            (Change::Underway, _) | (Change::Settle | Change::Recover, Paused | Suspended | Cancelled) => {}
            (Change::Settle, _) => {
                let moved = self.settled(now)?;
                if (moved.to, &moved.error) != (status, &self.run().error) {
                    self.emit(Fact::StatusChanged(moved), now)?;
                }
            }
            (Change::Recover, _) => {
                let moved = self.settled(now)?;
                self.emit(
                    if moved.to == RecoveryRequired { Fact::RecoveryRequired(moved) } else { Fact::Recovered(moved) },
                    now,
                )?;
            }

            (Change::Halt { halt: Halt::Cancelled, .. }, VerifiedComplete | Cancelled) => {}
            (Change::Halt { halt: Halt::Cancelled, .. }, _) => {
                self.emit_for_each(0..self.run().nodes.len(), is_open, NodeStatus::Cancelled, now)?;
                self.emit(Fact::Cancelled(self.moved(Cancelled, None)), now)?;
            }
            (Change::Halt { .. }, VerifiedComplete | Cancelled | Failed) => return Err(WorkflowError::NotHaltable),
            (Change::Halt { halt, over_agent: false, .. }, _) if status.halt() == Some(halt) => {}
            (Change::Halt { halt: Halt::Paused, by, .. }, _) => {
                self.emit(Fact::Paused(commanded(self.moved(Paused, None), &by)), now)?
            }
            (Change::Halt { by, .. }, _) => {
                self.emit(Fact::Suspended(commanded(self.moved(Suspended, None), &by)), now)?
            }
            (Change::Resume(by), Paused | Suspended) => {
                let moved = self.settled(now)?;
                self.emit(Fact::Resumed(commanded(moved, &by)), now)?;
            }
            (Change::Resume(_), _) => return Err(WorkflowError::NotPaused),
        }
        self.changes.push(change);
        Ok(())
    }

    fn set_node(
        &mut self,
        node: usize,
        mut state: NodeState,
        by: Option<Caller>,
        now: Timestamp,
    ) -> Result<(), WorkflowError> {
        let (node_id, before) = self.run().nodes.get_index(node).ok_or(WorkflowError::HistoryInvalid)?;
        // A cancelled run still records what its steps did, and nothing in it waits any more.
        if self.run().status == RunStatus::Cancelled {
            if is_open(state.status) {
                state = NodeState { status: NodeStatus::Cancelled, approval: None, ..state };
            }
            if state.task_ids.is_empty() || (before.status, &before.task_ids) == (state.status, &state.task_ids) {
                return Ok(());
            }
        }
        if *before == state {
            return Ok(());
        }
        let answer = by.map(|by| Answered { answered_by: by.name(), channel: by.channel(), answered_at: now });
        self.emit(Fact::NodeChanged { node_id: node_id.clone(), from: before.status, state, answer }, now)
    }

    /// The move to the derived status. Completion first skips the compensations, which will now never be needed.
    fn settled(&mut self, now: Timestamp) -> Result<Move, WorkflowError> {
        let (to, error) = self.run().derive(&self.origin.compensations);
        if to == RunStatus::VerifiedComplete {
            self.emit_for_each(
                self.origin.compensations.clone(),
                |status| !status.is_done(),
                NodeStatus::Skipped,
                now,
            )?;
        }
        Ok(self.moved(to, error))
    }

    fn emit_for_each(
        &mut self,
        nodes: impl IntoIterator<Item = usize>,
        chosen: fn(NodeStatus) -> bool,
        status: NodeStatus,
        now: Timestamp,
    ) -> Result<(), WorkflowError> {
        for node in nodes {
            if let Some((_, state)) = self.run().nodes.get_index(node).filter(|(_, state)| chosen(state.status)) {
                self.set_node(node, NodeState { status, approval: None, ..state.clone() }, None, now)?;
            }
        }
        Ok(())
    }

    fn moved(&self, to: RunStatus, error: Option<String>) -> Move {
        Move { from: self.run().status, to, error }
    }

    fn emit(&mut self, fact: Fact, now: Timestamp) -> Result<(), WorkflowError> {
        let run = &mut self.origin.run;
        let sequence = run.state_version + 1;
        let event = Event {
            schema_version: SCHEMA_VERSION.into(),
            id: derived(&format!("{}/{sequence}", run.id)),
            aggregate_id: run.id,
            sequence,
            trace_id: run.trace_id,
            fact,
            occurred_at: now.max(run.updated_at),
        };
        run.apply(&event)?;
        self.unsaved.push(event);
        Ok(())
    }
}

impl From<Origin> for Log {
    fn from(origin: Origin) -> Self {
        Self { origin, unsaved: Vec::new(), changes: Vec::new() }
    }
}

fn is_open(status: NodeStatus) -> bool {
    status.is_waiting() || matches!(status, NodeStatus::Pending | NodeStatus::Running)
}

fn commanded(moved: Move, by: &Caller) -> Commanded {
    Commanded { moved, actor: by.name(), channel: by.channel(), operator: matches!(by, Caller::Operator { .. }) }
}
