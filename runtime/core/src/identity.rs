//! Who sends a request, and on whose behalf.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{names::named, refusal::Refusal};

/// The most principals that an identity's `onBehalfOf` may list.
const MAX_ON_BEHALF_OF: usize = 7;

named!(
    /// The sort of party that a principal is.
    PrincipalKind {
        Organization = "organization",
        Human = "human",
        Harness = "harness",
        Agent = "agent",
        Session = "session",
        Subagent = "subagent",
        Service = "service",
    }
);

// One party that can ask for something. It prints like `agent:bot`, which is what a grant's `principal` matches.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Principal {
    pub kind: PrincipalKind,
    #[schemars(length(min = 1, max = 200))]
    pub id: String,
}

// The principal that sends a request, and the chain of principals that it acts for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    pub principal: Principal,
    // The chain begins with the party that started it all, such as a human, and ends with the one nearest `principal`.
    /// Outermost first
    #[serde(default)]
    #[schemars(length(max = 7))]
    #[schemars(extend("x-uncommon" = true))]
    pub on_behalf_of: Vec<Principal>,
}

/// A request that declares no identity comes from `agent:local`.
impl Default for Identity {
    fn default() -> Self {
        Self { principal: Principal { kind: PrincipalKind::Agent, id: "local".into() }, on_behalf_of: Vec::new() }
    }
}

impl Identity {
    /// The identity of a request that an authenticated `client` sent.
    ///
    /// The client becomes the outermost principal, whatever the request `declared`.
    pub fn with_client(declared: Option<Self>, client: &Principal) -> Result<Self, Refusal> {
        let Some(mut identity) = declared else {
            return Ok(Self { principal: client.clone(), on_behalf_of: Vec::new() });
        };
        identity.on_behalf_of.insert(0, client.clone());
        if identity.on_behalf_of.len() > MAX_ON_BEHALF_OF {
            return Err(Refusal::IdentityChainTooDeep);
        }
        Ok(identity)
    }

    /// Whether this identity, as a judge of `actor`'s work, would be judging its own work.
    ///
    /// A human may judge what an agent did on that human's behalf.
    pub fn is_party_to(&self, actor: &Self) -> bool {
        let is_actor = self.principal == actor.principal;
        let directs_actor = self.principal.kind != PrincipalKind::Human && actor.on_behalf_of.contains(&self.principal);
        let works_for_actor = self.on_behalf_of.contains(&actor.principal);
        is_actor || directs_actor || works_for_actor
    }
}

impl fmt::Display for Principal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", self.kind, self.id)
    }
}

/// Prints every principal, outermost first, like `human:ana/agent:bot`.
impl fmt::Display for Identity {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for principal in &self.on_behalf_of {
            write!(out, "{principal}/")?;
        }
        self.principal.fmt(out)
    }
}
