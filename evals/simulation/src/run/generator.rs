//! Draws small random workflows, which the real parser reads.
//!
//! A request in a for_each or a loop, or one that uses an answer, has a reference at the end of its name. So each value
//! of the reference makes it another intent, and the world can tell them apart.

use std::sync::Arc;

use melra_workflows::{Params, Workflow};
use serde_json::{Value, json};

use super::graph::{ItemSource, Lane, Node, NodeKind, RandomWorkflow, Retry, RetryOn, Step};
use crate::{
    BoxError,
    catalog::{IntentKind, VARIANTS_PER_INTENT, intent_name, request_document, variant_name},
    rng::Rng,
};

/// The kinds of request that a step is drawn from. A kind that is listed twice is twice as likely.
const STEP_KINDS: [IntentKind; 6] = [
    IntentKind::Read,
    IntentKind::Post,
    IntentKind::Reconciled,
    IntentKind::Reconciled,
    IntentKind::VerifiedRemotely,
    IntentKind::File,
];
/// A compensation is a change, so it is drawn from the same kinds except the read.
const COMPENSATION_KINDS: &[IntentKind] = STEP_KINDS.split_at(1).1;
/// One workflow in this many has schema 1.1.0. The others have schema 1.2.0, and use what it adds. As
/// many are pipelines.
const OLD_SCHEMA_INTERVAL: u64 = 4;

/// Generates the workflow of `seed`, which has two to four main nodes.
pub(crate) fn generate(seed: u64) -> Result<RandomWorkflow, BoxError> {
    let is_batch = !seed.is_multiple_of(OLD_SCHEMA_INTERVAL);
    let is_pipeline = seed % OLD_SCHEMA_INTERVAL == 1;
    let mut generator =
        Generator { rng: Rng(seed), is_batch, is_pipeline, request_count: 0, documents: Vec::new(), nodes: Vec::new() };
    let main_nodes = if is_pipeline { 3 + generator.rng.below(2) } else { 2 + generator.rng.below(3) };
    for _ in 0..main_nodes {
        generator.add_main_node();
    }

    let version = if is_batch { "1.2.0" } else { "1.1.0" };
    let definition = json!({"schemaVersion": version, "name": "simulated", "nodes": generator.documents});
    let (workflow, _) = Workflow::read(definition)?;
    Ok(RandomWorkflow { workflow: Arc::new(workflow.bind(Params::default())?), nodes: generator.nodes })
}

/// A random workflow that is being put together.
struct Generator {
    rng: Rng,
    is_batch: bool,
    /// In a pipeline each node follows only the one before it, and goes on after a failure. So a retry of the run often
    /// reopens a node that finished ones come after, or whose results they took.
    is_pipeline: bool,
    /// How many requests have been drawn. Each takes another intent from the catalog, so their goals differ.
    request_count: usize,
    /// The nodes as the definition has them.
    documents: Vec<Value>,
    nodes: Vec<Node>,
}

/// A request as a definition has it.
#[derive(Clone)]
struct DrawnRequest {
    document: Value,
    /// The request's name, without the reference at its end.
    name: String,
    is_change: bool,
    retry: Option<Retry>,
}

/// A node that has no place in the workflow yet.
struct DrawnNode {
    fields: Value,
    kind: NodeKind,
    /// The requests of each lane, with their references filled in.
    lanes: Vec<Vec<DrawnRequest>>,
}

impl DrawnRequest {
    /// Returns the request as it is when its reference has the value `variant`.
    fn filled(&self, variant: usize) -> Self {
        Self { name: variant_name(&self.name, variant), ..self.clone() }
    }
}

impl DrawnNode {
    fn without_steps(kind: NodeKind, fields: Value) -> Self {
        Self { fields, kind, lanes: Vec::new() }
    }
}

/// Returns a lane of `body` for each of the first `count` values of its reference.
fn lanes_of(body: &[DrawnRequest], count: usize) -> Vec<Vec<DrawnRequest>> {
    (0..count).map(|variant| body.iter().map(|request| request.filled(variant)).collect()).collect()
}

impl Generator {
    /// Adds a node that depends on some of the main nodes before it, and perhaps its approval and its compensation.
    fn add_main_node(&mut self) {
        let mut depends_on = Vec::new();
        for (position, node) in self.nodes.iter().enumerate() {
            let is_main = !matches!(node.kind, NodeKind::Approval { .. } | NodeKind::Compensation { .. });
            if is_main && (self.is_pipeline || self.rng.percent(55)) {
                depends_on.push(position);
            }
        }
        if self.is_pipeline {
            depends_on = Vec::from_iter(depends_on.pop());
        }

        let node = self.draw_node(&mut depends_on);
        let kind = node.kind;
        let has_change = node.lanes.iter().flatten().any(|request| request.is_change);
        let continues_on_error = self.is_pipeline || (self.is_batch && self.rng.percent(30));

        if matches!(kind, NodeKind::Operation { .. }) && self.rng.percent(20) {
            let target = self.nodes.len() + 1;
            let fields = json!({"type": "approval", "forNodeId": format!("n{target}")});
            let approval = DrawnNode::without_steps(NodeKind::Approval { target }, fields);
            depends_on.push(self.add_node(approval, &depends_on, false));
        }
        let target = self.add_node(node, &depends_on, continues_on_error);
        if matches!(kind, NodeKind::Operation { .. } | NodeKind::ForEach { .. }) && has_change && self.rng.percent(75) {
            let compensation = self.draw_compensation(target);
            self.add_node(compensation, &[], false);
        }
    }

    /// Adds a node to the definition, and returns its position.
    fn add_node(&mut self, drawn: DrawnNode, depends_on: &[usize], continues_on_error: bool) -> usize {
        let DrawnNode { mut fields, kind, lanes } = drawn;
        let position = self.nodes.len();
        let id = format!("n{position}");
        let has_until = fields.get("until").is_some();
        fields["id"] = json!(id);
        fields["dependsOn"] = depends_on.iter().map(|node| format!("n{node}")).collect();
        fields["continueOnError"] = json!(continues_on_error);
        self.documents.push(fields);

        let describe_lane = |(lane, requests): (usize, Vec<DrawnRequest>)| {
            let required = match kind {
                NodeKind::Condition => 0,
                NodeKind::Loop if has_until => 1,
                _ => requests.len(),
            };
            let describe_step = |(index, DrawnRequest { name, is_change, retry, .. })| Step {
                name,
                node: position,
                lane,
                index,
                is_change,
                retry,
            };
            Lane { steps: requests.into_iter().enumerate().map(describe_step).collect(), required }
        };
        let lanes = lanes.into_iter().enumerate().map(describe_lane).collect();

        let mut ancestors = depends_on.to_vec();
        ancestors.extend(depends_on.iter().flat_map(|node| &self.nodes[*node].ancestors));
        ancestors.retain(|node| !matches!(self.nodes[*node].kind, NodeKind::Approval { .. }));
        ancestors.sort_unstable();
        ancestors.dedup();
        self.nodes.push(Node { id, kind, lanes, ancestors, continues_on_error });
        position
    }

    /// Draws a main node. One that reads another node adds that to `depends_on`.
    fn draw_node(&mut self, depends_on: &mut Vec<usize>) -> DrawnNode {
        let last_operation = self.nodes.iter().rposition(|node| matches!(node.kind, NodeKind::Operation { .. }));
        match (self.rng.below(if self.is_batch { 24 } else { 12 }), last_operation) {
            (0, _) => DrawnNode::without_steps(NodeKind::Checkpoint, json!({"type": "checkpoint"})),
            (1, _) => DrawnNode::without_steps(NodeKind::Wait, json!({"type": "wait", "durationMs": 100})),
            (2 | 3, _) => self.draw_parallel(),
            (4, Some(source)) => {
                depends_on.push(source);
                self.draw_condition(source)
            }
            (12 | 13, _) => self.draw_loop(),
            (14..=16, _) => {
                // The last choice declines.
                let choices: Vec<_> = (0..VARIANTS_PER_INTENT).map(|variant| variant.to_string()).collect();
                let accepted = &choices[..VARIANTS_PER_INTENT - 1];
                let fields = json!({"type": "human_input", "prompt": "?", "choices": choices, "continueOn": accepted});
                DrawnNode::without_steps(NodeKind::HumanInput, fields)
            }
            (17.., _) => self.draw_for_each(depends_on),
            _ => self.draw_operation(depends_on),
        }
    }

    fn draw_parallel(&mut self) -> DrawnNode {
        let [first, second, beside] = [(); 3].map(|()| self.draw_request(&STEP_KINDS, None));
        let fields = json!({"type": "parallel", "branches": [[first.document, second.document], [beside.document]]});
        DrawnNode { fields, kind: NodeKind::Parallel, lanes: vec![vec![first, second], vec![beside]] }
    }

    fn draw_condition(&mut self, source: usize) -> DrawnNode {
        let [when_true, when_false] = [(); 2].map(|()| self.draw_request(&STEP_KINDS, None));
        let predicate = json!({"type": "result_equals", "path": "success", "value": self.rng.percent(50)});
        let fields = json!({
            "type": "condition", "sourceNodeId": format!("n{source}"), "predicate": predicate,
            "whenTrue": [when_true.document], "whenFalse": [when_false.document],
        });
        DrawnNode { fields, kind: NodeKind::Condition, lanes: vec![vec![when_true], vec![when_false]] }
    }

    fn draw_loop(&mut self) -> DrawnNode {
        let request = self.draw_request(&STEP_KINDS, Some("loop.index"));
        let iterations = 2 + self.rng.index(VARIANTS_PER_INTENT - 1);
        let mut fields = json!({
            "type": "bounded_loop", "body": [request.document], "maxIterations": iterations,
            "delayMs": self.rng.pick(&[0, 30]),
        });
        if self.rng.percent(40) {
            fields["until"] = json!({"type": "result_equals", "path": "success", "value": self.rng.percent(50)});
            fields["onExhausted"] = json!("continue");
        }
        DrawnNode { fields, kind: NodeKind::Loop, lanes: vec![lanes_of(&[request], iterations).concat()] }
    }

    fn draw_for_each(&mut self, depends_on: &mut Vec<usize>) -> DrawnNode {
        let body_length = if self.rng.percent(25) { 2 } else { 1 };
        let body: Vec<_> = (0..body_length).map(|_| self.draw_request(&STEP_KINDS, Some("item"))).collect();
        let max_parallel = 1 + self.rng.index(VARIANTS_PER_INTENT);
        let max_failures = self.rng.pick(&[None, None, Some(0), Some(0), Some(1)]);
        let documents: Vec<_> = body.iter().map(|request| &request.document).collect();
        let mut fields = json!({
            "type": "for_each", "items": Vec::from_iter(0..VARIANTS_PER_INTENT), "body": documents,
            "maxParallel": max_parallel,
        });
        if let Some(max_failures) = max_failures {
            fields["maxFailures"] = json!(max_failures);
        }

        let has_fixed_lanes =
            |node: &Node| matches!(node.kind, NodeKind::Parallel | NodeKind::ForEach { items_from: None, .. });
        let source = self.nodes.iter().rposition(has_fixed_lanes);
        let items_from = source.map(|node| ItemSource { node, takes_succeeded: self.rng.percent(65) });
        if let Some(ItemSource { node, takes_succeeded }) = items_from {
            let part = if takes_succeeded { "succeeded" } else { "failed" };
            fields["items"] = json!(reference(&format!(r#"nodes.n{node}.{part} | pluck("index")"#)));
            depends_on.push(node);
        }
        let kind = NodeKind::ForEach { items_from, max_parallel, max_failures };
        DrawnNode { fields, kind, lanes: lanes_of(&body, VARIANTS_PER_INTENT) }
    }

    fn draw_operation(&mut self, depends_on: &mut Vec<usize>) -> DrawnNode {
        // An answer that was accepted is never asked for again, so the step is the same intent in every round.
        let answer_from =
            self.nodes.iter().rposition(|node| node.kind == NodeKind::HumanInput && !node.continues_on_error);
        depends_on.extend(answer_from);
        let kind = NodeKind::Operation { answer_from };
        let (document, lanes) = self.draw_sole_request(&STEP_KINDS, kind);
        DrawnNode { fields: json!({"type": "operation", "request": document}), kind, lanes }
    }

    fn draw_compensation(&mut self, target: usize) -> DrawnNode {
        let (document, lanes) = self.draw_sole_request(COMPENSATION_KINDS, self.nodes[target].kind);
        let fields = json!({"type": "compensation", "forNodeId": format!("n{target}"), "request": document});
        DrawnNode { fields, kind: NodeKind::Compensation { target }, lanes }
    }

    /// Draws a request that has a lane for each lane of a node like `like`. Returns its document and those lanes.
    fn draw_sole_request(&mut self, kinds: &[IntentKind], like: NodeKind) -> (Value, Vec<Vec<DrawnRequest>>) {
        let variable = match like {
            NodeKind::ForEach { .. } => Some("item".to_owned()),
            NodeKind::Operation { answer_from } => answer_from.map(|node| format!("nodes.n{node}.input")),
            _ => None,
        };
        let request = self.draw_request(kinds, variable.as_deref());
        let document = request.document.clone();
        let lanes = if variable.is_some() { lanes_of(&[request], VARIANTS_PER_INTENT) } else { vec![vec![request]] };
        (document, lanes)
    }

    /// Draws a request. Its name ends in a reference to `variable`, if there is one.
    fn draw_request(&mut self, kinds: &[IntentKind], variable: Option<&str>) -> DrawnRequest {
        let kind = self.rng.pick(kinds);
        let name = intent_name(kind, self.request_count);
        self.request_count += 1;
        let written_name = variable.map_or(name.clone(), |variable| variant_name(&name, reference(variable)));
        let mut document = request_document(kind, &written_name);

        let retry = (self.is_batch && self.rng.percent(60)).then(|| self.draw_retry());
        if let Some(Retry { max_attempts, delay_ms, max_delay_ms, on }) = retry {
            let patterns: &[&str] = match on {
                RetryOn::Nothing => &[],
                RetryOn::ServerErrors => &["http_status:5*"],
                RetryOn::Everything => &["*"],
            };
            document["retry"] =
                json!({"maxAttempts": max_attempts, "delayMs": delay_ms, "maxDelayMs": max_delay_ms, "on": patterns});
        }
        DrawnRequest { document, name, is_change: kind != IntentKind::Read, retry }
    }

    fn draw_retry(&mut self) -> Retry {
        let delay_ms = self.rng.pick(&[40, 100]);
        Retry {
            max_attempts: self.rng.pick(&[2, 2, 3]),
            delay_ms,
            max_delay_ms: self.rng.pick(&[delay_ms, 1000]),
            on: self.rng.pick(&[RetryOn::Nothing, RetryOn::ServerErrors, RetryOn::ServerErrors, RetryOn::Everything]),
        }
    }
}

/// Writes `expression` as a definition does.
fn reference(expression: &str) -> String {
    ["${{ ", expression, " }}"].concat()
}
