//! The queries behind the dashboard and the read API: pages of tasks, counts, approval states and a run's events.
//!
//! Each answer comes from indexes and tallies, so none slows down as history grows.

use std::{collections::BTreeMap, fmt, str::FromStr};

use melra_core::{
    id::{RunId, TaskId},
    policy::Mode,
    store::{Scan, StoreError},
    task::{
        Phase, Status, Task,
        approval::{Approval, Channel},
        records::key,
        workflow_step::WorkflowStep,
    },
    time::Timestamp,
};
use melra_workflows::{
    Event, RunStatus, WorkflowError,
    records::{RunHead, key as run_key},
};
use serde::Serialize;

use crate::ledger::{Ledger, decode};

/// The statuses in which a task needs a person for something other than an approval.
const STATUSES_NEEDING_ATTENTION: [Status; 3] = [Status::WaitingUser, Status::RecoveryRequired, Status::Partial];

/// A position in the list of all tasks, which is ordered by the time of their last change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cursor {
    updated_at: Timestamp,
    id: TaskId,
}

/// One page of the list of tasks.
pub struct TaskPage {
    pub tasks: Vec<Task>,
    /// Where the next page starts, if there is one.
    pub next: Option<Cursor>,
}

/// How many tasks a home has.
pub struct TaskCounts {
    pub by_status: BTreeMap<Status, u64>,
    /// How many tasks wait for a person: to approve, judge or resolve them, or to review a partial result.
    pub needing_attention: u64,
}

/// Where a task stands with the people who may approve it.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ApprovalState {
    /// When the usable decision expires, or the challenge if there is no such decision.
    #[serde(skip_serializing_if = "Option::is_none")]
    expires_at: Option<Timestamp>,
    /// The approval on which the task could run now.
    decision: Option<Approval>,
    /// Whether the task has an approval that does not count, because it has expired or came through a weaker channel.
    unusable: bool,
    #[serde(rename = "step")]
    is_step: bool,
    #[serde(flatten)]
    run: Option<StepRunState>,
}

/// The run that a workflow step belongs to, as an approver needs to know it.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct StepRunState {
    workflow_id: RunId,
    /// The run's status, which is absent if the run is gone or its history cannot be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    workflow_status: Option<RunStatus>,
    /// Whether one of the run's nodes lists the task.
    #[serde(rename = "named")]
    is_listed_by_run: bool,
    #[serde(rename = "compensation")]
    is_compensation: bool,
}

/// The approval on which `task` could run now, in a process of this mode.
pub fn usable_decision(task: &Task, mode: Mode, now: Timestamp) -> Option<&Approval> {
    if task.is_overdue(now) { None } else { task.usable_approval(mode) }
}

impl Ledger {
    /// Reads up to `limit` tasks in any of `statuses` that last changed before the cursor, latest first.
    pub async fn task_page(
        &self,
        statuses: &[Status],
        before: Option<Cursor>,
        limit: usize,
    ) -> Result<TaskPage, StoreError> {
        let mut positions = Vec::new();
        for &status in Status::ALL.iter().filter(|status| statuses.contains(status)) {
            let prefix = key::by_status(status);
            let after = before.map(|Cursor { updated_at, id }| format!("{prefix}{}/{id}", updated_at.sortable()));
            // One entry more than the page holds shows whether there is a next page.
            let entries = self.store.scan(Scan { after, ..Scan::last(&prefix, limit + 1) }).await?;
            positions.extend(entries.iter().filter_map(|(key, _)| Cursor::parse(key.strip_prefix(&prefix)?, '/')));
        }
        positions.sort_unstable_by(|first, second| second.cmp(first));
        let has_more = positions.len() > limit;
        positions.truncate(limit);

        // Since the index was read, a task may have been pruned, or have moved to another status and be listed twice.
        let mut tasks = Vec::<Task>::new();
        for position in &positions {
            let Some(stored) = self.read::<Task>(&key::task(position.id)).await? else { continue };
            let is_listed = tasks.iter().any(|listed| listed.id == position.id);
            if !is_listed && statuses.contains(&stored.value.status()) {
                tasks.push(stored.value);
            }
        }

        let next = if has_more { positions.last().copied() } else { None };
        Ok(TaskPage { tasks, next })
    }

    /// Counts all tasks in the store. `mode` decides which approvals count, and so which tasks still need one.
    pub async fn task_counts(&self, mode: Mode, now: Timestamp) -> Result<TaskCounts, StoreError> {
        let mut by_status = BTreeMap::new();
        for &status in Status::ALL {
            by_status.insert(status, self.count(status).await?);
        }

        let mut usable_approvals = 0;
        // The index sorts by expiry, so the scan starts just past the approvals that have expired.
        let end_of_expired = format!("{}{}", key::APPROVED, now.plus_ms(1).sortable());
        for (key, entry) in self.scan_while(key::APPROVED, Some(end_of_expired), |_| true).await? {
            let channel: Channel = decode(&key, &entry.value)?;
            // Channels are ordered by strength, and each mode has a weakest channel that it accepts.
            if channel >= mode.into() {
                usable_approvals += 1;
            }
        }

        let count = |status| by_status.get(&status).copied().unwrap_or(0);
        let needing_approval = count(Status::AwaitingApproval).saturating_sub(usable_approvals);
        let needing_other_attention: u64 = STATUSES_NEEDING_ATTENTION.map(count).iter().sum();
        Ok(TaskCounts { needing_attention: needing_approval + needing_other_attention, by_status })
    }

    /// Describes a task's approval as a process of this mode sees it.
    pub async fn approval_state(
        &self,
        task: &Task,
        mode: Mode,
        now: Timestamp,
    ) -> Result<ApprovalState, WorkflowError> {
        let decision = usable_decision(task, mode, now).cloned();
        let expires_at = match &task.phase {
            Phase::Held { until, .. } if decision.is_some() => Some(*until),
            _ => task.challenge().map(|challenge| challenge.expires_at),
        };
        let unusable = expires_at.is_some() && task.notes.approved_by.is_some() && decision.is_none();

        let run = match task.step {
            Some(step) => Some(self.step_run_state(task.id, step).await?),
            None => None,
        };
        Ok(ApprovalState { expires_at, decision, unusable, is_step: run.is_some(), run })
    }

    async fn step_run_state(&self, task: TaskId, step: WorkflowStep) -> Result<StepRunState, WorkflowError> {
        let run = match self.run(step.run).await {
            Ok(run) => Some(run),
            Err(WorkflowError::NotFound | WorkflowError::HistoryInvalid) => None,
            Err(error) => return Err(error),
        };
        Ok(StepRunState {
            workflow_id: step.run,
            workflow_status: run.as_ref().map(|run| run.status),
            is_listed_by_run: run.is_some_and(|run| run.nodes.values().any(|node| node.task_ids.contains(&task))),
            is_compensation: step.compensates,
        })
    }

    /// Reads the sequence number of a run's last event.
    pub async fn last_sequence(&self, run: RunId) -> Result<u64, WorkflowError> {
        let head = self.read::<RunHead>(&run_key::run(run)).await?.ok_or(WorkflowError::NotFound)?;
        Ok(head.value.state_version)
    }

    /// Reads up to `limit` of a run's events whose sequence number exceeds `after`.
    pub async fn events_after(&self, run: RunId, after: u64, limit: usize) -> Result<Vec<Event>, WorkflowError> {
        if after >= self.last_sequence(run).await? {
            return Ok(Vec::new());
        }
        let scan = Scan { after: Some(run_key::event(run, after)), ..Scan::first(run_key::events(run), limit) };
        let entries = self.store.scan(scan).await?;
        entries.iter().map(|(key, entry)| Ok(decode(key, &entry.value)?)).collect()
    }
}

impl Cursor {
    /// Parses `<time><separator><task>`. An index key uses a slash, and the text that clients get uses a dot.
    fn parse(text: &str, separator: char) -> Option<Self> {
        let (time, id) = text.split_once(separator)?;
        Some(Self { updated_at: Timestamp::from_sortable(time)?, id: id.parse().ok()? })
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}.{}", self.updated_at.sortable(), self.id)
    }
}

impl FromStr for Cursor {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::parse(text, '.').ok_or_else(|| "expected the `next` of an earlier reply".into())
    }
}
