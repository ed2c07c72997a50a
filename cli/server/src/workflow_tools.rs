//! What the workflow tools take, and the progress that a long advance sends.

use std::time::Duration;

use melra_actors::{Advance, Advanced, Kernel, Progress};
use melra_core::{id::RunId, named, task::approval::Answer};
use melra_workflows::{Caller, Params, Until, WorkflowError};
use rmcp::{
    Peer, RoleServer,
    model::{ProgressNotificationParam, ProgressToken},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use tokio::sync::mpsc;

const PROGRESS_EVERY: Duration = Duration::from_millis(100);
/// Clients put off their timeout for progress, so some is sent even while one step takes long.
const PROGRESS_AT_LEAST_EVERY: Duration = Duration::from_secs(10);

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

/// A client that asked to be told of a call's progress.
pub(crate) struct Listener {
    pub peer: Peer<RoleServer>,
    pub token: ProgressToken,
}

pub(crate) async fn advance(
    kernel: &Kernel,
    input: AdvanceInput,
    listener: Option<Listener>,
) -> Result<Advanced, WorkflowError> {
    let AdvanceInput { workflow_id, approvals, inputs, until } = input;
    let inputs = inputs.into_iter().map(|input| (input.node_id, input.value)).collect();
    let advance = Advance { approvals, inputs, ..Advance::new(until, Caller::Agent) };
    let Some(listener) = listener else { return kernel.advance(workflow_id, advance).await };
    let (sender, progress) = mpsc::unbounded_channel();
    // The channel closes as the advance ends, and all progress is sent before the reply.
    tokio::join!(kernel.advance(workflow_id, Advance { progress: Some(sender), ..advance }), listener.follow(progress))
        .0
}

impl Listener {
    async fn follow(self, mut news: mpsc::UnboundedReceiver<Progress>) {
        let (mut tally, mut sent, mut last) = (melra_actors::Tally::default(), 0.0, None::<std::time::Instant>);
        loop {
            match tokio::time::timeout(PROGRESS_AT_LEAST_EVERY, news.recv()).await {
                Ok(Some(progress)) => tally.hear(&progress),
                Ok(None) => return,
                Err(_) => {}
            }
            if last.is_none_or(|last| last.elapsed() >= PROGRESS_EVERY) {
                // The number must grow each time, and the number of steps to come is not known.
                (sent, last) = (sent + 1.0, Some(std::time::Instant::now()));
                let notice = ProgressNotificationParam::new(self.token.clone(), sent).with_message(tally.to_string());
                let _ = self.peer.notify_progress(notice).await;
            }
        }
    }
}
