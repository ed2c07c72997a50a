//! What the read API asks of a home. Each answer comes from indexes and tallies, so none slows as history grows.

use std::{collections::BTreeMap, fmt, str::FromStr};

use melra_core::{
    id::{RunId, TaskId},
    policy::Mode,
    store::{Scan, StoreError},
    task::{
        Phase, Status, Task,
        approval::{Approval, Channel},
        records::key,
    },
    time::Timestamp,
};
use melra_workflows::{
    Event, RunStatus, WorkflowError,
    records::{Head, key as run_key},
};
use serde::Serialize;

use crate::{Ledger, ledger::decode};

/// Besides an open approval, these wait for a person.
const TROUBLED: [Status; 3] = [Status::WaitingUser, Status::RecoveryRequired, Status::Partial];

/// A place in the history of tasks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cursor {
    updated_at: Timestamp,
    id: TaskId,
}

pub struct Page {
    pub tasks: Vec<Task>,
    /// Where the next page starts, if there is one.
    pub next: Option<Cursor>,
}

pub struct Census {
    pub by_status: BTreeMap<Status, u64>,
    pub needing_attention: u64,
}

/// Where a task stands with the people who may approve it.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ApprovalState {
    /// When the usable decision lapses, or else the challenge.
    #[serde(skip_serializing_if = "Option::is_none")]
    expires_at: Option<Timestamp>,
    decision: Option<Approval>,
    unusable: bool,
    step: bool,
    #[serde(flatten)]
    in_run: Option<InRun>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct InRun {
    workflow_id: RunId,
    #[serde(skip_serializing_if = "Option::is_none")]
    workflow_status: Option<RunStatus>,
    named: bool,
    compensation: bool,
}

/// The decision on which `task` could run now, in a process of this mode.
pub fn usable_decision(task: &Task, mode: Mode, now: Timestamp) -> Option<&Approval> {
    task.usable_approval(mode).filter(|_| !task.is_overdue(now))
}

impl Ledger {
    /// Up to `limit` tasks in any of `statuses` that last changed before the cursor, latest first.
    pub async fn page(&self, statuses: &[Status], before: Option<Cursor>, limit: usize) -> Result<Page, StoreError> {
        let mut places = Vec::new();
        for &status in Status::ALL.iter().filter(|status| statuses.contains(status)) {
            let prefix = key::by_status(status);
            let after = before.map(|Cursor { updated_at, id }| format!("{prefix}{}/{id}", updated_at.sortable()));
            let entries = self.store.scan(Scan { after, ..Scan::last(&prefix, limit + 1) }).await?;
            places.extend(entries.iter().filter_map(|(key, _)| Cursor::parse(key.strip_prefix(&prefix)?, '/')));
        }
        places.sort_unstable_by(|first, second| second.cmp(first));
        let has_more = places.len() > limit;
        places.truncate(limit);
        let mut tasks = Vec::<Task>::new();
        for place in &places {
            // It may have moved on, or been pruned, since the index was read.
            let task = self.read::<Task>(&key::task(place.id)).await?.map(|stored| stored.value);
            let is_new = tasks.iter().all(|listed| listed.id != place.id);
            tasks.extend(task.filter(|task| is_new && statuses.contains(&task.status())));
        }
        Ok(Page { tasks, next: places.last().copied().filter(|_| has_more) })
    }

    /// Counts every task in the store, as a process of this mode sees them.
    pub async fn census(&self, mode: Mode, now: Timestamp) -> Result<Census, StoreError> {
        let mut by_status = BTreeMap::new();
        for &status in Status::ALL {
            by_status.insert(status, self.count(status).await?);
        }
        let mut decided = 0;
        let lapsed = format!("{}{}", key::APPROVED, now.plus_ms(1).sortable());
        for (key, entry) in self.scan_while(key::APPROVED, Some(lapsed), |_| true).await? {
            decided += u64::from(decode::<Channel>(&key, &entry.value)? >= mode.into());
        }
        let count = |status| by_status.get(&status).copied().unwrap_or(0);
        let undecided = count(Status::AwaitingApproval).saturating_sub(decided);
        Ok(Census { needing_attention: undecided + TROUBLED.map(count).iter().sum::<u64>(), by_status })
    }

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
        let mut in_run = None;
        if let Some(step) = task.step {
            let run = match self.run(step.run).await {
                Err(WorkflowError::NotFound | WorkflowError::HistoryInvalid) => None,
                run => Some(run?),
            };
            in_run = Some(InRun {
                workflow_id: step.run,
                workflow_status: run.as_ref().map(|run| run.status),
                named: run.is_some_and(|run| run.nodes.values().any(|node| node.task_ids.contains(&task.id))),
                compensation: step.compensates,
            });
        }
        let unusable = expires_at.is_some() && task.notes.approved_by.is_some() && decision.is_none();
        Ok(ApprovalState { expires_at, decision, unusable, step: in_run.is_some(), in_run })
    }

    /// The sequence number of a run's last event.
    pub async fn last_sequence(&self, run: RunId) -> Result<u64, WorkflowError> {
        Ok(self.read::<Head>(&run_key::run(run)).await?.ok_or(WorkflowError::NotFound)?.value.state_version)
    }

    /// Up to `limit` of a run's events whose sequence exceeds `after`.
    pub async fn events_after(&self, run: RunId, after: u64, limit: usize) -> Result<Vec<Event>, WorkflowError> {
        if after >= self.last_sequence(run).await? {
            return Ok(Vec::new());
        }
        let scan = Scan { after: Some(run_key::event(run, after)), ..Scan::first(run_key::events(run), limit) };
        self.store.scan(scan).await?.iter().map(|(key, entry)| Ok(decode(key, &entry.value)?)).collect()
    }
}

impl Cursor {
    fn parse(text: &str, between: char) -> Option<Self> {
        let (time, id) = text.split_once(between)?;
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
