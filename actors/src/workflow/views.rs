//! Reads what a run's events do not say: which nodes are running, how far its fan-outs are, and whether somebody has
//! decided something that it waits for.

use std::collections::{BTreeMap, HashSet};

use melra_core::{
    id::{ProcessId, RunId},
    location::WorkspaceLocation,
    policy::standing::Allowance,
    refusal::Refusal,
    store::{StoreError, Version},
    task::{
        approval::Channel,
        records::{OpenReason, key as task_key},
    },
};
use melra_workflows::{MAX_LISTED_FAILURES, NodeProgress, RetriedRun, Run, RunView, WorkflowError, records::key};

use super::advance::{AdvanceReport, AdvanceView};
use crate::{
    clock::now,
    ledger::{Ledger, decode},
};

/// The state of the decisions that may cover any of a run's steps: its own approval or halt, and standing approvals.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DecisionMark {
    control: Option<Version>,
    allowances: Vec<String>,
}

impl Ledger {
    /// Completes a run with what is derived from its tasks and its nodes' progress.
    pub async fn view_run(&self, run: Run) -> Result<RunView, WorkflowError> {
        let prefix = key::all_progress(run.id);
        let mut progress = BTreeMap::new();
        for (key, entry) in self.scan_while(&prefix, None, |_| true).await? {
            let stored: NodeProgress = decode(&key, &self.vault.open(&key, &entry.value)?)?;
            if let Some(position) = key.strip_prefix(&prefix).and_then(|position| position.parse().ok()) {
                progress.insert(position, stored.with_failures_up_to(MAX_LISTED_FAILURES));
            }
        }
        if run.status.has_ended() {
            return Ok(RunView::new(run, progress, &BTreeMap::new(), false));
        }
        let running_steps = self.count_running_steps(run.id, &self.run_head(run.id).await?.place()).await?;
        let is_advancing = self.is_being_advanced(run.id).await?;
        Ok(RunView::new(run, progress, &running_steps, is_advancing))
    }

    pub async fn view_advance(&self, report: AdvanceReport) -> Result<AdvanceView, WorkflowError> {
        Ok(AdvanceView { run: self.view_run(report.run).await?, tasks: report.tasks, events: report.events })
    }

    pub async fn view_retried(&self, retried: RetriedRun) -> Result<RetriedRun<RunView>, WorkflowError> {
        let view = self.view_run(retried.run.clone()).await?;
        Ok(retried.with_view(view))
    }

    /// Counts, by the position of their node, the steps of a run that a live process is working on.
    async fn count_running_steps(
        &self,
        run: RunId,
        place: &WorkspaceLocation<'_>,
    ) -> Result<BTreeMap<usize, usize>, Refusal> {
        let mut counts = BTreeMap::new();
        // This index has the workspace's running tasks, which are few however many steps wait.
        for (key, entry) in self.scan_while(&task_key::open(place), None, |_| true).await? {
            if let OpenReason::OwnedBy(owner) = decode(&key, &entry.value)?
                && let Some(id) = task_key::task_in(&key)
                && let task = self.task(id).await?
                && task.step.is_some_and(|step| step.run == run)
                && let Some(attempt) = task.step_attempt()
                && self.store.is_alive(owner).await?
            {
                *counts.entry(attempt.node).or_default() += 1;
            }
        }
        Ok(counts)
    }

    /// Tells whether a live process holds the sole right to advance the run.
    pub async fn is_being_advanced(&self, run: RunId) -> Result<bool, WorkflowError> {
        let lease = key::lease(&self.run_head(run).await?.place().storage_name(), run);
        match self.read::<ProcessId>(&lease).await? {
            Some(owner) => Ok(self.store.is_alive(owner.value).await?),
            None => Ok(false),
        }
    }

    pub async fn decision_mark(&self, run: RunId) -> Result<DecisionMark, WorkflowError> {
        let head = self.run_head(run).await?;
        let control = self.store.get(&task_key::control(run)).await?.map(|entry| entry.version);
        // The record's version would also change with each use of a standing approval that has a limit.
        let allowances = self.read_sealed::<Vec<Allowance>>(&task_key::allowances(&head.place())).await?;
        let allowances = allowances.into_iter().flatten().map(|allowance| allowance.rule.id).collect();
        Ok(DecisionMark { control, allowances })
    }

    /// Tells whether a run that an advance left waiting as `run` may now go on. `mark` was read before that advance.
    pub async fn has_news(&self, run: &Run, mark: &DecisionMark) -> Result<bool, WorkflowError> {
        let head = self.run_head(run.id).await?;
        if head.state_version != run.state_version || self.decision_mark(run.id).await? != *mark {
            return Ok(true);
        }
        // Each node names the first of its steps that waits. That one is also the first to expire.
        for approval in run.nodes.values().filter_map(|state| state.approval.as_ref()) {
            let task = self.task(approval.challenge.task_id).await?;
            if task.challenge().is_none() || task.is_overdue(now()) {
                return Ok(true);
            }
        }
        Ok(self.has_approved_step(run.id, head.mode.into()).await?)
    }

    async fn has_approved_step(&self, run: RunId, least_trusted: Channel) -> Result<bool, StoreError> {
        let mut approved = HashSet::new();
        for (key, entry) in self.scan_while(task_key::APPROVED, None, |_| true).await? {
            if decode::<Channel>(&key, &entry.value)? >= least_trusted {
                approved.extend(task_key::task_in(&key));
            }
        }
        Ok(!approved.is_empty() && self.open_steps(run).await?.iter().any(|step| approved.contains(step)))
    }
}
