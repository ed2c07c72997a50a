//! Short ways to write workflow definitions, and to plan them.

use melra_workflows::{Workflow, WorkflowError};
use serde_json::{Value, json};

/// Returns a harmless request with this goal.
pub(crate) fn info_request(goal: &str) -> Value {
    json!({"goal": goal, "operation": {"kind": "system", "action": "info"}})
}

/// Returns a node of type `kind`, with the `fields` that are particular to that type.
pub(crate) fn node(id: &str, kind: &str, depends_on: &[&str], mut fields: Value) -> Value {
    fields["id"] = id.into();
    fields["type"] = kind.into();
    fields["dependsOn"] = depends_on.into();
    fields
}

/// Returns an operation node with a harmless request.
pub(crate) fn operation(id: &str, depends_on: &[&str]) -> Value {
    node(id, "operation", depends_on, json!({"request": info_request(id)}))
}

pub(crate) fn definition(nodes: impl Into<Value>) -> Value {
    json!({"schemaVersion": "1.1.0", "name": "test", "nodes": nodes.into()})
}

/// Does all of planning that needs no policy.
pub(crate) fn plan(definition: Value, params: Value) -> Result<Workflow, WorkflowError> {
    let (workflow, _) = Workflow::read(definition)?;
    let workflow = workflow.bind(serde_json::from_value(params).unwrap())?;
    for node in &workflow.nodes {
        for request in node.kind.requests() {
            workflow.sample_request(node, request)?;
        }
        for predicate in node.kind.predicates() {
            workflow.sample_predicate(node, predicate)?;
        }
    }
    Ok(workflow)
}

/// Asserts that planning fails with an error whose text contains `expected`.
#[track_caller]
pub(crate) fn assert_refused(definition: Value, params: Value, expected: &str) {
    let error = plan(definition, params).err().map(|error| error.to_string());
    assert!(error.as_ref().is_some_and(|error| error.contains(expected)), "expected {expected}, got {error:?}");
}
