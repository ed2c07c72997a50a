//! Small random workflows, read by the real parser.

use std::sync::Arc;

use melra_workflows::{Params, Workflow};
use serde_json::json;

use crate::{
    Failure,
    catalog::{Catalog, Kind},
    rng::Rng,
};

const STEPS: [Kind; 6] = [Kind::Read, Kind::Post, Kind::Reconciled, Kind::Reconciled, Kind::Witnessed, Kind::File];

pub(crate) struct Graph {
    pub workflow: Arc<Workflow>,
    /// The intents that a complete run has carried out.
    pub certain: Vec<String>,
    /// Each compensation's intent, with its target's.
    pub undoes: Vec<(String, String)>,
}

impl Graph {
    pub(crate) fn draw(seed: u64, catalog: &Catalog) -> Result<Self, Failure> {
        let mut rng = Rng(seed);
        let mut slots = 0..;
        let mut step = |rng: &mut Rng, kinds| catalog.intent(rng.pick(kinds), slots.next().unwrap_or_default());
        let mut nodes = Vec::new();
        let mut certain = Vec::new();
        let mut undoes = Vec::new();
        let mut source = None;
        for at in 0..2 + rng.below(3) {
            let id = format!("n{at}");
            let mut needs: Vec<_> = (0..at).filter(|_| rng.percent(55)).map(|need| format!("n{need}")).collect();
            let mut node = match (rng.below(12), &source) {
                (0, _) => json!({"type": "checkpoint"}),
                (1, _) => json!({"type": "wait", "durationMs": 100}),
                (2 | 3, _) => {
                    let steps = [(); 3].map(|()| step(&mut rng, &STEPS));
                    certain.extend(steps.map(|intent| intent.name.clone()));
                    let [first, second, beside] = steps.map(|intent| &intent.document);
                    json!({"type": "parallel", "branches": [[first, second], [beside]]})
                }
                (4, Some(source)) => {
                    if !needs.contains(source) {
                        needs.push(source.clone());
                    }
                    let [yes, no] = [(); 2].map(|()| &step(&mut rng, &STEPS).document);
                    let predicate = json!({"type": "result_equals", "path": "success", "value": rng.percent(50)});
                    json!({
                        "type": "condition", "sourceNodeId": source, "predicate": predicate,
                        "whenTrue": [yes], "whenFalse": [no],
                    })
                }
                _ => {
                    let intent = step(&mut rng, &STEPS);
                    if intent.kind != Kind::Read && rng.percent(80) {
                        let undo = step(&mut rng, &STEPS[1..]);
                        let name = format!("undo-{id}");
                        let request = &undo.document;
                        nodes.push(json!({"id": name, "type": "compensation", "forNodeId": id, "request": request}));
                        undoes.push((undo.name.clone(), intent.name.clone()));
                    }
                    if rng.percent(15) {
                        let name = format!("ask-{id}");
                        nodes.push(json!({"id": name, "type": "approval", "forNodeId": id, "dependsOn": needs}));
                        needs.push(name);
                    }
                    certain.push(intent.name.clone());
                    source = Some(id.clone());
                    json!({"type": "operation", "request": intent.document})
                }
            };
            (node["id"], node["dependsOn"]) = (json!(id), json!(needs));
            nodes.push(node);
        }
        let (workflow, _) = Workflow::read(json!({"schemaVersion": "1.1.0", "name": "simulated", "nodes": nodes}))?;
        Ok(Self { workflow: Arc::new(workflow.bind(Params::default())?), certain, undoes })
    }

    /// The nodes, for the head of a trace.
    pub(crate) fn outline(&self) -> String {
        let nodes = self.workflow.nodes.iter().map(|it| format!("{} ({}) {:?}", it.id, it.kind.name(), it.depends_on));
        format!("{}; undoes {:?}", nodes.collect::<Vec<_>>().join(", "), self.undoes)
    }
}
