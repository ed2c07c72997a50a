//! Workflow runs, as the read API shows them.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use melra_actors::Ledger;
use melra_core::id::RunId;
use melra_workflows::{Event, Fact, NodeKind, NodeState, NodeStatus, Run, WorkflowError};
use serde::Serialize;
use tokio::sync::Mutex;

use crate::web::reply::{Answer, json};

/// A listed run with more nodes and tasks than this is given without them.
const LARGEST_LISTED_WHOLE: usize = 200;
const EVENTS_AT_ONCE: usize = 512;

/// The runs that were listed last. Reading one replays its events, which a page that polls should not pay for twice.
#[derive(Default)]
pub(super) struct Summaries(Mutex<HashMap<RunId, Arc<Summary>>>);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Summary {
    #[serde(flatten)]
    run: Run,
    node_counts: BTreeMap<NodeStatus, usize>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    nodes_omitted: bool,
}

impl Summaries {
    pub(super) async fn list(&self, ledger: &Ledger, limit: usize) -> Answer {
        #[derive(Serialize)]
        struct Listing {
            workflows: Vec<Arc<Summary>>,
        }
        let mut known = self.0.lock().await;
        let mut workflows = Vec::new();
        for listed in ledger.latest_runs(limit).await? {
            match Summary::of(ledger, listed.id, known.get(&listed.id)).await {
                // A run that is damaged, or was pruned just now, hides no other.
                Err(WorkflowError::HistoryInvalid | WorkflowError::NotFound) => {}
                summary => workflows.push(summary?),
            }
        }
        if known.len() > super::GREATEST_LIMIT {
            known.clear();
        }
        known.extend(workflows.iter().map(|summary| (summary.run.id, summary.clone())));
        json(&Listing { workflows })
    }
}

impl Summary {
    async fn of(ledger: &Ledger, id: RunId, known: Option<&Arc<Self>>) -> Result<Arc<Self>, WorkflowError> {
        if let Some(known) = known
            && known.run.state_version == ledger.last_sequence(id).await?
        {
            return Ok(known.clone());
        }
        let mut run = shown_run(ledger, id).await?;
        let mut node_counts = BTreeMap::new();
        run.nodes.values().for_each(|node| *node_counts.entry(node.status).or_default() += 1);
        let size: usize = run.nodes.values().map(|node| node.task_ids.len().max(1)).sum();
        let nodes_omitted = size > LARGEST_LISTED_WHOLE;
        if nodes_omitted {
            run.nodes = Default::default();
        }
        Ok(Arc::new(Self { run, node_counts, nodes_omitted }))
    }
}

pub(super) async fn one(ledger: &Ledger, id: RunId) -> Answer {
    json(&shown_run(ledger, id).await?)
}

pub(super) async fn events(ledger: &Ledger, id: RunId, after: u64) -> Answer {
    #[derive(Serialize)]
    struct Listing {
        events: Vec<Event>,
    }
    let mut events = Vec::<Event>::new();
    loop {
        let more = shown_events(ledger, id, events.last().map_or(after, |event| event.sequence)).await?;
        let is_all = more.len() < EVENTS_AT_ONCE;
        events.extend(more);
        if is_all {
            return json(&Listing { events });
        }
    }
}

/// The shape of the sealed definition, and none of its content.
pub(super) async fn graph(ledger: &Ledger, id: RunId) -> Answer {
    #[derive(Serialize)]
    struct Graph<'a> {
        nodes: Vec<Vertex<'a>>,
    }
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Vertex<'a> {
        id: &'a str,
        r#type: &'a str,
        depends_on: &'a [String],
        #[serde(skip_serializing_if = "Option::is_none")]
        for_node_id: Option<&'a str>,
    }
    let workflow = ledger.workflow(id).await?;
    let nodes = workflow.nodes.iter().map(|node| Vertex {
        id: &node.id,
        r#type: node.kind.name(),
        depends_on: &node.depends_on,
        for_node_id: match &node.kind {
            NodeKind::Approval { target } | NodeKind::Compensation { target, .. } => Some(target),
            _ => None,
        },
    });
    json(&Graph { nodes: nodes.collect() })
}

/// The next few events.
pub(super) async fn shown_events(ledger: &Ledger, id: RunId, after: u64) -> Result<Vec<Event>, WorkflowError> {
    let mut events = ledger.events_after(id, after, EVENTS_AT_ONCE).await?;
    for event in &mut events {
        match &mut event.fact {
            Fact::Created(origin) => origin.run.nodes.values_mut().for_each(hide_phrase),
            Fact::NodeChanged { state, .. } => hide_phrase(state),
            _ => {}
        }
    }
    Ok(events)
}

async fn shown_run(ledger: &Ledger, id: RunId) -> Result<Run, WorkflowError> {
    let mut run = ledger.run(id).await?;
    run.nodes.values_mut().for_each(hide_phrase);
    Ok(run)
}

fn hide_phrase(node: &mut NodeState) {
    node.approval.iter_mut().for_each(|challenge| challenge.hide_phrase());
}
