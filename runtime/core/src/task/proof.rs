//! The checked evidence that an outcome rests on.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::evidence::{Finding, Item, Strength};

/// The items behind an outcome: one for each predicate, and one for each of MELRA's own checks.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Proof {
    // The results of the predicates that the request asked for.
    pub evidence: Vec<Item>,
    // The results of the checks that MELRA makes unasked.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kernel_evidence: Vec<Item>,
}

impl Proof {
    /// A proof that consists of one item.
    pub(super) fn of_item(item: Item) -> Self {
        Self { evidence: vec![item], kernel_evidence: Vec::new() }
    }

    /// The proof of a dispatch that ended in `error`, so that there was no result to check.
    pub(super) fn of_error(error: &str) -> Self {
        Self::of_item(Item::new("execution_error", Strength::Execution, Finding::Misses(error.into())))
    }

    /// The items of both lists, the request's first.
    pub fn items(&self) -> impl Iterator<Item = &Item> {
        self.evidence.iter().chain(&self.kernel_evidence)
    }
}
