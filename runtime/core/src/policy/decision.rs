//! Policy's answer to one request, as it is stored with the task and shown to clients.

use serde::{Deserialize, Serialize};

use super::reason::Reason;
use crate::{
    names::named,
    operation::{Effect, Risk, Trait},
};

named!(
    /// Whether a request may run at once, only once a person has approved it, or not at all.
    Outcome { Allow = "allow", Confirm = "confirm", Deny = "deny" }
);

/// What policy said to a request, why, and under which rules.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Decision {
    pub outcome: Outcome,
    pub effect: Effect,
    /// The operation's own risk, unless the rule that denied it sets another.
    pub risk: Risk,
    /// The text of a [`Reason`]. Code should ask [`Self::typed_reason`].
    pub reason: String,
    /// The `version` that the policy file gives itself.
    pub policy_version: String,
    /// See [`Policy::digest`](super::Policy::digest).
    pub policy_digest: String,
    pub traits: Vec<Trait>,
}

impl Decision {
    /// The reason as a type, for code that acts on it.
    pub fn typed_reason(&self) -> Reason<'_> {
        Reason::parse(&self.reason)
    }
}
