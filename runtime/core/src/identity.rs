//! Who asks, and for whom.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{names::named, refusal::Refusal};

const LONGEST_CHAIN: usize = 7;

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
    #[schemars(extend("x-uncommon" = true))]
    pub on_behalf_of: Vec<Principal>,
}

impl Default for Identity {
    fn default() -> Self {
        Self { principal: Principal { kind: PrincipalKind::Agent, id: "local".into() }, on_behalf_of: Vec::new() }
    }
}

impl Identity {
    /// The identity that an authenticated `client` leads, whatever the caller declared.
    pub fn through(declared: Option<Self>, client: &Principal) -> Result<Self, Refusal> {
        let Some(mut identity) = declared else {
            return Ok(Self { principal: client.clone(), on_behalf_of: Vec::new() });
        };
        identity.on_behalf_of.insert(0, client.clone());
        if identity.on_behalf_of.len() > LONGEST_CHAIN { Err(Refusal::IdentityChainTooDeep) } else { Ok(identity) }
    }

    /// Whether, as a judge of `actor`'s work, it would be judging its own.
    pub fn is_party_to(&self, actor: &Self) -> bool {
        let directs = self.principal.kind != PrincipalKind::Human && actor.on_behalf_of.contains(&self.principal);
        self.principal == actor.principal || directs || self.on_behalf_of.contains(&actor.principal)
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
