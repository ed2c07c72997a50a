//! The list of results of a for_each, a parallel node or a loop. It is built from the node's tasks, one entry at a time.

use std::collections::HashMap;

use futures::future::try_join_all;
use melra_core::task::{Status, Task};
use serde::Serialize;
use serde_json::Value;

use super::{
    fan_out::was_withdrawn, lanes::MAX_CONCURRENT_READS, node_runner::NodeWalk, outcome::stop_state_of,
    references::MAX_RESULTS_BYTES,
};
use crate::{
    NodeKind, WorkflowError,
    template::{Evaluated, Expression, ListEvaluation, ListPart, Reference},
    workflow::StepPosition,
};

/// The status of an item that never started, because too many others had failed.
const SKIPPED: &str = "skipped";

/// What became of one item, branch or iteration.
#[derive(Serialize)]
struct ResultEntry<'a> {
    index: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    item: Option<&'a Value>,
    /// The status of its last task, or [`SKIPPED`].
    status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

impl<'a> ResultEntry<'a> {
    /// Describes a lane of `length` steps from its `tasks`. `recorded_error` is the error that the lane was seen to
    /// fail with, which no task has if a request could not be filled in.
    fn new(index: usize, item: Option<&'a Value>, tasks: &[Task], length: usize, recorded_error: Option<&str>) -> Self {
        let entry =
            Self { index, item, status: Status::Failed.name(), result: None, error: recorded_error.map(Into::into) };
        match tasks.last() {
            _ if recorded_error.is_none() && (tasks.is_empty() || was_withdrawn(tasks)) => {
                Self { status: SKIPPED, ..entry }
            }
            Some(last) if last.status() != Status::VerifiedSuccess || tasks.len() == length => {
                Self { status: last.status().name(), error: stop_state_of(last).and_then(|state| state.error), ..entry }
            }
            _ => entry,
        }
    }

    fn is_in(&self, expression: &Expression) -> bool {
        let has_succeeded = self.status == Status::VerifiedSuccess.name();
        match expression.reference {
            Reference::List { part: ListPart::Succeeded, .. } => has_succeeded,
            Reference::List { part: ListPart::Failed, .. } => !has_succeeded,
            _ => true,
        }
    }
}

impl<'a> NodeWalk<'a> {
    /// Evaluates `expressions`, which all refer to the list of results of the finished node `id`.
    pub(super) async fn evaluate_lists(
        &self,
        id: &str,
        expressions: Vec<&'a Expression>,
    ) -> Result<Vec<(&'a Expression, Evaluated)>, WorkflowError> {
        let workflow = &self.runner.workflow;
        let Some(source) = workflow.position(id).filter(|_| !expressions.is_empty()) else { return Ok(Vec::new()) };
        let kind = &workflow.nodes[source].kind;
        let items = self.reader().items_of(source).await?;
        let (count, is_loop) = match kind {
            NodeKind::ForEach { .. } => (items.len(), false),
            NodeKind::Loop(bounded_loop) => (bounded_loop.max_iterations as usize, true),
            _ => (kind.request_lists().len(), false),
        };
        let failures = self.host.read_progress(source).await?.unwrap_or_default().failures;
        let errors: HashMap<_, _> = failures.into_iter().map(|failure| (failure.index, failure.error)).collect();
        let loop_error = self.runner.sources.get(&source).and_then(|state| state.error.as_deref()).filter(|_| is_loop);

        let read_lane = |index: usize| async move {
            let first = StepPosition::first_of(source);
            let start = if is_loop {
                StepPosition { iteration: index as u32, ..first }
            } else {
                StepPosition { lane: index, ..first }
            };
            let lists = kind.request_lists();
            let length = lists.get(index).or(lists.first()).map_or(0, Vec::len);
            self.reader().lane(start, length).await.map(|tasks| (index, tasks, length))
        };
        let mut evaluations: Vec<_> = expressions.into_iter().map(ListEvaluation::new).collect();
        // Each batch of reads is over before a result is read, so that no read is left waiting unpolled.
        'lanes: for first in (0..count).step_by(MAX_CONCURRENT_READS) {
            let batch = first..count.min(first + MAX_CONCURRENT_READS);
            for (index, tasks, length) in try_join_all(batch.map(read_lane)).await? {
                if is_loop && tasks.is_empty() {
                    break 'lanes;
                }
                let recorded_error = errors.get(&index).map(String::as_str).or(loop_error);
                let entry = ResultEntry::new(index, items.get(index), &tasks, length, recorded_error);
                self.add_entry(entry, tasks.last(), &mut evaluations).await?;
            }
        }
        Ok(evaluations.into_iter().map(|evaluation| (evaluation.expression, evaluation.finish())).collect())
    }

    /// Gives an entry to the evaluations that take it. Its result is read only if one of them needs that.
    async fn add_entry(
        &self,
        mut entry: ResultEntry<'_>,
        last_task: Option<&Task>,
        evaluations: &mut [ListEvaluation<'_>],
    ) -> Result<(), WorkflowError> {
        let is_needed = |evaluation: &ListEvaluation<'_>| {
            entry.is_in(evaluation.expression) && evaluation.expression.reads_results()
        };
        // A lane that stopped before one of its steps has a verified task whose result is not the lane's.
        if let Some(task) = last_task.filter(|task| task.status().name() == entry.status)
            && evaluations.iter().any(is_needed)
        {
            entry.result = self.host.result(task.id).await?;
        }
        for evaluation in evaluations.iter_mut().filter(|evaluation| entry.is_in(evaluation.expression)) {
            evaluation.add(serde_json::to_value(&entry).unwrap_or_default());
        }
        if evaluations.iter().map(|evaluation| evaluation.kept_bytes).sum::<usize>() > MAX_RESULTS_BYTES {
            return Err(self.results_too_large());
        }
        Ok(())
    }
}
