//! `melra approve`

use melra_actors::{Outlook, now};
use melra_core::{
    id::TaskId,
    policy::{Mode, commands::Executable},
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
    failure::{Failure, Outcome},
    ids,
    session::{with_kernel, with_ledger},
    settings::{Settings, mode_flag, operator},
    terminal::{
        notice, print_json,
        prompt::{self, Question},
        report::short_id,
    },
};

#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
enum Reply<'a> {
    Shown {
        task_id: TaskId,
        render_digest: &'a str,
        contract: &'a Contract<'a>,
        #[serde(flatten)]
        outlook: Outlook<'a>,
        #[serde(skip_serializing_if = "Option::is_none")]
        executable: Option<String>,
        next: String,
    },
    Approved {
        decision: Option<Approval>,
    },
    Denied {
        task: &'a TaskView<'a>,
    },
}

pub(super) async fn approve(settings: &Settings, arguments: Approve, global: &Global) -> Outcome {
    let policy = settings.policy()?;
    let found = with_ledger(settings, async |ledger| {
        let task = ledger.task(ids::task_awaiting_approval(ledger, &arguments.task_id).await?).await?;
        Question::about(ledger, task).await
    });
    let question = found.await?.ok_or_else(|| ids::not_found(&arguments.task_id))?;
    let Question { task, plan, render_digest } = &question;
    let mode = policy.rules.mode;
    if arguments.deny {
        return deny(settings, task.id, arguments).await;
    }
    if mode < task.mode {
        return Err(Refusal::ApprovalNeedsEnforcedMode.into());
    }
    if task.challenge().is_some_and(|challenge| now() >= challenge.expires_at) {
        return Err(Refusal::ApprovalExpired.into());
    }
    let id = short_id(task.id);
    let flag = mode_flag(mode);
    match &arguments.render {
        Some(seen) if seen != render_digest => return Err(Refusal::ApprovalRenderMismatch.into()),
        None if arguments.yes && mode == Mode::Enforced => return Err(Failure::RenderDigestRequired(id + flag)),
        _ => {}
    }
    if !arguments.yes && (global.json || !prompt::is_possible()) {
        let next = format!("To approve exactly this, run `melra approve {id}{flag} --yes --render {render_digest}`.");
        let contract = &task.contract(&plan.request, Disclosure::WithoutPhrase);
        let outlook = Outlook::of(plan);
        let executable = Executable::of_plan(plan).map(|executable| executable.path);
        return print_json(&Reply::Shown { task_id: task.id, render_digest, contract, outlook, executable, next })
            .map(|()| 3);
    }
    operator()?;
    let consent = if arguments.yes { None } else { question.ask(&policy).await? };
    if !arguments.yes && consent.is_none() {
        notice(&format!("Not approved. The task still waits; `melra approve {id}{flag} --deny` cancels it."));
        return Ok(1);
    }
    let task = with_kernel(settings, async |kernel| question.approve(kernel, consent).await).await?;
    let there = if task.may_run_under(&policy) { String::new() } else { format!(" in {}", task.place()) };
    notice(&format!("Approved, and not yet run: the agent executes it, or `melra execute {id}{flag}` does{there}."));
    if mode == Mode::Developer {
        notice("Recorded as in_band, because in developer mode an agent can also approve with the phrase.");
    }
    print_json(&Reply::Approved { decision: task.notes.approved_by }).map(|()| 0)
}

async fn deny(settings: &Settings, id: TaskId, Approve { reason, note, .. }: Approve) -> Outcome {
    let reason = reason.unwrap_or(DenialReason::Other);
    let operator = operator()?;
    let task = with_kernel(settings, async |kernel| Ok(kernel.deny(id, reason, note, operator).await?)).await?;
    print_json(&Reply::Denied { task: &task.view(Disclosure::WithoutPhrase) })?;
    Ok(u8::from(task.status() != Status::Cancelled))
}
