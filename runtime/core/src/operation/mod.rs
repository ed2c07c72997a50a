//! What an agent can ask for.
//!
//! On the wire each kind is one flat object, [`OperationFields`]. It is narrowed at once into an [`Operation`], which
//! holds only what its action uses and cannot lack a field that it needs. [`ActionFields`] finds what that would drop.

mod action_fields;
pub mod browser;
pub mod computer;
pub mod file;
mod file_options;
pub mod http;
pub mod mcp;
pub mod memory;
pub(crate) mod shell_paths;
pub mod terminal;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{names::named, policy::Policy, refusal::Refusal};
pub use {
    action_fields::ActionFields, browser::BrowserOp, computer::ComputerOp, file::FileOp, file_options::FileOptions,
    http::HttpOp, mcp::McpOp, memory::MemoryOp, terminal::TerminalOp,
};

named!(Kind { File = "file", Terminal = "terminal", Browser = "browser", Computer = "computer", Http = "http", Memory = "memory", System = "system", Mcp = "mcp" });
named!(Effect { Read = "read", Mutate = "mutate", Destructive = "destructive" });
named!(Risk { Low = "low", Medium = "medium", High = "high", Critical = "critical" });
named!(Trait { PackageInstall = "package-install", Network = "network" });
named!(SystemAction { Info = "info" });

impl Kind {
    pub fn actions(self) -> Vec<&'static str> {
        match self {
            Self::File => file::FileAction::ALL.iter().map(|action| action.name()).collect(),
            Self::Terminal => terminal::TerminalAction::ALL.iter().map(|action| action.name()).collect(),
            Self::Http => vec![http::HttpAction::Request.name()],
            Self::Memory => memory::MemoryAction::ALL.iter().map(|action| action.name()).collect(),
            Self::Browser => browser::BrowserAction::ALL.iter().map(|action| action.name()).collect(),
            Self::Computer => computer::ComputerAction::ALL.iter().map(|action| action.name()).collect(),
            Self::Mcp => mcp::McpAction::ALL.iter().map(|action| action.name()).collect(),
            Self::System => vec![SystemAction::Info.name()],
        }
    }
}

impl Effect {
    pub fn is_change(self) -> bool {
        self != Self::Read
    }
}

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum OperationFields {
    File(file::FileFields),
    Terminal(terminal::TerminalFields),
    Http(HttpOp),
    Memory(memory::MemoryFields),
    Browser(browser::BrowserFields),
    Computer(computer::ComputerFields),
    Mcp(mcp::McpFields),
    System { action: SystemAction },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Operation {
    File(FileOp),
    Terminal(TerminalOp),
    Http(HttpOp),
    Memory(MemoryOp),
    Browser(BrowserOp),
    Computer(ComputerOp),
    Mcp(McpOp),
    System { action: SystemAction },
}

impl TryFrom<OperationFields> for Operation {
    type Error = Refusal;

    fn try_from(fields: OperationFields) -> Result<Self, Refusal> {
        Ok(match fields {
            OperationFields::File(fields) => Self::File(fields.try_into()?),
            OperationFields::Terminal(fields) => Self::Terminal(fields.try_into()?),
            OperationFields::Http(request) => Self::Http(request),
            OperationFields::Memory(fields) => Self::Memory(fields.try_into()?),
            OperationFields::Browser(fields) => Self::Browser(fields.try_into()?),
            OperationFields::Computer(fields) => Self::Computer(fields.try_into()?),
            OperationFields::Mcp(fields) => Self::Mcp(fields.try_into()?),
            OperationFields::System { action } => Self::System { action },
        })
    }
}

/// An operation as policy sees it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Classification {
    pub capability: String,
    pub target: String,
    pub effect: Effect,
    pub risk: Risk,
    pub traits: Vec<Trait>,
}

impl Operation {
    pub fn kind(&self) -> Kind {
        match self {
            Self::File(_) => Kind::File,
            Self::Terminal(_) => Kind::Terminal,
            Self::Http(_) => Kind::Http,
            Self::Memory(_) => Kind::Memory,
            Self::Browser(_) => Kind::Browser,
            Self::Computer(_) => Kind::Computer,
            Self::Mcp(_) => Kind::Mcp,
            Self::System { .. } => Kind::System,
        }
    }

    pub fn classify(&self, policy: &Policy) -> Classification {
        match self {
            Self::File(operation) => operation.classify(&policy.workspace),
            Self::Terminal(operation) => operation.classify(),
            Self::Http(operation) => operation.classify(),
            Self::Memory(operation) => operation.classify(),
            Self::Browser(operation) => operation.classify(),
            Self::Computer(operation) => operation.classify(),
            Self::Mcp(operation) => operation.classify(&policy.rules),
            Self::System { action } => Classification {
                capability: format!("system.{action}"),
                target: "local-system".into(),
                effect: Effect::Read,
                risk: Risk::Low,
                traits: Vec::new(),
            },
        }
    }
}

/// A field that one action needs and its kind leaves optional.
fn required<T>(field: Option<T>, kind: Kind, action: &'static str, name: &'static str) -> Result<T, Refusal> {
    field.ok_or(Refusal::FieldRequired { kind, action, field: name })
}
