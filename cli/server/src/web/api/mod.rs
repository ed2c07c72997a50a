//! The read API.

mod runs;
mod stream;
pub(super) mod tasks;

use http::StatusCode;
use melra_core::{
    id::{RunId, TaskId},
    refusal::Refusal,
};
use melra_workflows::WorkflowError;
use tokio_util::sync::CancellationToken;

use super::{
    call::{Call, Fields},
    loan::Source,
    reply::{Answer, Rejection, whole},
};

const USUAL_LIMIT: usize = 50;
const GREATEST_LIMIT: usize = 500;

pub(super) struct Api {
    source: Source,
    /// Ends the event streams.
    closing: CancellationToken,
    summaries: runs::Summaries,
}

impl Api {
    pub(super) fn new(source: Source, closing: CancellationToken) -> Self {
        Self { source, closing, summaries: runs::Summaries::default() }
    }

    pub(super) async fn answer(&self, call: &Call) -> Answer {
        let no_route = || Rejection::NoRoute(call.path().into());
        let route: Vec<_> = call.path().strip_prefix("/api/").ok_or_else(no_route)?.split('/').collect();
        call.allow("GET")?;
        let loan = self.source.loan().await?;
        let query = call.query();
        let kernel = loan.kernel();
        let ledger = loan.kernel().ledger();
        match route[..] {
            ["capabilities"] => Ok(whole(StatusCode::OK, "application/json", loan.handler.capabilities().await?)),
            ["tasks"] => tasks::list(kernel, query).await,
            ["tasks", id] => tasks::one(kernel, task_id(id)?).await,
            ["tasks", id, "receipts"] => tasks::receipts(ledger, task_id(id)?).await,
            ["tasks", id, "approval-state"] => tasks::approval_state(kernel, task_id(id)?).await,
            ["tasks", id, "preview"] => tasks::preview(ledger, task_id(id)?).await,
            ["workflows"] => self.summaries.list(ledger, limit(query)).await,
            ["workflows", id] => runs::one(ledger, run_id(id)?).await,
            ["workflows", id, "graph"] => runs::graph(ledger, run_id(id)?).await,
            ["workflows", id, "events"] => runs::events(ledger, run_id(id)?, after(query)).await,
            ["workflows", id, "stream"] => {
                let run = run_id(id)?;
                ledger.last_sequence(run).await?;
                let resumed = call.header("last-event-id").and_then(|id| id.parse().ok());
                Ok(stream::open(self.source.clone(), run, resumed.unwrap_or(after(query)), self.closing.clone()))
            }
            _ => Err(no_route()),
        }
    }
}

pub(super) fn task_id(text: &str) -> Result<TaskId, Refusal> {
    text.parse().map_err(|_| Refusal::TaskNotFound)
}

fn run_id(text: &str) -> Result<RunId, WorkflowError> {
    text.parse().map_err(|_| WorkflowError::NotFound)
}

fn limit(query: Fields) -> usize {
    number(query, "limit").map_or(USUAL_LIMIT, |limit| (limit as usize).clamp(1, GREATEST_LIMIT))
}

fn after(query: Fields) -> u64 {
    number(query, "after").map_or(0, |after| after as u64)
}

/// A float, because casting one saturates, so that no number is too large or too small to be clamped.
fn number(query: Fields, name: &str) -> Option<f64> {
    query.get(name)?.parse().ok().filter(|number: &f64| !number.is_nan())
}
