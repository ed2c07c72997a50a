//! Operational memory: notes that an agent keeps between tasks.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Classification, Effect, Risk};
use crate::{evidence::Predicate, id::MemoryId, names::named, refusal::Refusal};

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
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum MemoryOp {
    List { scope: Scope },
}

impl TryFrom<MemoryFields> for MemoryOp {
    type Error = Refusal;

    fn try_from(fields: MemoryFields) -> Result<Self, Refusal> {
        Ok(Self::List { scope: fields.scope })
    }
}

impl MemoryOp {
    pub(super) fn classify(&self) -> Classification {
        let Self::List { scope } = self;
        let target = format!("{scope}:list:*");
        Classification {
            capability: "memory.list".into(),
            target,
            effect: Effect::Read,
            risk: Risk::Low,
            traits: Vec::new(),
        }
    }

    /// What a grant must cover besides the operation's own target.
    pub(crate) fn second_target(&self) -> Option<String> {
        None
    }

    pub(crate) fn default_evidence(&self) -> Vec<Predicate> {
        Vec::new()
    }

    /// The record that must be gone afterwards.
    pub(crate) fn deletes(&self) -> Option<(MemoryId, Scope)> {
        None
    }
}
