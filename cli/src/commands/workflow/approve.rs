//! `melra workflow approve`

use melra_core::{
    id::RunId,
    operation::Effect,
    policy::Mode,
    policy::Policy,
    task::{screen::particulars, step::RunApproval},
};
use melra_workflows::{Node, NodeKind, Params, Workflow, WorkflowError};
use serde::Serialize;
use serde_json::Value;

use super::args::Approve;
use crate::{
    args::Global,
    failure::Outcome,
    ids,
    session::{with_kernel, with_ledger},
    settings::{Settings, mode_flag, operator},
    terminal::{notice, print_json, prompt, report::short_id},
};

/// One request that changes something, or might once its references are filled.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Change<'a> {
    node_id: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    when: Option<String>,
    capability: String,
    effect: Effect,
    request: Value,
    uses_references: bool,
    /// False if it will still ask when its turn comes.
    covered: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Reply<'a> {
    workflow_id: RunId,
    workspace: &'a str,
    render_digest: &'a str,
    params: &'a Params,
    changes: &'a [Change<'a>],
    #[serde(skip_serializing_if = "Option::is_none")]
    decision: Option<RunApproval>,
    next: String,
}

pub(super) async fn approve(
    settings: &Settings,
    Approve { run, yes, with_references }: Approve,
    global: &Global,
) -> Outcome {
    let policy = settings.policy()?;
    let found = with_ledger(settings, async |ledger| {
        let id = ids::run_to_change(ledger, &run.id).await?;
        let workflow = ledger.workflow(id).await?;
        Ok((id, ledger.run_terms(id, &workflow).await?, workflow))
    });
    let (id, (workspace, digest), workflow) = found.await?.ok_or(WorkflowError::NotFound)?;
    let changes =
        changes(&workflow, &Policy { workspace: workspace.clone().into(), ..Policy::clone(&policy) }, with_references)?;
    let flag = if with_references { " --with-references" } else { "" };
    let mode = match policy.rules.mode {
        Mode::Enforced => mode_flag(Mode::Enforced),
        Mode::Developer => super::look::flag_for(settings, id).await?,
    };
    let next = format!("To approve all this, run `melra workflow approve {} --yes{flag}{mode}`.", short_id(id));
    let params = &workflow.params;
    let reply = Reply {
        workflow_id: id,
        workspace: &workspace,
        render_digest: &digest,
        params,
        changes: &changes,
        decision: None,
        next,
    };
    if !yes && (global.json || !prompt::is_possible()) {
        return print_json(&reply).map(|()| 3);
    }
    let operator = operator()?;
    if !yes {
        prompt::show(screen(&workflow, &reply));
        if !prompt::confirms("Approve the whole run?").await? {
            notice("Not approved. Each change will ask when its turn comes.");
            return Ok(1);
        }
    }
    let approved = with_kernel(settings, async |kernel| {
        Ok(kernel.approve_workflow(id, digest.clone(), with_references, operator).await?)
    });
    let decision = Some(approved.await?);
    let next = format!("Run it with `melra workflow run {}{mode}`.", short_id(id));
    print_json(&Reply { decision, next, ..reply }).map(|()| 0)
}

fn changes<'a>(
    workflow: &'a Workflow,
    policy: &Policy,
    with_references: bool,
) -> Result<Vec<Change<'a>>, WorkflowError> {
    let mut changes = Vec::new();
    for node in &workflow.nodes {
        for template in node.kind.requests() {
            let (specimen, exact) = workflow.specimen_request(node, template)?;
            let classified = specimen.operation.classify(policy);
            // An argument that is yet to come can turn a command that reads into one that writes.
            let may_change = !exact && specimen.operation.kind() == melra_core::operation::Kind::Terminal;
            if classified.effect.is_change() || may_change {
                let uses_references = workflow.uses_references(node, template);
                changes.push(Change {
                    node_id: &node.id,
                    when: when(workflow, node),
                    capability: classified.capability,
                    effect: classified.effect.max(Effect::Mutate),
                    request: workflow.shown(template),
                    uses_references,
                    covered: with_references || !uses_references,
                });
            }
        }
    }
    Ok(changes)
}

/// How often a node's requests run, if not just once.
fn when(workflow: &Workflow, node: &Node) -> Option<String> {
    match &node.kind {
        NodeKind::Compensation { target, .. } => Some(format!("only to roll back {target}")),
        NodeKind::Condition { .. } => Some("only if its branch is chosen".into()),
        NodeKind::Loop(repeat) => Some(format!("up to {} times", repeat.max_iterations)),
        NodeKind::ForEach { items, .. } => Some(format!("for each of {}", workflow.shown(items))),
        _ => None,
    }
}

fn screen(workflow: &Workflow, reply: &Reply<'_>) -> Vec<(String, String)> {
    let mut rows = Vec::new();
    for change in reply.changes {
        rows.push(("Change".into(), format!("{}: {}, {}", change.node_id, change.capability, change.effect)));
        rows.extend(change.when.clone().map(|when| ("  runs".into(), when)));
        rows.extend(particulars(&change.request["operation"]));
        let checks =
            ["requiredEvidence", "reconciliation"].into_iter().filter_map(|list| change.request[list].as_array());
        rows.extend(
            checks.flatten().filter_map(|it| it.get("url")).map(|url| ("  then reads".into(), url.to_string())),
        );
        if change.uses_references {
            let note = if change.covered { "approved unseen" } else { "it will still ask; see --with-references" };
            rows.push(("  references".into(), format!("filled from earlier steps or answers; {note}")));
        }
        rows.push(Default::default());
    }
    rows.push(("Run".into(), reply.workflow_id.to_string()));
    rows.push(("Name (unverified)".into(), Value::from(workflow.name.as_str()).to_string()));
    rows.push(("Workspace".into(), reply.workspace.into()));
    rows.extend(reply.params.iter().map(|(name, value)| ("Param".into(), format!("{name} = {value}"))));
    let covered = reply.changes.iter().filter(|change| change.covered).count();
    rows.push(("Approves".into(), format!("{covered} of the {} changes above", reply.changes.len())));
    rows
}
