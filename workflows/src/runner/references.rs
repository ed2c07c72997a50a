//! Reading the earlier results and answers that a node refers to, and filling its templates with them.

use std::collections::{BTreeMap, HashMap};

use melra_core::{evidence::lookup, input::JsonSize};
use serde_json::{Value, json};

use super::{host::MemoryUse, node_runner::NodeWalk};
use crate::{NodeKind, Template, WorkflowError, template::Reference, workflow::StepPosition};

/// The values that one node takes from earlier results may add up to this, not counting the largest.
const MAX_RESULTS_BYTES: usize = 512 << 20;

impl NodeWalk<'_> {
    /// Returns the exact result of the earlier node `id`: that of its last task, or `{"input": ...}` for a node that a
    /// person answered.
    pub(super) async fn result_of(&self, id: &str) -> Result<Option<Value>, WorkflowError> {
        let workflow = &self.runner.workflow;
        let Some(source) = workflow.position(id) else { return Ok(None) };
        let recorded_task = self.runner.source_tasks.get(&source);
        let task = match workflow.nodes[source].kind {
            NodeKind::HumanInput { .. } | NodeKind::Delegation { .. } => {
                return Ok(self.host.answer(source).await?.map(|input| json!({"input": input})));
            }
            // An approval node may have executed the operation's request. The run then records no task for the
            // operation yet, so the task is looked up by its key.
            NodeKind::Operation(_) if recorded_task == Some(&None) => {
                self.find_task(StepPosition::first_of(source)).await?.map(|task| task.id)
            }
            _ => recorded_task.copied().flatten(),
        };
        match task {
            Some(task) => Ok(self.host.result(task).await?),
            None => Ok(None),
        }
    }

    /// Fills `reference_values`, and reserves memory for them. Each reference to another node is looked up once,
    /// however many steps use it. Only one whole result is in memory at a time.
    pub(super) async fn read_references(&mut self) -> Result<(), WorkflowError> {
        let node = &self.runner.workflow.nodes[self.runner.step_owner()];
        let paths_by_source = group_references_by_source(&node.kind);
        if paths_by_source.is_empty() {
            return Ok(());
        }

        let mut reservation = self.host.reserve(MemoryUse::Results).await;
        let mut total_bytes = 0;
        let mut largest_bytes = 0;
        for (source, paths) in paths_by_source {
            let Some(result) = self.result_of(source).await? else { continue };
            for (reference, path) in paths {
                let Some(value) = lookup::value_at(&result, path) else { continue };
                let bytes = JsonSize::of_value(&value).memory_bytes();
                total_bytes += bytes;
                largest_bytes = bytes.max(largest_bytes);
                if total_bytes - largest_bytes > MAX_RESULTS_BYTES {
                    let reason = "the results that it refers to take over 512 MiB; split it into several nodes";
                    return Err(WorkflowError::invalid_reference(&node.id, reason));
                }
                self.reference_values.insert(reference.clone(), value.into_owned());
            }
        }
        reservation.shrink_to(total_bytes);
        self.reservation = Some(reservation);
        Ok(())
    }

    /// Returns the value of a reference. `item` is the current item, inside the body of a for_each.
    pub(super) fn value_of(&self, reference: &Reference, item: Option<&Value>) -> Option<Value> {
        match reference {
            Reference::Param(name) => self.runner.workflow.params.get(name).cloned(),
            Reference::Item(path) if path.is_empty() => item.cloned(),
            Reference::Item(path) => lookup::value_at(item?, path).map(|value| value.into_owned()),
            Reference::Result { .. } | Reference::Input { .. } => self.reference_values.get(reference).cloned(),
        }
    }

    /// Replaces every reference in `template` with its value.
    pub(super) fn fill(&self, template: &Template, item: Option<&Value>) -> Result<Value, WorkflowError> {
        template.fill(&|reference| self.value_of(reference, item))
    }
}

/// Returns, by the id of each node that `kind` refers to, the references and their paths into that node's result.
fn group_references_by_source(kind: &NodeKind) -> BTreeMap<&str, HashMap<&Reference, &str>> {
    let mut paths_by_source = BTreeMap::<_, HashMap<_, _>>::new();
    for reference in kind.templates().flat_map(Template::references) {
        let (source, path) = match reference {
            Reference::Result { node, path } => (node.as_str(), path.as_str()),
            Reference::Input { node } => (node.as_str(), "input"),
            Reference::Param(_) | Reference::Item(_) => continue,
        };
        paths_by_source.entry(source).or_default().insert(reference, path);
    }
    paths_by_source
}
