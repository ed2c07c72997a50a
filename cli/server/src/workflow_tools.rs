//! What the workflow tools take, and the progress that a long advance sends.

use std::time::{Duration, Instant};

use melra_actors::{Advance, Advanced, Kernel, Progress};
use melra_core::{id::RunId, named, task::approval::Answer};
use melra_workflows::{Caller, Params, Until, WorkflowError};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use tokio::sync::mpsc;

use crate::progress::ProgressSender;

const PROGRESS_EVERY: Duration = Duration::from_millis(100);

named!(ControlAction { Pause = "pause", Resume = "resume", Suspend = "suspend" });

#[derive(Deserialize, JsonSchema)]
pub(crate) struct PlanInput {
    /// {schemaVersion: "1.1.0", name, nodes: [{id, type, dependsOn, ...}]}. An operation node has request, the input of melra_plan. melra_capabilities with describe "workflow" gives the other types
    pub definition: Map<String, Value>,
    /// Values for the definition's params, by name
    #[serde(default)]
    pub params: Params,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AdvanceInput {
    workflow_id: RunId,
    /// From the waiting tasks, once the person has agreed
    #[serde(default)]
    #[schemars(length(max = 50))]
    approvals: Vec<Answer>,
    /// The person's answers to nodes that are awaiting_input
    #[serde(default)]
    #[schemars(length(max = 50))]
    inputs: Vec<NodeInput>,
    /// wave, the default, runs the nodes that are ready now; blocked goes on until nothing more can run
    #[serde(default)]
    until: Until,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct NodeInput {
    #[schemars(length(min = 1, max = 128))]
    node_id: String,
    #[schemars(length(min = 1, max = 10_000))]
    value: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RunInput {
    pub workflow_id: RunId,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ControlInput {
    pub workflow_id: RunId,
    pub action: ControlAction,
}

pub(crate) async fn advance(
    kernel: &Kernel,
    input: AdvanceInput,
    progress: Option<&ProgressSender>,
) -> Result<Advanced, WorkflowError> {
    let AdvanceInput { workflow_id, approvals, inputs, until } = input;
    let inputs = inputs.into_iter().map(|input| (input.node_id, input.value)).collect();
    let advance = Advance { approvals, inputs, ..Advance::new(until, Caller::Agent) };
    let Some(progress) = progress else { return kernel.advance(workflow_id, advance).await };
    let (sender, news) = mpsc::unbounded_channel();
    // The channel closes as the advance ends, and all progress is sent before the reply.
    tokio::join!(kernel.advance(workflow_id, Advance { progress: Some(sender), ..advance }), relay(news, progress)).0
}

async fn relay(mut news: mpsc::UnboundedReceiver<Progress>, progress: &ProgressSender) {
    let mut tally = melra_actors::Tally::default();
    let mut last_sent: Option<Instant> = None;
    while let Some(event) = news.recv().await {
        tally.hear(&event);
        if last_sent.is_none_or(|sent| sent.elapsed() >= PROGRESS_EVERY) {
            last_sent = Some(Instant::now());
            progress.send(Some(tally.to_string())).await;
        }
    }
}
