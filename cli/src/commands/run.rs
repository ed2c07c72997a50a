//! `melra run` and `melra execute`

use melra_actors::{Kernel, Report};
use melra_core::{
    id::TaskId,
    policy::Mode,
    refusal::Refusal,
    request::Request,
    task::{
        Phase, Status, Task,
        approval::{Answer, DenialReason},
    },
};
use serde_json::json;

use crate::{
    args::{Execute, RequestSource, Undo},
    failure::{Failure, Outcome},
    ids,
    session::with_kernel,
    settings::{Settings, mode_flag, operator},
    signals,
    terminal::{
        print_json,
        prompt::{self, Question},
        report::short_id,
    },
};

/// How far a command gets without a person.
enum Reached {
    Outcome(Box<Report>),
    Question(Box<Question>),
}

pub(super) async fn run(settings: &Settings, source: &RequestSource) -> Outcome {
    let submission = source.read()?;
    let reached = with_kernel(settings, async |kernel| {
        kernel.start_recovery();
        let task = kernel.plan_submission(submission).await?.task;
        // An idempotency key may bring back a task that is under way or over.
        if task.owner().is_none() && !task.status().is_final() {
            match proceed(kernel, task.clone(), None).await {
                Err(Failure::Refused(Refusal::NotExecutable(_))) => {}
                reached => return reached,
            }
        }
        Ok(Reached::Outcome(Box::new(kernel.ledger().report(kernel.status(task.id).await?).await?)))
    });
    finish(settings, reached.await?).await
}

pub(super) async fn undo(settings: &Settings, Undo { task_id, yes }: Undo) -> Outcome {
    let reached = with_kernel(settings, async |kernel| {
        let undone = kernel.status(ids::task_to_change(kernel.ledger(), &task_id).await?).await?;
        if !undone.belongs_to(kernel.policy()) {
            return Err(undone.belongs_elsewhere().into());
        }
        let operation = json!({"kind": "file", "action": "undo", "taskId": undone.id});
        let request = Request::read(json!({"goal": format!("Undo task {}", undone.id), "operation": operation}))?;
        let mut task = kernel.plan(request).await?.task;
        if yes && task.challenge().is_some() && task.obstacle().is_none() {
            task = Question::about(kernel.ledger(), task).await?.approve(kernel, None).await?;
        }
        proceed(kernel, task, None).await
    });
    finish(settings, reached.await?).await
}

pub(super) async fn execute(settings: &Settings, arguments: Execute) -> Outcome {
    let reached = with_kernel(settings, async |kernel| {
        let task = kernel.status(ids::task_to_change(kernel.ledger(), &arguments.task_id).await?).await?;
        let reached = proceed(kernel, task, arguments.phrase).await;
        // Only now, or recovery might settle this very task first and leave nothing to execute.
        kernel.start_recovery();
        reached
    });
    finish(settings, reached.await?).await
}

async fn proceed(kernel: &Kernel, task: Task, phrase: Option<String>) -> Result<Reached, Failure> {
    let answer =
        task.challenge().zip(phrase).map(|(challenge, phrase)| Answer { approval_id: challenge.approval_id, phrase });
    let mode = kernel.policy().rules.mode;
    if let Some(denial) = &task.notes.denial {
        return Err(Failure::Denied(denial.clone()));
    }
    if answer.is_none()
        && task.needs_approval(mode)
        && let Some(failed) = kernel.fail_if_obstructed(&task).await?
    {
        return Ok(Reached::Outcome(Box::new(failed)));
    }
    let task = match (&answer, task.needs_approval(mode)) {
        (None, true) if task.may_run_under(kernel.policy()) => task,
        _ => match execute_until_signal(kernel, task.id, answer).await? {
            report if report.task.needs_approval(mode) => report.task,
            report => return Ok(Reached::Outcome(Box::new(report))),
        },
    };
    if prompt::is_possible() && mode >= task.mode {
        return Ok(Reached::Question(Box::new(Question::about(kernel.ledger(), task).await?)));
    }
    Ok(Reached::Outcome(Box::new(task.into())))
}

/// Ctrl-C cancels the task, and its outcome is still recorded and printed.
async fn execute_until_signal(kernel: &Kernel, id: TaskId, answer: Option<Answer>) -> Result<Report, Failure> {
    signals::interrupt_on_ending(kernel)?;
    Ok(kernel.execute(id, answer).await?)
}

async fn finish(settings: &Settings, reached: Reached) -> Outcome {
    let policy = settings.policy()?;
    let (report, declined) = match reached {
        Reached::Outcome(report) => (*report, false),
        Reached::Question(question) => {
            let id = question.task.id;
            let operator = operator()?;
            let consent = question.ask(&policy).await?;
            let declined = consent.is_none();
            let report = with_kernel(settings, async |kernel| {
                if declined {
                    return Ok(kernel.deny(id, DenialReason::Other, None, operator).await?.into());
                }
                question.approve(kernel, consent).await?;
                execute_until_signal(kernel, id, None).await
            });
            (report.await?, declined)
        }
    };
    print_json(&report.view(next(&report.task, policy.rules.mode).as_deref()))?;
    Ok(match report.task.status() {
        _ if declined => 1,
        Status::VerifiedSuccess => 0,
        Status::AwaitingApproval => 3,
        Status::PolicyBlocked => 4,
        Status::WaitingUser => 5,
        _ => 2,
    })
}

/// What an agent would be told, but with the commands that a person would type.
fn next(task: &Task, mode: Mode) -> Option<String> {
    let id = short_id(task.id);
    let flag = mode_flag(mode.max(task.mode));
    let resolve = format!("settle it with `melra resolve {id} --outcome <applied|not-applied>`");
    Some(match task.phase {
        Phase::Held { .. } if task.needs_approval(mode) => {
            format!("Run `melra approve {id}{flag}`, then `melra execute {id}{flag}`.")
        }
        Phase::Planned | Phase::Held { .. } => format!("Run `melra execute {id}{flag}`."),
        Phase::Running(_) | Phase::Verifying(_) => format!("It is in progress; look again with `melra inspect {id}`."),
        Phase::Judging { .. } => {
            let open = task.notes.judgements.iter().filter(|it| it.judged_by.is_none()).map(|it| it.judgement_id);
            let command = |question| {
                format!("melra judge {} --judgement {question}{flag} --verdict <yes|no|cannot_tell>", task.id)
            };
            open.map(command).collect::<Vec<_>>().join("\n")
        }
        Phase::Parked { ask_again: true, .. } => {
            format!(
                "The change may have happened, so do not repeat it; check again with `melra execute {id}`, or {resolve}."
            )
        }
        Phase::Parked { .. } => {
            format!("The change may have happened, so do not repeat it; see for yourself, then {resolve}.")
        }
        Phase::Blocked | Phase::Ended { .. } => task.next()?.into(),
    })
}
