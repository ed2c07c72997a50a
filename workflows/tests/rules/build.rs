//! Short ways to write definitions.

use melra_workflows::{Workflow, WorkflowError};
use serde_json::{Value, json};

pub(crate) fn info(goal: &str) -> Value {
    json!({"goal": goal, "operation": {"kind": "system", "action": "info"}})
}

pub(crate) fn node(id: &str, kind: &str, depends_on: &[&str], mut fields: Value) -> Value {
    (fields["id"], fields["type"], fields["dependsOn"]) = (id.into(), kind.into(), depends_on.into());
    fields
}

pub(crate) fn op(id: &str, depends_on: &[&str]) -> Value {
    node(id, "operation", depends_on, json!({"request": info(id)}))
}

pub(crate) fn definition(nodes: impl Into<Value>) -> Value {
    json!({"schemaVersion": "1.1.0", "name": "test", "nodes": nodes.into()})
}

/// All of planning that needs no policy.
pub(crate) fn plan(definition: Value, params: Value) -> Result<Workflow, WorkflowError> {
    let workflow = Workflow::read(definition)?.0.bind(serde_json::from_value(params).unwrap())?;
    for node in &workflow.nodes {
        node.kind.requests().into_iter().try_for_each(|it| workflow.specimen_request(node, it).map(drop))?;
        node.kind.predicates().iter().try_for_each(|it| workflow.specimen_predicate(node, it).map(drop))?;
    }
    Ok(workflow)
}

#[track_caller]
pub(crate) fn assert_refused(definition: Value, params: Value, expected: &str) {
    let error = plan(definition, params).map(drop).map_err(|error| error.to_string());
    assert!(error.as_ref().is_err_and(|error| error.contains(expected)), "expected {expected}, got {error:?}");
}
