//! Reads the ids in the API's paths and the numbers in its queries.

use melra_core::{
    id::{RunId, TaskId},
    refusal::Refusal,
};
use melra_workflows::WorkflowError;

use crate::web::request::FormFields;

const DEFAULT_PAGE_SIZE: usize = 50;
pub(super) const MAX_PAGE_SIZE: usize = 500;

/// A text that is not an id counts as a task that does not exist.
pub(in crate::web) fn parse_task_id(text: &str) -> Result<TaskId, Refusal> {
    text.parse().map_err(|_| Refusal::TaskNotFound)
}

/// A text that is not an id counts as a run that does not exist.
pub(super) fn parse_run_id(text: &str) -> Result<RunId, WorkflowError> {
    text.parse().map_err(|_| WorkflowError::NotFound)
}

/// Returns how many items a listing may have, from the query's `limit`.
pub(super) fn page_size(query: FormFields) -> usize {
    read_number(query, "limit").map_or(DEFAULT_PAGE_SIZE, |limit| (limit as usize).clamp(1, MAX_PAGE_SIZE))
}

/// Returns the sequence number of the last event that the client already has, from the query's `after`.
pub(super) fn after_sequence(query: FormFields) -> u64 {
    read_number(query, "after").map_or(0, |after| after as u64)
}

/// Reads a float, because casting one saturates, so that no number is too large or too small to be clamped.
fn read_number(query: FormFields, name: &str) -> Option<f64> {
    query.get(name)?.parse().ok().filter(|number: &f64| !number.is_nan())
}
