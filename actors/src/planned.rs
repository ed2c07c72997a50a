//! What planning and testing a request return, and the JSON that every front end gives for them.

use std::sync::Arc;

use melra_core::{
    evidence::Predicate,
    operation::Kind,
    policy::{Decision, Outcome, commands::Executable},
    request::Plan,
    task::{
        Task,
        view::{ChallengeView, Contract, Disclosure, TaskView},
    },
};
use serde::Serialize;

/// A task as planning returns it, with its exact request.
#[derive(Debug, Clone, PartialEq)]
pub struct PlannedTask {
    pub task: Task,
    pub plan: Arc<Plan>,
    /// Whether the caller may see the diff of a file change, which quotes what the files now hold.
    pub shows_diff: bool,
}

/// What a file change would do, and whether it or a command could be taken back. Other operations have neither.
#[derive(Debug, Default, Serialize)]
pub struct ChangePreview<'a> {
    /// The change as a unified diff.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preview: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undoable: Option<bool>,
}

impl<'a> ChangePreview<'a> {
    /// The whole preview of a plan, diff included, as an operator may see it.
    pub fn of(plan: &'a Plan) -> Self {
        let preview = plan.preview.as_ref().filter(|_| plan.request.operation.kind() == Kind::File);
        Self { preview: preview.map(|preview| preview.diff.as_str()), undoable: plan.is_undoable() }
    }

    /// The same, with what policy found out about the plan's task.
    #[doc(hidden)]
    pub fn of_task(task: &Task, plan: &'a Plan) -> Self {
        Self { undoable: task.is_undoable(plan), ..Self::of(plan) }
    }
}

impl PlannedTask {
    /// As much of the change's preview as the caller who planned it may see.
    pub fn change_preview(&self) -> ChangePreview<'_> {
        let mut change = ChangePreview::of_task(&self.task, &self.plan);
        if !self.shows_diff {
            change.preview = None;
        }
        change
    }

    /// The file that a command would run, unless policy has denied the command.
    pub fn executable(&self) -> Option<String> {
        if self.task.decision.outcome == Outcome::Deny {
            return None;
        }
        Executable::of_plan(&self.plan).map(|executable| executable.path)
    }

    /// The planned task as JSON. `next` says, in the words of the front end, what the caller should do next.
    pub fn view<'a>(&'a self, next: Option<&'a str>) -> impl Serialize + 'a {
        #[derive(Serialize)]
        struct View<'a> {
            #[serde(flatten)]
            task: TaskView<'a>,
            contract: Contract<'a>,
            #[serde(flatten)]
            change_preview: ChangePreview<'a>,
            #[serde(skip_serializing_if = "Option::is_none")]
            executable: Option<String>,
            #[serde(skip_serializing_if = "Option::is_none")]
            next: Option<&'a str>,
        }

        let Self { task, plan, .. } = self;
        View {
            task: task.view(Disclosure::WithPhrase).with_request(&plan.request),
            contract: task.contract(&plan.request, Disclosure::WithPhrase),
            change_preview: self.change_preview(),
            executable: self.executable(),
            next,
        }
    }
}

/// What policy would say to a request, if the request were planned.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PolicyTestResult {
    pub decision: Decision,
    /// An example of the approval challenge. It belongs to no task, and answering it approves nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub challenge: Option<ChallengeView>,
    pub classified: Classified,
    /// The evidence that the task would have to show, defaults included.
    pub required_evidence: Vec<Predicate>,
}

/// The capability that a request needs, and the target that it acts on.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Classified {
    pub capability: String,
    pub target: String,
}

impl From<PlannedTask> for PolicyTestResult {
    fn from(planned: PlannedTask) -> Self {
        let PlannedTask { task, plan, .. } = planned;
        Self {
            challenge: task.challenge_view(Disclosure::WithPhrase),
            decision: task.decision,
            classified: Classified { capability: task.capability, target: task.target },
            required_evidence: plan.request.required_evidence.clone(),
        }
    }
}
