//! One tool call: who makes it, and the forms that its reply takes.

use melra_actors::{Kernel, Report};
use melra_core::{
    id::TaskId,
    policy::Mode,
    refusal::Refusal,
    task::{Task, approval::Answer, view::ASK_THE_OPERATOR},
};
use melra_workflows::WorkflowError;
use rmcp::model::{CallToolResponse, CallToolResult, ContentBlock, InputRequiredResult};
use serde::Serialize;

use crate::{
    elicitation::{Consulted, NotApproved, Person},
    images,
    limit::{ReplyLimit, Subject},
    progress::ProgressSender,
};

pub(crate) const DECLINED: &str =
    "The person was asked and did not approve, so nothing ran; do not go ahead unless they tell you to.";

pub(crate) struct Call<'a> {
    pub kernel: &'a Kernel,
    pub progress: Option<&'a ProgressSender>,
    pub person: Option<Person>,
    pub harness_tools: bool,
    pub brief_by_default: bool,
}

pub(crate) enum Reply {
    Json {
        json: String,
        subject: Subject,
        images: Vec<ContentBlock>,
    },
    /// Starts with a stable code.
    Refused(String),
    Asking(InputRequiredResult),
}

impl Reply {
    /// Adds the images of the task's result.
    pub(crate) fn showing(self, report: &Report) -> Self {
        let Self::Json { mut json, .. } = self else { return self };
        let images = images::lift(report, &mut json);
        Self::Json { json, subject: Subject::of_capability(&report.task.capability), images }
    }

    pub(crate) fn into_response(self, limit: Option<ReplyLimit>) -> CallToolResponse {
        match self {
            Self::Asking(question) => question.into(),
            Self::Refused(refusal) => {
                let text = limit.map(|limit| limit.fit_refusal(&refusal)).unwrap_or(refusal);
                CallToolResult::error(vec![ContentBlock::text(text)]).into()
            }
            Self::Json { json, subject, images } => {
                let texts = match limit {
                    Some(limit) => limit.fit(json, subject),
                    None => vec![json],
                };
                CallToolResult::success(texts.into_iter().map(ContentBlock::text).chain(images).collect()).into()
            }
        }
    }
}

pub(crate) enum Executed {
    Reported(Box<Report>),
    /// The task still waits.
    NotApproved(Box<Task>, NotApproved),
    Asking(InputRequiredResult),
}

pub(crate) fn json(reply: &impl Serialize) -> Result<Reply, WorkflowError> {
    json_about(Subject::Other, reply)
}

pub(crate) fn json_about(subject: Subject, reply: &impl Serialize) -> Result<Reply, WorkflowError> {
    let json = serde_json::to_string(reply).map_err(|error| Refusal::Internal(error.to_string()))?;
    Ok(Reply::Json { json, subject, images: Vec::new() })
}

/// Advice whose commands can be pasted as they are.
pub(crate) fn naming_task(advice: &str, task: &Task) -> String {
    advice.replace("<taskId>", &task.id.to_string())
}

/// Checks `$value` against the schema of `$input`, which is derived once.
macro_rules! read {
    ($input:ty, $value:expr) => {{
        static FORM: melra_core::input::Form<$input> = melra_core::input::Form::new(melra_core::input::Author::Agent);
        FORM.read($value)?
    }};
}
pub(crate) use read;

impl Call<'_> {
    /// Whether MELRA itself will ask the person when this task is executed.
    pub(crate) fn will_ask(&self, task: &Task) -> bool {
        self.person.is_some() && task.mode == Mode::Developer && task.needs_approval(Mode::Developer)
    }

    pub(crate) fn next(&self, task: &Task) -> Option<String> {
        let mode = self.kernel.policy().rules.mode;
        let advice = match task.needs_approval(mode) && task.obstacle().is_none() {
            true if self.will_ask(task) => "Call melra_execute with only this taskId; MELRA then asks the person.",
            true if mode == Mode::Enforced => ASK_THE_OPERATOR,
            _ => task.next()?,
        };
        Some(naming_task(advice, task))
    }

    /// Executes a task, asking the person first if it lacks an approval and their app can show a form.
    pub(crate) async fn execute(&self, id: TaskId, answer: Option<Answer>) -> Result<Executed, Refusal> {
        let report = match (self.execute_now(id, answer).await, &self.person) {
            (Err(Refusal::ApprovalRequired), Some(person)) => {
                let task = self.kernel.status(id).await?;
                if let Some(failed) = self.kernel.fail_if_obstructed(&task).await? {
                    return Ok(Executed::Reported(Box::new(failed)));
                }
                match person.consult(self.kernel, &task).await? {
                    Consulted::Approved => self.execute_now(id, None).await,
                    Consulted::NotApproved(why) => {
                        return Ok(Executed::NotApproved(Box::new(self.kernel.status(id).await?), why));
                    }
                    Consulted::Asking(question) => return Ok(Executed::Asking(question)),
                }
            }
            (report, _) => report,
        };
        Ok(Executed::Reported(Box::new(report?)))
    }

    async fn execute_now(&self, id: TaskId, answer: Option<Answer>) -> Result<Report, Refusal> {
        let mut stop_if_abandoned = StopAbandonedRead { kernel: self.kernel, task: Some(id) };
        let report = self.kernel.execute(id, answer).await;
        stop_if_abandoned.task = None;
        report
    }
}

/// Cancels a read whose call is dropped, because a harness tool's caller has no task id to cancel it by. A change goes
/// on to its receipt.
struct StopAbandonedRead<'a> {
    kernel: &'a Kernel,
    task: Option<TaskId>,
}

impl Drop for StopAbandonedRead<'_> {
    fn drop(&mut self) {
        let (Some(id), Ok(runtime)) = (self.task, tokio::runtime::Handle::try_current()) else { return };
        let kernel = self.kernel.clone();
        runtime.spawn(async move {
            if kernel.task(id).await.is_ok_and(|task| !task.is_change()) {
                // Its budget still stops it if this fails.
                let _ = kernel.cancel(id).await;
            }
        });
    }
}
