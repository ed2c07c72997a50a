//! Typed access to the redacted copy of a request that a task's record holds.
//!
//! The exact request is stored apart and encrypted, and most callers have only the task. The redacted copy cannot be
//! read back as a [`Request`](crate::request::Request), because markers replace some of its values. This file is the
//! only one that knows the copy's shape.

use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use super::{app_call::AppCall, session::Session, state::Task, status::Guarantee, step_attempt::StepAttempt};
use crate::{
    id::TaskId,
    policy::{
        Explanation,
        commands::{self, CommandAnalysis},
    },
    redact::Redacted,
};

/// The key under which the copy holds the task's session. Other programs build a `Task`, so it cannot gain a field.
const ORIGIN: &str = "origin";
/// The key under which the copy holds the explanation of the task's decision, for the same reason.
const EXPLANATION: &str = "explanation";
/// The key under which the copy names the agent app whose call the task is, for the same reason.
const APP_CALL: &str = "appCall";
/// The key under which the copy holds a workflow step's place in its run, for the same reason.
const STEP_ATTEMPT: &str = "stepAttempt";

/// The parts of a request that are needed where the exact request is not at hand.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct StoredRequest<'a> {
    #[serde(borrow)]
    pub operation: StoredOperation<'a>,
    #[serde(default)]
    budget: StoredBudget,
    #[serde(default)]
    required_evidence: Vec<StoredPredicate>,
    #[serde(default)]
    reconciliation: Vec<StoredPredicate>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct StoredOperation<'a> {
    /// The program, if the operation runs or starts one.
    pub command: Option<&'a str>,
    #[serde(default)]
    pub args: Vec<&'a str>,
    pub script: Option<&'a str>,
    #[serde(default)]
    network: bool,
    pub cwd: Option<&'a str>,
    timeout_ms: Option<u64>,
    /// The method of an HTTP request.
    pub method: Option<&'a str>,
    /// Where a move goes to.
    pub destination: Option<&'a str>,
    /// The files of a patch.
    #[serde(default, borrow)]
    pub files: Vec<StoredFile<'a>>,
    /// The task that an undo takes back.
    pub task_id: Option<&'a str>,
}

#[derive(Debug, Deserialize)]
pub(super) struct StoredFile<'a> {
    pub path: &'a str,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredBudget {
    max_duration_ms: Option<u64>,
}

#[derive(Debug, Deserialize)]
struct StoredPredicate {
    r#type: PredicateType,
}

/// The `type` of a [`Predicate`](crate::evidence::Predicate). Those that read no file are listed by name.
#[derive(Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum PredicateType {
    ResultEquals,
    ResultContains,
    ExitCode,
    UrlMatches,
    PageContains,
    HttpResourceMatches,
    Custom,
    Semantic,
    /// Every `file_*` predicate, and any type that this version does not know.
    ///
    /// That is the safe guess, because a task whose predicates read files may run only where it was planned.
    #[serde(other)]
    ReadsFiles,
}

impl StoredRequest<'_> {
    /// Whether verifying or reconciling the request reads files of its workspace.
    pub(super) fn any_predicate_reads_files(&self) -> bool {
        let mut predicates = self.required_evidence.iter().chain(&self.reconciliation);
        predicates.any(|predicate| predicate.r#type == PredicateType::ReadsFiles)
    }
}

impl Task {
    /// Reads the redacted request. `None` if it does not have the shape of a request.
    pub(super) fn stored_request(&self) -> Option<StoredRequest<'_>> {
        StoredRequest::deserialize(&*self.request).ok()
    }

    /// The session that the task was planned in. A task that an earlier version stored has none.
    pub fn session(&self) -> Option<Session> {
        Session::deserialize(self.request.get(ORIGIN)?).ok()
    }

    /// Puts a task that is being planned in a session.
    #[doc(hidden)]
    pub fn set_session(&mut self, session: &Session) {
        self.request.insert_readable(ORIGIN, serde_json::to_value(session).unwrap_or_default());
    }

    /// The agent app whose own tool carries the task out, if one does.
    #[doc(hidden)]
    pub fn app_call(&self) -> Option<AppCall> {
        AppCall::deserialize(self.request.get(APP_CALL)?).ok()
    }

    /// Marks a task as an app's call. Its texts are already redacted.
    #[doc(hidden)]
    pub fn set_app_call(&mut self, call: &AppCall) {
        self.request.insert_readable(APP_CALL, serde_json::to_value(call).unwrap_or_default());
        // MELRA neither dispatches the call nor knows just what it should leave.
        self.notes.kernel_checks.clear();
        if self.is_change() {
            self.guarantee = Guarantee::NotPromised;
        }
    }

    /// The task's place in its run. A step that an earlier version stored has none, and was a first attempt.
    #[doc(hidden)]
    pub fn step_attempt(&self) -> Option<StepAttempt> {
        StepAttempt::deserialize(self.request.get(STEP_ATTEMPT)?).ok()
    }

    /// Gives a step that is being planned its place in its run.
    #[doc(hidden)]
    pub fn set_step_attempt(&mut self, attempt: &StepAttempt) {
        self.request.insert_readable(STEP_ATTEMPT, serde_json::to_value(attempt).unwrap_or_default());
    }

    /// Why policy decided as it last did, in words.
    pub fn explanation(&self) -> Option<Explanation> {
        Explanation::deserialize(self.request.get(EXPLANATION)?).ok()
    }

    /// Replaces the explanation, whose texts are already redacted.
    pub(super) fn set_explanation(&mut self, explanation: Option<Explanation>) {
        match explanation {
            Some(explanation) => {
                self.request.insert_readable(EXPLANATION, serde_json::to_value(explanation).unwrap_or_default())
            }
            None => drop(self.request.remove(EXPLANATION)),
        }
    }

    /// The task that this one takes back, if it is the undo of a single task.
    pub fn undone_task(&self) -> Option<TaskId> {
        self.stored_request()?.operation.task_id?.parse().ok()
    }

    /// The longest that the operation could run after its claim, by its own timeout and the task's budget.
    pub fn time_limit_ms(&self) -> Option<u64> {
        let request = self.stored_request()?;
        request.operation.timeout_ms.into_iter().chain(request.budget.max_duration_ms).min()
    }

    /// Whether the task runs a command whose line shows that it may change another system.
    pub fn command_may_send(&self) -> bool {
        let Some(StoredRequest { operation, .. }) = self.stored_request() else { return false };
        if operation.network {
            return true;
        }
        if operation.script.is_some() {
            return self.script_is_outward();
        }
        let args: Vec<_> = operation.args.into_iter().map(str::to_owned).collect();
        operation.command.is_some_and(|command| commands::may_send(command, &args))
    }

    /// Whether the task has a script whose text shows that it changes another system.
    pub(super) fn script_is_outward(&self) -> bool {
        let script = self.stored_request().and_then(|request| request.operation.script);
        script.is_some_and(|script| CommandAnalysis::of_script(script).is_ok_and(|analysis| analysis.is_outward()))
    }

    /// The caller's own words on why it wants the operation, redacted.
    pub fn goal(&self) -> &str {
        self.request["goal"].as_str().unwrap_or_default()
    }
}

/// Writes the redacted copy as the request that was sent, without what MELRA has added to it.
pub(super) fn serialize_as_sent<S: Serializer>(request: &&Redacted, serializer: S) -> Result<S::Ok, S::Error> {
    match &***request {
        Value::Object(fields) => serializer.collect_map(
            fields.iter().filter(|(key, _)| ![ORIGIN, EXPLANATION, APP_CALL, STEP_ATTEMPT].contains(&key.as_str())),
        ),
        other => other.serialize(serializer),
    }
}
