//! The tools: how each is listed, what it takes, and the kernel call that it stands for.

use melra_actors::Kernel;
use melra_core::{
    id::{ReceiptId, TaskId},
    input::{Author, Form, Problem, compact_schema},
    operation::OperationFields,
    refusal::Refusal,
    request::Request,
    task::{
        Task,
        approval::Answer,
        receipt::{Certificate, Receipt},
        step::Halt,
        view::{Disclosure, TaskView},
    },
};
use melra_workflows::{Caller, WorkflowError};
use rmcp::model::ToolAnnotations;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    capabilities,
    workflow_tools::{AdvanceInput, ControlAction, ControlInput, Listener, PlanInput, RunInput, advance},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tool {
    Capabilities,
    Plan,
    Execute,
    TaskStatus,
    TaskCancel,
    Receipt,
    WorkflowPlan,
    WorkflowAdvance,
    WorkflowStatus,
    WorkflowCancel,
    WorkflowControl,
}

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

/// Checks `$value` against the schema of `$input`, which is derived once.
macro_rules! read {
    ($input:ty, $value:expr) => {{
        static FORM: Form<$input> = Form::new(Author::Agent);
        FORM.read($value)?
    }};
}

impl Tool {
    pub(crate) const ALL: &[Self] = &[
        Self::Capabilities,
        Self::Plan,
        Self::Execute,
        Self::TaskStatus,
        Self::TaskCancel,
        Self::Receipt,
        Self::WorkflowPlan,
        Self::WorkflowAdvance,
        Self::WorkflowStatus,
        Self::WorkflowCancel,
        Self::WorkflowControl,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Capabilities => "melra_capabilities",
            Self::Plan => "melra_plan",
            Self::Execute => "melra_execute",
            Self::TaskStatus => "melra_task_status",
            Self::TaskCancel => "melra_task_cancel",
            Self::Receipt => "melra_receipt",
            Self::WorkflowPlan => "melra_workflow_plan",
            Self::WorkflowAdvance => "melra_workflow_advance",
            Self::WorkflowStatus => "melra_workflow_status",
            Self::WorkflowCancel => "melra_workflow_cancel",
            Self::WorkflowControl => "melra_workflow_control",
        }
    }

    pub(crate) fn listing(self) -> rmcp::model::Tool {
        // Left out, `destructive` and `openWorld` would count as true.
        let plain = ToolAnnotations::new().read_only(false).destructive(false).idempotent(false).open_world(false);
        let looks = plain.clone().read_only(true).idempotent(true);
        let (hints, schema, description) = match self {
            Self::Capabilities => (
                looks,
                compact_schema::<CapabilitiesInput>(),
                "What MELRA can do and the policy in force. With describe, the full schema and an example of one part.",
            ),
            Self::Plan => (
                plain.read_only(true),
                compact_schema::<Request<OperationFields>>(),
                "Check one operation against policy and record it as a task. Nothing runs until melra_execute. \
                 Actions: file list, read, stat, hash, write, move, delete, mkdir; terminal run, start, and by jobId \
                 status, output, send, stop; http request; system info. Evidence of type exit_code, result_equals, \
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
        let schema = if let Value::Object(schema) = schema { schema } else { Default::default() };
        rmcp::model::Tool::new(self.name(), description, schema).with_annotations(hints)
    }

    /// The reply's JSON.
    pub(crate) async fn call(
        self,
        kernel: &Kernel,
        arguments: Value,
        listener: Option<Listener>,
    ) -> Result<String, WorkflowError> {
        match self {
            Self::Capabilities => match read!(CapabilitiesInput, arguments).describe {
                Some(topic) => json(&topic.describe()),
                None => json(&capabilities::overview(kernel).await?),
            },
            Self::Plan => json(&kernel.plan(Request::read(arguments)?).await?.view()),
            Self::Execute => {
                let ExecuteInput { task_id, approval } = read!(ExecuteInput, arguments);
                let report = kernel.execute(task_id, approval).await?;
                json(&report.view(report.task.next()))
            }
            Self::TaskStatus => task_json(&kernel.status(read!(TaskInput, arguments).task_id).await?),
            Self::TaskCancel => task_json(&kernel.cancel(read!(TaskInput, arguments).task_id).await?),
            Self::Receipt => json(&receipts(kernel, read!(ReceiptInput, arguments)).await?),
            Self::WorkflowPlan => {
                let PlanInput { definition, params } = read!(PlanInput, arguments);
                json(&kernel.plan_workflow(definition.into(), params).await?)
            }
            Self::WorkflowAdvance => json(&advance(kernel, read!(AdvanceInput, arguments), listener).await?),
            Self::WorkflowStatus => json(&kernel.ledger().run(read!(RunInput, arguments).workflow_id).await?),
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

fn json(reply: &impl Serialize) -> Result<String, WorkflowError> {
    serde_json::to_string(reply).map_err(|error| Refusal::Internal(error.to_string()).into())
}

fn task_json(task: &Task) -> Result<String, WorkflowError> {
    #[derive(Serialize)]
    struct Reply<'a> {
        #[serde(flatten)]
        task: TaskView<'a>,
        #[serde(skip_serializing_if = "Option::is_none")]
        next: Option<&'a str>,
    }
    json(&Reply { task: task.view(Disclosure::WithPhrase), next: task.next() })
}

#[derive(Default, Serialize)]
struct Receipts {
    receipts: Vec<Receipt>,
    #[serde(skip_serializing_if = "Option::is_none")]
    certificate: Option<Certificate>,
}

async fn receipts(kernel: &Kernel, input: ReceiptInput) -> Result<Receipts, Refusal> {
    let ledger = kernel.ledger();
    let (task_id, receipts) = match (input.receipt_id, input.task_id) {
        (Some(id), _) => ledger.receipt(id).await.map(|receipt| (receipt.task_id, vec![receipt]))?,
        (None, Some(id)) => match ledger.task(id).await {
            Err(Refusal::TaskNotFound) => return Ok(Receipts::default()),
            task => (id, ledger.receipts(&task?).await?),
        },
        (None, None) => {
            return Err(Refusal::InvalidArguments(Problem::new("taskId", "give taskId or receiptId").into()));
        }
    };
    Ok(Receipts { receipts, certificate: ledger.certificate(task_id).await? })
}
