//! Strict reading of JSON from outside.
//!
//! Each input type derives a JSON Schema that states its keys and limits. That schema is both what clients are shown
//! and what their input is checked against, so the two cannot drift apart.

mod check;
mod document;
mod operator_document;
mod problem;
mod reader;
mod schema;
mod schema_node;
mod select;
mod size;

pub use check::Author;
pub use document::{decode_file_text, parse_document};
pub(crate) use operator_document::allow_schema_key;
pub use operator_document::parse_operator_document;
pub use problem::{Problem, Problems};
pub use reader::InputReader;
pub use schema::{compact_schema, full_schema};
pub(crate) use select::select;
pub use size::{EmbeddedJson, JsonLimitError, JsonSize, MAX_COLLECTIONS, MAX_DEPTH, MAX_VALUES, RESERVED_KEY};

pub use crate::compat::input::*;

/// Returns `N`, so that a field can state its default as `#[serde(default = "number::<N>")]`.
pub fn number<const N: u64>() -> u64 {
    N
}

/// Returns `true`, for `#[serde(default = "default_true")]`.
pub(crate) fn default_true() -> bool {
    true
}
