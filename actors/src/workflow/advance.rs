//! The request to advance a run, and the report that answers it.

use std::collections::{HashMap, HashSet};

use melra_core::{
    id::TaskId,
    task::{
        Status, Task,
        approval::Answer,
        view::{Contract, Disclosure, TaskBrief, TaskView},
    },
};
use melra_workflows::{Caller, Event, Run, RunView, Until};
use serde::Serialize;
use serde_json::value::RawValue;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::progress::Progress;
use crate::planned::{ChangePreview, PlannedTask};

/// The arguments of one call to move a run forward.
#[derive(Debug, Clone)]
pub struct AdvanceRequest {
    /// How far the run is to go before the call returns.
    pub until: Until,
    /// Answers to the challenges of steps that await approval.
    pub approvals: Vec<Answer>,
    /// Answers to the nodes that await a person's input, by node id.
    pub inputs: HashMap<String, String>,
    /// The caller, who is recorded as having given `inputs`.
    pub by: Caller,
    /// Where to send progress while the call lasts.
    pub progress: Option<mpsc::UnboundedSender<Progress>>,
    /// Once this is cancelled, no further step starts, and the call returns when those in flight have ended.
    pub stop: CancellationToken,
}

impl AdvanceRequest {
    /// Returns a request that brings no answers and asks for no progress.
    pub fn new(until: Until, by: Caller) -> Self {
        Self {
            until,
            approvals: Vec::new(),
            inputs: HashMap::new(),
            by,
            progress: None,
            stop: CancellationToken::new(),
        }
    }
}

/// What one advance did.
#[derive(Debug, Clone, Serialize)]
pub struct AdvanceReport {
    /// The run as the advance left it.
    pub run: Run,
    /// The tasks of the steps that the advance planned, executed, reconciled or withdrew.
    pub tasks: Vec<StepReport>,
    /// The events that the advance added to the run's log.
    pub events: Vec<Event>,
}

/// An [`AdvanceReport`] as callers are shown it.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct AdvanceView {
    pub run: RunView,
    pub tasks: Vec<StepReport>,
    pub events: Vec<Event>,
}

impl AdvanceReport {
    /// Adds what a later advance of the same run did.
    pub fn extend(&mut self, later: Self) {
        let reported_again: HashSet<_> = later.tasks.iter().map(|task| task.id).collect();
        self.tasks.retain(|task| !reported_again.contains(&task.id));
        self.tasks.extend(later.tasks);
        self.events.extend(later.events);
        self.run = later.run;
    }
}

/// One step's task in the report of an advance. It is kept as JSON, which takes a fifth of a `Task`'s memory.
#[derive(Debug, Clone, Serialize)]
#[serde(transparent)]
pub struct StepReport {
    #[serde(skip)]
    pub id: TaskId,
    /// A summary of the task, unless it is a verified success.
    #[serde(skip)]
    pub unverified: Option<Box<TaskBrief>>,
    json: Box<RawValue>,
}

/// The fields that a [`StepReport`] has on the wire.
#[derive(Serialize)]
struct StepView<'a> {
    #[serde(flatten)]
    task: TaskView<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    contract: Option<Contract<'a>>,
    #[serde(flatten)]
    change_preview: ChangePreview<'a>,
}

impl StepReport {
    /// Reports on `task`. If it was just `planned` and awaits approval, the report includes its contract.
    pub(super) fn new(task: &Task, planned: Option<&PlannedTask>) -> serde_json::Result<Self> {
        let mut view = StepView {
            task: task.view(Disclosure::WithPhrase),
            contract: None,
            change_preview: ChangePreview::default(),
        };
        if let Some(planned) = planned
            && task.challenge().is_some()
        {
            view.contract = Some(task.contract(&planned.plan.request, Disclosure::WithPhrase));
            view.change_preview = planned.change_preview();
        }

        let unverified = match task.status() {
            Status::VerifiedSuccess => None,
            _ => Some(Box::new(task.brief())),
        };
        Ok(Self { id: task.id, unverified, json: serde_json::value::to_raw_value(&view)? })
    }
}
