//! MELRA's rules: the contract's types, policy, the task state machine, evidence, redaction and receipts.
//!
//! Nothing here reads a clock, opens a file or socket, draws a random number or spawns a Tokio task. Time, ids and
//! facts about the world are arguments, so every decision can be replayed. The traits in [`store`] and [`adapter`] say
//! what the rules need from outside.

pub mod adapter;
pub mod audit;
#[doc(hidden)]
pub mod charset;
mod compat;
#[doc(hidden)]
pub mod display;
pub mod enforced_mode;
pub mod evidence;
pub mod id;
pub mod identity;
#[doc(hidden)]
pub mod image;
pub mod input;
#[doc(hidden)]
pub mod links;
pub mod location;
pub mod memory;
mod names;
pub mod operation;
pub mod pattern;
pub mod policy;
pub mod redact;
pub mod refusal;
pub mod request;
pub mod snapshot;
pub mod store;
pub mod submission;
pub mod task;
pub mod time;
#[doc(hidden)]
pub mod tool_request;

pub use crate::compat::root::*;

/// The product's version.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The version of the names and shapes that clients rely on.
pub const CONTRACT_VERSION: &str = "2025-11-25";

/// Serialises one of MELRA's own types as JSON, which cannot fail for any of them.
pub fn to_json(value: &impl serde::Serialize) -> Vec<u8> {
    // Most records are about this long, and growing a smaller buffer would take several allocations.
    let mut json = Vec::with_capacity(1000);
    #[expect(clippy::expect_used, reason = "only a map with non-text keys can fail, whatever the input")]
    serde_json::to_writer(&mut json, value).expect("MELRA's types serialise");
    json
}
