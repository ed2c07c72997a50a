//! `melra approve`

use melra_actors::now;
use melra_core::{
    id::TaskId,
    refusal::Refusal,
    task::{
        Status,
        approval::{Approval, DenialReason},
        view::{Contract, Disclosure, TaskView},
    },
};
use serde::Serialize;

use crate::{
    args::{Approve, Global},
    failure::Outcome,
    ids,
    session::{with_kernel, with_ledger},
    settings::{Settings, operator},
    terminal::{notice, print_json, prompt, report::short_id},
};

#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
enum Reply<'a> {
    Shown { task_id: TaskId, render_digest: &'a str, contract: &'a Contract<'a>, next: String },
    Approved { decision: Option<Approval> },
    Denied { task: &'a TaskView<'a> },
}

pub(super) async fn approve(settings: &Settings, arguments: Approve, global: &Global) -> Outcome {
    settings.policy()?;
    let found = with_ledger(settings, async |ledger| {
        let task = ledger.task(ids::task_awaiting_approval(ledger, &arguments.task_id).await?).await?;
        Ok((ledger.render_digest(&task), ledger.plan(task.id).await?.request, task))
    });
    let (render_digest, request, task) = found.await?.ok_or_else(|| ids::not_found(&arguments.task_id))?;
    if arguments.deny {
        return deny(settings, task.id, arguments).await;
    }
    let render_digest = render_digest.ok_or(Refusal::NotAwaitingApproval(task.status()))?;
    if task.challenge().is_some_and(|challenge| now() >= challenge.expires_at) {
        return Err(Refusal::ApprovalExpired.into());
    }
    if arguments.render.is_some_and(|seen| seen != render_digest) {
        return Err(Refusal::ApprovalRenderMismatch.into());
    }
    let id = short_id(task.id);
    if !arguments.yes && (global.json || !prompt::is_possible()) {
        let next = format!("To approve exactly this, run `melra approve {id} --yes --render {render_digest}`.");
        let contract = &task.contract(&request, Disclosure::WithoutPhrase);
        return print_json(&Reply::Shown { task_id: task.id, render_digest: &render_digest, contract, next })
            .map(|()| 3);
    }
    let operator = operator()?;
    if !arguments.yes && !prompt::approves(&task, &request, &render_digest).await? {
        notice(&format!("Not approved. The task still waits; `melra approve {id} --deny` cancels it."));
        return Ok(1);
    }
    let task =
        with_kernel(settings, async |kernel| Ok(kernel.approve(task.id, render_digest, operator).await?)).await?;
    notice(&format!(
        "Approved, and not yet run: the agent executes it, or `melra execute {id}` does.\n\
         Recorded as in_band, because in developer mode an agent can also approve with the phrase."
    ));
    print_json(&Reply::Approved { decision: task.notes.approved_by }).map(|()| 0)
}

async fn deny(settings: &Settings, id: TaskId, Approve { reason, note, .. }: Approve) -> Outcome {
    let (reason, operator) = (reason.unwrap_or(DenialReason::Other), operator()?);
    let task = with_kernel(settings, async |kernel| Ok(kernel.deny(id, reason, note, operator).await?)).await?;
    print_json(&Reply::Denied { task: &task.view(Disclosure::WithoutPhrase) })?;
    Ok(u8::from(task.status() != Status::Cancelled))
}
