//! What the kernel's calls return, and the JSON that every front end gives for it.

use std::sync::Arc;

use melra_core::{
    adapter::Output,
    evidence::Predicate,
    policy::{Decision, Outcome, commands::Executable},
    request::Plan,
    task::{
        Task,
        receipt::{Certificate, Receipt},
        view::{ChallengeView, Contract, Disclosure, TaskView},
    },
};
use serde::Serialize;
use serde_json::Value;

/// A task, with what the call that moved it produced.
#[derive(Debug, Clone, PartialEq)]
pub struct Report {
    pub task: Task,
    /// The exact result. It is given to this caller only.
    pub output: Option<Arc<Output>>,
    pub receipt: Option<Receipt>,
    pub certificate: Option<Certificate>,
}

impl From<Task> for Report {
    fn from(task: Task) -> Self {
        Self { task, output: None, receipt: None, certificate: None }
    }
}

impl Report {
    /// Leaves out a receipt or certificate that is no longer the task's latest, as when another process settled it.
    pub(crate) fn without_superseded(mut self) -> Self {
        self.receipt.take_if(|receipt| Some(&receipt.receipt_id) != self.task.receipt_ids.last());
        self.certificate.take_if(|it| Some(it.statement.certificate_id) != self.task.notes.certificate_id);
        self
    }

    /// `next` says, in the words of the front end, what to do about a task that is not verified.
    pub fn view<'a>(&'a self, next: Option<&'a str>) -> impl Serialize + 'a {
        #[derive(Serialize)]
        struct View<'a> {
            task: TaskView<'a>,
            #[serde(skip_serializing_if = "Option::is_none")]
            output: Option<&'a Value>,
            #[serde(skip_serializing_if = "Option::is_none")]
            receipt: Option<&'a Receipt>,
            #[serde(skip_serializing_if = "Option::is_none")]
            certificate: Option<&'a Certificate>,
            #[serde(skip_serializing_if = "Option::is_none")]
            next: Option<&'a str>,
        }
        let task = self.task.view(Disclosure::WithPhrase);
        let output = self.output.as_ref().map(|output| &output.result);
        View { task, output, receipt: self.receipt.as_ref(), certificate: self.certificate.as_ref(), next }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Planned {
    pub task: Task,
    pub plan: Arc<Plan>,
    /// Whether the caller may see what the files now hold.
    pub shows_diff: bool,
}

/// What a file change would do, and whether it could be taken back.
#[derive(Debug, Default, Serialize)]
pub struct Outlook<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preview: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undoable: Option<bool>,
}

impl<'a> Outlook<'a> {
    /// All of it, for an operator.
    pub fn of(plan: &'a Plan) -> Self {
        let (preview, undoable) = plan.preview.as_ref().map(|it| (it.diff.as_str(), it.undoable)).unzip();
        Self { preview, undoable }
    }
}

impl Planned {
    pub fn outlook(&self) -> Outlook<'_> {
        let outlook = Outlook::of(&self.plan);
        Outlook { preview: outlook.preview.filter(|_| self.shows_diff), ..outlook }
    }

    /// The file that a command would run, unless policy has denied it.
    pub fn executable(&self) -> Option<String> {
        if self.task.decision.outcome == Outcome::Deny {
            return None;
        }
        Executable::of_plan(&self.plan).map(|executable| executable.path)
    }

    pub fn view<'a>(&'a self, next: Option<&'a str>) -> impl Serialize + 'a {
        #[derive(Serialize)]
        struct View<'a> {
            #[serde(flatten)]
            task: TaskView<'a>,
            contract: Contract<'a>,
            #[serde(flatten)]
            outlook: Outlook<'a>,
            #[serde(skip_serializing_if = "Option::is_none")]
            executable: Option<String>,
            #[serde(skip_serializing_if = "Option::is_none")]
            next: Option<&'a str>,
        }
        let Self { task, plan, .. } = self;
        View {
            task: task.view(Disclosure::WithPhrase).with_request(&plan.request),
            contract: task.contract(&plan.request, Disclosure::WithPhrase),
            outlook: self.outlook(),
            executable: self.executable(),
            next,
        }
    }
}

/// What policy would say to a request.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Trial {
    pub decision: Decision,
    /// A specimen: it belongs to no task, and approves nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub challenge: Option<ChallengeView>,
    pub classified: Classified,
    pub required_evidence: Vec<Predicate>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Classified {
    pub capability: String,
    pub target: String,
}

impl From<Planned> for Trial {
    fn from(Planned { task, plan, .. }: Planned) -> Self {
        Self {
            challenge: task.challenge_view(Disclosure::WithPhrase),
            decision: task.decision,
            classified: Classified { capability: task.capability, target: task.target },
            required_evidence: plan.request.required_evidence.clone(),
        }
    }
}
