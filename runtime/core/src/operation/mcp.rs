//! The tools of other MCP servers.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Classification, Effect, Kind, Risk, Trait, required};
use crate::{
    names::named,
    policy::{Rules, upstream::Upstream},
    refusal::Refusal,
};

named!(McpAction { List = "list", Call = "call" });

/// Why a request of this kind is refused at planning.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Unfit {
    #[error("mcp_server_unknown:{server}: the policy's mcpServers has {known}")]
    UnknownServer { server: String, known: String },
    /// The adapter's error. An approval is bound to the tool as it was seen, so there is nothing to approve.
    #[error("{0}")]
    ToolUnseen(String),
}

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct McpFields {
    pub action: McpAction,
    #[schemars(length(min = 1, max = 64))]
    pub server: String,
    #[schemars(length(min = 1, max = 256))]
    pub tool: Option<String>,
    #[serde(default)]
    pub arguments: Map<String, Value>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum McpOp {
    List { server: String },
    Call { server: String, tool: String, arguments: Map<String, Value> },
}

impl TryFrom<McpFields> for McpOp {
    type Error = Refusal;

    fn try_from(McpFields { action, server, tool, arguments }: McpFields) -> Result<Self, Refusal> {
        Ok(match action {
            McpAction::List => Self::List { server },
            McpAction::Call => Self::Call { server, tool: required(tool, Kind::Mcp, "call", "tool")?, arguments },
        })
    }
}

impl McpOp {
    pub fn server(&self) -> &str {
        let (Self::List { server } | Self::Call { server, .. }) = self;
        server
    }

    /// The server's entry in the policy.
    pub fn upstream<'r>(&self, rules: &'r Rules) -> Result<&'r Upstream, Unfit> {
        rules.mcp_servers.get(self.server()).ok_or_else(|| {
            let names: Vec<_> = rules.mcp_servers.keys().map(String::as_str).collect();
            let known = if names.is_empty() { "none".into() } else { names.join(", ") };
            Unfit::UnknownServer { server: self.server().into(), known }
        })
    }

    pub(super) fn classify(&self, rules: &Rules) -> Classification {
        let upstream = rules.mcp_servers.get(self.server());
        let (action, target, reads) = match self {
            Self::List { server } => (McpAction::List, server.clone(), true),
            Self::Call { server, tool, .. } => {
                (McpAction::Call, format!("{server}/{tool}"), upstream.is_some_and(|it| it.only_reads(tool)))
            }
        };
        let (effect, risk) = if reads { (Effect::Read, Risk::Low) } else { (Effect::Mutate, Risk::Medium) };
        let traits = upstream.and_then(|it| it.url.as_ref()).map(|_| Trait::Network).into_iter().collect();
        Classification { capability: format!("mcp.{action}"), target, effect, risk, traits }
    }
}
