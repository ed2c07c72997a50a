//! `melra workflow inspect`, `list` and `graph`. They change nothing.

use std::path::Path;

use melra_actors::now;
use melra_core::id::RunId;
use melra_workflows::{NodeKind, NodeState, NodeStatus, Run, RunStatus, Workflow, WorkflowError};
use serde::Serialize;

use super::read_definition;
use crate::{
    args::Global,
    failure::{Failure, Outcome},
    ids,
    session::with_ledger,
    settings::{Settings, mode_flag},
    terminal::{
        notice, print, print_json,
        report::{Tone, relative, short_id, shorten, table},
        visible, wants_report,
    },
};

/// Past this depth the tree is indented no further, so that a line still fits a terminal.
const DEEPEST: usize = 8;

pub(super) async fn inspect(settings: &Settings, id: &str, global: &Global) -> Outcome {
    if !wants_report(global) {
        let run = with_ledger(settings, async |ledger| Ok(ledger.run(ids::run(ledger, id).await?).await?));
        return print_json(&run.await?.ok_or(WorkflowError::NotFound)?).map(|()| 0);
    }
    let (run, workflow) = load(settings, id).await?;
    let heading = Tone::Heading.paint(&format!("{} ({})", shorten(&run.name, 60), run.id));
    let flag = flag_for(settings, run.id).await?;
    let verdict = verdict(&run, flag) + &unfinished_rollback(&workflow, &run, flag).unwrap_or_default();
    print(&format!("{heading}\n\n{}\n\n{}", tree(&workflow, &run, flag), visible(&verdict))).map(|()| 0)
}

/// A run whose rollback was cut short is `failed`, just like one whose rollback is over.
fn unfinished_rollback(workflow: &Workflow, run: &Run, flag: &str) -> Option<String> {
    let nodes = workflow.nodes.iter().zip(run.nodes.values());
    let mut compensations = nodes.filter(|(node, _)| matches!(node.kind, NodeKind::Compensation { .. }));
    let is_asking = run.nodes.values().any(|state| state.status == NodeStatus::AwaitingApproval);
    (run.status == RunStatus::Failed && !is_asking && compensations.any(|(_, state)| !state.status.is_done()))
        .then(|| format!(" Its rollback is not finished. Next: melra workflow run {}{flag}", short_id(run.id)))
}

pub(super) async fn graph(settings: &Settings, id_or_file: &Path) -> Outcome {
    let text = id_or_file.to_string_lossy();
    let chart = if id_or_file.exists() || !ids::could_start_an_id(&text) {
        Workflow::read(read_definition(id_or_file)?)?.0.mermaid(None)
    } else {
        load(settings, &text).await.map(|(run, workflow)| workflow.mermaid(Some(&run)))?
    };
    print(&chart).map(|()| 0)
}

pub(super) async fn list(settings: &Settings, limit: usize, global: &Global) -> Outcome {
    #[derive(Serialize)]
    struct Listing {
        workflows: Vec<Run>,
    }
    let runs = with_ledger(settings, async |ledger| {
        let mut runs = Vec::new();
        for listed in ledger.latest_runs(limit).await? {
            // One damaged run hides no other.
            match ledger.run(listed.id).await {
                Err(damage @ WorkflowError::HistoryInvalid) => notice(&format!("melra: run {}: {damage}", listed.id)),
                run => runs.push(run?),
            }
        }
        Ok(runs)
    });
    let workflows = runs.await?.unwrap_or_default();
    if !wants_report(global) {
        return print_json(&Listing { workflows }).map(|()| 0);
    }
    let heading = ["ID", "STATUS", "NAME", "NODES DONE", "UPDATED"].map(|name| (Tone::Heading, name.to_owned()));
    let row = |run: &Run| {
        let done = run.nodes.values().filter(|state| state.status.is_done()).count();
        vec![
            (Tone::Plain, short_id(run.id)),
            (run.status.into(), run.status.to_string()),
            (Tone::Plain, shorten(&run.name, 26)),
            (Tone::Plain, format!("{done} of {}", run.nodes.len())),
            (Tone::Plain, relative(run.updated_at, now())),
        ]
    };
    let rows: Vec<_> = [heading.to_vec()].into_iter().chain(workflows.iter().map(row)).collect();
    print(&if workflows.is_empty() { "No runs yet. `melra demo` starts one.".into() } else { table(&rows) }).map(|()| 0)
}

async fn load(settings: &Settings, id: &str) -> Result<(Run, Workflow), Failure> {
    let found = with_ledger(settings, async |ledger| {
        let id = ids::run(ledger, id).await?;
        Ok((ledger.run(id).await?, ledger.workflow(id).await?))
    });
    Ok(found.await?.ok_or(WorkflowError::NotFound)?)
}

/// The mode flag that a suggested command needs to act on this run.
pub(super) async fn flag_for(settings: &Settings, id: RunId) -> Result<&'static str, Failure> {
    let mode = with_ledger(settings, async |ledger| Ok(ledger.run_mode(id).await?)).await?;
    Ok(mode_flag(mode.unwrap_or_default()))
}

/// The run's status, and the command that moves it on.
pub(super) fn verdict(run: &Run, flag: &str) -> String {
    let id = short_id(run.id) + flag;
    let first = |status| run.nodes.iter().find(|(_, state)| state.status == status);
    let advice = match run.status {
        RunStatus::VerifiedComplete | RunStatus::Cancelled => None,
        RunStatus::Paused | RunStatus::Suspended => Some(format!("melra workflow resume {id}")),
        RunStatus::RecoveryRequired if first(NodeStatus::RecoveryRequired).is_some() => Some(format!(
            "settle the step that `melra tasks --status recovery_required` shows, then melra workflow run {id}"
        )),
        RunStatus::RecoveryRequired => Some(format!("finish the rollback by hand, then melra workflow cancel {id}")),
        RunStatus::Failed if first(NodeStatus::AwaitingApproval).is_none() => None,
        RunStatus::AwaitingInput => {
            first(NodeStatus::AwaitingInput).map(|(node, _)| format!("melra workflow run {id} --input {node}=<answer>"))
        }
        _ => Some(format!("melra workflow run {id}")),
    };
    let error = run.error.as_ref().map(|error| format!(" ({error})")).unwrap_or_default();
    format!("The run is {}{error}.{}", run.status, advice.map(|advice| format!(" Next: {advice}")).unwrap_or_default())
}

/// Each node under the dependency that it waits for longest. A plain chain is not indented.
fn tree(workflow: &Workflow, run: &Run, flag: &str) -> String {
    let depths = workflow.depths();
    let root = workflow.nodes.len();
    let mut children = vec![Vec::new(); root + 1];
    let mut rollbacks = vec![Vec::new(); root];
    for (at, node) in workflow.nodes.iter().enumerate() {
        if let NodeKind::Compensation { target, .. } = &node.kind {
            workflow.position(target).inspect(|target| rollbacks[*target].push(at));
            continue;
        }
        let parent = node.depends_on.iter().filter_map(|id| workflow.position(id)).max_by_key(|parent| depths[*parent]);
        children[parent.unwrap_or(root)].push(at);
    }
    let mut rows = Vec::new();
    let mut stack = vec![(root, String::new(), "")];
    while let Some((at, mut indent, branch)) = stack.pop() {
        let mut row = |at: usize, lead: String| {
            if let Some((id, state)) = run.nodes.get_index(at) {
                let cells = [(Tone::Plain, lead + &shorten(id, 40)), (state.status.into(), state.status.to_string())];
                rows.push(
                    [cells, [(Tone::Plain, workflow.nodes[at].kind.name().into()), (Tone::Plain, detail(state, flag))]]
                        .concat(),
                );
            }
        };
        row(at, format!("{indent}{branch}"));
        if indent.chars().count() < DEEPEST * 3 {
            indent += match branch {
                "├─ " => "│  ",
                "└─ " => "   ",
                _ => "",
            };
        }
        rollbacks.get(at).into_iter().flatten().for_each(|rollback| row(*rollback, format!("{indent}↩ ")));
        let count = children[at].len();
        let branch = |place: usize| match count - place {
            _ if count == 1 => "",
            1 => "└─ ",
            _ => "├─ ",
        };
        stack.extend(
            children[at].iter().enumerate().rev().map(|(place, child)| (*child, indent.clone(), branch(place))),
        );
    }
    table(&rows)
}

fn detail(state: &NodeState, flag: &str) -> String {
    let text = match (state, state.task_ids.as_slice()) {
        (NodeState { error: Some(error), .. }, _) => error.clone(),
        (NodeState { approval: Some(approval), .. }, _) => {
            format!("melra approve {}{flag}", short_id(approval.challenge.task_id))
        }
        (NodeState { input: Some(input), .. }, _) => format!("answered {input:?}"),
        (NodeState { prompt: Some(prompt), .. }, _) => format!("{prompt:?}"),
        (NodeState { until: Some(until), status: NodeStatus::Running, .. }, _) => {
            format!("ends {}", relative(*until, now()))
        }
        (_, []) => String::new(),
        (_, [task]) => format!("task {}", short_id(task)),
        (_, tasks) => format!("{} tasks", tasks.len()),
    };
    shorten(&text, 60)
}
