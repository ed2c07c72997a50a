//! A call that an agent app makes with one of its own tools, and of which its hooks tell MELRA.
//!
//! Such a call is an ordinary task, except that the app dispatches it. Its claim belongs to no process, because each
//! hook is a process of its own that exits at once.

use serde::{Deserialize, Serialize};

use super::{Ending, Phase, Task, TaskError, planning::RequestDigests};
use crate::{
    id::ProcessId,
    names::named,
    operation::Kind,
    policy::{Mode, Outcome, Policy},
    refusal::Refusal,
    request::Request,
    store::{StoreError, Vault},
    time::Timestamp,
    to_json,
};

/// The owner of every claim that an app holds. No process has this id.
pub(super) const APP_OWNER: ProcessId = ProcessId(uuid::Uuid::nil());
/// A call that has been open for this long is closed by any session of its workspace.
const MAX_OPEN_MS: u64 = 86_400_000;

named!(
    /// Who carried a task out, if that was not MELRA.
    Dispatcher { App = "app" }
);

/// What a task's record says about the app whose call it is.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AppCall {
    /// The app's id, such as `codex`.
    pub app: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subagent: Option<String>,
    /// Whether the call went ahead only as far as the app's own prompt, which stands in for MELRA's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub asked_in_app: bool,
    /// Whether the app never reported the call's end, so that its changes may be somebody else's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub uncertain: bool,
    /// Whether the app may leave the command running and report nothing, so that it can outlast its closing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_run_on: bool,
}

/// What an app says about a call that is over.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AppReport {
    pub outcome: AppOutcome,
    /// A command's exit code, if the app gives the number.
    pub exit_code: Option<i32>,
    /// What a command printed. An app that does not keep the streams apart gives all of it as `stdout`.
    pub stdout: String,
    pub stderr: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AppOutcome {
    Succeeded,
    Failed,
    /// The call ran to its end, and the app does not say whether it worked.
    NotGiven,
    /// The call was cut short, as by the person or a timeout.
    Interrupted,
    /// The app did not start the call, as when the person declined it.
    NotRun,
    /// The app has stopped waiting for the command, which goes on.
    StillRunning,
}

/// What pairs the events before and after one call.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub enum CallKey {
    /// The app's own id of the call, which no other call has.
    UniqueId(String),
    /// The id that the model gave the call. Some models give it to a later call too.
    Id(String),
    /// All that the call says, for an app that gives no id. Two calls can have the same.
    Content(String),
}

/// What the event before a call has to do with the task that already has the call's key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EarlierTask {
    /// The event has been delivered before, and gets the same answer.
    SameCall,
    /// The task is of an earlier call that is still open, and must be closed first.
    StillOpen,
    /// The new call takes the key over.
    Superseded,
}

/// Which open calls an event closes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ClosedCalls<'a> {
    /// Those of a session's main agent, or of one subagent. Another subagent may still be working.
    OfAgent {
        session: &'a str,
        subagent: Option<&'a str>,
    },
    OfSession(&'a str),
}

impl ClosedCalls<'_> {
    pub fn include(self, task: &Task, now: Timestamp) -> bool {
        let is_in = |id| task.session().is_some_and(|session| session.id() == id);
        let is_selected = match self {
            Self::OfAgent { session, subagent } => {
                is_in(session) && task.app_call().is_some_and(|call| call.subagent.as_deref() == subagent)
            }
            Self::OfSession(session) => is_in(session),
        };
        is_selected || task.updated_at.plus_ms(MAX_OPEN_MS) <= now
    }
}

/// The digests of an app's call in `session`. Its key is held as an idempotency key, so that an event which two hooks
/// deliver at once makes one task.
pub fn digests(request: &Request, session: &str, key: &CallKey, policy: &Policy, vault: &dyn Vault) -> RequestDigests {
    let key = vault.digest("app-call", &to_json(&(policy.location().storage_name(), session, key)));
    RequestDigests { idempotency_key: Some(key), ..super::planning::digest_request(request, None, policy, vault) }
}

/// Compares a call that an app is about to make with the task that has its key.
pub fn compare_with_earlier(earlier: &Task, digests: &RequestDigests, key: &CallKey, can_ask: bool) -> EarlierTask {
    if !earlier.is_with_app() {
        // Whatever needed an approval is asked about again, so that no approval is ever used twice.
        let ran_unasked = earlier.has_run() && earlier.decision.outcome == Outcome::Allow && !earlier.reaches_outward();
        let is_same_call = matches!(key, CallKey::UniqueId(_)) && earlier.effect_digest == digests.effect_digest;
        return if ran_unasked && is_same_call { EarlierTask::SameCall } else { EarlierTask::Superseded };
    }
    let is_repeatable = match key {
        // This may be a second call, whose report must not stand for a first one that no snapshot would show.
        CallKey::Content(_) if earlier.reaches_outward() => false,
        _ if earlier.was_asked_in_app() => can_ask,
        CallKey::UniqueId(_) | CallKey::Id(_) => true,
        // A second call must not run on the approval of the first.
        CallKey::Content(_) => earlier.notes.approved_by.is_none(),
    };
    if is_repeatable && earlier.effect_digest == digests.effect_digest {
        EarlierTask::SameCall
    } else {
        EarlierTask::StillOpen
    }
}

/// Of the tasks that earlier calls with the same content have left waiting, the one that a new call goes on as.
pub fn choose_waiting(tasks: Vec<Task>) -> Option<Task> {
    tasks.into_iter().filter(|task| task.challenge().is_some()).max_by_key(|task| task.notes.approved_by.is_some())
}

/// Whether a hook was refused only because another got in first, with the same event or with a call that wants the same
/// approval. It then starts over.
pub fn lost_race(refusal: &Refusal) -> bool {
    matches!(
        refusal,
        Refusal::IdempotencyKeyConflict
            | Refusal::NotExecutable(_)
            | Refusal::ApprovalExpired
            | Refusal::Store(StoreError::Conflict { .. })
    )
}

/// Whether `new`, which is not stored yet, only repeats the denial of `earlier`, which has the same key.
pub fn repeats_denial(earlier: &Task, new: &Task) -> bool {
    let are_denied = earlier.phase == Phase::Blocked && new.phase == Phase::Blocked;
    let is_same_call = earlier.effect_digest == new.effect_digest && earlier.session() == new.session();
    are_denied && is_same_call && earlier.decision == new.decision
}

/// Whether the event after a read repeats the one that made `earlier`, which has the same key.
pub fn repeats_read(earlier: &Task, digests: &RequestDigests, key: &CallKey) -> bool {
    !matches!(key, CallKey::Content(_)) && earlier.effect_digest == digests.effect_digest
}

impl Task {
    /// Whether an app has been told to go ahead with the task, and has not reported its end.
    pub fn is_with_app(&self) -> bool {
        matches!(&self.phase, Phase::Running(claim) if claim.owner == APP_OWNER)
    }

    /// Whether the task is an app's call that went ahead, and whose end the app has reported.
    pub fn has_run(&self) -> bool {
        matches!(self.phase, Phase::Ended { dispatched: true, .. })
            && self.app_call().is_some_and(|call| !call.uncertain)
    }

    /// Whether the task is a command that was closed while it may still have been running.
    pub fn may_have_run_on(&self) -> bool {
        self.app_call().is_some_and(|call| call.uncertain && call.may_run_on)
    }

    /// Whether a report from the app can still end the task.
    pub fn awaits_app_report(&self) -> bool {
        self.is_with_app() || matches!(self.phase, Phase::Parked { .. }) && self.has_uncertain_changes()
    }

    /// Whether the task needs an approval that an app's own prompt may give, if the app `can_ask`.
    pub fn may_be_asked_in_app(&self, can_ask: bool, process_mode: Mode) -> bool {
        // In enforced mode the agent is not trusted, and so neither is the app that it runs in.
        can_ask && self.mode.max(process_mode) == Mode::Developer && self.needs_approval(process_mode)
    }

    pub fn was_asked_in_app(&self) -> bool {
        self.app_call().is_some_and(|call| call.asked_in_app)
    }

    /// See [`AppCall::uncertain`].
    pub fn has_uncertain_changes(&self) -> bool {
        self.app_call().is_some_and(|call| call.uncertain)
    }

    /// Whether the task is an app's call that ran to its end, and the app did not say whether it worked.
    pub fn ran_with_outcome_not_given(&self) -> bool {
        matches!(self.phase, Phase::Ended { ending: Ending::Partial, .. })
            && self.typed_error() == Some(TaskError::AppOutcomeNotGiven)
    }

    /// Whether the workspace cannot show all that the task did.
    pub fn reaches_outward(&self) -> bool {
        self.is_change() && (self.kind() == Some(Kind::Mcp) || self.script_is_outward())
    }
}
