//! Reading the earlier results and answers that a node refers to, and filling its templates with them.

use std::collections::{BTreeMap, HashMap, HashSet};

use melra_core::{id::TaskId, input::JsonSize, refusal::Refusal};
use serde_json::{Value, json};

use super::{host::MemoryUse, node_runner::NodeWalk};
use crate::{
    NodeKind, Template, WorkflowError,
    template::{Evaluated, Expression, Reference},
    workflow::StepPosition,
};

/// The values that one node takes from earlier results may add up to this, not counting the largest.
pub(super) const MAX_RESULTS_BYTES: usize = 512 << 20;

/// What the references that differ from step to step stand for. A task stands for its result.
#[derive(Clone, Copy, Default)]
pub(super) struct Scope<'a> {
    pub item: Option<&'a Value>,
    pub iteration: u32,
    /// The last task of a loop's previous iteration.
    pub previous_iteration: Option<TaskId>,
    pub previous_step: Option<TaskId>,
    /// The task that a compensation undoes.
    pub target: Option<TaskId>,
}

impl Scope<'_> {
    fn task_for(self, reference: &Reference) -> Option<TaskId> {
        match reference {
            Reference::LoopPrevious(_) => self.previous_iteration,
            Reference::Previous(_) => self.previous_step,
            Reference::Target(_) => self.target,
            _ => None,
        }
    }
}

/// Adds up the memory that a node's values take.
#[derive(Default)]
struct ValueBytes {
    total: usize,
    largest: usize,
}

impl ValueBytes {
    /// Returns false once the values are too large.
    fn add(&mut self, value: &Value) -> bool {
        let bytes = JsonSize::of_value(value).memory_bytes();
        self.total += bytes;
        self.largest = self.largest.max(bytes);
        self.total - self.largest <= MAX_RESULTS_BYTES
    }
}

impl<'a> NodeWalk<'a> {
    /// Returns the exact result of the earlier node `id`: that of its last task, or `{"input": ...}` for a node that a
    /// person answered.
    pub(super) async fn result_of(&self, id: &str) -> Result<Option<Value>, WorkflowError> {
        let workflow = &self.runner.workflow;
        let Some(source) = workflow.position(id) else { return Ok(None) };
        let recorded_task = self.runner.sources.get(&source).and_then(|state| state.last_task);
        let task = match workflow.nodes[source].kind {
            NodeKind::HumanInput { .. } | NodeKind::Delegation { .. } => {
                return Ok(self.host.answer(source).await?.map(|input| json!({"input": input})));
            }
            // An approval node may have executed the operation's request. The run then records no task for the
            // operation yet, so the task is looked up by its key.
            NodeKind::Operation(_) if recorded_task.is_none() => {
                self.reader().find(StepPosition::first_of(source)).await?.map(|task| task.id)
            }
            _ => recorded_task,
        };
        match task {
            Some(task) => Ok(self.host.result(task).await?),
            None => Ok(None),
        }
    }

    /// Fills `values` and `items`, and reserves memory for them. Each expression is evaluated once, however many steps
    /// use it. Only one whole result is in memory at a time.
    pub(super) async fn read_references(&mut self) -> Result<(), WorkflowError> {
        let runner = self.runner;
        let kind = &runner.workflow.nodes[runner.step_owner()].kind;
        let fan_out = self.fan_out_position();
        let refers_to_nodes =
            kind.templates().flat_map(Template::references).any(|reference| reference.node().is_some());
        if refers_to_nodes || fan_out.is_some_and(|position| runner.workflow.stores_items(position)) {
            self.reservation = Some(self.host.reserve(MemoryUse::Results).await);
        }

        let mut bytes = ValueBytes::default();
        match (kind, fan_out) {
            (NodeKind::ForEach { items, body, .. }, Some(position)) => {
                let stores_items = runner.workflow.stores_items(position);
                let stored = if stores_items { self.host.read_items(position).await? } else { None };
                // Items are stored before any step starts, so without them there is nothing to inspect.
                if stored.is_some() || (stores_items && !self.may_start_work()) {
                    self.items = Ok(stored.unwrap_or_default());
                } else {
                    self.read_values(vec![items], &mut ValueBytes::default()).await?;
                    self.find_items(items, body).await?;
                }
            }
            (_, Some(target)) => self.items = Ok(self.reader().items_of(target).await?),
            (_, None) => {}
        }
        if self.may_start_work() {
            let templates = if fan_out.is_some() { kind.requests() } else { kind.templates().collect() };
            self.read_values(templates, &mut bytes).await?;
        }

        if let Some(reservation) = &mut self.reservation {
            let items = self.items.iter().flatten();
            reservation
                .shrink_to(bytes.total + items.map(|item| JsonSize::of_value(item).memory_bytes()).sum::<usize>());
        }
        Ok(())
    }

    /// Evaluates the expressions of `templates` that refer to other nodes.
    async fn read_values(&mut self, templates: Vec<&'a Template>, bytes: &mut ValueBytes) -> Result<(), WorkflowError> {
        let mut by_source = BTreeMap::<&str, HashSet<&Expression>>::new();
        for expression in templates.into_iter().flat_map(Template::expressions) {
            if let Some(source) = expression.reference.node().filter(|_| !self.values.contains_key(expression)) {
                by_source.entry(source).or_default().insert(expression);
            }
        }

        for (source, expressions) in by_source {
            let is_list = |expression: &&Expression| matches!(expression.reference, Reference::List { .. });
            let (lists, others): (Vec<_>, Vec<_>) = expressions.into_iter().partition(is_list);
            for (expression, value) in self.evaluate_lists(source, lists).await? {
                self.keep_value(expression, value, bytes)?;
            }
            let result = if others.is_empty() { None } else { self.result_of(source).await? };
            for expression in others {
                let root = match expression.reference {
                    Reference::Input { .. } => result.as_ref().and_then(|result| result.get("input")),
                    _ => result.as_ref(),
                };
                self.keep_value(expression, expression.evaluate(root), bytes)?;
            }
        }
        Ok(())
    }

    fn keep_value(
        &mut self,
        expression: &'a Expression,
        value: Evaluated,
        bytes: &mut ValueBytes,
    ) -> Result<(), WorkflowError> {
        if let Ok(Some(value)) = &value
            && !bytes.add(value)
        {
            return Err(self.results_too_large());
        }
        self.values.insert(expression, value);
        Ok(())
    }

    pub(super) fn results_too_large(&self) -> WorkflowError {
        let reason = "the results that it refers to take over 512 MiB; split it into several nodes";
        WorkflowError::invalid_reference(&self.runner.workflow.nodes[self.runner.step_owner()].id, reason)
    }

    /// Evaluates an expression that is the same for all the node's steps.
    pub(super) fn constant_value_of(&self, expression: &Expression) -> Evaluated {
        match expression.reference.param() {
            Some(name) => expression.evaluate(self.runner.workflow.params.get(name)),
            None => self.values.get(expression).cloned().unwrap_or(Ok(None)),
        }
    }

    /// Replaces every reference in a template that belongs to no step.
    pub(super) fn fill_constant(&self, template: &Template) -> Result<Value, WorkflowError> {
        template.fill(&|expression| self.constant_value_of(expression))
    }

    /// Replaces every reference in `template` with its value. The outer error is the store's, and the inner one says why
    /// the template cannot be filled.
    pub(super) async fn fill(
        &self,
        template: &Template,
        scope: Scope<'_>,
    ) -> Result<Result<Value, WorkflowError>, Refusal> {
        let mut results = HashMap::new();
        for task in template.references().filter_map(|reference| scope.task_for(reference)).collect::<HashSet<_>>() {
            results.extend(self.host.result(task).await?.map(|result| (task, result)));
        }
        Ok(template.fill(&|expression| match &expression.reference {
            Reference::Item(_) => expression.evaluate(scope.item),
            Reference::LoopIndex => expression.evaluate(Some(&scope.iteration.into())),
            reference @ (Reference::LoopPrevious(_) | Reference::Previous(_) | Reference::Target(_)) => {
                expression.evaluate(scope.task_for(reference).and_then(|task| results.get(&task)))
            }
            _ => self.constant_value_of(expression),
        }))
    }
}
