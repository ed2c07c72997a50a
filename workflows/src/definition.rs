//! A definition as it is written, and how its fields become nodes.
//!
//! The types here are the definition's JSON Schema, so their doc comments are shown to clients. Notes for the reader of
//! the code are plain comments.

use std::collections::BTreeMap;

use melra_core::{
    evidence::Predicate,
    input::{Author, InputReader, Problem, Problems, full_schema, number},
    named,
    operation::OperationFields,
    request::Request,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use uuid::Uuid;

use crate::{
    Loop, Node, NodeKind, Requests, Template, WorkflowError, node::FailureOptions, retry::RetryPolicy,
    template::TemplateError,
};

/// A definition has at most this many nodes.
const MAX_NODES: usize = 10_000;
/// The items of one for_each have at most this many steps, since the node's state lists a task for each.
const MAX_FAN_OUT_STEPS: usize = 500_000;
const NEEDS_NEWER_SCHEMA: &str = "needs schemaVersion 1.1.0";
pub(crate) const NEEDS_BATCH_SCHEMA: &str = "needs schemaVersion 1.2.0";

// Version 1.1.0 adds params, references, and the nodes that need them or a clock. Version 1.2.0 adds what batch work
// needs: retries, lists of results, filters, and going on after a failure.
named!(SchemaVersion { First = "1.0.0", WithData = "1.1.0", Batch = "1.2.0" });

impl SchemaVersion {
    /// Returns how many items a for_each with this many requests in its body may have.
    pub(crate) fn max_items(self, body_length: usize) -> usize {
        let max_items = if self >= Self::Batch { 100_000 } else { 10_000 };
        max_items.min(MAX_FAN_OUT_STEPS / body_length.max(1))
    }
}

// Who may answer a human_input node.
named!(AnsweredBy { Anyone = "anyone", Operator = "operator" });
// What a loop does if its `until` still does not hold after the last iteration.
named!(
    #[derive(Default)]
    OnExhausted {
        #[default]
        Fail = "fail",
        Continue = "continue",
    }
);

/// The values of a run's params, by name.
pub type Params = BTreeMap<String, Value>;

/// Reads and checks a predicate.
pub(crate) static PREDICATE_READER: InputReader<Predicate> = InputReader::new(Author::Agent);

/// A request whose strings may hold references, so that it can be checked only once they are filled.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(description = "", extend("$comment" = "request"))]
struct RawRequest(Map<String, Value>);

// A predicate whose strings may hold references. Its `$comment` marks it for `full_definition_schema`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(extend("$comment" = "predicate"))]
struct RawPredicate(Map<String, Value>);

// A whole definition, with each field checked by itself. Serialised, this is the canonical form that is stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DefinitionFields {
    pub(crate) schema_version: SchemaVersion,
    #[schemars(with = "Option<String>", extend("format" = "uuid"))]
    pub(crate) id: Option<Uuid>,
    #[schemars(range(min = 1, max = 9_007_199_254_740_991_u64))]
    pub(crate) version: Option<u64>,
    #[schemars(length(min = 1, max = 200))]
    pub(crate) name: String,
    #[schemars(length(max = 2000))]
    description: Option<String>,
    #[serde(default)]
    #[schemars(extend("maxProperties" = 100, "propertyNames" = {"pattern": "^[A-Za-z0-9_][A-Za-z0-9._-]{0,127}$"}))]
    pub(crate) params: BTreeMap<String, Param>,
    pub(crate) budget: Option<RunBudget>,
    #[schemars(length(min = 1, max = 10_000))]
    nodes: Vec<NodeFields>,
}

// The declaration of one param.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Param {
    #[schemars(extend("type" = ["string", "number", "boolean", "array", "object"]))]
    pub default: Option<Value>,
    #[schemars(length(max = 2000))]
    description: Option<String>,
}

// The limits of a run. Only `max_duration_ms` has an effect; the other two are accepted and stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RunBudget {
    #[schemars(range(min = 1, max = 100))]
    max_steps: Option<u32>,
    /// The run's active time. Past it no step starts, and the run fails and unwinds
    #[schemars(range(min = 100, max = 604_800_000))]
    pub max_duration_ms: Option<u64>,
    #[schemars(range(max = 10))]
    max_retries: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
struct NodeId(#[schemars(regex(pattern = "^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$"))] String);

// Requests that run in order.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
struct Branch(#[schemars(length(min = 1, max = 50))] Vec<RawRequest>);

/// Declares `NodeFields`, a node as it is written, and gives every variant the fields that all nodes have.
macro_rules! node_fields {
    ($($type:ident { $($fields:tt)* }),* $(,)?) => {
        #[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
        enum NodeFields {$(
            $type {
                id: NodeId,
                #[serde(default)]
                #[schemars(length(max = 100))]
                depends_on: Vec<NodeId>,
                // A definition's stored form must not change, so a later field is left out while it has its default.
                #[serde(default, skip_serializing_if = "std::ops::Not::not")]
                continue_on_error: bool,
                $($fields)*
            },
        )*}

        impl NodeFields {
            fn id_and_dependencies(&self) -> (&NodeId, &[NodeId]) {
                let ($(Self::$type { id, depends_on, .. })|*) = self;
                (id, depends_on)
            }

            fn continues_on_error(&self) -> bool {
                let ($(Self::$type { continue_on_error, .. })|*) = self;
                *continue_on_error
            }
        }
    };
}

node_fields! {
    Operation { request: RawRequest },
    Approval { for_node_id: NodeId },
    Condition {
        source_node_id: NodeId,
        predicate: RawPredicate,
        #[serde(default)]
        #[schemars(length(max = 50))]
        when_true: Vec<RawRequest>,
        #[serde(default)]
        #[schemars(length(max = 50))]
        when_false: Vec<RawRequest>,
    },
    Parallel {
        #[schemars(length(min = 2, max = 1000))]
        branches: Vec<Branch>,
    },
    BoundedLoop {
        body: Branch,
        #[schemars(range(min = 1, max = 100))]
        max_iterations: u32,
        until: Option<RawPredicate>,
        #[serde(default)]
        on_exhausted: OnExhausted,
        #[schemars(range(max = 604_800_000))]
        delay_ms: Option<u64>,
    },
    Checkpoint {},
    Compensation { for_node_id: NodeId, request: RawRequest },
    HumanInput {
        #[schemars(length(min = 1, max = 2000))]
        prompt: String,
        #[serde(default)]
        #[schemars(length(max = 20), inner(length(min = 1, max = 200)))]
        choices: Vec<String>,
        #[serde(default = "number::<1000>")]
        #[schemars(range(min = 1, max = 10_000))]
        max_length: u64,
        answered_by: Option<AnsweredBy>,
        #[schemars(length(min = 1, max = 20))]
        continue_on: Option<Vec<String>>,
    },
    Delegation {
        #[schemars(length(min = 1, max = 200))]
        assignee: String,
        #[schemars(length(min = 1, max = 2000))]
        goal: String,
        #[serde(default)]
        #[schemars(length(max = 20))]
        required_evidence: Vec<RawPredicate>,
    },
    ForEach {
        /// A list, or one reference to a list
        #[schemars(extend("type" = ["array", "string"]))]
        items: Value,
        body: Branch,
        #[serde(default = "number::<16>")]
        #[schemars(range(min = 1, max = 1000))]
        max_parallel: u64,
        /// Once more items than this have failed, no further one starts
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(range(max = 100_000))]
        max_failures: Option<usize>,
    },
    Wait {
        #[schemars(range(max = 604_800_000))]
        duration_ms: u64,
    },
}

impl DefinitionFields {
    /// Reads a definition, and checks each field and what its schema version requires.
    pub(crate) fn read(document: Value) -> Result<Self, WorkflowError> {
        static READER: InputReader<DefinitionFields> = InputReader::new(Author::Agent);
        let nodes = document["nodes"].as_array().map_or(&[][..], Vec::as_slice);
        if nodes.len() > MAX_NODES {
            return Err(WorkflowError::NodeLimit);
        }

        let node_ids: Vec<_> = nodes.iter().map(|node| node["id"].clone()).collect();
        let fields = READER.read_sorted(document).map_err(|problems| add_node_ids(problems, &node_ids))?;
        if fields.schema_version == SchemaVersion::First {
            fields.check_first_schema()?;
        }
        Ok(fields)
    }

    /// Checks that a definition of schema 1.0.0 has an id and a version, and no params.
    fn check_first_schema(&self) -> Result<(), WorkflowError> {
        const REQUIRED: &str = "required, unless schemaVersion is 1.1.0 or later";
        if self.id.is_none() {
            return Err(invalid_field("id", REQUIRED));
        }
        if self.version.is_none() {
            return Err(invalid_field("version", REQUIRED));
        }
        if !self.params.is_empty() {
            return Err(invalid_field("params", NEEDS_NEWER_SCHEMA));
        }
        Ok(())
    }

    /// Takes the nodes out of the definition, and parses the references in them.
    pub(crate) fn take_nodes(&mut self) -> Result<Vec<(Node, FailureOptions)>, WorkflowError> {
        std::mem::take(&mut self.nodes).into_iter().map(|fields| fields.into_node(self.schema_version)).collect()
    }
}

fn invalid_field(path: impl Into<String>, reason: &str) -> WorkflowError {
    Problems::from(Problem::new(path, reason)).into()
}

/// Adds the node's id to each problem inside a node, because an index says little in a long file.
fn add_node_ids(mut problems: Problems, node_ids: &[Value]) -> Problems {
    for problem in &mut problems.0 {
        if let Some(index) = node_index_in(&problem.path)
            && let Some(Value::String(id)) = node_ids.get(index)
        {
            // The id has not been checked yet, so it is cut to the length of the longest valid one.
            problem.why = format!("{} (in node {id:.128})", problem.why);
        }
    }
    problems
}

/// Parses the index at the start of a path like `nodes[3].request`.
fn node_index_in(path: &str) -> Option<usize> {
    let (index, _) = path.strip_prefix("nodes[")?.split_once(']')?;
    index.parse().ok()
}

impl NodeFields {
    fn into_node(self, version: SchemaVersion) -> Result<(Node, FailureOptions), WorkflowError> {
        let (id, depends_on) = self.id_and_dependencies();
        let id = id.0.clone();
        let depends_on = depends_on.iter().map(|id| id.0.clone()).collect();
        self.check_fields_agree(&id, version)?;
        let max_failures = if let Self::ForEach { max_failures, .. } = self { max_failures } else { None };
        let options = FailureOptions { continues_on_error: self.continues_on_error(), max_failures };
        let kind = self.into_kind(&TemplateParser { node_id: &id, version })?;
        Ok((Node { id, depends_on, kind }, options))
    }

    /// Checks what the schema of one field cannot: that the node suits the schema version, and that its fields
    /// agree with each other.
    fn check_fields_agree(&self, id: &str, version: SchemaVersion) -> Result<(), WorkflowError> {
        match self {
            _ if self.continues_on_error() && version < SchemaVersion::Batch => {
                Err(invalid_field(format!("nodes.{id}.continueOnError"), NEEDS_BATCH_SCHEMA))
            }
            Self::ForEach { max_failures: Some(_), .. } if version < SchemaVersion::Batch => {
                Err(invalid_field(format!("nodes.{id}.maxFailures"), NEEDS_BATCH_SCHEMA))
            }
            Self::Compensation { continue_on_error: true, .. } => Err(invalid_field(
                format!("nodes.{id}.continueOnError"),
                "a rollback does not go on past a compensation that failed; give its request a retry instead",
            )),
            Self::ForEach { .. } | Self::Wait { .. } | Self::BoundedLoop { delay_ms: Some(_), .. }
                if version == SchemaVersion::First =>
            {
                Err(invalid_field(format!("nodes.{id}"), NEEDS_NEWER_SCHEMA))
            }
            Self::HumanInput { continue_on: Some(accepted), choices, .. }
                if !accepted.iter().all(|answer| choices.contains(answer)) =>
            {
                Err(invalid_field(format!("nodes.{id}.continueOn"), "must be some of choices"))
            }
            _ => Ok(()),
        }
    }

    fn into_kind(self, parser: &TemplateParser<'_>) -> Result<NodeKind, WorkflowError> {
        Ok(match self {
            Self::Operation { request, .. } => NodeKind::Operation(parser.request(request)?),
            Self::Approval { for_node_id, .. } => NodeKind::Approval { target: for_node_id.0 },
            Self::Condition { source_node_id, predicate, when_true, when_false, .. } => NodeKind::Condition {
                source: source_node_id.0,
                predicate: parser.predicate(predicate)?,
                branches: [parser.requests(when_true)?, parser.requests(when_false)?],
            },
            Self::Parallel { branches, .. } => {
                let branches = branches.into_iter().map(|branch| parser.requests(branch.0));
                NodeKind::Parallel(branches.collect::<Result<_, _>>()?)
            }
            Self::BoundedLoop { body, max_iterations, until, on_exhausted, delay_ms, .. } => NodeKind::Loop(Loop {
                body: parser.requests(body.0)?,
                max_iterations,
                until: until.map(|until| parser.predicate(until)).transpose()?,
                fails_if_exhausted: on_exhausted == OnExhausted::Fail,
                delay_ms: delay_ms.unwrap_or(0),
            }),
            Self::Checkpoint { .. } => NodeKind::Checkpoint,
            Self::Compensation { for_node_id, request, .. } => {
                NodeKind::Compensation { target: for_node_id.0, request: parser.request(request)? }
            }
            Self::HumanInput { prompt, choices, max_length, continue_on, answered_by, .. } => NodeKind::HumanInput {
                operator_only: answered_by == Some(AnsweredBy::Operator),
                prompt: parser.value(prompt.into())?,
                choices,
                max_length: max_length as usize,
                continue_on,
            },
            Self::Delegation { assignee, goal, required_evidence, .. } => NodeKind::Delegation {
                prompt: parser.value(format!("{assignee}: {goal}").into())?,
                evidence: required_evidence.into_iter().map(|raw| parser.predicate(raw)).collect::<Result<_, _>>()?,
            },
            Self::ForEach { items, body, max_parallel, .. } => NodeKind::ForEach {
                items: parser.items(items, body.0.len())?,
                body: parser.requests(body.0)?,
                max_parallel: max_parallel as usize,
            },
            Self::Wait { duration_ms, .. } => NodeKind::Wait { duration_ms },
        })
    }
}

/// Turns the JSON in one node's fields into templates.
///
/// JSON text in a request or a predicate is decoded first. Otherwise a value that was inserted into it could add keys.
struct TemplateParser<'a> {
    node_id: &'a str,
    version: SchemaVersion,
}

impl TemplateParser<'_> {
    fn value(&self, value: Value) -> Result<Template, WorkflowError> {
        Template::new(value, self.version).map_err(|error| self.locate(error))
    }

    fn locate(&self, error: TemplateError) -> WorkflowError {
        let node = self.node_id.to_owned();
        match error {
            TemplateError::Reference { why, .. } if self.version < SchemaVersion::Batch => {
                WorkflowError::ReferenceInvalid { node, why }
            }
            TemplateError::Reference { written, why } => WorkflowError::ExpressionInvalid { node, written, why },
            TemplateError::RetryPattern { written, why } => WorkflowError::RetryPatternInvalid { node, written, why },
            TemplateError::Fields(mut problems) => {
                for problem in &mut problems.0 {
                    problem.path = format!("nodes.{node}.request.{}", problem.path);
                }
                problems.into()
            }
        }
    }

    fn request(&self, raw: RawRequest) -> Result<Template, WorkflowError> {
        let mut value = Value::Object(raw.0);
        Request::respell(&mut value);
        Template::of_request(value, self.version).map_err(|error| self.locate(error))
    }

    fn requests(&self, raw: Vec<RawRequest>) -> Result<Requests, WorkflowError> {
        raw.into_iter().map(|request| self.request(request)).collect()
    }

    fn predicate(&self, raw: RawPredicate) -> Result<Template, WorkflowError> {
        let mut value = Value::Object(raw.0);
        PREDICATE_READER.normalise_spelling(&mut value);
        self.value(value)
    }

    /// Parses the items of a for_each, which must be a list that is not too long, or a single reference.
    fn items(&self, items: Value, body_length: usize) -> Result<Template, WorkflowError> {
        let list_length = items.as_array().map(Vec::len);
        let template = self.value(items)?;
        let max_items = self.version.max_items(body_length);
        let is_valid = match list_length {
            Some(length) => length <= max_items,
            None => template.sole_expression().is_some(),
        };
        if is_valid { Ok(template) } else { Err(WorkflowError::invalid_items(self.node_id, self.version, max_items)) }
    }
}

/// Returns the JSON Schema of a definition, with requests and predicates spelt out once under `$defs`.
pub fn full_definition_schema() -> Value {
    let mut schema = full_schema::<DefinitionFields>();
    link_to_defs(&mut schema);
    let mut request = without_dialect(full_schema::<Request<OperationFields>>());
    request["properties"]["retry"] = without_dialect(full_schema::<RetryPolicy>());
    let operations = request["properties"]["operation"]["oneOf"].as_array_mut().into_iter().flatten();
    for http in operations.filter(|operation| operation["properties"]["kind"]["const"] == "http") {
        http["properties"]["json"] =
            json!({"description": "A JSON body, in place of content. A string that is one reference keeps its type"});
    }
    schema["$defs"] = json!({
        "request": request,
        "predicate": without_dialect(full_schema::<Predicate>()),
    });
    schema
}

/// Replaces each part of `schema` that is marked with a `$comment` by a reference to the entry of that name in `$defs`.
fn link_to_defs(schema: &mut Value) {
    if let Some(name) = schema.get("$comment").and_then(Value::as_str) {
        *schema = json!({"$ref": format!("#/$defs/{name}")});
        return;
    }
    match schema {
        Value::Object(members) => members.values_mut().for_each(link_to_defs),
        Value::Array(items) => items.iter_mut().for_each(link_to_defs),
        _ => {}
    }
}

/// Removes `$schema`, which only the outermost schema has.
fn without_dialect(mut schema: Value) -> Value {
    if let Some(members) = schema.as_object_mut() {
        members.shift_remove("$schema");
    }
    schema
}
