//! Finds a task or a workflow run from the first characters of its id, as a person types them.

use melra_actors::Ledger;
use melra_core::{
    id::{RunId, TaskId},
    refusal::Refusal,
    task::{Ending, Phase, Status},
    time::Timestamp,
};
use melra_workflows::WorkflowError;

use crate::failure::Failure;

/// A command that changes something needs this much of an id, so that a typing mistake names nothing else.
const MIN_PREFIX_CHARS_TO_CHANGE: usize = 8;
const FULL_ID_CHARS: usize = 36;
/// Two matches are enough to tell that a prefix is ambiguous.
const MAX_MATCHES: usize = 2;

pub(crate) fn task_not_found(prefix: &str) -> Failure {
    Failure::NoSuchTask { prefix: prefix.into(), other_status: None }
}

pub(crate) async fn find_task(ledger: &Ledger, prefix: &str) -> Result<TaskId, Failure> {
    let normalised = normalise_prefix(prefix).ok_or_else(|| task_not_found(prefix))?;
    let matches = ledger.ids_starting(&normalised, MAX_MATCHES).await?;
    single_match(prefix, matches)?.ok_or_else(|| task_not_found(prefix))
}

/// Finds a task as [`find_task`] does, but refuses a short prefix.
pub(crate) async fn find_task_to_change(ledger: &Ledger, prefix: &str) -> Result<TaskId, Failure> {
    require_long_prefix(prefix)?;
    find_task(ledger, prefix).await
}

pub(crate) async fn find_run(ledger: &Ledger, prefix: &str) -> Result<RunId, Failure> {
    let normalised = normalise_prefix(prefix).ok_or(WorkflowError::NotFound)?;
    let matches = ledger.runs_starting(&normalised, MAX_MATCHES).await?;
    single_match(prefix, matches)?.ok_or(WorkflowError::NotFound.into())
}

/// Finds a run as [`find_run`] does, but refuses a short prefix.
pub(crate) async fn find_run_to_change(ledger: &Ledger, prefix: &str) -> Result<RunId, Failure> {
    require_long_prefix(prefix)?;
    find_run(ledger, prefix).await
}

/// Finds a task among those that await approval. If the prefix names another task, the error says what became of it.
pub(crate) async fn find_task_awaiting_approval(ledger: &Ledger, prefix: &str) -> Result<TaskId, Failure> {
    let normalised = normalise_prefix(prefix).ok_or_else(|| task_not_found(prefix))?;
    let waiting = ledger.changed_since(Status::AwaitingApproval, Timestamp(0)).await?;
    let waiting_ids = waiting.iter().map(|listed| listed.id);
    let matches = waiting_ids.filter(|id| id.to_string().starts_with(&normalised)).collect();
    if let Some(id) = single_match(prefix, matches)? {
        return Ok(id);
    }

    let Ok(other_id) = find_task(ledger, prefix).await else { return Err(task_not_found(prefix)) };
    let other_task = ledger.task(other_id).await?;
    Err(match other_task.phase {
        // The task ended because nobody approved it in time.
        Phase::Ended { ending: Ending::Lapsed, .. } => Refusal::ApprovalExpired.into(),
        _ => Failure::NoSuchTask { prefix: prefix.into(), other_status: Some(other_task.status()) },
    })
}

pub(crate) fn could_be_id_prefix(text: &str) -> bool {
    (1..=FULL_ID_CHARS).contains(&text.len()) && text.chars().all(|digit| digit.is_ascii_hexdigit() || digit == '-')
}

/// Returns the prefix in lower case, or `None` if no id could start with it.
fn normalise_prefix(prefix: &str) -> Option<String> {
    if could_be_id_prefix(prefix) { Some(prefix.to_ascii_lowercase()) } else { None }
}

fn require_long_prefix(prefix: &str) -> Result<(), Failure> {
    if prefix.chars().count() < MIN_PREFIX_CHARS_TO_CHANGE {
        return Err(Failure::IdTooShort);
    }
    Ok(())
}

/// Returns the only match, or `None` if there is none. Several matches are an error.
fn single_match<Id>(prefix: &str, mut matches: Vec<Id>) -> Result<Option<Id>, Failure> {
    if matches.len() > 1 {
        return Err(Failure::AmbiguousId(prefix.into()));
    }
    Ok(matches.pop())
}
