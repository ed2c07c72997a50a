//! `melra workflow approve` shows every change that a run may make, and records one approval for all of them.
//!
//! A reference is a place in a request that is filled in from another step's output or from a person's answer.

use melra_core::{
    id::RunId,
    operation::{Effect, Kind},
    policy::{Mode, Policy},
    task::{approval_screen::field_rows, workflow_step::RunApproval},
};
use melra_workflows::{Node, NodeKind, Params, Workflow, WorkflowError};
use serde::Serialize;
use serde_json::Value;

use super::{args::Approve, summary::load_mode_flag};
use crate::{
    args::Global,
    environment::operator,
    exit_code,
    failure::{CommandResult, Failure},
    ids,
    session::{with_kernel, with_ledger},
    settings::{Settings, mode_flag},
    terminal::{notice, print_json, prompt, report::short_id},
};

/// One request of a workflow that changes something, or might once its references are filled in.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PlannedChange<'a> {
    node_id: &'a str,
    /// When or how often the request runs, if it does not run exactly once.
    #[serde(skip_serializing_if = "Option::is_none")]
    when: Option<String>,
    /// How often the request is tried at most, if it has a `retry`.
    #[serde(skip_serializing_if = "Option::is_none")]
    max_attempts: Option<u32>,
    capability: String,
    effect: Effect,
    /// The request stays JSON, because a reference may stand in the place of any value.
    request: Value,
    /// Whether the request uses another step's output or a person's answer, which cannot be shown beforehand.
    uses_references: bool,
    /// Whether this approval covers the change. If not, its step will still ask.
    covered: bool,
}

/// The command's JSON output.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Output<'a> {
    workflow_id: RunId,
    workspace: &'a str,
    render_digest: &'a str,
    params: &'a Params,
    changes: &'a [PlannedChange<'a>],
    /// The approval, once it has been recorded.
    #[serde(skip_serializing_if = "Option::is_none")]
    decision: Option<RunApproval>,
    next: String,
}

/// What the store knows of the run that is to be approved.
struct StoredRun {
    id: RunId,
    workflow: Workflow,
    workspace: String,
    /// The digest of what is shown, which the approval must name.
    render_digest: String,
}

pub(super) async fn approve(settings: &Settings, arguments: Approve, global: &Global) -> CommandResult {
    let Approve { run, yes, with_references } = arguments;
    let policy = settings.policy()?;
    let StoredRun { id, workflow, workspace, render_digest } = load_run(settings, &run.id).await?;
    // Paths are classified against the run's workspace, which need not be this shell's.
    let run_policy = Policy { workspace: workspace.clone().into(), ..Policy::clone(&policy) };
    let changes = list_changes(&workflow, &run_policy, with_references)?;

    let references_flag = if with_references { " --with-references" } else { "" };
    let mode_flag = match policy.rules.mode {
        Mode::Enforced => mode_flag(Mode::Enforced),
        Mode::Developer => load_mode_flag(settings, id).await?,
    };
    let short_id = short_id(id);
    let output = Output {
        workflow_id: id,
        workspace: &workspace,
        render_digest: &render_digest,
        params: &workflow.params,
        changes: &changes,
        decision: None,
        next: format!(
            "To approve all this, run `melra workflow approve {short_id} --yes{references_flag}{mode_flag}`."
        ),
    };
    if !yes && (global.json || !prompt::is_interactive()) {
        print_json(&output)?;
        return Ok(exit_code::NEEDS_APPROVAL);
    }

    let operator = operator()?;
    if !yes {
        show_run(&workflow, &output);
        if !prompt::confirm("Approve the whole run?").await? {
            notice("Not approved. Each change will ask when its turn comes.");
            return Ok(exit_code::FAILURE);
        }
    }
    let approval = with_kernel(settings, async |kernel| {
        Ok(kernel.approve_workflow(id, render_digest.clone(), with_references, operator).await?)
    })
    .await?;

    let next = format!("Run it with `melra workflow run {short_id}{mode_flag}`.");
    print_json(&Output { decision: Some(approval), next, ..output })?;
    Ok(exit_code::SUCCESS)
}

async fn load_run(settings: &Settings, id_prefix: &str) -> Result<StoredRun, Failure> {
    let run = with_ledger(settings, async |ledger| {
        let id = ids::find_run_to_change(ledger, id_prefix).await?;
        let workflow = ledger.workflow(id).await?;
        let (workspace, render_digest) = ledger.run_terms(id, &workflow).await?;
        Ok(StoredRun { id, workflow, workspace, render_digest })
    });
    Ok(run.await?.ok_or(WorkflowError::NotFound)?)
}

/// Lists every request of `workflow` that may change something, rollbacks included.
fn list_changes<'a>(
    workflow: &'a Workflow,
    policy: &Policy,
    with_references: bool,
) -> Result<Vec<PlannedChange<'a>>, WorkflowError> {
    let mut changes = Vec::new();
    for node in &workflow.nodes {
        for template in node.kind.requests() {
            // The sample has placeholders for the values that are not known yet, and is exact if it needed none.
            let (sample, is_exact) = workflow.sample_request(node, template)?;
            let classified = sample.operation.classify(policy);
            // An argument that is yet to come can turn a command that reads into one that writes.
            let may_become_change = !is_exact && sample.operation.kind() == Kind::Terminal;
            if !classified.effect.is_change() && !may_become_change {
                continue;
            }

            let uses_references = workflow.uses_references(node, template);
            changes.push(PlannedChange {
                node_id: &node.id,
                when: describe_when_node_runs(workflow, node),
                max_attempts: Some(template.max_attempts()).filter(|attempts| *attempts > 1),
                capability: classified.capability,
                // A command that reads, but may become a change, is shown as one.
                effect: classified.effect.max(Effect::Mutate),
                request: workflow.fill_for_display(template),
                uses_references,
                covered: with_references || !uses_references,
            });
        }
    }
    Ok(changes)
}

/// Says when or how often the requests of `node` run. Returns `None` if they run exactly once.
fn describe_when_node_runs(workflow: &Workflow, node: &Node) -> Option<String> {
    match &node.kind {
        NodeKind::Compensation { target, .. } => Some(format!("only to roll back {target}")),
        NodeKind::Condition { .. } => Some("only if its branch is chosen".into()),
        NodeKind::Loop(repeat) => Some(format!("up to {} times", repeat.max_iterations)),
        NodeKind::ForEach { items, .. } => Some(format!("for each of {}", workflow.fill_for_display(items))),
        _ => None,
    }
}

/// Shows the person each change, and then a summary of the run.
fn show_run(workflow: &Workflow, output: &Output<'_>) {
    for change in output.changes {
        show_change(change);
        notice("");
    }

    prompt::show_labelled("Run", &output.workflow_id.to_string());
    // The workflow's author chose its name, so the name is shown in quotes.
    prompt::show_labelled("Name (unverified)", &Value::from(workflow.name.as_str()).to_string());
    prompt::show_labelled("Workspace", output.workspace);
    for (name, value) in output.params {
        prompt::show_labelled("Param", &format!("{name} = {value}"));
    }
    let covered = output.changes.iter().filter(|change| change.covered).count();
    prompt::show_labelled("Approves", &format!("{covered} of the {} changes above", output.changes.len()));
}

fn show_change(change: &PlannedChange<'_>) {
    prompt::show_labelled("Change", &format!("{}: {}, {}", change.node_id, change.capability, change.effect));
    if let Some(when) = &change.when {
        prompt::show_labelled("  runs", when);
    }
    if let Some(attempts) = change.max_attempts {
        prompt::show_labelled("  is tried", &format!("up to {attempts} times, and never after an unknown outcome"));
    }
    prompt::show_labelled_rows(field_rows(&change.request["operation"]));

    // Checking the outcome may contact further addresses, which the person should see too.
    for field in ["requiredEvidence", "reconciliation"] {
        let Some(checks) = change.request[field].as_array() else { continue };
        for url in checks.iter().filter_map(|check| check.get("url")) {
            prompt::show_labelled("  then reads", &url.to_string());
        }
    }

    if change.uses_references {
        let note = if change.covered { "approved unseen" } else { "it will still ask; see --with-references" };
        prompt::show_labelled("  references", &format!("filled from earlier steps or answers; {note}"));
    }
}
