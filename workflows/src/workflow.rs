//! A checked definition, together with the params of one run.

use std::collections::HashMap;

use melra_core::{
    evidence::Predicate,
    id::RunId,
    input::JsonSize,
    policy::{Mode, Policy},
    refusal::Refusal,
    request::Request,
    submission::Submission,
    to_json,
};
use serde_json::Value;
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::{
    DefinitionFields, Node, NodeKind, Params, SampleValue, Template, WorkflowError,
    definition::{PREDICATE_READER, SchemaVersion},
    graph::Graph,
    node::FailureOptions,
    template::Reference,
};

/// The params of a run, counted once for each reference to them, may add up to this. Planning fills in every
/// reference, and an approval of the whole run shows them all.
const MAX_PARAM_USES_BYTES: usize = 512 << 20;

/// A definition whose fields and graph have been checked, with the params of one run.
#[derive(Debug, Clone, PartialEq)]
pub struct Workflow {
    pub name: String,
    /// The id that the definition gives itself. A definition of schema 1.1.0 need not have one.
    pub id: Option<Uuid>,
    /// The version that the definition gives itself, or 1.
    pub version: u64,
    /// The run's budget of active time.
    pub max_duration_ms: Option<u64>,
    /// The nodes, in the definition's order. A node's index here is called its position.
    pub nodes: Vec<Node>,
    /// The value of each param. Until [`Self::bind`] is called, there are only the defaults.
    pub params: Params,
    declared_params: Vec<String>,
    pub(crate) graph: Graph,
    pub(crate) schema_version: SchemaVersion,
    /// The options of each node, by position.
    failure_options: Vec<FailureOptions>,
}

/// Where a step stands in its run. A step is one request of a node, and runs as one task.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct StepPosition {
    /// The position of the step's node.
    pub node: usize,
    /// Which of the node's sequences of requests the step is in: the index of its branch, or of its item in a for_each.
    pub lane: usize,
    /// The iteration of a loop, from 0.
    pub iteration: u32,
    /// The step's index among the requests of its lane.
    pub index: usize,
}

impl StepPosition {
    /// Returns the position of a node's first step.
    pub(crate) fn first_of(node: usize) -> Self {
        Self { node, lane: 0, iteration: 0, index: 0 }
    }
}

impl Workflow {
    /// Checks a definition's fields and graph.
    ///
    /// Also returns the definition's canonical JSON, which [`Self::reopen`] reads. The order of keys and the spelling
    /// out of defaults make no difference to that JSON.
    pub fn read(document: Value) -> Result<(Self, Vec<u8>), WorkflowError> {
        let fields = DefinitionFields::read(document)?;
        let canonical_json = to_json(&fields);
        Ok((Self::reopen(fields)?, canonical_json))
    }

    /// Builds the workflow from fields that have already been read, such as those of a stored definition.
    pub fn reopen(mut fields: DefinitionFields) -> Result<Self, WorkflowError> {
        let (nodes, failure_options): (Vec<_>, Vec<_>) = fields.take_nodes()?.into_iter().unzip();
        Ok(Self {
            graph: Graph::new(&nodes, fields.schema_version)?,
            schema_version: fields.schema_version,
            failure_options,
            nodes,
            name: fields.name,
            id: fields.id,
            version: fields.version.unwrap_or(1),
            max_duration_ms: fields.budget.and_then(|budget| budget.max_duration_ms),
            declared_params: fields.params.keys().cloned().collect(),
            params: fields.params.into_iter().filter_map(|(name, param)| Some((name, param.default?))).collect(),
        })
    }

    /// Sets the params of a run. Each must be declared, and each that is declared or used must have a value.
    pub fn bind(mut self, given: Params) -> Result<Self, WorkflowError> {
        if let Some(unknown) = given.keys().find(|name| !self.declared_params.contains(name)) {
            return Err(WorkflowError::ParamUnknown(unknown.clone()));
        }
        self.params.extend(given.into_iter().filter(|(_, value)| !value.is_null()));

        let declared = self.declared_params.iter().map(String::as_str);
        let used = self.nodes.iter().flat_map(params_used_by);
        if let Some(missing) = declared.chain(used).find(|name| !self.params.contains_key(*name)) {
            return Err(WorkflowError::ParamMissing(missing.to_owned()));
        }
        Ok(self)
    }

    /// Refuses a new run whose params, counted once for each reference to them, are too large to plan.
    pub fn check_param_uses(&self) -> Result<(), WorkflowError> {
        let sizes: HashMap<_, _> =
            self.params.iter().map(|(name, value)| (name.as_str(), to_json(value).len())).collect();
        let mut total_bytes = 0;
        for node in &self.nodes {
            for name in params_used_by(node) {
                total_bytes += sizes.get(name).unwrap_or(&0);
                if total_bytes > MAX_PARAM_USES_BYTES {
                    let reason = "the references to params add up to over 512 MiB; use fewer or smaller ones";
                    return Err(WorkflowError::invalid_reference(&node.id, reason));
                }
            }
        }
        Ok(())
    }

    /// In enforced mode, refuses a node whose own check reads a network host that policy does not list. Such a check is
    /// not a task, so nobody could be asked to approve it.
    #[doc(hidden)]
    pub fn refuse_unlisted_checks(&self, policy: &Policy) -> Result<(), WorkflowError> {
        if policy.rules.mode != Mode::Enforced {
            return Ok(());
        }
        for node in &self.nodes {
            for template in node.kind.predicates() {
                if policy.reads_unlisted_host(&self.sample_predicate(node, template)?) {
                    return Err(WorkflowError::CheckUnlistedHost(node.id.clone()));
                }
            }
        }
        Ok(())
    }

    /// Returns the index in [`Self::nodes`] of the node with this id.
    pub fn position(&self, id: &str) -> Option<usize> {
        self.graph.position(id)
    }

    /// Returns the position of the node that the node at `position` undoes, or `None` if the latter is not a
    /// compensation.
    pub(crate) fn compensation_target(&self, position: usize) -> Option<usize> {
        match &self.nodes[position].kind {
            NodeKind::Compensation { target, .. } => self.position(target),
            _ => None,
        }
    }

    /// Returns what the node at `position` does when its steps fail. An approval node executes its target's request,
    /// so it goes on after a failure if its target does.
    pub(crate) fn failure_options(&self, position: usize) -> FailureOptions {
        let target = match &self.nodes[position].kind {
            NodeKind::Approval { target } => self.position(target),
            _ => None,
        };
        let mut options = self.failure_options[position];
        options.continues_on_error |= target.is_some_and(|target| self.failure_options[target].continues_on_error);
        options
    }

    /// Tells whether the items of the for_each at `position` are stored once it has found them. They come from other
    /// nodes, whose results a retry of the run can change, and an item's steps are known only by its index.
    pub(crate) fn stores_items(&self, position: usize) -> bool {
        let NodeKind::ForEach { items, .. } = &self.nodes[position].kind else { return false };
        self.schema_version >= SchemaVersion::Batch && items.references().any(Reference::is_output)
    }

    /// Tells whether the definition's schema lets a run that has failed be retried.
    pub fn is_retryable(&self) -> bool {
        self.schema_version >= SchemaVersion::Batch
    }

    /// Returns, for each node, the length of the longest chain of dependencies that leads to it.
    pub fn depths(&self) -> Vec<usize> {
        let mut depths = vec![0; self.nodes.len()];
        for node in self.graph.topological_order() {
            let dependencies = &self.graph.dependencies[node];
            depths[node] = dependencies.iter().map(|dependency| depths[*dependency] + 1).max().unwrap_or(0);
        }
        depths
    }

    /// Returns one of `node`'s requests as it can be checked before the run, with placeholders for the values that are
    /// yet to come. The flag is true if there were none, so that the request is exactly what will run.
    pub fn sample_request(&self, node: &Node, template: &Template) -> Result<(Request, bool), WorkflowError> {
        self.read_sample_request(node, template, |value| Ok(Submission::read(value)?.request))
    }

    /// Does what [`Self::sample_request`] does, for a new run. No reply would show the fields that a step ignores, so
    /// this also refuses a read that has any.
    pub fn strict_sample_request(&self, node: &Node, template: &Template) -> Result<(Request, bool), WorkflowError> {
        self.read_sample_request(node, template, Request::read)
    }

    fn read_sample_request(
        &self,
        node: &Node,
        template: &Template,
        read: fn(Value) -> Result<Request, Refusal>,
    ) -> Result<(Request, bool), WorkflowError> {
        let SampleValue { value, exact } = self.sample_value(node, "request", template)?;
        check_references_stay_text(node, template, &value, Request::respell)?;
        let request = read(value).map_err(|refusal| locate_in_node(node, "request", refusal))?;
        for predicate in request.required_evidence.iter().chain(&request.reconciliation) {
            refuse_semantic_evidence(node, predicate)?;
        }
        Ok((request, exact))
    }

    /// Returns one of `node`'s own predicates as it can be checked before the run.
    pub fn sample_predicate(&self, node: &Node, template: &Template) -> Result<Predicate, WorkflowError> {
        let SampleValue { value, .. } = self.sample_value(node, "predicate", template)?;
        check_references_stay_text(node, template, &value, |value| PREDICATE_READER.normalise_spelling(value))?;
        let predicate =
            PREDICATE_READER.read(value).map_err(|problems| locate_in_node(node, "predicate", problems.into()))?;
        refuse_semantic_evidence(node, &predicate)?;
        Ok(predicate)
    }

    /// Fills `template` with params and placeholders. `field` names the part of `node` that an error is about.
    fn sample_value(&self, node: &Node, field: &str, template: &Template) -> Result<SampleValue, WorkflowError> {
        template.sample(&self.params).map_err(|error| match error {
            WorkflowError::FilterFailed(written, why) => {
                WorkflowError::ExpressionInvalid { node: node.id.clone(), written, why }
            }
            WorkflowError::Refused(refusal) => locate_in_node(node, field, refusal),
            error => error,
        })
    }

    /// Returns a template for a person to read: with params filled in, and other references as they were written.
    pub fn fill_for_display(&self, template: &Template) -> Value {
        template.fill_for_display(&self.params)
    }

    /// Tells whether one of `node`'s requests holds another step's output or a person's answer.
    pub fn uses_references(&self, node: &Node, request: &Template) -> bool {
        // The item of a compensation is that of the for_each which it undoes.
        let target = self.position(&node.id).and_then(|position| self.compensation_target(position));
        let has_output_as_items = match &target.map_or(node, |target| &self.nodes[target]).kind {
            NodeKind::ForEach { items, .. } => items.references().any(Reference::is_output),
            _ => false,
        };
        request
            .references()
            .any(|reference| reference.is_output() || has_output_as_items && matches!(reference, Reference::Item(_)))
    }

    /// Returns the idempotency key of a step. A run's definition and params never change, so the step's position stands
    /// for its request.
    pub(crate) fn step_key(&self, run: RunId, position: StepPosition) -> String {
        let StepPosition { node, lane, iteration, index } = position;
        hex::encode(Sha256::digest(format!("{run}/{}/{lane}/{iteration}/{index}", self.nodes[node].id)))
    }
}

/// Returns the name in each of a node's references to a param.
fn params_used_by(node: &Node) -> impl Iterator<Item = &str> {
    node.kind.templates().flat_map(Template::references).filter_map(Reference::param)
}

/// Refuses a template in which a reference would be decoded into a list or an object.
///
/// Reading a request decodes JSON text where a list or an object belongs, as `decode_json_text` does. The author's own
/// text was decoded with the definition, so any that is left in `filled` came from a value. That value could then add
/// arguments or choose the command.
fn check_references_stay_text(
    node: &Node,
    template: &Template,
    filled: &Value,
    decode_json_text: fn(&mut Value),
) -> Result<(), WorkflowError> {
    if template.expressions().is_empty() {
        return Ok(());
    }
    let mut decoded = filled.clone();
    decode_json_text(&mut decoded);
    if JsonSize::of_value(&decoded).collections != JsonSize::of_value(filled).collections {
        let reason = "a reference is text, so it cannot stand for a whole list or object";
        return Err(WorkflowError::invalid_reference(&node.id, reason));
    }
    Ok(())
}

/// Refuses a predicate that only an outside judge can answer, because a run cannot wait for a judge.
fn refuse_semantic_evidence(node: &Node, predicate: &Predicate) -> Result<(), WorkflowError> {
    match predicate {
        Predicate::Semantic { .. } => Err(WorkflowError::SemanticEvidence(node.id.clone())),
        _ => Ok(()),
    }
}

/// Turns a refusal of `node`'s `field` into an error that says where in the definition the fault is.
fn locate_in_node(node: &Node, field: &str, refusal: Refusal) -> WorkflowError {
    let Refusal::InvalidArguments(mut problems) = refusal else {
        return WorkflowError::InNode { node: node.id.clone(), refusal };
    };
    for problem in &mut problems.0 {
        problem.path = format!("nodes.{}.{field}.{}", node.id, problem.path);
    }
    problems.into()
}
