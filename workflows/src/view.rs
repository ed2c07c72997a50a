//! A run as callers are shown it: what its events say, and what is derived from its tasks and its nodes' progress.

use std::collections::BTreeMap;

use melra_core::{id::RunId, time::Timestamp};
use serde::{Serialize, Serializer};
use uuid::Uuid;

use crate::{
    NodeState, NodeStatus, Run, RunStatus,
    progress::{FailedItem, ItemCounts, NodeProgress},
};

/// A run in which a node is `running` while one of its steps is, and a fan-out has its progress.
#[derive(Debug, Clone, PartialEq)]
pub struct RunView {
    pub run: Run,
    /// The progress of each fan-out that has begun, by the node's position.
    progress: BTreeMap<usize, NodeProgress>,
}

/// One node of a [`RunView`].
#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct NodeView<'a> {
    #[serde(skip)]
    pub id: &'a str,
    #[serde(flatten)]
    pub state: &'a NodeState,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<ItemCounts>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retries: Option<u64>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub failed_items: &'a [FailedItem],
}

impl RunView {
    /// `running_steps` counts, by node, the steps that a live process runs. `is_advancing` tells whether a live process
    /// is advancing the run. If none is, the stored progress may be left from one that was killed.
    #[doc(hidden)]
    pub fn new(
        mut run: Run,
        mut progress: BTreeMap<usize, NodeProgress>,
        running_steps: &BTreeMap<usize, usize>,
        is_advancing: bool,
    ) -> Self {
        for (position, state) in run.nodes.values_mut().enumerate() {
            if let Some(progress) = progress.get_mut(&position) {
                progress.failures.sort_unstable_by_key(|failure| failure.index);
            }
            let mut running = running_steps.get(&position).copied().unwrap_or(0);
            if let Some(counts) = progress.get_mut(&position).and_then(|progress| progress.counts.as_mut()) {
                if is_advancing {
                    running = running.max(counts.running);
                }
                // The counts are stored a moment after the tasks, so they may still call a running item done or not.
                counts.running = running.min(counts.total.saturating_sub(counts.succeeded + counts.failed));
            }
            if running > 0 && matches!(state.status, NodeStatus::Pending | NodeStatus::AwaitingApproval) {
                state.status = NodeStatus::Running;
            }
        }
        Self { run, progress }
    }

    /// Returns the node at `position` in the definition.
    pub fn node(&self, position: usize) -> Option<NodeView<'_>> {
        let (id, state) = self.run.nodes.get_index(position)?;
        let progress = self.progress.get(&position);
        Some(NodeView {
            id,
            state,
            progress: progress.and_then(|progress| progress.counts),
            retries: progress.map(|progress| progress.retries).filter(|retries| *retries > 0),
            failed_items: progress.map_or(&[], |progress| &progress.failures),
        })
    }

    pub fn nodes(&self) -> impl Iterator<Item = NodeView<'_>> {
        (0..self.run.nodes.len()).filter_map(|position| self.node(position))
    }
}

/// The fields of a [`Run`] on the wire, with views in place of its nodes.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RunFields<'a> {
    schema_version: &'a str,
    id: RunId,
    name: &'a str,
    definition_id: Uuid,
    definition_version: u64,
    status: RunStatus,
    state_version: u64,
    #[serde(serialize_with = "serialize_nodes")]
    nodes: &'a RunView,
    trace_id: Uuid,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a str>,
    created_at: Timestamp,
    updated_at: Timestamp,
}

fn serialize_nodes<S: Serializer>(view: &&RunView, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(view.nodes().map(|node| (node.id, node)))
}

impl Serialize for RunView {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let run = &self.run;
        let fields = RunFields {
            schema_version: &run.schema_version,
            id: run.id,
            name: &run.name,
            definition_id: run.definition_id,
            definition_version: run.definition_version,
            status: run.status,
            state_version: run.state_version,
            nodes: self,
            trace_id: run.trace_id,
            error: run.error.as_deref(),
            created_at: run.created_at,
            updated_at: run.updated_at,
        };
        fields.serialize(serializer)
    }
}
