//! Reads one input type from JSON, after checking the JSON against that type's schema.

use std::{marker::PhantomData, sync::OnceLock};

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{
    check::{Author, check_value},
    problem::{Problem, Problems},
    schema::full_schema,
    schema_node::SchemaNode,
};

/// Checks JSON against the schema of `T` and reads it as a `T`.
///
/// Keep the reader in a `static`, so that the schema is derived only once.
pub struct InputReader<T> {
    author: Author,
    schema: OnceLock<Result<SchemaNode, Problem>>,
    output_type: PhantomData<fn() -> T>,
}

impl<T: JsonSchema + DeserializeOwned> InputReader<T> {
    pub const fn new(author: Author) -> Self {
        Self { author, schema: OnceLock::new(), output_type: PhantomData }
    }

    /// Checks `value` and reads it, or lists all that is wrong with it.
    pub fn read(&self, mut value: Value) -> Result<T, Problems> {
        self.check(&mut value)?;
        self.build(value)
    }

    /// Reads as [`Self::read`] does, but first sorts the keys of every object, including one that was sent as JSON
    /// text.
    pub fn read_sorted(&self, mut value: Value) -> Result<T, Problems> {
        self.check(&mut value)?;
        value.sort_all_objects();
        self.build(value)
    }

    /// Checks `value`, and rewrites its tolerated spellings into plain ones. This is the first half of [`Self::read`].
    pub(crate) fn check(&self, value: &mut Value) -> Result<(), Problems> {
        check_value(self.schema()?, value, self.author)
    }

    /// Deserialises a value that has passed [`Self::check`]. This is the second half of [`Self::read`].
    pub(crate) fn build(&self, checked: Value) -> Result<T, Problems> {
        Ok(serde_json::from_value(checked).map_err(serde_problem)?)
    }

    /// Rewrites the tolerated spellings into plain ones, for a value that is not yet fit to be read.
    pub fn normalise_spelling(&self, value: &mut Value) {
        if let Ok(schema) = self.schema() {
            // Any problems are reported when the finished value is read.
            let _ = check_value(schema, value, self.author);
        }
    }

    fn schema(&self) -> Result<&SchemaNode, Problem> {
        let schema = self.schema.get_or_init(|| serde_json::from_value(full_schema::<T>()).map_err(serde_problem));
        schema.as_ref().map_err(Problem::clone)
    }
}

fn serde_problem(error: serde_json::Error) -> Problem {
    Problem::new("", error.to_string())
}
