//! The output of `--brief`, which stays small however many nodes, items and failures a run has.

use std::collections::BTreeMap;

use melra_core::{id::RunId, task::view::ChallengeView};
use melra_workflows::{FailedItem, ItemCounts, NodeStatus, NodeView, RunStatus, RunView};
use serde::{Serialize, Serializer};

use super::summary::next_action;
use crate::terminal::report::shorten;

const MAX_NODES: usize = 10;
const MAX_FAILURES: usize = 5;
const MAX_TEXT_CHARS: usize = 200;

#[derive(Serialize)]
pub(super) struct BriefRun<'a> {
    run: RunFields<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RunFields<'a> {
    id: RunId,
    status: RunStatus,
    state_version: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    node_counts: BTreeMap<NodeStatus, usize>,
    /// The first few nodes that have failed or wait, and then the first fan-outs.
    #[serde(serialize_with = "serialize_by_id")]
    nodes: Vec<NodeFields<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct NodeFields<'a> {
    #[serde(skip)]
    id: &'a str,
    status: NodeStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    prompt: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    approval: Option<&'a ChallengeView>,
    #[serde(skip_serializing_if = "Option::is_none")]
    progress: Option<ItemCounts>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    failed_items: &'a [FailedItem],
}

impl<'a> BriefRun<'a> {
    pub(super) fn new(view: &'a RunView, mode_flag: &str) -> Self {
        let run = &view.run;
        let mut node_counts = BTreeMap::new();
        for state in run.nodes.values() {
            *node_counts.entry(state.status).or_default() += 1;
        }

        let needs_attention = |node: &NodeView<'_>| node.state.status.blocks_run() || node.state.status.is_waiting();
        let other_fan_outs = view.nodes().filter(|node| node.progress.is_some() && !needs_attention(node));
        let cut = |text: &Option<String>| text.as_deref().map(|text| shorten(text, MAX_TEXT_CHARS));
        let mut failures_left = MAX_FAILURES;
        let describe = |node: NodeView<'a>| {
            let failed_items = &node.failed_items[..node.failed_items.len().min(failures_left)];
            failures_left -= failed_items.len();
            NodeFields {
                id: node.id,
                status: node.state.status,
                error: cut(&node.state.error),
                prompt: cut(&node.state.prompt),
                approval: node.state.approval.as_deref(),
                progress: node.progress,
                failed_items,
            }
        };
        let nodes = view.nodes().filter(needs_attention).chain(other_fan_outs).take(MAX_NODES).map(describe).collect();

        let (id, status, state_version) = (run.id, run.status, run.state_version);
        let fields = RunFields { id, status, state_version, error: cut(&run.error), node_counts, nodes };
        Self { run: fields, next: next_action(run, mode_flag) }
    }
}

fn serialize_by_id<S: Serializer>(nodes: &[NodeFields<'_>], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(nodes.iter().map(|node| (node.id, node)))
}
