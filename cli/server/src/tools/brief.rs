//! The short replies for `brief: true`. They hold what the next call needs, and nothing that the caller sent.

use std::{borrow::Cow, collections::HashSet};

use melra_actors::{AdvanceView, PlannedTask, Report};
use melra_core::{evidence::Item, id::RunId, policy::Mode, task::view::TaskBrief};
use melra_workflows::{EventKind, FailedItem, ItemCounts, NodeState, NodeView, RunStatus};
use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::reply::compact_result;

/// A short reply lists this many failed items of a node.
const MAX_BRIEF_FAILURES: usize = 10;

/// The short reply of `melra_plan`.
#[derive(Serialize)]
pub(super) struct BriefPlanReply<'a> {
    #[serde(flatten)]
    task: TaskBrief,
    #[serde(skip_serializing_if = "Option::is_none")]
    undoable: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    executable: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<&'a str>,
}

impl<'a> BriefPlanReply<'a> {
    pub(super) fn new(planned: &PlannedTask, next: Option<&'a str>) -> Self {
        Self {
            task: planned.task.brief(),
            undoable: planned.change_preview().undoable,
            executable: planned.executable(),
            next,
        }
    }
}

/// The short reply of `melra_execute`. Of the certificate, which records how the task was verified, it holds only the
/// evidence that failed.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct BriefExecuteReply<'a> {
    task: TaskBrief,
    #[serde(skip_serializing_if = "Option::is_none")]
    output: Option<Cow<'a, Value>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    failed_evidence: Vec<&'a Item>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<&'a str>,
}

impl<'a> BriefExecuteReply<'a> {
    pub(super) fn new(report: &'a Report, next: Option<&'a str>) -> Self {
        let evidence = report.certificate.iter().flat_map(|certificate| certificate.statement.proof.items());
        let failed_evidence = evidence.filter(|item| !item.passed).collect();
        Self { task: report.task.brief(), output: compact_result(report), failed_evidence, next }
    }
}

/// The short reply of `melra_workflow_advance`.
#[derive(Serialize)]
pub(super) struct BriefAdvanceReply<'a> {
    run: BriefRun<'a>,
    /// The tasks of this advance that are not verified.
    tasks: Vec<&'a TaskBrief>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<&'static str>,
}

/// A run with only the nodes that changed in this advance, are waiting, or have an error.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct BriefRun<'a> {
    id: RunId,
    status: RunStatus,
    state_version: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a str>,
    #[serde(serialize_with = "serialize_as_object")]
    nodes: Vec<BriefNode<'a>>,
}

impl<'a> BriefAdvanceReply<'a> {
    pub(super) fn new(AdvanceView { run: view, tasks, events, .. }: &'a AdvanceView, mode: Mode) -> Self {
        let mut changed_nodes = HashSet::new();
        for event in events {
            if let EventKind::NodeChanged { node_id, .. } = &event.fact {
                changed_nodes.insert(node_id.as_str());
            }
        }

        let is_shown = |node: &NodeView<'_>| {
            changed_nodes.contains(node.id) || node.state.status.is_waiting() || node.state.error.is_some()
        };
        let nodes = view.nodes().filter(is_shown).map(BriefNode::of).collect();
        let run = &view.run;
        Self {
            run: BriefRun {
                id: run.id,
                status: run.status,
                state_version: run.state_version,
                error: run.error.as_deref(),
                nodes,
            },
            tasks: tasks.iter().filter_map(|task| task.unverified.as_deref()).collect(),
            next: next_advice(run.status, mode),
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct BriefNode<'a> {
    #[serde(skip)]
    id: &'a str,
    #[serde(flatten)]
    state: NodeState,
    #[serde(skip_serializing_if = "Option::is_none")]
    progress: Option<ItemCounts>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    failed_items: &'a [FailedItem],
}

impl<'a> BriefNode<'a> {
    fn of(node: NodeView<'a>) -> Self {
        // The input of a node is an answer that the caller sent, so it is not repeated.
        let state = NodeState { input: None, ..node.state.clone() };
        let failed_items = node.failed_items.chunks(MAX_BRIEF_FAILURES).next().unwrap_or_default();
        Self { id: node.id, state, progress: node.progress, failed_items }
    }
}

fn serialize_as_object<S: Serializer>(nodes: &[BriefNode<'_>], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(nodes.iter().map(|node| (node.id, node)))
}

/// Returns what the agent should do next about a run with this status, if anything.
fn next_advice(status: RunStatus, mode: Mode) -> Option<&'static str> {
    Some(match status {
        RunStatus::VerifiedComplete | RunStatus::Cancelled => return None,
        RunStatus::Draft | RunStatus::Planned | RunStatus::Running => "Advance it again.",
        RunStatus::AwaitingApproval if mode == Mode::Enforced => {
            "Ask the person to approve each waiting task with `melra approve <its id> --mode enforced`, then advance it again."
        }
        RunStatus::AwaitingApproval => "Ask the person about the waiting tasks, then advance it again.",
        RunStatus::AwaitingInput => "Put the waiting nodes' prompts to the person, then advance it with their answers.",
        RunStatus::Paused | RunStatus::Suspended => "It is halted; resume it only if the person wants that.",
        RunStatus::Failed => "Read the error; if a compensation awaits approval, ask the person and advance it again.",
        RunStatus::PartiallyComplete => {
            "It has ended, with failures. Once their cause is mended, retry it with melra_workflow_control and advance it."
        }
        RunStatus::RecoveryRequired => "A change may have happened, so never repeat it; advance it again to check.",
    })
}
