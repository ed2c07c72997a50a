//! Finding a task from the start of its id.

use melra_actors::Ledger;
use melra_core::{
    id::TaskId,
    refusal::Refusal,
    task::{Ending, Phase, Status},
    time::Timestamp,
};

use crate::failure::Failure;

const SHORTEST_TO_CHANGE: usize = 8;

pub(crate) fn not_found(prefix: &str) -> Failure {
    Failure::NoSuchTask { prefix: prefix.into(), other_status: None }
}

pub(crate) async fn task(ledger: &Ledger, prefix: &str) -> Result<TaskId, Failure> {
    let start = start_of_id(prefix)?;
    only(prefix, ledger.ids_starting(&start, 2).await?)
}

/// A slip of the hand should not be able to name another task.
pub(crate) async fn task_to_change(ledger: &Ledger, prefix: &str) -> Result<TaskId, Failure> {
    if prefix.chars().count() < SHORTEST_TO_CHANGE {
        return Err(Failure::IdTooShort);
    }
    task(ledger, prefix).await
}

pub(crate) async fn task_awaiting_approval(ledger: &Ledger, prefix: &str) -> Result<TaskId, Failure> {
    let start = start_of_id(prefix)?;
    let waiting = ledger.changed_since(Status::AwaitingApproval, Timestamp(0)).await?;
    let found: Vec<_> =
        waiting.iter().map(|listed| listed.id).filter(|id| id.to_string().starts_with(&start)).collect();
    if let ([], Ok(other)) = (found.as_slice(), task(ledger, prefix).await) {
        let other = ledger.task(other).await?;
        return Err(match other.phase {
            Phase::Ended { ending: Ending::Lapsed, .. } => Refusal::ApprovalExpired.into(),
            _ => Failure::NoSuchTask { prefix: prefix.into(), other_status: Some(other.status()) },
        });
    }
    only(prefix, found)
}

fn start_of_id(prefix: &str) -> Result<String, Failure> {
    let could_be =
        (1..=36).contains(&prefix.len()) && prefix.chars().all(|digit| digit.is_ascii_hexdigit() || digit == '-');
    could_be.then(|| prefix.to_ascii_lowercase()).ok_or_else(|| not_found(prefix))
}

fn only(prefix: &str, found: Vec<TaskId>) -> Result<TaskId, Failure> {
    match found.as_slice() {
        [id] => Ok(*id),
        [] => Err(not_found(prefix)),
        _ => Err(Failure::AmbiguousId(prefix.into())),
    }
}
