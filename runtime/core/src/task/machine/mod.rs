//! The task state machine: `step(task, event) → (task, records, commands)`.
//!
//! The caller commits the records, and carries out the commands only once that commit is on disk. A crash at any
//! point is answered by [`Event::Restarted`], through this same function.
//!
//! The `match` in [`step`] is the whole table of phases and events. The other files hold the moves that it calls.
//!
//! A claim is the record that one process, the task's owner, has won the right to dispatch the task.

mod app_calls;
mod approval;
mod builder;
mod claim;
mod input;
mod judging;
mod outcome;
mod output;
mod recovery;

pub(super) use builder::TransitionBuilder;
pub(super) use claim::ending_of_obstacle;
pub use input::{AppStart, Event, PreClaimObservation, SharedRecords, StopReason, TransitionContext};
pub use output::{Command, Record, Transition};

use self::claim::Consent;
use super::{Ending, Phase, Task, TaskError};
use crate::{
    adapter::Fault,
    policy::{Mode, Policy},
    refusal::Refusal,
    time::Timestamp,
};

pub use crate::compat::task_machine::*;

/// What `execute` goes on to do with a task.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ExecuteRoute {
    /// Ask policy again and, if it agrees, claim and dispatch the task.
    Claim,
    /// Try to learn the outcome of a task that requires recovery.
    Reconcile,
    /// Only report that policy denied the task.
    ReportBlocked,
}

/// Says what `execute` should do with a task, after making the checks that need no adapter.
pub fn route_execute(task: &Task, policy: &Policy, now: Timestamp) -> Result<ExecuteRoute, Refusal> {
    let route = match task.phase {
        Phase::Planned | Phase::Held { .. } => ExecuteRoute::Claim,
        Phase::Parked { .. } => ExecuteRoute::Reconcile,
        Phase::Blocked => return Ok(ExecuteRoute::ReportBlocked),
        Phase::Ended { ending: Ending::Lapsed, .. } => return Err(Refusal::ApprovalExpired),
        Phase::Running(_) | Phase::Verifying(_) | Phase::Judging { .. } | Phase::Ended { .. } => {
            return Err(Refusal::NotExecutable(task.status()));
        }
    };

    if route == ExecuteRoute::Claim
        && let Some(call) = task.app_call()
    {
        return Err(Refusal::RunByApp(call.app));
    }
    check_may_run(task, policy, now)?;
    Ok(route)
}

/// Refuses a task that is another workspace's, that needs more guardrails than `policy` has, or that is overdue.
fn check_may_run(task: &Task, policy: &Policy, now: Timestamp) -> Result<(), Refusal> {
    if !task.may_run_under(policy) {
        return Err(task.workspace_mismatch());
    }
    // `unhinged` turns on unsafe-local mode, in which nothing is asked and nothing is confined.
    if task.mode == Mode::Enforced && policy.rules.unhinged {
        return Err(Refusal::EnforcedRefusesUnsafe);
    }
    if task.is_overdue(now) {
        return Err(Refusal::ApprovalExpired);
    }
    Ok(())
}

/// Decides the transition that `event` causes in `task`. A refusal leaves the task as it was.
pub fn step(task: &Task, event: Event, context: TransitionContext<'_>) -> Result<Transition, Refusal> {
    use Phase::*;

    let now = context.now;
    let this_process = context.this_process;
    let process_policy = context.policy;
    let process_mode = process_policy.rules.mode;
    // A task that was planned in enforced mode stays enforced, whichever process moves it.
    let task_policy = process_policy.for_mode(task.mode);
    let mut builder = TransitionBuilder::new(task.clone(), TransitionContext { policy: &task_policy, ..context });

    match (&task.phase, event) {
        (_, Event::ExecuteAsked { answer, observation }) => match route_execute(task, process_policy, now)? {
            ExecuteRoute::Claim => builder.execute(Consent::Answer(answer.as_ref()), observation)?,
            ExecuteRoute::Reconcile => builder.reconcile_for_caller(),
            ExecuteRoute::ReportBlocked => {}
        },

        // The task has not started. `Held` is the phase in which it awaits approval.
        (Held { .. }, Event::Ticked) if task.is_overdue(now) => {
            builder.withdraw(Ending::Lapsed, TaskError::ApprovalExpired);
        }
        (Held { challenge, .. }, Event::Approved { render_digest, approver }) => {
            builder.approve(challenge, &render_digest, approver, process_mode)?;
        }
        (Ended { ending: Ending::Lapsed, .. }, Event::Approved { .. }) => return Err(Refusal::ApprovalExpired),
        (_, Event::Approved { .. }) => return Err(Refusal::NotAwaitingApproval(task.status())),
        (Held { .. }, Event::Denied { reason, note, approver }) => {
            builder.deny(reason, note.as_deref(), approver, process_mode);
        }
        (Planned | Held { .. }, Event::CancelAsked) => builder.withdraw(Ending::Cancelled, Fault::Stopped),
        (Held { .. }, Event::Obstructed) => {
            if let Some(error) = task.obstacle() {
                builder.withdraw(Ending::Failed, error);
            }
        }

        // An agent app carries the task out itself.
        (Planned | Held { .. }, Event::AppAsked(start)) if task.app_call().is_some() => {
            check_may_run(task, process_policy, now)?;
            builder.hand_to_app(*start)?;
        }
        (_, Event::AppAsked(_)) => return Err(Refusal::NotExecutable(task.status())),
        (Running(claim) | Parked { claim, .. }, Event::AppReported { report, changes }) if task.awaits_app_report() => {
            builder.handle_app_report(claim, &report, changes.as_deref());
        }
        (Planned, Event::AppReported { report, .. }) if task.app_call().is_some() && !task.is_change() => {
            builder.handle_app_read(&report);
        }
        (Running(claim), Event::AppMovedOn { changes }) if task.is_with_app() => {
            builder.close_unreported_call(claim, changes.as_deref());
        }
        (Running(_), Event::CancelAsked) if let Some(call) = task.app_call() => {
            return Err(Refusal::RunByApp(call.app));
        }

        // The operation is running.
        (Running(claim), Event::CancelAsked) if claim.owner != this_process => {
            builder.records.push(Record::CancelRequest)
        }
        (Running(_), Event::CancelAsked) => builder.commands.push(Command::Stop(StopReason::Cancelled)),
        // Hanging up would not call back a request that was sent, but only lose its answer.
        (Running(_), Event::SessionLost) if task.is_change() && task.is_remote_request() => {}
        (Running(_), Event::Interrupted | Event::SessionLost) => {
            builder.commands.push(Command::Stop(StopReason::Interrupted))
        }
        (Running(_), Event::BudgetExpired) => builder.commands.push(Command::Stop(StopReason::OutOfTime)),
        // This is for reads only. A change that was stored as verifying without its result could never be verified
        // after a crash.
        (Running(_) | Verifying(_), Event::ReadRanLong) if !task.is_change() => builder.save_task(),
        (Running(claim), Event::ClaimWithdrawn { before }) => builder.withdraw_claim(claim, *before),

        // The operation is over.
        (Running(_), Event::Confined(confinement)) => builder.note_confinement(confinement),
        (Running(_), Event::ChangesRecorded(changes)) => builder.note_changes(&changes),
        (Running(claim), Event::Returned { outcome, stopped }) => builder.handle_return(claim, outcome, stopped),
        (Verifying(claim), Event::Verified { output, proof }) => builder.handle_proof(claim, output, proof),
        (Judging { .. }, Event::Ticked) if task.is_overdue(now) => builder.expire_questions(),
        (_, Event::Judged(opinion)) => builder.judge(opinion, process_mode)?,

        // Another process took this one for dead, but this one has the result after all.
        (Parked { claim, .. }, Event::Returned { outcome, stopped }) if task.accepts_late_result_from(this_process) => {
            builder.handle_return(claim, outcome, stopped);
        }
        (Parked { claim, .. }, Event::Verified { output, proof }) if task.accepts_late_result_from(this_process) => {
            builder.handle_proof(claim, output, proof);
        }

        // The task's actor or process crashed.
        (Running(claim) | Verifying(claim), Event::Restarted) if !task.is_change() => {
            builder.reset_interrupted_read(claim);
        }
        (Running(claim), Event::Restarted) => builder.recover_interrupted_change(claim),
        (Verifying(claim), Event::Restarted) if task.may_be_checked_under(claim, process_policy) => {
            builder.resume_verification(claim);
        }

        // The outcome is unknown. `Parked` is the phase in which the task requires recovery.
        (Parked { .. }, Event::ReconcileAsked { by_caller: true }) => builder.reconcile_for_caller(),
        (Parked { ask_again: true, .. }, Event::ReconcileAsked { by_caller: false }) => builder.reconcile_unasked(),
        (Parked { claim, since, .. }, Event::ReconciliationObserved(observation)) => {
            builder.handle_observation(claim, *since, observation);
        }
        (Parked { claim, .. }, Event::Resolved(resolution)) => builder.resolve(claim, resolution),
        (_, Event::Resolved(_)) => return Err(Refusal::NotResolvable(task.status())),

        // The event is late, repeated or does not apply in this phase, so it changes nothing.
        (
            _,
            Event::ReconcileAsked { .. }
            | Event::CancelAsked
            | Event::Obstructed
            | Event::Denied { .. }
            | Event::Ticked
            | Event::ReadRanLong
            | Event::BudgetExpired
            | Event::Interrupted
            | Event::SessionLost
            | Event::Confined(_)
            | Event::ChangesRecorded(_)
            | Event::Returned { .. }
            | Event::Verified { .. }
            | Event::ReconciliationObserved(_)
            | Event::ClaimWithdrawn { .. }
            | Event::AppReported { .. }
            | Event::AppMovedOn { .. }
            | Event::Restarted,
        ) => {}
    }
    Ok(builder.finish())
}
