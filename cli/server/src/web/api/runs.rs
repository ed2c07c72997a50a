//! The API's routes under `/api/workflows`. Approval phrases are hidden in all that they return.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use melra_actors::Ledger;
use melra_core::id::RunId;
use melra_workflows::{Event, EventKind, NodeKind, NodeState, NodeStatus, Run, WorkflowError};
use serde::Serialize;
use tokio::sync::Mutex;

use super::query::MAX_PAGE_SIZE;
use crate::web::response::{HttpResult, json_ok};

/// A run with more nodes and tasks than this is listed without its nodes.
const MAX_LISTED_RUN_SIZE: usize = 200;
const EVENT_BATCH_SIZE: usize = 512;

/// The runs that were listed lately. Reading a run replays its events, which a page that polls should not pay for
/// twice.
#[derive(Default)]
pub(super) struct RunSummaryCache(Mutex<HashMap<RunId, Arc<RunSummary>>>);

/// A run as `/api/workflows` lists it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RunSummary {
    #[serde(flatten)]
    run: Run,
    node_counts: BTreeMap<NodeStatus, usize>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    nodes_omitted: bool,
}

impl RunSummaryCache {
    /// Lists the latest runs.
    pub(super) async fn list(&self, ledger: &Ledger, limit: usize) -> HttpResult {
        #[derive(Serialize)]
        struct Listing {
            workflows: Vec<Arc<RunSummary>>,
        }
        let mut cached = self.0.lock().await;
        let mut workflows = Vec::new();
        for listed in ledger.latest_runs(limit).await? {
            match RunSummary::load(ledger, listed.id, cached.get(&listed.id)).await {
                // A run that is damaged, or was pruned just now, is left out, so that the others are still listed.
                Err(WorkflowError::HistoryInvalid | WorkflowError::NotFound) => {}
                summary => workflows.push(summary?),
            }
        }

        // This bounds the cache. Clearing all of it costs only one more reading of each listed run.
        if cached.len() > MAX_PAGE_SIZE {
            cached.clear();
        }
        cached.extend(workflows.iter().map(|summary| (summary.run.id, summary.clone())));
        json_ok(&Listing { workflows })
    }
}

impl RunSummary {
    /// Returns `cached` if the run has had no event since, and otherwise reads the run.
    async fn load(ledger: &Ledger, id: RunId, cached: Option<&Arc<Self>>) -> Result<Arc<Self>, WorkflowError> {
        if let Some(cached) = cached
            && cached.run.state_version == ledger.last_sequence(id).await?
        {
            return Ok(cached.clone());
        }

        let mut run = read_run(ledger, id).await?;
        let mut node_counts = BTreeMap::new();
        for node in run.nodes.values() {
            *node_counts.entry(node.status).or_default() += 1;
        }
        let size: usize = run.nodes.values().map(|node| node.task_ids.len().max(1)).sum();
        let nodes_omitted = size > MAX_LISTED_RUN_SIZE;
        if nodes_omitted {
            run.nodes = Default::default();
        }
        Ok(Arc::new(Self { run, node_counts, nodes_omitted }))
    }
}

pub(super) async fn get(ledger: &Ledger, id: RunId) -> HttpResult {
    json_ok(&ledger.view_run(read_run(ledger, id).await?).await?)
}

/// Returns all of a run's events after the sequence number `after`.
pub(super) async fn events(ledger: &Ledger, id: RunId, after: u64) -> HttpResult {
    #[derive(Serialize)]
    struct Listing {
        events: Vec<Event>,
    }
    let mut events = Vec::<Event>::new();
    loop {
        let last_read = events.last().map_or(after, |event| event.sequence);
        let batch = read_event_batch(ledger, id, last_read).await?;
        let is_last_batch = batch.len() < EVENT_BATCH_SIZE;
        events.extend(batch);
        if is_last_batch {
            return json_ok(&Listing { events });
        }
    }
}

/// Returns the nodes and edges of a run's definition. The definition is stored encrypted, and nothing else of it is
/// shown.
pub(super) async fn graph(ledger: &Ledger, id: RunId) -> HttpResult {
    #[derive(Serialize)]
    struct Graph<'a> {
        nodes: Vec<GraphNode<'a>>,
    }
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct GraphNode<'a> {
        id: &'a str,
        r#type: &'a str,
        depends_on: &'a [String],
        /// The node that an approval or a compensation is for.
        #[serde(skip_serializing_if = "Option::is_none")]
        for_node_id: Option<&'a str>,
    }
    let workflow = ledger.workflow(id).await?;
    let nodes = workflow.nodes.iter().map(|node| GraphNode {
        id: &node.id,
        r#type: node.kind.name(),
        depends_on: &node.depends_on,
        for_node_id: match &node.kind {
            NodeKind::Approval { target } | NodeKind::Compensation { target, .. } => Some(target),
            _ => None,
        },
    });
    json_ok(&Graph { nodes: nodes.collect() })
}

/// Reads the next batch of events after the sequence number `after`, with approval phrases hidden.
pub(super) async fn read_event_batch(ledger: &Ledger, id: RunId, after: u64) -> Result<Vec<Event>, WorkflowError> {
    let mut events = ledger.events_after(id, after, EVENT_BATCH_SIZE).await?;
    for event in &mut events {
        match &mut event.fact {
            EventKind::Created(origin) => {
                for node in origin.run.nodes.values_mut() {
                    hide_phrase(node);
                }
            }
            EventKind::NodeChanged { state, .. } => hide_phrase(state),
            _ => {}
        }
    }
    Ok(events)
}

/// Reads a run, with approval phrases hidden.
async fn read_run(ledger: &Ledger, id: RunId) -> Result<Run, WorkflowError> {
    let mut run = ledger.run(id).await?;
    for node in run.nodes.values_mut() {
        hide_phrase(node);
    }
    Ok(run)
}

fn hide_phrase(node: &mut NodeState) {
    if let Some(challenge) = &mut node.approval {
        challenge.hide_phrase();
    }
}
