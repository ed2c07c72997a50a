//! The arguments of the `melra_*` tools.
//!
//! Each type's JSON Schema is both listed to clients and used to check what they send. Doc comments on these types are
//! part of that schema, so notes for readers of the code are plain comments.

use melra_core::{
    id::{JudgementId, ReceiptId, RunId, TaskId},
    identity::Identity,
    named,
    task::{approval::Answer, judgement::Verdict},
};
use melra_workflows::{Params, Until};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::capabilities;

// The arguments of `melra_capabilities`.
#[derive(Deserialize, JsonSchema)]
pub(super) struct CapabilitiesInput {
    pub describe: Option<capabilities::Topic>,
}

// The arguments of `melra_execute`.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct ExecuteInput {
    pub task_id: TaskId,
    /// From the task, once the person has agreed
    pub approval: Option<Answer>,
    // Whether to wait for an operator's decision, in enforced mode.
    pub wait: Option<bool>,
}

// The arguments of `melra_task_cancel`.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct TaskInput {
    pub task_id: TaskId,
}

// The arguments of `melra_task_status`.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct StatusInput {
    pub task_id: TaskId,
    /// Also return what a command printed
    #[serde(default)]
    pub output: bool,
}

// The arguments of `melra_receipt`, which needs one of the two.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct ReceiptInput {
    pub task_id: Option<TaskId>,
    pub receipt_id: Option<ReceiptId>,
}

// The arguments of `melra_task_judge`.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct JudgeInput {
    pub task_id: TaskId,
    pub judgement_id: JudgementId,
    pub verdict: Verdict,
    /// The judge, who cannot be the task's own principal
    pub identity: Identity,
    #[schemars(length(max = 2000))]
    pub rationale: Option<String>,
}

// The `brief` argument of `melra_plan`, `melra_execute` and `melra_workflow_advance`, which asks for a short reply.
/// An option of several tools, which is no part of what they plan or run.
#[derive(Deserialize, JsonSchema)]
#[schemars(rename = "Briefly")]
pub(super) struct BriefArgument {
    /// Only what the next call needs
    pub brief: Option<bool>,
}

// What `melra_workflow_control` can do to a run.
named!(ControlAction { Pause = "pause", Resume = "resume", Suspend = "suspend", Retry = "retry" });

// The arguments of `melra_workflow_plan`.
#[derive(Deserialize, JsonSchema)]
#[schemars(rename = "PlanInput")]
pub(super) struct WorkflowPlanInput {
    /// {schemaVersion: "1.2.0", name, nodes: [{id, type, dependsOn, ...}]}. An operation node has request, the input of melra_plan. melra_capabilities with describe "workflow" gives the other types
    pub definition: Map<String, Value>,
    /// Values for the definition's params, by name
    #[serde(default)]
    pub params: Params,
}

// The arguments of `melra_workflow_advance`.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct AdvanceInput {
    pub workflow_id: RunId,
    /// From the waiting tasks, once the person has agreed
    #[serde(default)]
    #[schemars(length(max = 50))]
    pub approvals: Vec<Answer>,
    /// The person's answers to awaiting_input nodes
    #[serde(default)]
    #[schemars(length(max = 50))]
    pub inputs: Vec<NodeInput>,
    /// wave (default) runs the nodes ready now; blocked goes on until none can run
    #[serde(default)]
    pub until: Until,
}

// The person's answer to one node of a run that awaits input.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct NodeInput {
    #[schemars(length(min = 1, max = 128))]
    pub node_id: String,
    #[schemars(length(min = 1, max = 10_000))]
    pub value: String,
}

// The arguments of `melra_workflow_status` and `melra_workflow_cancel`.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "RunInput")]
pub(super) struct WorkflowIdInput {
    pub workflow_id: RunId,
}

// The arguments of `melra_workflow_control`.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct ControlInput {
    pub workflow_id: RunId,
    pub action: ControlAction,
}
