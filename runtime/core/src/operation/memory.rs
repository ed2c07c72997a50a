//! The `memory` kind, which stores and finds the notes that an agent keeps between tasks.

use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    Kind,
    classification::{Classification, Effect},
    description::{ActionDescription, FieldNames, KindDescription},
    operation_kind::OperationKind,
};
use crate::{
    evidence::{KernelCheck, Predicate},
    id::MemoryId,
    input::number,
    names::named,
    policy::Policy,
    refusal::Refusal,
    time::Timestamp,
};

pub use crate::compat::operation_memory::*;

named!(
    /// The actions of the `memory` kind.
    MemoryAction { Put = "put", Search = "search", List = "list", Delete = "delete", Clear = "clear" }
);

named!(
    /// A separate collection of notes. Every operation works within one scope.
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

impl MemoryAction {
    fn describe(self) -> ActionDescription {
        const PUT_FIELDS: FieldNames = &[
            "id",
            "key",
            "value",
            "source",
            "confidence",
            "tags",
            "speaker",
            "episodeId",
            "sequence",
            "expiresAt",
            "supersedesId",
        ];
        let (effect, fields): (Effect, FieldNames) = match self {
            Self::Put => (Effect::Mutate, PUT_FIELDS),
            Self::Search => (Effect::Read, &["query", "includeSuperseded", "limit"]),
            Self::List => (Effect::Read, &["includeSuperseded", "limit"]),
            Self::Delete => (Effect::Destructive, &["id"]),
            Self::Clear => (Effect::Destructive, &[]),
        };
        ActionDescription { name: self.name(), effect, fields }
    }
}

// A memory operation as a client sends it.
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
    #[serde(default = "full_confidence")]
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

fn full_confidence() -> f64 {
    1.0
}

/// A change to, or a query of, the notes of one scope.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum MemoryOp {
    Put(Box<MemoryPut>),
    Search { scope: Scope, query: String, include_superseded: bool, limit: u64 },
    List { scope: Scope, include_superseded: bool, limit: u64 },
    Delete { scope: Scope, id: MemoryId },
    Clear { scope: Scope },
}

/// A note to store, as a new record or in place of an existing one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MemoryPut {
    pub scope: Scope,
    /// The record to replace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<MemoryId>,
    pub key: String,
    pub value: String,
    /// Where the note came from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// How sure the writer is, from 0 to 1.
    pub confidence: f64,
    pub tags: Vec<String>,
    /// Who said it, for a note that is part of a conversation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub speaker: Option<String>,
    /// The conversation that the note belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub episode_id: Option<String>,
    /// The note's position in that conversation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sequence: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Timestamp>,
    /// An older record that this one makes obsolete.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub supersedes_id: Option<MemoryId>,
}

impl TryFrom<MemoryFields> for MemoryOp {
    type Error = Refusal;

    fn try_from(fields: MemoryFields) -> Result<Self, Refusal> {
        let MemoryFields { action, scope, id, include_superseded, limit, .. } = fields;
        Ok(match action {
            MemoryAction::Put => Self::Put(Box::new(MemoryPut {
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
                let query = Kind::Memory.require(action.name(), "query", fields.query)?;
                Self::Search { scope, query, include_superseded, limit }
            }
            MemoryAction::List => Self::List { scope, include_superseded, limit },
            MemoryAction::Delete => Self::Delete { scope, id: Kind::Memory.require(action.name(), "id", id)? },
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

    fn action(&self) -> MemoryAction {
        match self {
            Self::Put(_) => MemoryAction::Put,
            Self::Search { .. } => MemoryAction::Search,
            Self::List { .. } => MemoryAction::List,
            Self::Delete { .. } => MemoryAction::Delete,
            Self::Clear { .. } => MemoryAction::Clear,
        }
    }
}

impl OperationKind for MemoryOp {
    fn describe() -> KindDescription {
        let actions = MemoryAction::ALL.iter().map(|action| action.describe());
        let example = json!({"kind": "memory", "action": "put", "key": "tests", "value": "npm test"});
        KindDescription { common_fields: &["scope"], ..KindDescription::new(actions, example) }
    }

    fn classify(&self, _policy: &Policy) -> Classification {
        let action = self.action();
        let effect = action.describe().effect;
        // A put that replaces a record is named by that id, and any other put by its key.
        let subject = match self {
            Self::Put(put) => put.id.map_or_else(|| put.key.clone(), |id| id.to_string()),
            Self::Delete { id, .. } => id.to_string(),
            Self::Search { .. } | Self::List { .. } | Self::Clear { .. } => "*".into(),
        };
        Classification {
            capability: format!("memory.{action}"),
            target: format!("{}:{action}:{subject}", self.scope()),
            effect,
            risk: effect.usual_risk(),
            traits: Vec::new(),
        }
    }

    /// Superseding a record changes it, so a grant must cover that record too.
    fn extra_target(&self, _workspace: &Path) -> Option<String> {
        let Self::Put(put) = self else { return None };
        put.supersedes_id.map(|id| format!("{}:{}:{id}", put.scope, MemoryAction::Put))
    }

    /// A `clear` gets no default evidence, so that whoever asks for one has to say what they expect of it.
    fn default_evidence(&self) -> Vec<Predicate> {
        match self {
            Self::Put(_) => vec![Predicate::result_is_true("stored")],
            Self::Delete { .. } => vec![Predicate::result_is_true("deleted")],
            Self::Search { .. } | Self::List { .. } | Self::Clear { .. } => Vec::new(),
        }
    }

    /// After a delete, MELRA asks the adapter whether the record is still stored.
    fn kernel_checks(&self) -> Vec<KernelCheck> {
        match *self {
            Self::Delete { id, scope } => vec![KernelCheck::MemoryAbsent { id, scope }],
            _ => Vec::new(),
        }
    }
}
