//! A definition as it is written, and how its fields become nodes.

use std::collections::BTreeMap;

use melra_core::{
    evidence::Predicate,
    input::{Author, Form, Problem, Problems, full_schema, number},
    named,
    operation::OperationFields,
    request::Request,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use uuid::Uuid;

use crate::{Loop, Node, NodeKind, Requests, Template, WorkflowError};

pub(crate) const MOST_NODES: usize = 10_000;

named!(SchemaVersion { First = "1.0.0", WithData = "1.1.0" });
named!(AnsweredBy { Anyone = "anyone", Operator = "operator" });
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

pub(crate) static PREDICATE: Form<Predicate> = Form::new(Author::Agent);

/// A request whose strings may hold references, so that it can be checked only once they are filled.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(description = "", extend("$comment" = "request"))]
struct RawRequest(Map<String, Value>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(extend("$comment" = "predicate"))]
struct RawPredicate(Map<String, Value>);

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

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Param {
    #[schemars(extend("type" = ["string", "number", "boolean", "array", "object"]))]
    pub default: Option<Value>,
    #[schemars(length(max = 2000))]
    description: Option<String>,
}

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

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
struct Branch(#[schemars(length(min = 1, max = 50))] Vec<RawRequest>);

/// Declares the node types, each with the keys that all of them have.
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
                $($fields)*
            },
        )*}

        impl NodeFields {
            fn links(&self) -> (&NodeId, &[NodeId]) {
                let ($(Self::$type { id, depends_on, .. })|*) = self;
                (id, depends_on)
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
    },
    Wait {
        #[schemars(range(max = 604_800_000))]
        duration_ms: u64,
    },
}

impl DefinitionFields {
    pub(crate) fn read(mut document: Value) -> Result<Self, WorkflowError> {
        static FORM: Form<DefinitionFields> = Form::new(Author::Agent);
        if document["nodes"].as_array().is_some_and(|nodes| nodes.len() > MOST_NODES) {
            return Err(WorkflowError::NodeLimit);
        }
        let ids: Vec<_> = document["nodes"].as_array().into_iter().flatten().map(|node| node["id"].clone()).collect();
        let fields = FORM.read_sorted(document.take()).map_err(|problems| name_nodes(problems, &ids))?;
        let absent = [("id", fields.id.is_none()), ("version", fields.version.is_none())].into_iter().find(|key| key.1);
        match (fields.schema_version, absent) {
            (SchemaVersion::First, Some((key, _))) => Err(invalid(key, "required, unless schemaVersion is 1.1.0")),
            (SchemaVersion::First, None) if !fields.params.is_empty() => Err(invalid("params", NEEDS_NEWER)),
            _ => Ok(fields),
        }
    }

    pub(crate) fn take_nodes(&mut self) -> Result<Vec<Node>, WorkflowError> {
        let with_data = self.schema_version == SchemaVersion::WithData;
        std::mem::take(&mut self.nodes).into_iter().map(|fields| fields.into_node(with_data)).collect()
    }
}

const NEEDS_NEWER: &str = "needs schemaVersion 1.1.0";

fn invalid(path: impl Into<String>, why: &str) -> WorkflowError {
    Problems::from(Problem::new(path, why)).into()
}

/// A position says little in a long file.
fn name_nodes(mut problems: Problems, ids: &[Value]) -> Problems {
    for problem in &mut problems.0 {
        let position =
            problem.path.strip_prefix("nodes[").and_then(|rest| rest.split_once(']')?.0.parse::<usize>().ok());
        if let Some(id) = position.and_then(|position| ids.get(position)?.as_str()) {
            problem.why = format!("{} (in node {id:.128})", problem.why);
        }
    }
    problems
}

impl NodeFields {
    fn into_node(self, with_data: bool) -> Result<Node, WorkflowError> {
        let (id, depends_on) = self.links();
        let (id, depends_on) = (id.0.clone(), depends_on.iter().map(|id| id.0.clone()).collect());
        let template = |value| {
            Template::new(value, with_data).map_err(|why| WorkflowError::ReferenceInvalid { node: id.clone(), why })
        };
        // JSON text is decoded first: a value that was inserted into it could otherwise add keys.
        let respelt = |members: Map<String, Value>, respell: fn(&mut Value)| {
            let mut value = members.into();
            respell(&mut value);
            template(value)
        };
        let request = |raw: RawRequest| respelt(raw.0, Request::respell);
        let predicate = |raw: RawPredicate| respelt(raw.0, |value| PREDICATE.respell(value));
        let requests = |raw: Vec<RawRequest>| raw.into_iter().map(request).collect::<Result<Requests, _>>();
        let kind = match self {
            Self::ForEach { .. } | Self::Wait { .. } | Self::BoundedLoop { delay_ms: Some(_), .. } if !with_data => {
                return Err(invalid(format!("nodes.{id}"), NEEDS_NEWER));
            }
            Self::HumanInput { continue_on: Some(accepted), choices, .. }
                if !accepted.iter().all(|it| choices.contains(it)) =>
            {
                return Err(invalid(format!("nodes.{id}.continueOn"), "must be some of choices"));
            }
            Self::Operation { request: raw, .. } => NodeKind::Operation(request(raw)?),
            Self::Approval { for_node_id, .. } => NodeKind::Approval { target: for_node_id.0 },
            Self::Condition { source_node_id, predicate: raw, when_true, when_false, .. } => NodeKind::Condition {
                source: source_node_id.0,
                predicate: predicate(raw)?,
                branches: [requests(when_true)?, requests(when_false)?],
            },
            Self::Parallel { branches, .. } => {
                NodeKind::Parallel(branches.into_iter().map(|branch| requests(branch.0)).collect::<Result<_, _>>()?)
            }
            Self::BoundedLoop { body, max_iterations, until, on_exhausted, delay_ms, .. } => NodeKind::Loop(Loop {
                body: requests(body.0)?,
                max_iterations,
                until: until.map(predicate).transpose()?,
                fails_if_exhausted: on_exhausted == OnExhausted::Fail,
                delay_ms: delay_ms.unwrap_or(0),
            }),
            Self::Checkpoint { .. } => NodeKind::Checkpoint,
            Self::Compensation { for_node_id, request: raw, .. } => {
                NodeKind::Compensation { target: for_node_id.0, request: request(raw)? }
            }
            Self::HumanInput { prompt, choices, max_length, continue_on, answered_by, .. } => NodeKind::HumanInput {
                operator_only: answered_by == Some(AnsweredBy::Operator),
                prompt: template(prompt.into())?,
                choices,
                max_length: max_length as usize,
                continue_on,
            },
            Self::Delegation { assignee, goal, required_evidence, .. } => NodeKind::Delegation {
                prompt: template(format!("{assignee}: {goal}").into())?,
                evidence: required_evidence.into_iter().map(predicate).collect::<Result<_, _>>()?,
            },
            Self::ForEach { items, body, max_parallel, .. } => {
                let fits = items.as_array().map(|items| items.len() <= MOST_NODES);
                let items = template(items)?;
                if !fits.unwrap_or(items.sole_reference().is_some()) {
                    return Err(WorkflowError::ItemsInvalid(id));
                }
                NodeKind::ForEach { items, body: requests(body.0)?, max_parallel: max_parallel as usize }
            }
            Self::Wait { duration_ms, .. } => NodeKind::Wait { duration_ms },
        };
        Ok(Node { id, depends_on, kind })
    }
}

/// The JSON Schema of a definition, with requests and predicates spelt out once under `$defs`.
pub fn full_definition_schema() -> Value {
    fn link(schema: &mut Value) {
        match (schema["$comment"].as_str().map(|name| json!({"$ref": format!("#/$defs/{name}")})), schema) {
            (Some(reference), schema) => *schema = reference,
            (None, Value::Object(members)) => members.values_mut().for_each(link),
            (None, Value::Array(items)) => items.iter_mut().for_each(link),
            (None, _) => {}
        }
    }
    let mut schema = full_schema::<DefinitionFields>();
    link(&mut schema);
    let mut parts = [full_schema::<Request<OperationFields>>(), full_schema::<Predicate>()];
    parts.iter_mut().filter_map(Value::as_object_mut).for_each(|part| drop(part.shift_remove("$schema")));
    let [request, predicate] = parts;
    schema["$defs"] = json!({"request": request, "predicate": predicate});
    schema
}
