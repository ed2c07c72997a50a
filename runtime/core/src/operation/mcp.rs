//! The tools of other MCP servers.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Classification, Effect, Risk};
use crate::{names::named, refusal::Refusal};

named!(McpAction { List = "list" });

/// Why a request of this kind is refused at planning.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Unfit {}

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct McpFields {
    pub action: McpAction,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum McpOp {
    List,
}

impl TryFrom<McpFields> for McpOp {
    type Error = Refusal;

    fn try_from(_fields: McpFields) -> Result<Self, Refusal> {
        Ok(Self::List)
    }
}

impl McpOp {
    pub(super) fn classify(&self, _rules: &crate::policy::Rules) -> Classification {
        Classification {
            capability: String::new(),
            target: String::new(),
            effect: Effect::Read,
            risk: Risk::Low,
            traits: Vec::new(),
        }
    }
}
