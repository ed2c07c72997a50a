//! Describes a run for a person, as `melra workflow inspect` does and as `melra workflow run` ends.

use melra_workflows::{FailedItem, NodeKind, NodeStatus, Run, RunStatus, RunView, Workflow};
use serde_json::Value;

use super::{summary::describe_status, tree::render_tree};
use crate::terminal::{
    escape_hidden,
    report::{Cell, Style, heading_row, render_table, short_id, shorten},
};

const MAX_NAME_CHARS_IN_HEADING: usize = 60;
const MAX_NODES_IN_SUMMARY: usize = 30;
const MAX_FAILURES_IN_SUMMARY: usize = 10;
const MAX_ITEM_CHARS: usize = 40;

/// How much of a run a report shows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ReportSize {
    Whole,
    /// Only what fits a screen.
    Summary,
}

/// Describes a run for a person: its nodes, the items that failed, and what to do next.
pub(super) fn render_report(workflow: &Workflow, view: &RunView, mode_flag: &str, size: ReportSize) -> String {
    let run = &view.run;
    let id = short_id(run.id);
    let mut parts =
        vec![Style::Heading.paint(&format!("{} ({})", shorten(&run.name, MAX_NAME_CHARS_IN_HEADING), run.id))];
    if size == ReportSize::Whole || run.nodes.len() <= MAX_NODES_IN_SUMMARY {
        parts.push(render_tree(workflow, view, mode_flag));
    } else {
        let done = run.nodes.values().filter(|state| state.status.is_done()).count();
        parts.push(format!("{done} of {} nodes are done. `melra workflow inspect {id}` lists them.", run.nodes.len()));
    }

    let mut failures_left = if size == ReportSize::Whole { usize::MAX } else { MAX_FAILURES_IN_SUMMARY };
    for node in view.nodes().filter(|node| !node.failed_items.is_empty()) {
        let listed = &node.failed_items[..node.failed_items.len().min(failures_left)];
        if listed.is_empty() {
            break;
        }
        failures_left -= listed.len();
        let mut text = format!("Failed in {}:\n{}", node.id, render_failures(listed));
        let unlisted = node.progress.map_or(0, |counts| counts.failed.saturating_sub(listed.len()));
        if unlisted > 0 {
            text += &match size {
                ReportSize::Summary => format!("\nand {unlisted} more; see `melra workflow inspect {id}`"),
                ReportSize::Whole => {
                    format!("\nand {unlisted} more, which a later node can read as nodes.{}.failed", node.id)
                }
            };
        }
        parts.push(text);
    }

    let mut status = describe_status(run, mode_flag);
    if has_interrupted_rollback(workflow, run) {
        status += &format!(" Its rollback is not finished. Next: melra workflow run {id}{mode_flag}");
    } else if run.status == RunStatus::Failed && workflow.is_retryable() && !has_begun_rollback(workflow, run) {
        status +=
            &format!(" Nothing was rolled back, so `melra workflow retry {id}{mode_flag}` can redo only what failed.");
    }
    parts.push(escape_hidden(&status));
    parts.join("\n\n")
}

fn render_failures(failures: &[FailedItem]) -> String {
    let row = |failure: &FailedItem| {
        vec![
            Cell::plain(failure.index.to_string()),
            Cell::plain(shorten(&failure.item.as_ref().map(Value::to_string).unwrap_or_default(), MAX_ITEM_CHARS)),
            Cell::plain(failure.task_id.map(short_id).unwrap_or_default()),
            Cell::new(Style::Bad, failure.error.as_str()),
        ]
    };
    let rows: Vec<_> =
        [heading_row(&["INDEX", "ITEM", "TASK", "ERROR"])].into_iter().chain(failures.iter().map(row)).collect();
    render_table(&rows)
}

fn has_begun_rollback(workflow: &Workflow, run: &Run) -> bool {
    workflow
        .nodes
        .iter()
        .zip(run.nodes.values())
        .any(|(node, state)| node.is_compensation() && !state.task_ids.is_empty())
}

/// Returns whether the run's rollback was cut short. Such a run is `failed`, just like one whose rollback is over.
fn has_interrupted_rollback(workflow: &Workflow, run: &Run) -> bool {
    let awaits_approval = run.nodes.values().any(|state| state.status == NodeStatus::AwaitingApproval);
    if run.status != RunStatus::Failed || awaits_approval {
        return false;
    }
    let mut nodes = workflow.nodes.iter().zip(run.nodes.values());
    nodes.any(|(node, state)| matches!(node.kind, NodeKind::Compensation { .. }) && !state.status.is_done())
}
