//! Strict reading of JSON from outside.
//!
//! Each input type derives a JSON Schema that states its keys and limits. That schema is both what clients are shown
//! and what their input is checked against, so the two cannot drift apart.

mod check;
mod document;
mod schema;
mod select;
mod size;

use std::{fmt, marker::PhantomData, sync::OnceLock};

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use document::{parse_document, text_of_file};
pub use schema::{compact_schema, full_schema};
pub(crate) use select::select;
pub use size::{EmbeddedJson, MAX_COLLECTIONS, MAX_DEPTH, MAX_VALUES, OverLimit, RESERVED_KEY, Size};

/// One thing wrong with an input. It names keys and never quotes values, which may be secret.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Problem {
    pub path: String,
    pub why: String,
}

impl Problem {
    pub fn new(path: impl Into<String>, why: impl Into<String>) -> Self {
        Self { path: path.into(), why: why.into() }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path.as_str() {
            "" => out.write_str(&self.why),
            path => write!(out, "{path}: {}", self.why),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}", self.joined("; "))]
pub struct Problems(pub Vec<Problem>);

impl Problems {
    pub fn joined(&self, separator: &str) -> String {
        self.0.iter().map(Problem::to_string).collect::<Vec<_>>().join(separator)
    }
}

impl From<Problem> for Problems {
    fn from(problem: Problem) -> Self {
        Self(vec![problem])
    }
}

/// Who wrote the input.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Author {
    /// Agent apps send `null` for what they leave out, and JSON text where an object, a list, a number or a boolean
    /// belongs.
    Agent,
    /// In a policy, either would be a mistake that changes what is allowed.
    Operator,
}

/// The reader of one input type. Keep it in a `static`, so that the schema is derived once.
pub struct Form<T> {
    author: Author,
    shape: OnceLock<Result<check::Shape, Problem>>,
    reads: PhantomData<fn() -> T>,
}

impl<T: JsonSchema + DeserializeOwned> Form<T> {
    pub const fn new(author: Author) -> Self {
        Self { author, shape: OnceLock::new(), reads: PhantomData }
    }

    pub fn read(&self, mut value: Value) -> Result<T, Problems> {
        self.check(&mut value)?;
        self.build(value)
    }

    /// As [`Self::read`], with the keys of every object in order, those of an object sent as JSON text too.
    pub fn read_sorted(&self, mut value: Value) -> Result<T, Problems> {
        self.check(&mut value)?;
        value.sort_all_objects();
        self.build(value)
    }

    /// The first half of [`Self::read`]. It leaves `value` in its plain spelling.
    pub(crate) fn check(&self, value: &mut Value) -> Result<(), Problems> {
        self.shape()?.check(value, self.author)
    }

    /// The second half of [`Self::read`].
    pub(crate) fn build(&self, checked: Value) -> Result<T, Problems> {
        Ok(serde_json::from_value(checked).map_err(mismatch)?)
    }

    /// Rewrites the tolerated spellings into plain ones, for a value that is not yet fit to be read.
    pub fn respell(&self, value: &mut Value) {
        let _ = self.shape().map(|shape| shape.check(value, self.author));
    }

    fn shape(&self) -> Result<&check::Shape, Problem> {
        self.shape
            .get_or_init(|| serde_json::from_value(full_schema::<T>()).map_err(mismatch))
            .as_ref()
            .map_err(Problem::clone)
    }
}

fn mismatch(error: serde_json::Error) -> Problem {
    Problem::new("", error.to_string())
}

/// For `#[serde(default = "number::<N>")]`.
pub fn number<const N: u64>() -> u64 {
    N
}

/// Returns `true`, for `#[serde(default = "default_true")]`.
pub(crate) fn default_true() -> bool {
    true
}
