//! The decisions that come before a task's claim: what a call to `execute` does next, and whether a task is obstructed.
//!
//! A claim is the record that one process, the task's owner, has won the right to dispatch the task. A survey is an
//! adapter's inspection of an operation's targets, which changes nothing.

use super::{
    Task,
    machine::{ExecuteRoute, route_execute},
};
use crate::{
    adapter::{Fault, Survey},
    policy::{
        Policy,
        circuit::{Circuit, CircuitState},
    },
    refusal::Refusal,
    time::Timestamp,
};

/// What a call to `execute` does next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ExecuteAction {
    /// Survey the world, and have the task claimed.
    Claim,
    /// Read the task again and start over, because the version that was read is out of date.
    StartOver,
    /// Wait for the outcome, because this process has just taken over the task's verification.
    AwaitOutcome,
    /// Check whether the effect of a task that requires recovery happened.
    Reconcile,
    /// Return the task as it is, because policy has denied it.
    ReportBlocked,
}

/// Whether the stored task may have a dead owner or be overdue, so that its driver must refresh it first.
pub fn needs_refresh(task: &Task, now: Timestamp) -> bool {
    task.owner().is_some() || task.is_overdue(now)
}

/// Decides what `execute` does next. `refreshed` is the task as its driver left it, if [`needs_refresh`] held.
pub fn next_execute_action(
    stored: &Task,
    refreshed: Option<&Task>,
    policy: &Policy,
    now: Timestamp,
) -> Result<ExecuteAction, Refusal> {
    let task = refreshed.unwrap_or(stored);
    // A new owner means that the refresh adopted the task from a dead one.
    if task.owner().is_some() && task.owner() != stored.owner() {
        return Ok(ExecuteAction::AwaitOutcome);
    }

    Ok(match route_execute(task, policy, now)? {
        ExecuteRoute::ReportBlocked => ExecuteAction::ReportBlocked,
        ExecuteRoute::Reconcile => ExecuteAction::Reconcile,
        ExecuteRoute::Claim if refreshed.is_some() => ExecuteAction::StartOver,
        ExecuteRoute::Claim => ExecuteAction::Claim,
    })
}

/// Whether the task is a change that policy allowed without asking anyone.
///
/// Such a change must be checked again at its claim, because an identical one may have come to require recovery.
pub fn is_change_allowed_unasked(task: &Task) -> bool {
    task.is_change() && task.challenge().is_none()
}

/// Whether the task awaits approval although it could not have run when it was planned, and is this process's to run.
pub fn was_obstructed(task: &Task, policy: &Policy) -> bool {
    task.obstacle().is_some() && task.challenge().is_some() && task.may_run_under(policy)
}

/// Whether a survey found a reason why its operation cannot run now.
pub fn found_obstacle(survey: &Result<Survey, Fault>) -> bool {
    match survey {
        Ok(survey) => survey.obstacle.is_some(),
        Err(_) => true,
    }
}

/// Whether the circuit breaker would fail the task now. A workflow step that rolls another back always gets through,
/// and one with a `retry` waits.
pub fn is_circuit_open(task: &Task, circuit: Option<Circuit>, policy: &Policy, now: Timestamp) -> bool {
    let is_compensation = task.step.is_some_and(|step| step.compensates);
    !is_compensation && !task.has_retry() && policy.rules.circuit_breaker().state(circuit, now) == CircuitState::Open
}
