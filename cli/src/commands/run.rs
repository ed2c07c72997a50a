//! `melra run` and `melra execute`

use melra_actors::{Kernel, Report};
use melra_core::{
    id::TaskId,
    refusal::Refusal,
    request::Request,
    task::{
        Phase, Status, Task,
        approval::{Answer, DenialReason},
    },
};

use crate::{
    args::{Execute, RequestSource},
    failure::{Failure, Outcome},
    ids,
    session::with_kernel,
    settings::{Settings, operator},
    signals,
    terminal::{print_json, prompt, report::short_id},
};

/// How far a command gets without a person.
enum Reached {
    Outcome(Box<Report>),
    Question { task: Box<Task>, request: Box<Request>, render_digest: String },
}

pub(super) async fn run(settings: &Settings, source: &RequestSource) -> Outcome {
    let request = source.read()?;
    let reached = with_kernel(settings, async |kernel| {
        kernel.start_recovery();
        let task = kernel.plan(request).await?.task;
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
    let task = match (&answer, needs_person(&task)) {
        (None, true) if task.belongs_to(kernel.policy()) => task,
        _ => match execute_until_signal(kernel, task.id, answer).await? {
            report if needs_person(&report.task) => report.task,
            report => return Ok(Reached::Outcome(Box::new(report))),
        },
    };
    match kernel.ledger().render_digest(&task).filter(|_| prompt::is_possible()) {
        Some(render_digest) => Ok(Reached::Question {
            request: kernel.ledger().plan(task.id).await?.request.into(),
            task: Box::new(task),
            render_digest,
        }),
        None => Ok(Reached::Outcome(Box::new(task.into()))),
    }
}

fn needs_person(task: &Task) -> bool {
    task.challenge().is_some() && task.notes.approved_by.is_none()
}

/// Ctrl-C cancels the task, and its outcome is still recorded and printed.
async fn execute_until_signal(kernel: &Kernel, id: TaskId, answer: Option<Answer>) -> Result<Report, Failure> {
    signals::interrupt_on_ending(kernel)?;
    Ok(kernel.execute(id, answer).await?)
}

async fn finish(settings: &Settings, reached: Reached) -> Outcome {
    let (report, declined) = match reached {
        Reached::Outcome(report) => (*report, false),
        Reached::Question { task, request, render_digest } => {
            let operator = operator()?;
            let approved = prompt::approves(&task, &request, &render_digest).await?;
            let report = with_kernel(settings, async |kernel| {
                if !approved {
                    return Ok(kernel.deny(task.id, DenialReason::Other, None, operator).await?.into());
                }
                kernel.approve(task.id, render_digest, operator).await?;
                execute_until_signal(kernel, task.id, None).await
            });
            (report.await?, !approved)
        }
    };
    print_json(&report.view(next(&report.task).as_deref()))?;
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
fn next(task: &Task) -> Option<String> {
    let id = short_id(task.id);
    let resolve = format!("settle it with `melra resolve {id} --outcome <applied|not-applied>`");
    Some(match task.phase {
        Phase::Held { .. } if needs_person(task) => format!("Run `melra approve {id}`, then `melra execute {id}`."),
        Phase::Planned | Phase::Held { .. } => format!("Run `melra execute {id}`."),
        Phase::Running(_) | Phase::Verifying(_) => format!("It is in progress; look again with `melra inspect {id}`."),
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
