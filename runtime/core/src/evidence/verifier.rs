//! The extension point through which an embedding program checks evidence of its own.

use std::collections::BTreeMap;

use async_trait::async_trait;
use serde_json::Value;

use super::{item::Finding, predicate::Scalar};

/// Checks `custom` predicates. A program that embeds the kernel registers each verifier under a name.
#[async_trait]
pub trait Verifier: Send + Sync {
    /// Checks the predicate that has these `params`, given the operation's `result`.
    async fn verify(&self, params: &BTreeMap<String, Scalar>, result: &Value) -> Finding;
}
