//! The items of a for_each. An item's steps are known by its index, so the list must be the same at every walk.

use melra_core::{input::EmbeddedJson, refusal::Refusal, to_json};
use serde_json::Value;

use super::{lanes::StepReader, node_runner::NodeWalk};
use crate::{
    NodeKind, Template, Workflow, WorkflowError,
    template::{Evaluated, Expression},
};

/// The stored items of one node are one record, which has at most this size.
const MAX_STORED_BYTES: usize = 64 << 20;

impl StepReader<'_> {
    /// Returns the items of the for_each at position `node`, in a definition of schema 1.2.0. A node that has not found
    /// its items has none.
    pub(super) async fn items_of(self, node: usize) -> Result<Vec<Value>, Refusal> {
        if self.workflow.stores_items(node) {
            return Ok(self.host.read_items(node).await?.unwrap_or_default());
        }
        let params = &self.workflow.params;
        let value_of = |expression: &Expression| {
            expression.evaluate(expression.reference.param().and_then(|name| params.get(name)))
        };
        Ok(resolve_items(self.workflow, node, value_of).unwrap_or_default())
    }
}

impl NodeWalk<'_> {
    /// Returns the position of this node if it is a for_each, or of the for_each that it rolls back.
    pub(super) fn fan_out_position(&self) -> Option<usize> {
        let workflow = &self.runner.workflow;
        let position = workflow.compensation_target(self.runner.position).unwrap_or(self.runner.position);
        matches!(workflow.nodes[position].kind, NodeKind::ForEach { .. }).then_some(position)
    }

    /// Finds the items of this for_each from the values of its references, and stores them if they could change.
    pub(super) async fn find_items(&mut self, items: &Template, body: &[Template]) -> Result<(), Refusal> {
        let (workflow, position) = (&self.runner.workflow, self.runner.position);
        let is_used_in_body = |expression| body.iter().any(|request| request.expressions().contains(expression));
        self.items = match items.sole_expression() {
            // A long list is moved rather than copied.
            Some(expression) if !is_used_in_body(expression) && self.values.contains_key(expression) => {
                let value = std::cell::Cell::new(self.values.remove(expression));
                resolve_items(workflow, position, |_| value.take().unwrap_or(Ok(None)))
            }
            _ => resolve_items(workflow, position, |expression| self.constant_value_of(expression)),
        };

        if let Ok(found) = &self.items
            && workflow.stores_items(position)
            && self.may_start_work()
        {
            let json = to_json(found);
            if json.len() > MAX_STORED_BYTES {
                self.items = Err(invalid_items(workflow, position, body));
            } else {
                self.host.save_items(position, json).await?;
            }
        }
        Ok(())
    }
}

/// Returns the items of the for_each at position `node`, which its definition either lists or takes from one reference.
fn resolve_items(
    workflow: &Workflow,
    node: usize,
    value_of: impl Fn(&Expression) -> Evaluated,
) -> Result<Vec<Value>, WorkflowError> {
    let NodeKind::ForEach { items: template, body, .. } = &workflow.nodes[node].kind else { return Ok(Vec::new()) };
    let items = match template.sole_expression() {
        None => template.fill(&value_of)?,
        Some(expression) => match value_of(expression)? {
            None | Some(Value::Null) => return Err(WorkflowError::Unresolved(expression.to_string())),
            // A param from the command line is always text, so text is parsed as JSON. Text that is not JSON becomes
            // null, and is refused below.
            Some(Value::String(text)) => EmbeddedJson::default()
                .parse(&text)
                .map_err(|limit_error| {
                    let reason = format!("the text of its items {limit_error}");
                    WorkflowError::invalid_reference(&workflow.nodes[node].id, reason)
                })?
                .unwrap_or_default(),
            Some(value) => value,
        },
    };
    match items {
        Value::Array(items) if items.len() <= workflow.schema_version.max_items(body.len()) => Ok(items),
        _ => Err(invalid_items(workflow, node, body)),
    }
}

fn invalid_items(workflow: &Workflow, node: usize, body: &[Template]) -> WorkflowError {
    let version = workflow.schema_version;
    WorkflowError::invalid_items(&workflow.nodes[node].id, version, version.max_items(body.len()))
}
