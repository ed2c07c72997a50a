//! Replies for `brief: true`: what the next call needs, and nothing that the caller sent.

use std::collections::HashSet;

use melra_actors::{Advanced, Planned, Report};
use melra_core::{evidence::Item, id::RunId, task::view::TaskBrief};
use melra_workflows::{Fact, NodeState, RunStatus};
use serde::{Serialize, Serializer};
use serde_json::Value;

pub(crate) fn planned<'a>(planned: &Planned, next: Option<&'a str>) -> impl Serialize + 'a {
    #[derive(Serialize)]
    struct Reply<'a> {
        #[serde(flatten)]
        task: TaskBrief,
        #[serde(skip_serializing_if = "Option::is_none")]
        undoable: Option<bool>,
        #[serde(skip_serializing_if = "Option::is_none")]
        next: Option<&'a str>,
    }
    Reply { task: planned.task.brief(), undoable: planned.outlook().undoable, next }
}

pub(crate) fn executed<'a>(report: &'a Report, next: Option<&'a str>) -> impl Serialize + 'a {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Reply<'a> {
        task: TaskBrief,
        #[serde(skip_serializing_if = "Option::is_none")]
        output: Option<&'a Value>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        failed_evidence: Vec<&'a Item>,
        #[serde(skip_serializing_if = "Option::is_none")]
        next: Option<&'a str>,
    }
    let items = report.certificate.iter().flat_map(|certificate| certificate.statement.proof.items());
    let output = report.output.as_ref().map(|output| &output.result);
    Reply { task: report.task.brief(), output, failed_evidence: items.filter(|item| !item.passed).collect(), next }
}

/// The nodes that changed or still wait, and the tasks that are not verified.
pub(crate) fn advanced(Advanced { run, tasks, events }: &Advanced) -> impl Serialize + '_ {
    #[derive(Serialize)]
    struct Reply<'a> {
        run: Run<'a>,
        tasks: Vec<&'a TaskBrief>,
    }
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Run<'a> {
        id: RunId,
        status: RunStatus,
        state_version: u64,
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<&'a str>,
        #[serde(serialize_with = "as_object")]
        nodes: Vec<(&'a String, NodeState)>,
    }
    fn as_object<S: Serializer>(nodes: &[(&String, NodeState)], out: S) -> Result<S::Ok, S::Error> {
        out.collect_map(nodes.iter().map(|(id, state)| (id, state)))
    }
    let changed: HashSet<_> = events
        .iter()
        .filter_map(|event| if let Fact::NodeChanged { node_id, .. } = &event.fact { Some(node_id) } else { None })
        .collect();
    let nodes = run.nodes.iter().filter(|(id, state)| changed.contains(id) || state.status.is_waiting());
    let nodes = nodes.map(|(id, state)| (id, NodeState { input: None, ..state.clone() })).collect();
    Reply {
        run: Run {
            id: run.id,
            status: run.status,
            state_version: run.state_version,
            error: run.error.as_deref(),
            nodes,
        },
        tasks: tasks.iter().filter_map(|task| task.unverified.as_deref()).collect(),
    }
}
