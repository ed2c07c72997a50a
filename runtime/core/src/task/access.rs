//! Which caller may reach a task, and how much of it they may see.

use super::{
    Task,
    judgement::{Judge, Opinion},
    session::Session,
};
use crate::{
    adapter::{Fault, Survey},
    identity::{Identity, Principal},
    policy::{Outcome, Policy},
    refusal::Refusal,
    request::Plan,
    time::Timestamp,
};

/// An authenticated client reaches only the tasks that it planned. A local caller, who has no client, reaches all.
pub fn check_task_access(task: &Task, client: Option<&Principal>) -> Result<(), Refusal> {
    if client.is_none() || was_planned_by(task, client) { Ok(()) } else { Err(Refusal::AnotherClients) }
}

/// A command's exact output is only for the caller who ran it, and only in the task's own workspace.
pub fn check_command_output_access(task: &Task, client: Option<&Principal>, policy: &Policy) -> Result<(), Refusal> {
    if !was_planned_by(task, client) {
        return Err(Refusal::AnotherClients);
    }
    if !task.belongs_to(policy) {
        return Err(task.workspace_mismatch());
    }
    Ok(())
}

/// Whether an agent may undo `task` on account of the session that the task is in.
pub fn is_in_session(task: &Task, session: &Session) -> bool {
    session.is_operators() || task.session().is_some_and(|own| own.id() == session.id())
}

fn was_planned_by(task: &Task, client: Option<&Principal>) -> bool {
    task.notes.client == client.map(Principal::to_string)
}

/// Whether the caller who planned a file change may see its diff.
///
/// A diff quotes the file, so planning a change must not be a way to read a file that policy keeps from the caller.
pub fn may_see_diff(task: &Task, plan: &Plan, survey: &Result<Survey, Fault>, policy: &Policy, now: Timestamp) -> bool {
    if plan.preview.is_none() || task.decision.outcome == Outcome::Deny {
        return false;
    }
    // The adapter's survey resolved the paths. If it failed, there is no telling which files the diff quotes.
    survey.as_ref().is_ok_and(|survey| policy.may_read_files(&plan.request, &survey.targets, now))
}

/// Adds the authenticated client to the identity that a judge declared, so that no client can pose as another.
pub fn attribute_to_client(mut opinion: Opinion, client: Option<&Principal>) -> Result<Opinion, Refusal> {
    if let Some(client) = client
        && let Judge::Declared(identity) = &mut opinion.judge
    {
        *identity = Identity::with_client(Some(identity.clone()), client)?;
    }
    Ok(opinion)
}
