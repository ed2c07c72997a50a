//! Operational memory: notes that an agent keeps between tasks.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Classification, Effect, Kind, Risk, required};
use crate::{evidence::Predicate, id::MemoryId, input::number, names::named, refusal::Refusal, time::Timestamp};

named!(MemoryAction { Put = "put", Search = "search", List = "list", Delete = "delete", Clear = "clear" });

named!(
    #[derive(Default)]
    Scope {
        Session = "session",
        Task = "task",
        Project = "project",
        #[default]
        Workspace = "workspace",
        User = "user",
        Procedural = "procedural",
    }
);

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MemoryFields {
    pub action: MemoryAction,
    #[serde(default)]
    pub scope: Scope,
    pub id: Option<MemoryId>,
    #[schemars(length(min = 1, max = 512))]
    pub key: Option<String>,
    #[schemars(length(max = 200_000))]
    pub value: Option<String>,
    #[schemars(length(max = 10_000))]
    pub query: Option<String>,
    #[schemars(length(max = 4096))]
    #[schemars(extend("x-uncommon" = true))]
    pub source: Option<String>,
    #[serde(default = "certain")]
    #[schemars(range(min = 0, max = 1))]
    #[schemars(extend("x-uncommon" = true))]
    pub confidence: f64,
    #[serde(default)]
    #[schemars(length(max = 50), inner(length(min = 1, max = 128)))]
    pub tags: Vec<String>,
    #[schemars(length(min = 1, max = 256))]
    #[schemars(extend("x-uncommon" = true))]
    pub speaker: Option<String>,
    #[schemars(length(min = 1, max = 256))]
    #[schemars(extend("x-uncommon" = true))]
    pub episode_id: Option<String>,
    #[schemars(extend("x-uncommon" = true))]
    pub sequence: Option<u64>,
    #[schemars(extend("x-uncommon" = true))]
    pub expires_at: Option<Timestamp>,
    #[schemars(extend("x-uncommon" = true))]
    pub supersedes_id: Option<MemoryId>,
    #[serde(default)]
    #[schemars(extend("x-uncommon" = true))]
    pub include_superseded: bool,
    #[serde(default = "number::<20>")]
    #[schemars(range(min = 1, max = 100))]
    pub limit: u64,
}

fn certain() -> f64 {
    1.0
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum MemoryOp {
    Put(Box<Put>),
    Search { scope: Scope, query: String, include_superseded: bool, limit: u64 },
    List { scope: Scope, include_superseded: bool, limit: u64 },
    Delete { scope: Scope, id: MemoryId },
    Clear { scope: Scope },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Put {
    pub scope: Scope,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<MemoryId>,
    pub key: String,
    pub value: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    pub confidence: f64,
    pub tags: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub speaker: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub episode_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sequence: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub supersedes_id: Option<MemoryId>,
}

impl TryFrom<MemoryFields> for MemoryOp {
    type Error = Refusal;

    fn try_from(fields: MemoryFields) -> Result<Self, Refusal> {
        let MemoryFields { action, scope, id, include_superseded, limit, .. } = fields;
        Ok(match action {
            MemoryAction::Put => Self::Put(Box::new(Put {
                scope,
                id,
                key: fields.key.ok_or(Refusal::MemoryIncomplete)?,
                value: fields.value.ok_or(Refusal::MemoryIncomplete)?,
                source: fields.source,
                confidence: fields.confidence,
                tags: fields.tags,
                speaker: fields.speaker,
                episode_id: fields.episode_id,
                sequence: fields.sequence,
                expires_at: fields.expires_at,
                supersedes_id: fields.supersedes_id,
            })),
            MemoryAction::Search => {
                let query = required(fields.query, Kind::Memory, action.name(), "query")?;
                Self::Search { scope, query, include_superseded, limit }
            }
            MemoryAction::List => Self::List { scope, include_superseded, limit },
            MemoryAction::Delete => Self::Delete { scope, id: required(id, Kind::Memory, action.name(), "id")? },
            MemoryAction::Clear => Self::Clear { scope },
        })
    }
}

impl MemoryOp {
    pub fn scope(&self) -> Scope {
        match self {
            Self::Put(put) => put.scope,
            Self::Search { scope, .. }
            | Self::List { scope, .. }
            | Self::Delete { scope, .. }
            | Self::Clear { scope } => *scope,
        }
    }

    pub(super) fn classify(&self) -> Classification {
        let (action, effect, risk, subject) = match self {
            Self::Put(put) => {
                let subject = put.id.map_or_else(|| put.key.clone(), |id| id.to_string());
                (MemoryAction::Put, Effect::Mutate, Risk::Medium, subject)
            }
            Self::Search { .. } => (MemoryAction::Search, Effect::Read, Risk::Low, "*".into()),
            Self::List { .. } => (MemoryAction::List, Effect::Read, Risk::Low, "*".into()),
            Self::Delete { id, .. } => (MemoryAction::Delete, Effect::Destructive, Risk::High, id.to_string()),
            Self::Clear { .. } => (MemoryAction::Clear, Effect::Destructive, Risk::High, "*".into()),
        };
        let capability = format!("memory.{action}");
        let target = format!("{}:{action}:{subject}", self.scope());
        Classification { capability, target, effect, risk, traits: Vec::new() }
    }

    /// What a grant must cover besides the operation's own target: superseding a record changes it.
    pub(crate) fn second_target(&self) -> Option<String> {
        let Self::Put(put) = self else { return None };
        put.supersedes_id.map(|id| format!("{}:{}:{id}", put.scope, MemoryAction::Put))
    }

    /// A clear gets none, so that whoever asks for one has to say what they expect of it.
    pub(crate) fn default_evidence(&self) -> Vec<Predicate> {
        match self {
            Self::Put(_) => vec![Predicate::is_true("stored")],
            Self::Delete { .. } => vec![Predicate::is_true("deleted")],
            Self::Search { .. } | Self::List { .. } | Self::Clear { .. } => Vec::new(),
        }
    }

    /// The record that must be gone afterwards.
    pub(crate) fn deletes(&self) -> Option<(MemoryId, Scope)> {
        if let Self::Delete { id, scope } = self { Some((*id, *scope)) } else { None }
    }
}
