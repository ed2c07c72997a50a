//! The operations that an agent can ask for, and the list of their kinds.
//!
//! On the wire each kind is one flat object, [`OperationFields`]. That is converted at once into an [`Operation`],
//! which holds only what its action uses and cannot lack a field that it needs. [`ActionFields`] finds the fields that
//! the conversion would drop.
//!
//! Each kind has a module that implements [`OperationKind`]. To add a kind, write such a module, and name it in
//! [`Kind`] and in the `declare_operations!` table below.

mod action_fields;
pub mod browser;
mod classification;
mod command_options;
pub mod computer;
mod description;
pub mod file;
pub mod http;
pub mod mcp;
pub mod memory;
mod operation_kind;
pub(crate) mod options;
pub(crate) mod shell_paths;
mod system;
pub mod terminal;

use std::{convert::Infallible, sync::LazyLock};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{input::full_schema, names::named, policy::Policy, refusal::Refusal};
pub use {
    action_fields::ActionFields,
    browser::BrowserOp,
    classification::{Classification, Effect, Risk, Trait},
    command_options::{AppliedOptions, command_line_fields},
    computer::ComputerOp,
    description::KindDescription,
    file::{FileOp, FileOptions},
    http::HttpOp,
    mcp::McpOp,
    memory::MemoryOp,
    operation_kind::{ApprovalScope, OperationKind, PathField},
    system::SystemAction,
    terminal::TerminalOp,
};

named!(
    /// A family of operations that one adapter performs. `melra_capabilities` lists the kinds in this order.
    Kind {
        File = "file",
        Terminal = "terminal",
        Browser = "browser",
        Computer = "computer",
        Http = "http",
        Memory = "memory",
        System = "system",
        Mcp = "mcp",
    }
);

/// Declares [`OperationFields`], [`Operation`] and every `match` that leads from a kind to its module.
///
/// `System` is written out, because its variant has a named field where the others wrap a type.
macro_rules! declare_operations {
    ($($kind:ident($fields:ty => $operation:ty),)*) => {
        // An operation as a client sends it. A doc comment here would become part of the tool schema.
        #[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
        #[serde(tag = "kind", rename_all = "snake_case")]
        pub enum OperationFields {
            $($kind($fields),)*
            System { action: SystemAction },
        }

        /// An operation that has every field that its action needs, and no other.
        #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
        #[serde(tag = "kind", rename_all = "snake_case")]
        pub enum Operation {
            $($kind($operation),)*
            System { action: SystemAction },
        }

        impl TryFrom<OperationFields> for Operation {
            type Error = Refusal;

            fn try_from(fields: OperationFields) -> Result<Self, Refusal> {
                Ok(match fields {
                    $(OperationFields::$kind(fields) => Self::$kind(fields.try_into()?),)*
                    OperationFields::System { action } => Self::System { action },
                })
            }
        }

        impl Operation {
            pub fn kind(&self) -> Kind {
                match self {
                    $(Self::$kind(_) => Kind::$kind,)*
                    Self::System { .. } => Kind::System,
                }
            }

            /// The operation as the trait through which policy, evidence and redaction ask about any kind.
            #[doc(hidden)]
            pub fn as_kind(&self) -> &dyn OperationKind {
                match self {
                    $(Self::$kind(operation) => operation,)*
                    Self::System { action } => action,
                }
            }
        }

        impl Kind {
            /// The kinds in the order in which the JSON Schemas list them.
            #[doc(hidden)]
            pub const IN_SCHEMA_ORDER: &[Self] = &[$(Self::$kind,)* Self::System];

            /// The kind's actions, fields and example. Each description is built on first use.
            fn description(self) -> &'static KindDescription {
                match self {
                    $(Self::$kind => {
                        static DESCRIPTION: LazyLock<KindDescription> = LazyLock::new(<$operation>::describe);
                        &DESCRIPTION
                    })*
                    Self::System => {
                        static DESCRIPTION: LazyLock<KindDescription> = LazyLock::new(SystemAction::describe);
                        &DESCRIPTION
                    }
                }
            }
        }
    };
}

// Each row is `Kind(the fields as they are sent => the operation that they are converted to)`.
declare_operations! {
    File(file::FileFields => FileOp),
    Terminal(terminal::TerminalFields => TerminalOp),
    Http(HttpOp => HttpOp),
    Memory(memory::MemoryFields => MemoryOp),
    Browser(browser::BrowserFields => BrowserOp),
    Computer(computer::ComputerFields => ComputerOp),
    Mcp(mcp::McpFields => McpOp),
}

/// Lets a kind whose fields need no conversion, such as http, give the same type on both sides of its row.
impl From<Infallible> for Refusal {
    fn from(never: Infallible) -> Self {
        match never {}
    }
}

impl Operation {
    /// Names the operation's capability, target, effect and risk.
    pub fn classify(&self, policy: &Policy) -> Classification {
        self.as_kind().classify(policy)
    }
}

impl Kind {
    /// The names of the kind's actions.
    pub fn actions(self) -> Vec<&'static str> {
        self.description().actions.iter().map(|action| action.name).collect()
    }

    /// Every capability that an operation of this kind can be classified as, such as `file.read`.
    #[doc(hidden)]
    pub fn capabilities(self) -> Vec<String> {
        let suffixes = self.description().capability_suffixes.iter();
        suffixes.map(|suffix| format!("{self}.{suffix}")).collect()
    }

    /// An operation of this kind, as a client would send it.
    #[doc(hidden)]
    pub fn example(self) -> &'static Value {
        &self.description().example
    }

    /// This kind's variant of the JSON Schema of [`OperationFields`].
    #[doc(hidden)]
    pub fn schema(self) -> &'static Value {
        static SCHEMA: LazyLock<Value> = LazyLock::new(full_schema::<OperationFields>);

        let mut variants = SCHEMA["oneOf"].as_array().into_iter().flatten();
        let own_variant = variants.find(|variant| variant["properties"]["kind"]["const"] == self.name());
        own_variant.unwrap_or(&Value::Null)
    }

    /// Unwraps a field that the kind's schema leaves optional and that `action` needs.
    fn require<T>(self, action: &'static str, name: &'static str, value: Option<T>) -> Result<T, Refusal> {
        value.ok_or(Refusal::FieldRequired { kind: self, action, field: name })
    }
}
