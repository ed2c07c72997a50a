//! How far the items or branches of a node have got. This is kept apart from the run's events, which it would flood.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use melra_core::{id::TaskId, redact::Redactor, time::Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Only this many failures of a node show their item, and a view of the run lists no more than these.
pub const MAX_LISTED_FAILURES: usize = 1000;
const MAX_ITEM_CHARS: usize = 300;
const MAX_ERROR_CHARS: usize = 300;

/// How many items a fan-out has, and where they stand. The rest wait, or were never started.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ItemCounts {
    pub total: usize,
    pub succeeded: usize,
    pub failed: usize,
    pub running: usize,
}

/// An item or a branch that has failed for good.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct FailedItem {
    pub index: usize,
    /// The item, redacted. A long one is the start of its JSON text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub item: Option<Value>,
    /// The item's last task. It has none if its first request could not be filled in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task_id: Option<TaskId>,
    pub error: String,
}

/// The progress of one node.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct NodeProgress {
    /// Only a fan-out and its rollback have counts.
    pub counts: Option<ItemCounts>,
    /// How many attempts have followed a failed one.
    pub retries: u64,
    /// Until when the step that last began to wait for its next attempt does so.
    #[serde(skip)]
    pub retry_at: Option<Timestamp>,
    pub failures: Vec<FailedItem>,
}

impl NodeProgress {
    pub(crate) fn add_failure(&mut self, index: usize, item: Option<&Value>, task_id: Option<TaskId>, error: &str) {
        let item = item.filter(|_| self.failures.len() < MAX_LISTED_FAILURES).map(redacted_start_of);
        self.failures.push(FailedItem { index, item, task_id, error: format!("{error:.MAX_ERROR_CHARS$}") });
        self.counts.get_or_insert_default().failed += 1;
    }

    /// Returns a copy with only the first `limit` failures.
    pub fn with_failures_up_to(&self, limit: usize) -> Self {
        Self { failures: self.failures.iter().take(limit).cloned().collect(), ..*self }
    }
}

fn redacted_start_of(item: &Value) -> Value {
    let redacted = Redactor::default().redact_document(item);
    let text = redacted.to_string();
    if text.chars().nth(MAX_ITEM_CHARS).is_some() {
        format!("{text:.MAX_ITEM_CHARS$}…").into()
    } else {
        (*redacted).clone()
    }
}

/// The progress of a node that is being walked, which its host may look at meanwhile.
#[derive(Debug, Clone, Default)]
pub struct LiveProgress(Arc<Mutex<LiveState>>);

#[derive(Debug, Default)]
struct LiveState {
    progress: NodeProgress,
    has_stopped: bool,
}

impl LiveProgress {
    /// Returns the progress so far, with its first `max_failures` failures, or `None` once the walk is over.
    pub fn read(&self, max_failures: usize) -> Option<NodeProgress> {
        let state = self.lock();
        (!state.has_stopped).then(|| state.progress.with_failures_up_to(max_failures))
    }

    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut NodeProgress) -> T) -> T {
        change(&mut self.lock().progress)
    }

    pub(crate) fn count(&self, change: impl FnOnce(&mut ItemCounts)) {
        self.update(|progress| change(progress.counts.get_or_insert_default()));
    }

    /// Ends the walk, and returns its last progress with the failures in order.
    pub(crate) fn stop(&self) -> NodeProgress {
        let mut state = self.lock();
        state.has_stopped = true;
        let mut progress = std::mem::take(&mut state.progress);
        progress.failures.sort_unstable_by_key(|failure| failure.index);
        progress
    }

    fn lock(&self) -> MutexGuard<'_, LiveState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
