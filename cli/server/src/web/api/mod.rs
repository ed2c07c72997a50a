//! The read-only JSON API under `/api/`, from which the dashboard and the console show tasks and workflow runs.

pub(super) mod query;
mod runs;
mod stream;
pub(super) mod tasks;

use http::StatusCode;
use tokio_util::sync::CancellationToken;

use super::{
    kernel_source::KernelSource,
    request::HttpRequest,
    response::{HttpResult, Rejection, full_response},
};
use query::{after_sequence, page_size, parse_run_id, parse_task_id};

/// The routes under `/api/`. The listener that owns them authenticates each request first.
pub(super) struct ReadApi {
    source: KernelSource,
    /// Cancelling this token ends the event streams.
    closing: CancellationToken,
    run_summaries: runs::RunSummaryCache,
}

impl ReadApi {
    pub(super) fn new(source: KernelSource, closing: CancellationToken) -> Self {
        Self { source, closing, run_summaries: runs::RunSummaryCache::default() }
    }

    pub(super) async fn handle(&self, request: &HttpRequest) -> HttpResult {
        let no_route = || Rejection::NoRoute(request.path().into());
        let segments: Vec<_> = request.path().strip_prefix("/api/").ok_or_else(no_route)?.split('/').collect();
        request.require_method("GET")?;

        let lease = self.source.lease().await?;
        let kernel = lease.kernel();
        let ledger = kernel.ledger();
        let query = request.query();
        match segments[..] {
            ["capabilities"] => {
                Ok(full_response(StatusCode::OK, "application/json", lease.handler.capabilities_json().await?))
            }
            ["tasks"] => tasks::list(kernel, query).await,
            ["tasks", id] => tasks::get(kernel, parse_task_id(id)?).await,
            ["tasks", id, "receipts"] => tasks::receipts(ledger, parse_task_id(id)?).await,
            ["tasks", id, "approval-state"] => tasks::approval_state(kernel, parse_task_id(id)?).await,
            ["tasks", id, "preview"] => tasks::preview(ledger, parse_task_id(id)?).await,
            ["workflows"] => self.run_summaries.list(ledger, page_size(query)).await,
            ["workflows", id] => runs::get(ledger, parse_run_id(id)?).await,
            ["workflows", id, "graph"] => runs::graph(ledger, parse_run_id(id)?).await,
            ["workflows", id, "events"] => runs::events(ledger, parse_run_id(id)?, after_sequence(query)).await,
            ["workflows", id, "stream"] => {
                let run = parse_run_id(id)?;
                // This fails for a run that does not exist, while an error response can still be sent.
                ledger.last_sequence(run).await?;
                let last_event_id = request.header("last-event-id").and_then(|id| id.parse().ok());
                let after = last_event_id.unwrap_or(after_sequence(query));
                Ok(stream::open(self.source.clone(), run, after, self.closing.clone()))
            }
            _ => Err(no_route()),
        }
    }
}
