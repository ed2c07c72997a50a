//! The request that an agent asks MELRA to plan, and the plan that is stored for it.
//!
//! Doc comments on [`Request`] and [`Budget`] become part of the tool schemas, so plain comments explain the rest.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    adapter::{Fingerprint, Preview},
    evidence::Predicate,
    identity::Identity,
    operation::{Effect, Operation, OperationFields},
    policy::Mode,
    refusal::Refusal,
};

// One operation, with the terms on which it may run and the evidence that must show that it worked. `Op` is
// `OperationFields` while a request is being read, and `Operation` from then on.
//
// Digests of a request's JSON are stored. So a field that is added later must be left out of the JSON while the field
// has its default.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Request<Op = Operation> {
    /// Why, for the person who approves
    #[schemars(length(min = 1, max = 10_000))]
    pub goal: String,
    pub operation: Op,
    /// Leave empty: prose cannot be enforced, so any entry is denied
    #[serde(default)]
    #[schemars(length(max = 50), inner(length(max = 2000)), extend("x-uncommon" = true))]
    pub constraints: Vec<String>,
    // Policy denies the request if its operation has one of these effects.
    #[serde(default)]
    #[schemars(length(max = 3))]
    pub forbidden_effects: Vec<Effect>,
    #[serde(default)]
    pub budget: Budget,
    /// What must hold afterwards. Most changes have a default; for a command that changes things, give exit_code 0 or better
    #[serde(default)]
    #[schemars(length(max = 20))]
    pub required_evidence: Vec<Predicate>,
    /// file_* or http_resource_matches evidence that tells whether the change happened, should its outcome be lost
    #[serde(default)]
    #[schemars(length(max = 5), extend("x-items-as-above" = true))]
    pub reconciliation: Vec<Predicate>,
    /// Planning the same request under the same key returns the same task
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256))]
    pub idempotency_key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-uncommon" = true))]
    pub identity: Option<Identity>,
}

// The limits on running one task.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Budget {
    // Clients may send this limit, but it has no effect on a task.
    #[schemars(range(min = 1, max = 100))]
    #[schemars(extend("x-uncommon" = true))]
    pub max_steps: u32,
    #[schemars(range(min = 100, max = 900_000))]
    pub max_duration_ms: u64,
    // How often a failed read is tried again. A change is never retried.
    /// Reads only
    #[schemars(range(max = 10))]
    pub max_retries: u32,
}

impl Default for Budget {
    fn default() -> Self {
        Self { max_steps: 10, max_duration_ms: 120_000, max_retries: 2 }
    }
}

impl Request {
    /// A request with the default budget, and with no evidence or limits of its own.
    pub fn new(goal: impl Into<String>, operation: Operation) -> Self {
        Self {
            goal: goal.into(),
            operation,
            constraints: Vec::new(),
            forbidden_effects: Vec::new(),
            budget: Budget::default(),
            required_evidence: Vec::new(),
            reconciliation: Vec::new(),
            idempotency_key: None,
            identity: None,
        }
    }

    /// The URLs that the request's evidence and reconciliation read, with any `{{tokens}}` still in them.
    pub fn evidence_urls(&self) -> impl Iterator<Item = &str> {
        self.required_evidence.iter().chain(&self.reconciliation).filter_map(|predicate| match predicate {
            Predicate::HttpResourceMatches { url, .. } => Some(url.as_str()),
            _ => None,
        })
    }

    /// The identity that the request declares, or else the default one.
    pub fn identity(&self) -> Identity {
        self.identity.clone().unwrap_or_default()
    }
}

impl TryFrom<Request<OperationFields>> for Request {
    type Error = Refusal;

    fn try_from(sent: Request<OperationFields>) -> Result<Self, Refusal> {
        Ok(Self {
            goal: sent.goal,
            operation: sent.operation.try_into()?,
            constraints: sent.constraints,
            forbidden_effects: sent.forbidden_effects,
            budget: sent.budget,
            required_evidence: sent.required_evidence,
            reconciliation: sent.reconciliation,
            idempotency_key: sent.idempotency_key,
            identity: sent.identity,
        })
    }
}

/// The exact request, with what was seen of the world when it was planned. A plan is stored only encrypted.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub request: Request,
    /// The state of all that the operation would touch, as the adapter saw it at planning.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub surveyed: Option<Fingerprint>,
    /// What a file change would do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preview: Option<Preview>,
    /// The mode that the request was planned in. Any process checks its evidence under that mode.
    #[serde(default, skip_serializing_if = "is_developer")]
    pub mode: Mode,
}

fn is_developer(mode: &Mode) -> bool {
    *mode == Mode::Developer
}

impl Plan {
    /// Whether an undo would take the whole change back. No snapshot does that for a command such as `git push`.
    #[doc(hidden)]
    pub fn is_undoable(&self) -> Option<bool> {
        let is_outward = || match &self.request.operation {
            Operation::Terminal(command) => command.analysis().is_some_and(|analysis| analysis.is_outward()),
            _ => false,
        };
        Some(self.preview.as_ref()?.undoable && !is_outward())
    }
}

impl From<Request> for Plan {
    fn from(request: Request) -> Self {
        Self { request, surveyed: None, preview: None, mode: Mode::Developer }
    }
}
