//! Finding a task or a run from the start of its id.

use melra_actors::Ledger;
use melra_core::{
    id::{RunId, TaskId},
    refusal::Refusal,
    task::{Ending, Phase, Status},
    time::Timestamp,
};

use melra_workflows::WorkflowError;

use crate::failure::Failure;

const SHORTEST_TO_CHANGE: usize = 8;

pub(crate) fn not_found(prefix: &str) -> Failure {
    Failure::NoSuchTask { prefix: prefix.into(), other_status: None }
}

pub(crate) async fn task(ledger: &Ledger, prefix: &str) -> Result<TaskId, Failure> {
    let start = start_of_id(prefix)?;
    only(prefix, ledger.ids_starting(&start, 2).await?)?.ok_or_else(|| not_found(prefix))
}

pub(crate) async fn task_to_change(ledger: &Ledger, prefix: &str) -> Result<TaskId, Failure> {
    task(ledger, long_enough(prefix)?).await
}

pub(crate) async fn run(ledger: &Ledger, prefix: &str) -> Result<RunId, Failure> {
    let start = start_of_id(prefix).map_err(|_| WorkflowError::NotFound)?;
    only(prefix, ledger.runs_starting(&start, 2).await?)?.ok_or(WorkflowError::NotFound.into())
}

pub(crate) async fn run_to_change(ledger: &Ledger, prefix: &str) -> Result<RunId, Failure> {
    run(ledger, long_enough(prefix)?).await
}

/// A slip of the hand should not be able to name something else.
fn long_enough(prefix: &str) -> Result<&str, Failure> {
    if prefix.chars().count() < SHORTEST_TO_CHANGE { Err(Failure::IdTooShort) } else { Ok(prefix) }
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
    only(prefix, found)?.ok_or_else(|| not_found(prefix))
}

pub(crate) fn could_start_an_id(prefix: &str) -> bool {
    (1..=36).contains(&prefix.len()) && prefix.chars().all(|digit| digit.is_ascii_hexdigit() || digit == '-')
}

fn start_of_id(prefix: &str) -> Result<String, Failure> {
    could_start_an_id(prefix).then(|| prefix.to_ascii_lowercase()).ok_or_else(|| not_found(prefix))
}

fn only<Id>(prefix: &str, mut found: Vec<Id>) -> Result<Option<Id>, Failure> {
    if found.len() > 1 { Err(Failure::AmbiguousId(prefix.into())) } else { Ok(found.pop()) }
}
