//! A checked definition, together with the params of one run.

use std::collections::HashMap;

use melra_core::{
    evidence::Predicate, id::RunId, input::Size, refusal::Refusal, request::Request, submission::Submission, to_json,
};
use serde_json::Value;
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::{
    DefinitionFields, Node, NodeKind, Params, Specimen, Template, WorkflowError,
    definition::{PREDICATE, SchemaVersion},
    graph::Graph,
    template::Reference,
};

/// Planning fills in every use of a param, and an approval of the whole run shows them all.
const MAX_PARAM_USES_BYTES: usize = 512 << 20;

#[derive(Debug, Clone, PartialEq)]
pub struct Workflow {
    pub name: String,
    /// As the definition gives them. One of schema 1.1.0 may give neither.
    pub id: Option<Uuid>,
    pub version: u64,
    pub max_duration_ms: Option<u64>,
    pub nodes: Vec<Node>,
    /// Given values over defaults. It lacks those that have neither, until [`Self::bind`] has passed.
    pub params: Params,
    declared: Vec<String>,
    pub(crate) graph: Graph,
}

/// Where a step stands in its run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Place {
    pub node: usize,
    /// The branch or the item.
    pub lane: usize,
    pub iteration: u32,
    pub position: usize,
}

impl Place {
    pub(crate) fn first(node: usize) -> Self {
        Self { node, lane: 0, iteration: 0, position: 0 }
    }
}

impl Workflow {
    /// Checks a definition's fields and graph. Also returns its canonical JSON, in which the order of keys and the
    /// spelling out of defaults make no difference, and which [`Self::reopen`] reads.
    pub fn read(document: Value) -> Result<(Self, Vec<u8>), WorkflowError> {
        let fields = DefinitionFields::read(document)?;
        let canonical = to_json(&fields);
        Ok((Self::reopen(fields)?, canonical))
    }

    pub fn reopen(mut fields: DefinitionFields) -> Result<Self, WorkflowError> {
        let nodes = fields.take_nodes()?;
        Ok(Self {
            graph: Graph::new(&nodes, fields.schema_version == SchemaVersion::WithData)?,
            nodes,
            name: fields.name,
            id: fields.id,
            version: fields.version.unwrap_or(1),
            max_duration_ms: fields.budget.and_then(|budget| budget.max_duration_ms),
            declared: fields.params.keys().cloned().collect(),
            params: fields.params.into_iter().filter_map(|(name, param)| Some((name, param.default?))).collect(),
        })
    }

    /// Sets the params of a run. Each must be declared, and each that is declared or used must have a value.
    pub fn bind(mut self, given: Params) -> Result<Self, WorkflowError> {
        if let Some(unknown) = given.keys().find(|name| !self.declared.contains(name)) {
            return Err(WorkflowError::ParamUnknown(unknown.clone()));
        }
        self.params.extend(given.into_iter().filter(|(_, value)| !value.is_null()));
        let references = self.nodes.iter().flat_map(|node| node.kind.templates()).flat_map(Template::references);
        let used =
            references.filter_map(|reference| if let Reference::Param(name) = reference { Some(name) } else { None });
        let missing = self.declared.iter().chain(used).find(|name| !self.params.contains_key(*name)).cloned();
        missing.map_or(Ok(self), |name| Err(WorkflowError::ParamMissing(name)))
    }

    /// Refuses a new run whose params, counted once for each reference to them, are too large to plan.
    pub fn check_param_uses(&self) -> Result<(), WorkflowError> {
        let sizes: HashMap<_, _> = self.params.iter().map(|(name, value)| (name, to_json(value).len())).collect();
        let mut total_bytes = 0;
        for node in &self.nodes {
            for reference in node.kind.templates().flat_map(Template::references) {
                let Reference::Param(name) = reference else { continue };
                total_bytes += sizes.get(name).unwrap_or(&0);
                if total_bytes > MAX_PARAM_USES_BYTES {
                    let why = "the references to params add up to over 512 MiB; use fewer or smaller ones".into();
                    return Err(WorkflowError::ReferenceInvalid { node: node.id.clone(), why });
                }
            }
        }
        Ok(())
    }

    pub fn position(&self, id: &str) -> Option<usize> {
        self.graph.position(id)
    }

    /// How many dependencies stand between each node and the start, by the longest way.
    pub fn depths(&self) -> Vec<usize> {
        let mut order: Vec<_> = (0..self.nodes.len()).collect();
        order.sort_unstable_by_key(|node| self.graph.ranks[*node]);
        let mut depths = vec![0; order.len()];
        for node in order {
            depths[node] = self.graph.needs[node].iter().map(|need| depths[*need] + 1).max().unwrap_or(0);
        }
        depths
    }

    /// One of `node`'s requests as planning can check it, and whether that is exactly what will run.
    pub fn specimen_request(&self, node: &Node, template: &Template) -> Result<(Request, bool), WorkflowError> {
        self.read_specimen(node, template, |value| Ok(Submission::read(value)?.request))
    }

    /// The same for a new run. No reply would show the fields that a step ignores, so a read is refused for them too.
    pub fn strict_specimen_request(&self, node: &Node, template: &Template) -> Result<(Request, bool), WorkflowError> {
        self.read_specimen(node, template, Request::read)
    }

    fn read_specimen(
        &self,
        node: &Node,
        template: &Template,
        read: fn(Value) -> Result<Request, Refusal>,
    ) -> Result<(Request, bool), WorkflowError> {
        let Specimen { value, exact } = self.specimen(node, "request", template)?;
        keeps_its_shape(node, template, &value, Request::respell)?;
        let request = read(value).map_err(|refusal| in_node(node, "request", refusal))?;
        request.required_evidence.iter().chain(&request.reconciliation).try_for_each(|it| supported(node, it))?;
        Ok((request, exact))
    }

    pub fn specimen_predicate(&self, node: &Node, template: &Template) -> Result<Predicate, WorkflowError> {
        let Specimen { value, .. } = self.specimen(node, "predicate", template)?;
        keeps_its_shape(node, template, &value, |value| PREDICATE.respell(value))?;
        let predicate = PREDICATE.read(value).map_err(|problems| in_node(node, "predicate", problems.into()))?;
        supported(node, &predicate).map(|()| predicate)
    }

    fn specimen(&self, node: &Node, part: &str, template: &Template) -> Result<Specimen, WorkflowError> {
        template.specimen(&|name| self.params.get(name).cloned()).map_err(|error| match error {
            WorkflowError::Refused(refusal) => in_node(node, part, refusal),
            error => error,
        })
    }

    /// A template for a person to read: params filled in, and other references as they were written.
    pub fn shown(&self, template: &Template) -> Value {
        template.shown(&|name| self.params.get(name).cloned())
    }

    /// Whether one of `node`'s requests holds another step's output or a person's answer.
    pub fn uses_references(&self, node: &Node, request: &Template) -> bool {
        let from_a_node = |template: &Template| template.references().iter().any(|it| it.node().is_some());
        let uses_item = request.references().iter().any(|reference| matches!(reference, Reference::Item(_)));
        from_a_node(request) || matches!(&node.kind, NodeKind::ForEach { items, .. } if uses_item && from_a_node(items))
    }

    /// The idempotency key of a step. A run's definition and params never change, so its place stands for its request.
    pub(crate) fn step_key(&self, run: RunId, Place { node, lane, iteration, position }: Place) -> String {
        hex::encode(Sha256::digest(format!("{run}/{}/{lane}/{iteration}/{position}", self.nodes[node].id)))
    }
}

/// Reading decodes JSON text where a list or an object belongs. The author's own was decoded with the definition, so
/// any that is left came from a value, which could then add arguments or choose the command.
fn keeps_its_shape(
    node: &Node,
    template: &Template,
    filled: &Value,
    respell: fn(&mut Value),
) -> Result<(), WorkflowError> {
    if template.references().is_empty() {
        return Ok(());
    }
    let mut decoded = filled.clone();
    respell(&mut decoded);
    let why = "a reference is text, so it cannot stand for a whole list or object";
    (Size::of_value(&decoded).collections == Size::of_value(filled).collections)
        .then_some(())
        .ok_or_else(|| WorkflowError::ReferenceInvalid { node: node.id.clone(), why: why.into() })
}

fn supported(node: &Node, predicate: &Predicate) -> Result<(), WorkflowError> {
    if let Predicate::Semantic { .. } = predicate {
        Err(WorkflowError::SemanticEvidence(node.id.clone()))
    } else {
        Ok(())
    }
}

fn in_node(node: &Node, part: &str, refusal: Refusal) -> WorkflowError {
    let Refusal::InvalidArguments(mut problems) = refusal else {
        return WorkflowError::InNode { node: node.id.clone(), refusal };
    };
    problems.0.iter_mut().for_each(|problem| problem.path = format!("nodes.{}.{part}.{}", node.id, problem.path));
    problems.into()
}
