//! `melra approve` shows what a waiting task would do, and records an operator's approval or denial. It runs nothing.

use melra_actors::{ChangePreview, now};
use melra_core::{
    id::TaskId,
    policy::{Mode, Policy, commands::Executable},
    refusal::Refusal,
    task::{
        Status, Task,
        approval::{Approval, DenialReason},
        view::{Contract, Disclosure, TaskView},
    },
};
use serde::Serialize;

use super::approval_request::{ApprovalRequest, Consent};
use crate::{
    args::{Global, parse_note},
    environment::operator,
    exit_code,
    failure::{CommandResult, Failure},
    session::with_kernel,
    settings::{Settings, mode_flag},
    terminal::{notice, print_json, prompt, report::short_id},
};

// The arguments of `melra approve`.
#[derive(Debug, Clone, clap::Args)]
pub(crate) struct Approve {
    /// The task's id, or the start of it
    task_id: String,
    /// Approve without asking
    #[arg(long, conflicts_with = "deny")]
    yes: bool,
    /// Approve only if the task still has this render digest
    #[arg(long, value_name = "DIGEST", conflicts_with = "deny")]
    render: Option<String>,
    /// Cancel the task instead
    #[arg(long)]
    deny: bool,
    /// wrong_target, too_broad, not_now, never or other
    #[arg(long, requires = "deny", conflicts_with_all = ["yes", "render"])]
    reason: Option<DenialReason>,
    /// Why, for the agent to read
    #[arg(long, requires = "deny", conflicts_with_all = ["yes", "render"], value_parser = parse_note)]
    note: Option<String>,
}

/// The command's JSON output.
#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
enum Output<'a> {
    /// There was nobody to ask, so the task is only described.
    Undecided {
        task_id: TaskId,
        render_digest: &'a str,
        contract: &'a Contract<'a>,
        #[serde(flatten)]
        preview: ChangePreview<'a>,
        /// The path of the program that a command would run.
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

pub(crate) async fn approve(settings: &Settings, arguments: Approve, global: &Global) -> CommandResult {
    let policy = settings.policy()?;
    let request = ApprovalRequest::find(settings, &arguments.task_id).await?;
    if arguments.deny {
        return deny(settings, request.task.id, arguments).await;
    }

    let mode = policy.rules.mode;
    // The suggested commands name the task by its short id, followed by the flag for this mode.
    let task_arguments = short_id(request.task.id) + mode_flag(mode);
    check_approvable(&request, &arguments, mode, &task_arguments)?;
    if !arguments.yes && (global.json || !prompt::is_interactive()) {
        return print_undecided(&request, &task_arguments);
    }

    // A bad operator name is reported before the person is asked anything.
    operator()?;
    let consent = if arguments.yes { Some(Consent::ThisTaskOnly) } else { request.ask(settings, &policy).await? };
    let Some(consent) = consent else {
        notice(&format!("Not approved. The task still waits; `melra approve {task_arguments} --deny` cancels it."));
        return Ok(exit_code::FAILURE);
    };
    let task = with_kernel(settings, async |kernel| request.approve(kernel, consent).await).await?;

    say_what_follows(&task, &policy, &task_arguments);
    print_json(&Output::Approved { decision: task.notes.approved_by })?;
    Ok(exit_code::SUCCESS)
}

fn say_what_follows(task: &Task, policy: &Policy, task_arguments: &str) {
    if let Some(call) = task.app_call() {
        return notice(&format!(
            "Approved, and not yet run: tell {} to make the same call again. It goes ahead once.",
            call.app
        ));
    }
    let location = if task.may_run_under(policy) { String::new() } else { format!(" in {}", task.location()) };
    notice(&format!(
        "Approved, and not yet run: the agent executes it, or `melra execute {task_arguments}` does{location}."
    ));
    if policy.rules.mode == Mode::Developer {
        notice("Recorded as in_band, because in developer mode an agent can also approve with the phrase.");
    }
}

/// Refuses, before the person is asked, an approval that cannot be given in `mode` with these arguments.
fn check_approvable(
    request: &ApprovalRequest,
    arguments: &Approve,
    mode: Mode,
    task_arguments: &str,
) -> Result<(), Failure> {
    // Modes are ordered by strictness, so this is a task of enforced mode and a command in developer mode.
    if mode < request.task.mode {
        return Err(Refusal::ApprovalNeedsEnforcedMode.into());
    }
    if request.task.challenge().is_some_and(|challenge| now() >= challenge.expires_at) {
        return Err(Refusal::ApprovalExpired.into());
    }
    match &arguments.render {
        Some(digest) if *digest != request.render_digest => Err(Refusal::ApprovalRenderMismatch.into()),
        None if arguments.yes && mode == Mode::Enforced => Err(Failure::RenderDigestRequired(task_arguments.into())),
        _ => Ok(()),
    }
}

/// Describes the task as JSON, with the command that approves exactly what is described.
fn print_undecided(request: &ApprovalRequest, task_arguments: &str) -> CommandResult {
    let ApprovalRequest { task, plan, render_digest } = request;
    print_json(&Output::Undecided {
        task_id: task.id,
        render_digest,
        contract: &task.contract(&plan.request, Disclosure::WithoutPhrase),
        preview: ChangePreview::of_task(task, plan),
        executable: Executable::of_plan(plan).map(|executable| executable.path),
        next: format!("To approve exactly this, run `melra approve {task_arguments} --yes --render {render_digest}`."),
    })?;
    Ok(exit_code::NEEDS_APPROVAL)
}

async fn deny(settings: &Settings, id: TaskId, arguments: Approve) -> CommandResult {
    let reason = arguments.reason.unwrap_or(DenialReason::Other);
    let note = arguments.note;
    let operator = operator()?;
    let task = with_kernel(settings, async |kernel| Ok(kernel.deny(id, reason, note, operator).await?)).await?;
    print_json(&Output::Denied { task: &task.view(Disclosure::WithoutPhrase) })?;
    Ok(exit_code::success_if(task.status() == Status::Cancelled))
}
