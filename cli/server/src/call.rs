//! One tool call: who makes it, and the forms that its reply takes.

use melra_actors::{Kernel, Report};
use melra_core::{
    id::TaskId,
    policy::Mode,
    refusal::Refusal,
    task::{Task, approval::Answer},
};
use melra_workflows::WorkflowError;
use rmcp::model::{ContentBlock, InputRequiredResult};
use serde::Serialize;

use crate::{
    elicitation::{Consulted, Person},
    images,
    workflow_tools::Listener,
};

pub(crate) const NOT_APPROVED: &str =
    "The person was asked and did not approve, so nothing ran; do not go ahead unless they tell you to.";

pub(crate) struct Call<'a> {
    pub kernel: &'a Kernel,
    pub listener: Option<Listener>,
    pub person: Option<Person>,
    pub harness_tools: bool,
}

pub(crate) enum Reply {
    /// With the images of the task's result.
    Json(String, Vec<ContentBlock>),
    Asking(InputRequiredResult),
}

impl Reply {
    pub(crate) fn showing(self, report: &Report) -> Self {
        match self {
            Self::Json(mut json, _) => {
                let images = images::lift(report, &mut json);
                Self::Json(json, images)
            }
            asking => asking,
        }
    }
}

pub(crate) enum Executed {
    Reported(Box<Report>),
    /// The task still waits.
    NotApproved(Box<Task>),
    Asking(InputRequiredResult),
}

pub(crate) fn json(reply: &impl Serialize) -> Result<Reply, WorkflowError> {
    serde_json::to_string(reply)
        .map(|json| Reply::Json(json, Vec::new()))
        .map_err(|error| Refusal::Internal(error.to_string()).into())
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

    pub(crate) fn next(&self, task: &Task) -> Option<&'static str> {
        match task.needs_approval(self.kernel.policy().rules.mode) {
            true if self.will_ask(task) => {
                Some("Call melra_execute with only this taskId; MELRA then asks the person.")
            }
            true if self.kernel.policy().rules.mode == Mode::Enforced => Some(melra_core::task::view::ASK_THE_OPERATOR),
            _ => task.next(),
        }
    }

    /// Executes a task, asking the person first if it lacks an approval and their app can show a form.
    pub(crate) async fn execute(&self, id: TaskId, answer: Option<Answer>) -> Result<Executed, Refusal> {
        let report = match (self.kernel.execute(id, answer).await, &self.person) {
            (Err(Refusal::ApprovalRequired), Some(person)) => {
                let task = self.kernel.status(id).await?;
                match person.consult(self.kernel, &task).await? {
                    Consulted::Approved => self.kernel.execute(id, None).await,
                    Consulted::NotApproved => {
                        return Ok(Executed::NotApproved(Box::new(self.kernel.status(id).await?)));
                    }
                    Consulted::Asking(question) => return Ok(Executed::Asking(question)),
                }
            }
            (report, _) => report,
        };
        Ok(Executed::Reported(Box::new(report?)))
    }
}
