//! The context of one tool call, and the execution of a task on behalf of that call.

use melra_actors::{Kernel, Report};
use melra_core::{
    id::TaskId,
    policy::Mode,
    refusal::Refusal,
    task::{Task, approval::Answer, view::ASK_THE_OPERATOR},
};
use rmcp::model::InputRequiredResult;

use crate::{
    elicitation::{ApprovalForm, FormOutcome, NotApproved},
    harness::upstream::InputEnded,
    progress::ProgressSender,
    reply::fill_in_task_id,
};

/// Everything that a tool needs to know about the call besides its arguments.
pub(crate) struct CallContext<'a> {
    /// The kernel, acting for the client that made the call.
    pub kernel: &'a Kernel,
    /// Where to send progress, if the client asked for it.
    pub progress: Option<&'a ProgressSender>,
    /// The way to ask the person for an approval, if the client's app can show a form.
    pub approval_form: Option<ApprovalForm>,
    /// Tells that the client has gone, if it is on stdio.
    pub input_ended: InputEnded,
    /// Whether this server offers the harness tools, which are the plain-named ones such as `read_file`.
    pub offers_harness_tools: bool,
    /// Whether a call without the `brief` argument gets the short form of its reply.
    pub brief_by_default: bool,
}

/// What came of [`CallContext::execute`].
pub(crate) enum ExecuteOutcome {
    /// The kernel ran the task, or ended it for another reason.
    Reported(Box<Report>),
    /// The person was asked and did not approve, so nothing ran.
    NotApproved(Box<Task>, NotApproved),
    /// The call must end with this question, and the client will send it again with the answer.
    InputRequired(InputRequiredResult),
}

/// Checks `$value` against the schema of `$input` and deserialises it. The schema is derived only once.
macro_rules! read_input {
    ($input:ty, $value:expr) => {{
        static READER: melra_core::input::InputReader<$input> =
            melra_core::input::InputReader::new(melra_core::input::Author::Agent);
        READER.read($value)
    }};
}
pub(crate) use read_input;

impl CallContext<'_> {
    /// Returns whether MELRA itself will ask the person when this task is executed.
    pub(crate) fn will_ask_person(&self, task: &Task) -> bool {
        self.approval_form.is_some() && task.mode == Mode::Developer && task.needs_approval(Mode::Developer)
    }

    /// Returns what the agent should do next about `task`, for the `next` field of a reply.
    pub(crate) fn next_advice(&self, task: &Task) -> Option<String> {
        let mode = self.kernel.policy().rules.mode;
        // An obstacle is a reason, found at planning, why the task could not run even with an approval.
        let lacks_only_approval = task.needs_approval(mode) && task.obstacle().is_none();
        let advice = if lacks_only_approval && self.will_ask_person(task) {
            "Call melra_execute with only this taskId; MELRA then asks the person."
        } else if lacks_only_approval && mode == Mode::Enforced {
            ASK_THE_OPERATOR
        } else {
            task.advice()?
        };
        Some(fill_in_task_id(advice, task))
    }

    /// Executes a task. If it lacks an approval and the client's app can show a form, the person is asked first.
    pub(crate) async fn execute(&self, id: TaskId, answer: Option<Answer>) -> Result<ExecuteOutcome, Refusal> {
        let executed = self.execute_without_asking(id, answer).await;
        if let Err(Refusal::ApprovalRequired) = executed
            && let Some(form) = &self.approval_form
        {
            return Box::pin(self.ask_then_execute(form, id)).await;
        }
        Ok(ExecuteOutcome::Reported(Box::new(executed?)))
    }

    async fn ask_then_execute(&self, form: &ApprovalForm, id: TaskId) -> Result<ExecuteOutcome, Refusal> {
        // Nobody should be asked to approve a task that cannot run.
        let task = self.kernel.status(id).await?;
        if let Some(failed) = self.kernel.fail_if_obstructed(&task).await? {
            return Ok(ExecuteOutcome::Reported(Box::new(failed)));
        }

        match form.ask(self.kernel, &task).await? {
            FormOutcome::Approved => {
                let report = self.execute_without_asking(id, None).await?;
                Ok(ExecuteOutcome::Reported(Box::new(report)))
            }
            FormOutcome::NotApproved(reason) => {
                let task = self.kernel.status(id).await?;
                Ok(ExecuteOutcome::NotApproved(Box::new(task), reason))
            }
            FormOutcome::InputRequired(question) => Ok(ExecuteOutcome::InputRequired(question)),
        }
    }

    async fn execute_without_asking(&self, id: TaskId, answer: Option<Answer>) -> Result<Report, Refusal> {
        let mut cancel_guard = CancelReadOnDrop { kernel: self.kernel, task: Some(id) };
        let report = self.kernel.execute(id, answer).await;
        cancel_guard.task = None;
        report
    }
}

/// Cancels a read whose call is dropped, because the caller of a harness tool has no task id to cancel it by. A change
/// is not cancelled, and goes on to its receipt.
struct CancelReadOnDrop<'a> {
    kernel: &'a Kernel,
    /// The task that is being executed, or `None` once the execution has returned.
    task: Option<TaskId>,
}

impl Drop for CancelReadOnDrop<'_> {
    fn drop(&mut self) {
        let Some(id) = self.task else { return };
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };

        let kernel = self.kernel.clone();
        runtime.spawn(async move {
            if kernel.task(id).await.is_ok_and(|task| !task.is_change()) {
                // If the cancel fails, the task's time budget still stops it.
                let _ = kernel.cancel(id).await;
            }
        });
    }
}
