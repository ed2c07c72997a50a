//! The `mcp` kind, which lists and calls the tools of upstream MCP servers: the other servers that the policy's
//! `mcpServers` names.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{
    Kind,
    classification::{Classification, Effect, Trait},
    description::{ActionDescription, FieldNames, KindDescription},
    operation_kind::OperationKind,
};
use crate::{
    names::named,
    policy::{Policy, Rules, upstream::Upstream},
    redact::Redactor,
    refusal::Refusal,
};

pub use crate::compat::operation_mcp::*;

named!(
    /// The actions of the `mcp` kind.
    McpAction { List = "list", Call = "call" }
);

impl McpAction {
    fn describe(self) -> ActionDescription {
        let (effect, fields): (Effect, FieldNames) = match self {
            Self::List => (Effect::Read, &[]),
            Self::Call => (Effect::Mutate, &["tool", "arguments"]),
        };
        ActionDescription { name: self.name(), effect, fields }
    }
}

/// Why an mcp request is refused at planning.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum McpRefusal {
    #[error("mcp_server_unknown:{server}: the policy's mcpServers has {known}")]
    UnknownServer { server: String, known: String },
    /// The adapter could not get the tool's definition from its server, and the text is the adapter's error. An
    /// approval is bound to that definition, so without it there is nothing to approve.
    #[error("{0}")]
    ToolUnseen(String),
}

// An mcp operation as a client sends it.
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

/// A request to an upstream server: to list its tools, or to call one.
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
            McpAction::Call => {
                let tool = Kind::Mcp.require(action.name(), "tool", tool)?;
                Self::Call { server, tool, arguments }
            }
        })
    }
}

impl McpOp {
    /// The server's name in the policy's `mcpServers`.
    pub fn server(&self) -> &str {
        let (Self::List { server } | Self::Call { server, .. }) = self;
        server
    }

    /// Finds the server's entry in the policy.
    pub fn upstream<'r>(&self, rules: &'r Rules) -> Result<&'r Upstream, McpRefusal> {
        rules.mcp_servers.get(self.server()).ok_or_else(|| {
            let names: Vec<_> = rules.mcp_servers.keys().map(String::as_str).collect();
            let known = if names.is_empty() { "none".into() } else { names.join(", ") };
            McpRefusal::UnknownServer { server: self.server().into(), known }
        })
    }
}

impl OperationKind for McpOp {
    fn describe() -> KindDescription {
        let actions = McpAction::ALL.iter().map(|action| action.describe());
        let example = json!({
            "kind": "mcp", "action": "call", "server": "files", "tool": "read_text_file", "arguments": {"path": "notes.md"},
        });
        KindDescription { common_fields: &["server"], ..KindDescription::new(actions, example) }
    }

    fn classify(&self, policy: &Policy) -> Classification {
        let upstream = policy.rules.mcp_servers.get(self.server());
        let (action, target) = match self {
            Self::List { server } => (McpAction::List, server.clone()),
            Self::Call { server, tool, .. } => (McpAction::Call, format!("{server}/{tool}")),
        };
        let only_reads = match self {
            Self::List { .. } => true,
            Self::Call { tool, .. } => upstream.is_some_and(|upstream| upstream.only_reads(tool)),
        };
        let effect = if only_reads { Effect::Read } else { Effect::Mutate };
        let is_remote = upstream.is_some_and(|upstream| upstream.url.is_some());
        let traits = if is_remote { vec![Trait::Network] } else { Vec::new() };
        Classification { capability: format!("mcp.{action}"), target, effect, risk: effect.usual_risk(), traits }
    }

    /// Refuses a server that the policy does not name.
    fn check_at_planning(&self, rules: &Rules) -> Result<(), Refusal> {
        self.upstream(rules)?;
        Ok(())
    }

    /// An approval is bound to the tool's definition, which the adapter must first fetch from the server.
    fn requires_survey(&self) -> bool {
        true
    }

    /// An upstream server's result can have any shape, so none of its text is kept, not even nested keys.
    fn redact_result(&self, result: &Value, redactor: &mut Redactor) -> Value {
        let Value::Object(members) = result else { return redactor.redact_value(result) };
        let mut redacted = Map::new();
        for (key, value) in members {
            let is_written_by_melra = matches!(key.as_str(), "success" | "execution");
            let kept = if is_written_by_melra { value.clone() } else { redactor.sensitive_field_marker() };
            redacted.insert(key.clone(), kept);
        }
        redacted.into()
    }
}
