//! `melra run` and `melra execute` each take one task as far as it can go, and print its outcome.
//!
//! A command first does all that needs no person. If the task then awaits approval, the store is closed while the
//! person is asked, and opened again to execute or deny the task.

use melra_actors::{Kernel, Report, Submitted};
use melra_core::{
    id::TaskId,
    policy::{Mode, Policy},
    refusal::Refusal,
    task::{
        Phase, Status, Task,
        approval::{Answer, DenialReason},
    },
};

use super::{approval_request::ApprovalRequest, request_source::RequestSource};
use crate::{
    environment::operator,
    exit_code,
    failure::{CommandResult, Failure},
    ids,
    session::with_kernel,
    settings::{Settings, mode_flag},
    signals,
    terminal::{print_json, prompt, report::short_id},
};

// The arguments of `melra execute`.
#[derive(Debug, Clone, clap::Args)]
pub(crate) struct Execute {
    /// The task's id, or at least its first 8 characters
    task_id: String,
    /// The phrase of its approval, unless `melra approve` has approved it
    #[arg(long)]
    phrase: Option<String>,
}

/// How far a task got without a person.
enum Progress {
    /// There is nothing to ask, or nobody who could approve, so this report is the command's result.
    Done(Box<Report>),
    NeedsApproval(Box<ApprovalRequest>),
}

pub(crate) async fn run(settings: &Settings, source: &RequestSource) -> CommandResult {
    let submission = source.read()?;
    let progress = with_kernel(settings, async |kernel| {
        kernel.start_brief_recovery();
        let task = match kernel.submit(submission).await? {
            Submitted::Planned(planned) => planned.task,
            Submitted::Ready(ready) => {
                signals::interrupt_kernel_on_termination(kernel)?;
                let report = ready.execute().await?;
                // Policy is asked again at the claim, and may want an approval after all.
                if !report.task.needs_approval(kernel.policy().rules.mode) {
                    return Ok(Progress::Done(Box::new(report)));
                }
                report.task
            }
        };

        // An idempotency key may bring back a task that is under way or over. Such a task is only reported.
        if task.owner().is_none() && !task.status().is_final() {
            match execute_unless_approval_needed(kernel, task.clone(), None).await {
                // Another caller has started or ended the task meanwhile, so it is only reported too.
                Err(Failure::Refused(Refusal::NotExecutable(_))) => {}
                result => return result,
            }
        }
        let task = kernel.status(task.id).await?;
        Ok(Progress::Done(Box::new(kernel.ledger().report(task).await?)))
    });
    finish(settings, progress.await?).await
}

pub(crate) async fn execute(settings: &Settings, arguments: Execute) -> CommandResult {
    let progress = with_kernel(settings, async |kernel| {
        let id = ids::find_task_to_change(kernel.ledger(), &arguments.task_id).await?;
        let task = kernel.status(id).await?;
        let is_reconciliation = task.status() == Status::RecoveryRequired;
        let progress = execute_unless_approval_needed(kernel, task, arguments.phrase).await;
        // Recovery starts last, or it might settle this very task first and leave nothing to execute. After a
        // reconciliation it would only ask the same question again.
        if !is_reconciliation {
            kernel.start_brief_recovery();
        }
        progress
    });
    finish(settings, progress.await?).await
}

/// Executes `task`, with the approval `phrase` if one is given, and stops where a person must be asked.
async fn execute_unless_approval_needed(
    kernel: &Kernel,
    mut task: Task,
    phrase: Option<String>,
) -> Result<Progress, Failure> {
    if let Some(denial) = &task.notes.denial {
        return Err(Failure::Denied(denial.clone()));
    }
    let mode = kernel.policy().rules.mode;
    // The challenge is the id and the phrase with which a waiting task is approved.
    let answer = match (task.challenge(), phrase) {
        (Some(challenge), Some(phrase)) => Some(Answer { approval_id: challenge.approval_id, phrase }),
        _ => None,
    };
    let lacks_approval = answer.is_none() && task.needs_approval(mode);

    // Nobody is asked to approve a task that is already known to fail.
    if lacks_approval && let Some(report) = kernel.fail_if_obstructed(&task).await? {
        return Ok(Progress::Done(Box::new(report)));
    }

    // A task that may not run here is executed even without an approval, so that the kernel gives the proper refusal.
    if !lacks_approval || !task.may_run_under(kernel.policy()) {
        let report = execute_until_signal(kernel, task.id, answer).await?;
        if !report.task.needs_approval(mode) {
            return Ok(Progress::Done(Box::new(report)));
        }
        task = report.task;
    }

    // A task of enforced mode cannot be approved in developer mode, which is less strict.
    if prompt::is_interactive() && mode >= task.mode {
        let request = ApprovalRequest::load(kernel.ledger(), task).await?;
        return Ok(Progress::NeedsApproval(Box::new(request)));
    }
    Ok(Progress::Done(Box::new(task.into())))
}

/// Executes a task. Ctrl-C cancels the task, and its outcome is still recorded and returned.
pub(super) async fn execute_until_signal(
    kernel: &Kernel,
    id: TaskId,
    answer: Option<Answer>,
) -> Result<Report, Failure> {
    signals::interrupt_kernel_on_termination(kernel)?;
    Ok(kernel.execute(id, answer).await?)
}

/// Asks for the approval if one is needed, executes or denies the task accordingly, and prints the outcome.
async fn finish(settings: &Settings, progress: Progress) -> CommandResult {
    let policy = settings.policy()?;
    let request = match progress {
        Progress::Done(report) => return print_outcome(&report, &policy),
        Progress::NeedsApproval(request) => request,
    };

    let id = request.task.id;
    let operator = operator()?;
    let Some(consent) = request.ask(settings, &policy).await? else {
        let deny = async |kernel: &Kernel| Ok(kernel.deny(id, DenialReason::Other, None, operator).await?);
        let denied_task = with_kernel(settings, deny).await?;
        print_outcome(&denied_task.into(), &policy)?;
        return Ok(exit_code::FAILURE);
    };

    let report = with_kernel(settings, async |kernel| {
        request.approve(kernel, consent).await?;
        execute_until_signal(kernel, id, None).await
    });
    print_outcome(&report.await?, &policy)
}

/// Prints `report`, and returns the exit code for the status of its task.
pub(super) fn print_outcome(report: &Report, policy: &Policy) -> CommandResult {
    let advice = advice_for(&report.task, policy.rules.mode);
    print_json(&report.view(advice.as_deref()))?;
    Ok(exit_code_of(&report.task))
}

pub(super) fn exit_code_of(task: &Task) -> u8 {
    match task.status() {
        Status::VerifiedSuccess => exit_code::SUCCESS,
        Status::AwaitingApproval => exit_code::NEEDS_APPROVAL,
        Status::PolicyBlocked => exit_code::BLOCKED_BY_POLICY,
        Status::WaitingUser => exit_code::NEEDS_JUDGE,
        _ => exit_code::NOT_VERIFIED,
    }
}

/// Returns what to do next about `task`. It is what an agent would be told, but with the commands that a person types.
fn advice_for(task: &Task, mode: Mode) -> Option<String> {
    let id = short_id(task.id);
    let flag = mode_flag(mode.max(task.mode));
    let resolve = format!("settle it with `melra resolve {id} --outcome <applied|not-applied>`");
    Some(match task.phase {
        // A held task awaits approval, or has it and is yet to be executed.
        Phase::Held { .. } if task.needs_approval(mode) => {
            format!("Run `melra approve {id}{flag}`, then `melra execute {id}{flag}`.")
        }
        Phase::Planned | Phase::Held { .. } => format!("Run `melra execute {id}{flag}`."),
        Phase::Running(_) | Phase::Verifying(_) => format!("It is in progress; look again with `melra inspect {id}`."),
        Phase::Judging { .. } => judge_commands(task, flag),
        // The task requires recovery: nobody knows whether its change happened.
        Phase::Parked { ask_again: true, .. } => {
            format!(
                "The change may have happened, so do not repeat it; check again with `melra execute {id}`, or {resolve}."
            )
        }
        Phase::Parked { .. } => {
            format!("The change may have happened, so do not repeat it; see for yourself, then {resolve}.")
        }
        Phase::Blocked | Phase::Ended { .. } => task.advice()?.into(),
    })
}

/// Returns a `melra judge` command for each unanswered question of `task`, one a line.
fn judge_commands(task: &Task, mode_flag: &str) -> String {
    let mut commands = Vec::new();
    for judgement in task.notes.judgements.iter().filter(|judgement| judgement.judged_by.is_none()) {
        commands.push(format!(
            "melra judge {} --judgement {}{mode_flag} --verdict <yes|no|cannot_tell>",
            task.id, judgement.judgement_id
        ));
    }
    commands.join("\n")
}
