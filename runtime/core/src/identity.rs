//! Who asks, and for whom.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::names::named;

named!(PrincipalKind {
    Organization = "organization",
    Human = "human",
    Harness = "harness",
    Agent = "agent",
    Session = "session",
    Subagent = "subagent",
    Service = "service",
});

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Principal {
    pub kind: PrincipalKind,
    #[schemars(length(min = 1, max = 200))]
    pub id: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    pub principal: Principal,
    /// Outermost first
    #[serde(default)]
    #[schemars(length(max = 7))]
    pub on_behalf_of: Vec<Principal>,
}

impl Default for Identity {
    fn default() -> Self {
        Self { principal: Principal { kind: PrincipalKind::Agent, id: "local".into() }, on_behalf_of: Vec::new() }
    }
}

impl fmt::Display for Principal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", self.kind, self.id)
    }
}

/// The chain, like `human:ana/agent:bot`.
impl fmt::Display for Identity {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.on_behalf_of.iter().try_for_each(|link| write!(out, "{link}/"))?;
        self.principal.fmt(out)
    }
}
