//! The tools: how each is listed, what it takes, and the kernel call that it stands for.

use melra_actors::{Kernel, Report};
use melra_core::{
    id::{JudgementId, ReceiptId, TaskId},
    identity::Identity,
    input::{Problem, compact_schema},
    named,
    operation::OperationFields,
    refusal::Refusal,
    request::Request,
    submission::Submission,
    task::{
        Status, Task,
        approval::Answer,
        judgement::{Judge, Opinion, Verdict},
        receipt::{Certificate, Receipt},
        step::Halt,
        view::{Disclosure, TaskView},
    },
};
use melra_workflows::{Caller, WorkflowError};
use rmcp::model::ToolAnnotations;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    brief,
    call::{Call, DECLINED, Executed, Reply, json, json_about, naming_task, read},
    capabilities,
    elicitation::NotApproved,
    limit::Subject,
    workflow_tools::{AdvanceInput, ControlAction, ControlInput, PlanInput, RunInput, advance},
};

const UNANSWERED: &str = "The app's form was closed with no answer, which is no refusal, and nothing ran. Ask the person \
                          yourself, and if they agree call melra_execute with approval {approvalId, phrase}; or they can \
                          run `melra approve <taskId>`.";

named!(Tool {
    Capabilities = "melra_capabilities",
    Plan = "melra_plan",
    Execute = "melra_execute",
    TaskStatus = "melra_task_status",
    TaskCancel = "melra_task_cancel",
    Receipt = "melra_receipt",
    TaskJudge = "melra_task_judge",
    WorkflowPlan = "melra_workflow_plan",
    WorkflowAdvance = "melra_workflow_advance",
    WorkflowStatus = "melra_workflow_status",
    WorkflowCancel = "melra_workflow_cancel",
    WorkflowControl = "melra_workflow_control",
});

#[derive(Deserialize, JsonSchema)]
struct CapabilitiesInput {
    describe: Option<capabilities::Topic>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ExecuteInput {
    task_id: TaskId,
    /// From the task, once the person has agreed
    approval: Option<Answer>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct TaskInput {
    task_id: TaskId,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct StatusInput {
    task_id: TaskId,
    /// Also return what a command printed
    #[serde(default)]
    output: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ReceiptInput {
    task_id: Option<TaskId>,
    receipt_id: Option<ReceiptId>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct JudgeInput {
    task_id: TaskId,
    judgement_id: JudgementId,
    verdict: Verdict,
    /// The judge, who cannot be the task's own principal
    identity: Identity,
    #[schemars(length(max = 2000))]
    rationale: Option<String>,
}

/// An option of several tools, which is no part of what they plan or run.
#[derive(Deserialize, JsonSchema)]
struct Briefly {
    /// Only what the next call needs
    brief: Option<bool>,
}

impl Tool {
    fn takes_brief(self) -> bool {
        matches!(self, Self::Plan | Self::Execute | Self::WorkflowAdvance)
    }

    pub(crate) fn listing(self) -> rmcp::model::Tool {
        // Left out, `destructive` and `openWorld` would count as true.
        let plain = ToolAnnotations::new().read_only(false).destructive(false).idempotent(false).open_world(false);
        let looks = plain.clone().read_only(true).idempotent(true);
        let (hints, mut schema, description) = match self {
            Self::Capabilities => (
                looks,
                compact_schema::<CapabilitiesInput>(),
                "What MELRA can do and the policy in force. With describe, the full schema and an example of one part.",
            ),
            Self::Plan => (
                plain.read_only(true),
                compact_schema::<Request<OperationFields>>(),
                "Check one operation against policy and record it as a task. Nothing runs until melra_execute. \
                 Actions: file list, read, search, stat, hash, write, edit, move, delete, mkdir, and by taskId undo; \
                 terminal run, start, and by jobId status, output, send, stop; http request; memory put, search, \
                 list, delete, clear; system info; mcp list, call. melra_capabilities describes browser, \
                 computer and every field. To compare a number or a boolean, result_equals needs \
                 a value of that JSON type.",
            ),
            Self::Execute => (
                plain.destructive(true).open_world(true),
                compact_schema::<ExecuteInput>(),
                "Run a planned task at most once, verify it, and return its output and receipt. \
                 On a recovery_required task it only checks what happened.",
            ),
            Self::TaskStatus => (looks, compact_schema::<StatusInput>(), "A task as it now stands."),
            Self::TaskCancel => (
                plain.idempotent(true),
                compact_schema::<TaskInput>(),
                "Withdraw a task that has not started, or signal a running one to stop and then poll its status.",
            ),
            Self::Receipt => (
                looks,
                compact_schema::<ReceiptInput>(),
                "The redacted receipts and the certificate, by taskId or receiptId.",
            ),
            Self::TaskJudge => (
                plain.idempotent(true),
                compact_schema::<JudgeInput>(),
                "Answer one semantic question of a waiting_user task that someone else ran.",
            ),
            Self::WorkflowPlan => (
                plain.read_only(true),
                compact_schema::<PlanInput>(),
                "Check a graph of steps against policy and store a run. Nothing runs until melra_workflow_advance.",
            ),
            Self::WorkflowAdvance => (
                plain.destructive(true).open_world(true),
                compact_schema::<AdvanceInput>(),
                "Move a run on, each step as an ordinary task. No step ever repeats. \
                 Call it until run.status is verified_complete, or failed with no compensation awaiting approval.",
            ),
            Self::WorkflowStatus => (looks, compact_schema::<RunInput>(), "A run as it now stands."),
            Self::WorkflowCancel => (
                plain.idempotent(true),
                compact_schema::<RunInput>(),
                "Cancel a run and its steps. Nothing is rolled back.",
            ),
            Self::WorkflowControl => (
                plain.idempotent(true),
                compact_schema::<ControlInput>(),
                "Pause or suspend a run, so that no further step starts, or resume it. Resuming runs nothing.",
            ),
        };
        if self.takes_brief() {
            schema["properties"]["brief"] = compact_schema::<Briefly>()["properties"]["brief"].take();
        }
        let schema = if let Value::Object(schema) = schema { schema } else { Default::default() };
        rmcp::model::Tool::new(self.name(), description, schema).with_annotations(hints)
    }

    pub(crate) async fn call(self, call: Call<'_>, mut arguments: Map<String, Value>) -> Result<Reply, WorkflowError> {
        let option = self.takes_brief().then(|| arguments.shift_remove_entry("brief")).flatten();
        let asked_brief = if option.is_some() { read!(Briefly, option.into_iter().collect()).brief } else { None };
        let is_brief = asked_brief.unwrap_or(call.brief_by_default);
        let kernel = call.kernel;
        let arguments = Value::from(arguments);
        match self {
            Self::Capabilities => match read!(CapabilitiesInput, arguments).describe {
                Some(topic) => json(&topic.describe()),
                None => json(&capabilities::overview(kernel, call.harness_tools).await?),
            },
            Self::Plan => {
                let planned = kernel.plan_submission(Submission::read(arguments)?).await?;
                let next = call.next(&planned.task);
                let next = next.as_deref();
                if is_brief { json(&brief::planned(&planned, next)) } else { json(&planned.view(next)) }
            }
            Self::Execute => execute(&call, read!(ExecuteInput, arguments), is_brief).await,
            Self::TaskStatus => {
                let StatusInput { task_id, output } = read!(StatusInput, arguments);
                let task = kernel.status(task_id).await?;
                let output = if output { Some(kernel.command_output(&task).await?.into()) } else { None };
                task_json(&call, &task, output)
            }
            Self::TaskCancel => task_json(&call, &kernel.cancel(read!(TaskInput, arguments).task_id).await?, None),
            Self::Receipt => json(&receipts(kernel, read!(ReceiptInput, arguments)).await?),
            Self::TaskJudge => {
                let JudgeInput { task_id, judgement_id, verdict, identity, rationale } = read!(JudgeInput, arguments);
                let opinion = Opinion { judgement_id, verdict, rationale, judge: Judge::Declared(identity) };
                let report = Report { receipt: None, ..kernel.judge(task_id, opinion).await? };
                json(&report.view(call.next(&report.task).as_deref()))
            }
            Self::WorkflowPlan => {
                let PlanInput { definition, params } = read!(PlanInput, arguments);
                json_about(Subject::Run, &kernel.plan_workflow(definition.into(), params).await?)
            }
            Self::WorkflowAdvance => {
                let advanced = advance(kernel, read!(AdvanceInput, arguments), call.progress).await?;
                if is_brief {
                    json_about(Subject::Run, &brief::advanced(&advanced, kernel.policy().rules.mode))
                } else {
                    json_about(Subject::Run, &advanced)
                }
            }
            Self::WorkflowStatus => {
                json_about(Subject::Run, &kernel.workflow_status(read!(RunInput, arguments).workflow_id).await?)
            }
            Self::WorkflowCancel => json_about(
                Subject::Run,
                &kernel.halt_workflow(read!(RunInput, arguments).workflow_id, Halt::Cancelled, Caller::Agent).await?,
            ),
            Self::WorkflowControl => {
                let ControlInput { workflow_id, action } = read!(ControlInput, arguments);
                json_about(
                    Subject::Run,
                    &match action {
                        ControlAction::Pause => kernel.halt_workflow(workflow_id, Halt::Paused, Caller::Agent).await?,
                        ControlAction::Suspend => {
                            kernel.halt_workflow(workflow_id, Halt::Suspended, Caller::Agent).await?
                        }
                        ControlAction::Resume => kernel.resume_workflow(workflow_id, Caller::Agent).await?,
                    },
                )
            }
        }
    }
}

async fn execute(call: &Call<'_>, input: ExecuteInput, is_brief: bool) -> Result<Reply, WorkflowError> {
    let (next, report) = match call.execute(input.task_id, input.approval).await {
        Ok(Executed::Reported(report)) => (call.next(&report.task), *report),
        Ok(Executed::NotApproved(task, NotApproved::Declined)) => (Some(DECLINED.into()), (*task).into()),
        Ok(Executed::NotApproved(task, NotApproved::Unanswered)) => {
            (Some(naming_task(UNANSWERED, &task)), (*task).into())
        }
        Ok(Executed::Asking(question)) => return Ok(Reply::Asking(question)),
        Err(refusal @ Refusal::NotExecutable(Status::Cancelled)) => {
            let denial = call.kernel.task(input.task_id).await?.notes.denial;
            return denial.map(|denial| Reply::Refused(format!("{refusal}: {denial}"))).ok_or(refusal.into());
        }
        Err(refusal) => return Err(refusal.into()),
    };
    let next = next.as_deref();
    let reply = if is_brief { json(&brief::executed(&report, next)) } else { json(&report.view(next)) };
    Ok(reply?.showing(&report))
}

/// The answer to `output: true`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
enum KeptOutput {
    Output(Value),
    OutputNote(&'static str),
}

impl From<Option<Value>> for KeptOutput {
    fn from(kept: Option<Value>) -> Self {
        let none = "None is kept: only a terminal run or stop has output here, once it has ended.";
        kept.map_or(Self::OutputNote(none), Self::Output)
    }
}

fn task_json(call: &Call<'_>, task: &Task, output: Option<KeptOutput>) -> Result<Reply, WorkflowError> {
    #[derive(Serialize)]
    struct Shown<'a> {
        #[serde(flatten)]
        task: TaskView<'a>,
        #[serde(flatten)]
        output: Option<KeptOutput>,
        #[serde(skip_serializing_if = "Option::is_none")]
        next: Option<String>,
    }
    json(&Shown { task: task.view(Disclosure::WithPhrase), output, next: call.next(task) })
}

#[derive(Default, Serialize)]
struct Receipts {
    receipts: Vec<Receipt>,
    #[serde(skip_serializing_if = "Option::is_none")]
    certificate: Option<Certificate>,
}

async fn receipts(kernel: &Kernel, input: ReceiptInput) -> Result<Receipts, Refusal> {
    let ledger = kernel.ledger();
    let (receipts, task) = match (input.receipt_id, input.task_id) {
        (Some(id), _) => {
            let receipt = ledger.receipt(id).await?;
            let task = kernel.task(receipt.task_id).await?;
            (vec![receipt], task)
        }
        (None, Some(id)) => match kernel.task(id).await {
            Err(Refusal::TaskNotFound) => return Ok(Receipts::default()),
            Ok(task) => (ledger.receipts(&task).await?, task),
            Err(refusal) => return Err(refusal),
        },
        (None, None) => {
            return Err(Refusal::InvalidArguments(Problem::new("taskId", "give taskId or receiptId").into()));
        }
    };
    Ok(Receipts { receipts, certificate: ledger.certificate(&task).await? })
}
