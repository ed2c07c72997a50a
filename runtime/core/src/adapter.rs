//! The [`Adapter`] trait, through which the kernel performs operations, and the types that it takes and returns.
//!
//! An adapter first **surveys** an operation: it inspects what the operation would touch. The kernel then **claims**
//! the task, with a commit that marks it as running. Only after that does the adapter **dispatch**, or perform, the
//! operation.

use std::{
    any::Any,
    fmt,
    sync::{Arc, OnceLock},
};

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio_util::{sync::CancellationToken, task::task_tracker::TaskTrackerToken};

use crate::{
    id::{MemoryId, TaskId},
    operation::{HttpOp, Kind, Operation, memory::Scope},
    policy::{Authorization, Mode, Policy},
    request::Plan,
};

pub use crate::compat::adapter::*;

/// Performs one kind of operation and observes that kind's evidence. Its methods may be called concurrently.
#[async_trait]
pub trait Adapter: Send + Sync {
    /// Performs the permitted operation once, never retrying.
    ///
    /// When `handle` says stop, end the work and then return: [`Fault::Stopped`] if nothing was sent,
    /// [`Fault::Unknown`] if something may have been, or the real result if the work got to its end.
    async fn dispatch(&self, permit: Permit, handle: DispatchHandle) -> Result<Output, Fault>;

    /// Inspects what an operation would touch, without changing anything. An error says why it cannot run now.
    async fn survey(&self, _operation: &Operation, _purpose: SurveyPurpose) -> Result<Survey, Fault> {
        Ok(Survey::default())
    }

    /// Answers a question about the present state of a file, a URL or another target, for use as evidence.
    async fn observe(&self, _probe: &Probe) -> Observation {
        Observation::Unanswerable("evidence_verifier_unavailable".into())
    }

    /// Waits until an upstream MCP server announces that its tools have changed, and returns how many times it has.
    ///
    /// `seen` is the count that the caller already knows, which is 0 at first. This starts no server. It returns `None`
    /// if there is nothing to wait for.
    async fn tools_changed(&self, _server: &str, _seen: u64) -> Option<u64> {
        None
    }

    /// Applies `policy` to the calls that follow. It has the workspace that the kernel started with.
    ///
    /// Once a kernel's policy has changed, it calls this before every call, with the same `Arc` until the next change.
    /// So this must not block.
    fn set_policy(&self, _policy: &Arc<Policy>) {}

    /// Ends whatever outlives a call, such as background jobs, and returns once it is gone.
    async fn close(&self) {}
}

/// The right to dispatch once. Only the task state machine makes one, at the claim.
#[derive(Debug)]
pub struct Permit {
    task: TaskId,
    mode: Mode,
    authorization: Authorization,
    plan: Arc<Plan>,
    claim_survey: ClaimSurvey,
    undo_record: Option<Arc<[u8]>>,
}

/// The parts of the [`Survey`] made for a claim that the adapter needs again when it dispatches.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ClaimSurvey {
    pub targets: Vec<String>,
    pub state: Option<Fingerprint>,
}

impl Permit {
    pub(crate) fn new(
        task: &crate::task::Task,
        plan: Arc<Plan>,
        claim_survey: ClaimSurvey,
        undo_record: Option<Arc<[u8]>>,
    ) -> Self {
        Self {
            task: task.id,
            mode: task.mode,
            authorization: Authorization::of(&task.decision),
            plan,
            claim_survey,
            undo_record,
        }
    }

    /// Makes a permit without a claim, so that an adapter's own tests can run without a kernel.
    #[cfg(feature = "unclaimed-permits")]
    pub fn unclaimed(operation: Operation, surveyed: Survey) -> Self {
        let request = crate::request::Request::new("test", operation);
        let claim_survey = ClaimSurvey { targets: surveyed.targets, state: surveyed.state.clone() };
        let plan = Arc::new(Plan { surveyed: surveyed.state, ..request.into() });
        Self {
            task: TaskId(uuid::Uuid::nil()),
            mode: Mode::Developer,
            authorization: Authorization::Person,
            plan,
            claim_survey,
            undo_record: surveyed.keepsake,
        }
    }

    pub fn task(&self) -> TaskId {
        self.task
    }

    /// The task's mode, which may be stricter than the process's.
    ///
    /// See [`Policy::for_mode`](crate::policy::Policy::for_mode).
    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// On whose word the task runs.
    #[doc(hidden)]
    pub fn authorization(&self) -> Authorization {
        self.authorization
    }

    /// Returns [`Survey::state`] as the claim recorded it.
    pub fn state_at_claim(&self) -> Option<&Fingerprint> {
        self.claim_survey.state.as_ref()
    }

    /// Returns the undo record that the claim stored, which is its survey's [`Survey::keepsake`].
    pub fn undo_record(&self) -> Option<&[u8]> {
        self.undo_record.as_deref()
    }

    pub fn operation(&self) -> &Operation {
        &self.plan.request.operation
    }

    /// Returns [`Survey::state`] as it was at planning, if it could be seen then.
    pub fn state_at_planning(&self) -> Option<&Fingerprint> {
        self.plan.surveyed.as_ref()
    }

    /// Returns the [`Survey::targets`] that policy allowed at the claim. The list is empty if they were not surveyed.
    pub fn targets(&self) -> &[String] {
        &self.claim_survey.targets
    }
}

/// Tells a dispatch when to stop, and tells the kernel that the dispatch is still at work.
///
/// The kernel looks for an effect only after every clone is dropped. So move one into each thread or waiter for a child
/// process that could still make the effect land after `dispatch` has been dropped.
#[derive(Debug, Clone)]
pub struct DispatchHandle {
    stop: CancellationToken,
    confinement: Arc<OnceLock<Confinement>>,
    /// The kernel waits until every clone of this token is dropped.
    _at_work: TaskTrackerToken,
}

/// How a command was confined, for its receipt.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Confinement {
    /// What was really enforced, joined by `+`, or `none`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub protected_files_changed: Vec<String>,
}

impl DispatchHandle {
    pub fn new(stop: CancellationToken, at_work: TaskTrackerToken) -> Self {
        Self { stop, confinement: Arc::default(), _at_work: at_work }
    }

    /// Puts `confinement` on the receipt, even if the dispatch ends in a fault. Only the first call counts.
    pub fn record(&self, confinement: Confinement) {
        let _ = self.confinement.set(confinement);
    }

    /// Returns the cell that [`Self::record`] writes to. Unlike a clone of the handle, it keeps nobody waiting.
    pub fn recorded(&self) -> Arc<OnceLock<Confinement>> {
        self.confinement.clone()
    }

    /// Returns once the task is cancelled or out of time.
    pub async fn stopped(&self) {
        self.stop.cancelled().await;
    }

    pub fn is_stopped(&self) -> bool {
        self.stop.is_cancelled()
    }
}

/// The result of a dispatch that reached its target, whether or not the target did as it was asked.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Output {
    /// The result has no fixed type, because evidence addresses it by dotted path.
    pub result: Value,
    pub verdict: Verdict,
    /// A screenshot or an image file, for the caller who waits. Despite the name, it may be in any format that
    /// [`crate::image`] knows.
    #[serde(skip)]
    pub png: Option<Arc<[u8]>>,
}

/// The adapter's judgement of a result. Each text is an error: a code, then perhaps `:` and detail.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Succeeded,
    /// The target said no: a non-zero exit, or HTTP 3xx or 4xx.
    Declined(String),
    /// The target had an error of its own: HTTP 5xx.
    Faltered(String),
    /// The result does not tell whether a change happened: death by a signal, or HTTP 502 or 504.
    Unknown(String),
}

impl Output {
    pub fn new(result: &impl Serialize, verdict: Verdict) -> Result<Self, Fault> {
        let result =
            serde_json::to_value(result).map_err(|error| Fault::Unknown(format!("result_unreadable:{error}")))?;
        Ok(Self { result, verdict, png: None })
    }

    /// Adds to the result the number of the dispatch that produced it. Only a read is ever dispatched more than once.
    pub fn of_attempt(mut self, attempt: u32) -> Self {
        if let Some(result) = self.result.as_object_mut() {
            result.insert("execution".into(), serde_json::json!({"attempts": attempt, "retried": attempt > 1}));
        }
        self
    }
}

/// Why a dispatch or a survey has no result. Each text is an error: a code, then perhaps `:` and detail.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// Nothing happened, and trying again would not help: a rule of MELRA's, or a missing file.
    #[error("{0}")]
    Refused(String),
    /// Nothing happened, because the target could not be reached.
    #[error("{0}")]
    Unreachable(String),
    /// Nothing happened, because the [`DispatchHandle`] said stop first.
    #[error("task_cancelled")]
    Stopped,
    /// Something may have happened.
    #[error("effect_outcome_unknown:{0}")]
    Unknown(String),
}

/// Why an operation is surveyed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SurveyPurpose {
    /// The task is being planned. Only then is [`Survey::preview`] used.
    Planning,
    /// The task is about to be claimed. Only then are the undo record ([`Survey::keepsake`]) and [`Survey::hold`]
    /// used.
    Claim,
    /// The task's outcome is unknown. Only [`Survey::state`] is used, so give it even if the change could not run now.
    Recovery,
}

/// What an adapter found when it inspected an operation's targets without changing them.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Survey {
    /// Each path that the operation names, with `..` and links resolved. Grants must cover them all.
    pub targets: Vec<String>,
    /// For a change that can be recognised afterwards, the present state of all that it would touch.
    pub state: Option<Fingerprint>,
    /// What `state` will be once the whole change has happened.
    pub intended: Option<Fingerprint>,
    /// The task's target, if the operation does not name it in full.
    pub target: Option<String>,
    /// Why the operation cannot run now. Unlike an error, this leaves the targets known.
    pub obstacle: Option<Fault>,
    pub preview: Option<Preview>,
    /// A warning, as a code and detail. No standing approval covers a change that has one.
    pub caution: Option<String>,
    /// The undo record, from which the change can be undone. It is encrypted and stored in the claim's commit.
    pub keepsake: Option<Arc<[u8]>>,
    pub hold: Option<Hold>,
}

/// What a change would do, and whether it could be undone. It quotes the files, so it is stored only encrypted.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Preview {
    /// A bounded unified diff. A command has none.
    pub diff: String,
    pub undoable: bool,
}

/// Something, such as a lock, that is kept from the survey before a claim until the outcome is recorded.
#[derive(Clone)]
pub struct Hold(pub Arc<dyn Any + Send + Sync>);

impl fmt::Debug for Hold {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Hold")
    }
}

/// What is held has an unknown type and cannot be compared, so two holds are equal only if they share one value.
impl PartialEq for Hold {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Hold {}

/// Identifies the state of an operation's targets: equal states have equal fingerprints.
///
/// It may reveal content, so it is stored only encrypted or as a keyed digest.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint(pub String);

/// A question that the kernel asks an adapter, to check evidence or to reconcile a task.
#[derive(Debug, Clone, PartialEq)]
pub enum Probe {
    /// What is at the path. Answered by [`Observation::Entry`].
    Entry { path: String },
    /// The hash of a file. Answered by [`Observation::Sha256`], or by `Entry` if no regular file is there.
    Sha256 { path: String },
    /// Whether a file holds the text. Answered by [`Observation::Contains`], or by `Entry` if no regular file is there.
    Contains { path: String, text: String },
    /// The response to a request that changes nothing. Answered by [`Observation::Response`].
    Http(HttpOp),
    /// Whether a record is stored. Answered by [`Observation::Contains`].
    Memory { id: MemoryId, scope: Scope },
    /// What another MCP server offers. Answered by [`Observation::Response`].
    Tools { server: String },
}

impl Probe {
    /// The kind of the adapter that answers this probe.
    pub fn kind(&self) -> Kind {
        match self {
            Self::Entry { .. } | Self::Sha256 { .. } | Self::Contains { .. } => Kind::File,
            Self::Http(_) => Kind::Http,
            Self::Memory { .. } => Kind::Memory,
            Self::Tools { .. } => Kind::Mcp,
        }
    }
}

/// An adapter's answer to a [`Probe`].
#[derive(Debug, Clone, PartialEq)]
pub enum Observation {
    Entry(EntryKind),
    Sha256(String),
    Contains(bool),
    /// The result that an http operation, or an mcp `list`, would give.
    Response(Value),
    /// MELRA asked and no answer came. The text is an error.
    Silent(String),
    /// MELRA refuses to ask. The text is an error.
    Unanswerable(String),
}

/// What is at a path, after following links that stay in the workspace.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EntryKind {
    Absent,
    File,
    Directory,
    /// A device, socket or pipe, or a link that leads nowhere or out of the workspace.
    Other,
}
