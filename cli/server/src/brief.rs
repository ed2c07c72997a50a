//! Replies for `brief: true`: what the next call needs, and nothing that the caller sent.

use std::{borrow::Cow, collections::HashSet};

use melra_actors::{Advanced, Planned, Report};
use melra_core::{evidence::Item, id::RunId, policy::Mode, task::view::TaskBrief};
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
        executable: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        next: Option<&'a str>,
    }
    Reply { task: planned.task.brief(), undoable: planned.outlook().undoable, executable: planned.executable(), next }
}

pub(crate) fn executed<'a>(report: &'a Report, next: Option<&'a str>) -> impl Serialize + 'a {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Reply<'a> {
        task: TaskBrief,
        #[serde(skip_serializing_if = "Option::is_none")]
        output: Option<Cow<'a, Value>>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        failed_evidence: Vec<&'a Item>,
        #[serde(skip_serializing_if = "Option::is_none")]
        next: Option<&'a str>,
    }
    let items = report.certificate.iter().flat_map(|certificate| certificate.statement.proof.items());
    let output = output_of(report);
    Reply { task: report.task.brief(), output, failed_evidence: items.filter(|item| !item.passed).collect(), next }
}

/// The result, less the nulls that fill a page's elements.
pub(crate) fn output_of(report: &Report) -> Option<Cow<'_, Value>> {
    let mut result = Cow::Borrowed(&report.output.as_ref()?.result);
    if report.task.capability.starts_with("browser.") {
        let elements = result.to_mut().get_mut("elements").and_then(Value::as_array_mut);
        elements
            .into_iter()
            .flatten()
            .filter_map(Value::as_object_mut)
            .for_each(|it| it.retain(|_, value| !value.is_null()));
    }
    Some(result)
}

/// The nodes that changed, wait or have an error, and the tasks that are not verified.
pub(crate) fn advanced(Advanced { run, tasks, events }: &Advanced, mode: Mode) -> impl Serialize + '_ {
    #[derive(Serialize)]
    struct Reply<'a> {
        run: Run<'a>,
        tasks: Vec<&'a TaskBrief>,
        #[serde(skip_serializing_if = "Option::is_none")]
        next: Option<&'static str>,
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
    let nodes = run
        .nodes
        .iter()
        .filter(|(id, state)| changed.contains(id) || state.status.is_waiting() || state.error.is_some());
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
        next: next_for(run.status, mode),
    }
}

fn next_for(status: RunStatus, mode: Mode) -> Option<&'static str> {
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
        RunStatus::RecoveryRequired => "A change may have happened, so never repeat it; advance it again to check.",
    })
}
