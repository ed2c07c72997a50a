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
    task::{
        Task,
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
    call::{Call, Executed, NOT_APPROVED, Reply, json, read},
    capabilities,
    workflow_tools::{AdvanceInput, ControlAction, ControlInput, PlanInput, RunInput, advance},
};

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
    /// Reply with only what the next call needs
    #[serde(default)]
    brief: bool,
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
                 list, delete, clear; system info; mcp list, call. For browser, computer and every field of a \
                 kind, use melra_capabilities with describe. Evidence of type exit_code, result_equals, \
                 result_contains or http_resource_matches also takes value: what is expected, in its own JSON type.",
            ),
            Self::Execute => (
                plain.destructive(true).open_world(true),
                compact_schema::<ExecuteInput>(),
                "Run a planned task at most once, verify it, and return its output and receipt. \
                 On a recovery_required task it only checks what happened.",
            ),
            Self::TaskStatus => (looks, compact_schema::<TaskInput>(), "A task as it now stands."),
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
                "Check a graph of steps against policy and store a new run of it. Nothing runs until melra_workflow_advance.",
            ),
            Self::WorkflowAdvance => (
                plain.destructive(true).open_world(true),
                compact_schema::<AdvanceInput>(),
                "Move a run on, each step as an ordinary task. Safe to call again at any time: no step repeats. \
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
        let is_brief = option.is_some() && read!(Briefly, option.into_iter().collect()).brief;
        let (kernel, arguments) = (call.kernel, Value::from(arguments));
        match self {
            Self::Capabilities => match read!(CapabilitiesInput, arguments).describe {
                Some(topic) => json(&topic.describe()),
                None => json(&capabilities::overview(kernel, call.harness_tools).await?),
            },
            Self::Plan => {
                let planned = kernel.plan(Request::read(arguments)?).await?;
                let next = call.next(&planned.task);
                if is_brief { json(&brief::planned(&planned, next)) } else { json(&planned.view(next)) }
            }
            Self::Execute => {
                let ExecuteInput { task_id, approval } = read!(ExecuteInput, arguments);
                let (next, report) = match call.execute(task_id, approval).await? {
                    Executed::Reported(report) => (call.next(&report.task), *report),
                    Executed::NotApproved(task) => (Some(NOT_APPROVED), (*task).into()),
                    Executed::Asking(question) => return Ok(Reply::Asking(question)),
                };
                let reply = if is_brief { json(&brief::executed(&report, next)) } else { json(&report.view(next)) };
                Ok(reply?.showing(&report))
            }
            Self::TaskStatus => task_json(&call, &kernel.status(read!(TaskInput, arguments).task_id).await?),
            Self::TaskCancel => task_json(&call, &kernel.cancel(read!(TaskInput, arguments).task_id).await?),
            Self::Receipt => json(&receipts(kernel, read!(ReceiptInput, arguments)).await?),
            Self::TaskJudge => {
                let JudgeInput { task_id, judgement_id, verdict, identity, rationale } = read!(JudgeInput, arguments);
                let opinion = Opinion { judgement_id, verdict, rationale, judge: Judge::Declared(identity) };
                let report = Report { receipt: None, ..kernel.judge(task_id, opinion).await? };
                json(&report.view(report.task.next()))
            }
            Self::WorkflowPlan => {
                let PlanInput { definition, params } = read!(PlanInput, arguments);
                json(&kernel.plan_workflow(definition.into(), params).await?)
            }
            Self::WorkflowAdvance => {
                let advanced = advance(kernel, read!(AdvanceInput, arguments), call.listener).await?;
                if is_brief { json(&brief::advanced(&advanced)) } else { json(&advanced) }
            }
            Self::WorkflowStatus => json(&kernel.workflow_status(read!(RunInput, arguments).workflow_id).await?),
            Self::WorkflowCancel => json(
                &kernel.halt_workflow(read!(RunInput, arguments).workflow_id, Halt::Cancelled, Caller::Agent).await?,
            ),
            Self::WorkflowControl => {
                let ControlInput { workflow_id, action } = read!(ControlInput, arguments);
                json(&match action {
                    ControlAction::Pause => kernel.halt_workflow(workflow_id, Halt::Paused, Caller::Agent).await?,
                    ControlAction::Suspend => kernel.halt_workflow(workflow_id, Halt::Suspended, Caller::Agent).await?,
                    ControlAction::Resume => kernel.resume_workflow(workflow_id, Caller::Agent).await?,
                })
            }
        }
    }
}

fn task_json(call: &Call<'_>, task: &Task) -> Result<Reply, WorkflowError> {
    #[derive(Serialize)]
    struct Shown<'a> {
        #[serde(flatten)]
        task: TaskView<'a>,
        #[serde(skip_serializing_if = "Option::is_none")]
        next: Option<&'a str>,
    }
    json(&Shown { task: task.view(Disclosure::WithPhrase), next: call.next(task) })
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
