//! Small random workflows, read by the real parser.

use std::sync::Arc;

use melra_workflows::{Params, Workflow};
use serde_json::{Value, json};

use crate::{
    BoxError,
    catalog::{Catalog, Intent, IntentKind},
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

/// A random workflow, with what the checks need to know about its steps. A step is named by its request's goal.
pub(crate) struct RandomWorkflow {
    pub workflow: Arc<Workflow>,
    /// The steps that every complete run has carried out, which excludes those in the branches of a condition.
    pub required_steps: Vec<String>,
    pub compensations: Vec<Compensation>,
}

/// A compensation's step, and the step that it undoes.
#[derive(Debug)]
pub(crate) struct Compensation {
    pub step: String,
    pub target: String,
}

impl RandomWorkflow {
    /// Generates the workflow of `seed`, which has two to four main nodes.
    pub(crate) fn generate(seed: u64, catalog: &Catalog) -> Result<Self, BoxError> {
        let mut generator = Generator {
            catalog,
            rng: Rng(seed),
            step_count: 0,
            last_operation: None,
            nodes: Vec::new(),
            required_steps: Vec::new(),
            compensations: Vec::new(),
        };
        for number in 0..2 + generator.rng.below(3) {
            generator.add_main_node(number);
        }

        let Generator { nodes, required_steps, compensations, .. } = generator;
        let (workflow, _) = Workflow::read(json!({"schemaVersion": "1.1.0", "name": "simulated", "nodes": nodes}))?;
        Ok(Self { workflow: Arc::new(workflow.bind(Params::default())?), required_steps, compensations })
    }

    /// Describes the nodes in one line, for the head of a trace.
    pub(crate) fn outline(&self) -> String {
        let mut nodes = Vec::new();
        for node in &self.workflow.nodes {
            nodes.push(format!("{} ({}) {:?}", node.id, node.kind.name(), node.depends_on));
        }
        format!("{}; {:?}", nodes.join(", "), self.compensations)
    }
}

/// A random workflow that is being put together.
struct Generator<'a> {
    catalog: &'a Catalog,
    rng: Rng,
    /// How many steps have been drawn. Each takes another request from the catalog, so their goals differ.
    step_count: usize,
    /// The id of the latest operation node, whose result a condition can test.
    last_operation: Option<String>,
    nodes: Vec<Value>,
    required_steps: Vec<String>,
    compensations: Vec<Compensation>,
}

impl<'a> Generator<'a> {
    /// Adds the node `n<number>`, which depends on some of the main nodes before it.
    fn add_main_node(&mut self, number: u64) {
        let id = format!("n{number}");
        let mut depends_on = Vec::new();
        for earlier in 0..number {
            if self.rng.percent(55) {
                depends_on.push(format!("n{earlier}"));
            }
        }

        // Of twelve nodes, one is a checkpoint, one a wait, two are parallel, one a condition, and the rest operations.
        let mut node = match (self.rng.below(12), self.last_operation.clone()) {
            (0, _) => json!({"type": "checkpoint"}),
            (1, _) => json!({"type": "wait", "durationMs": 100}),
            (2 | 3, _) => self.parallel_fields(),
            (4, Some(source)) => self.condition_fields(source, &mut depends_on),
            _ => self.operation_fields(&id, &mut depends_on),
        };
        node["id"] = json!(id);
        node["dependsOn"] = json!(depends_on);
        self.nodes.push(node);
    }

    fn parallel_fields(&mut self) -> Value {
        let first = self.draw_required_step();
        let second = self.draw_required_step();
        let beside = self.draw_required_step();
        json!({"type": "parallel", "branches": [[first.document, second.document], [beside.document]]})
    }

    fn condition_fields(&mut self, source: String, depends_on: &mut Vec<String>) -> Value {
        if !depends_on.contains(&source) {
            depends_on.push(source.clone());
        }
        let when_true = self.draw_step(&STEP_KINDS);
        let when_false = self.draw_step(&STEP_KINDS);
        let predicate = json!({"type": "result_equals", "path": "success", "value": self.rng.percent(50)});
        json!({
            "type": "condition", "sourceNodeId": source, "predicate": predicate,
            "whenTrue": [when_true.document], "whenFalse": [when_false.document],
        })
    }

    /// Returns the fields of the operation node `id`. This often adds a compensation for it, and sometimes an approval.
    fn operation_fields(&mut self, id: &str, depends_on: &mut Vec<String>) -> Value {
        let step = self.draw_required_step();
        if step.kind != IntentKind::Read && self.rng.percent(80) {
            let undo = self.draw_step(COMPENSATION_KINDS);
            let undo_id = format!("undo-{id}");
            self.nodes.push(json!({"id": undo_id, "type": "compensation", "forNodeId": id, "request": undo.document}));
            self.compensations.push(Compensation { step: undo.name.clone(), target: step.name.clone() });
        }
        if self.rng.percent(15) {
            let approval_id = format!("ask-{id}");
            self.nodes.push(json!({"id": approval_id, "type": "approval", "forNodeId": id, "dependsOn": depends_on}));
            depends_on.push(approval_id);
        }
        self.last_operation = Some(id.to_owned());
        json!({"type": "operation", "request": step.document})
    }

    fn draw_required_step(&mut self) -> &'a Intent {
        let step = self.draw_step(&STEP_KINDS);
        self.required_steps.push(step.name.clone());
        step
    }

    fn draw_step(&mut self, kinds: &[IntentKind]) -> &'a Intent {
        let step = self.catalog.intent(self.rng.pick(kinds), self.step_count);
        self.step_count += 1;
        step
    }
}
