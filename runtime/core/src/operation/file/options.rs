//! The options of a file operation that few requests give. `with_options.rs` attaches them to an operation.

use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    charset::Charset,
    input::{Problem, full_schema},
    refusal::Refusal,
};

// The fields of a file operation that `FileOp` has no room for. Their doc comments are part of the tool schema.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct FileOptions {
    // The character set of the file's text.
    /// file: if not UTF-8, such as latin1
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", length(min = 1, max = 64))]
    pub charset: Option<Charset>,
    // A write replaces a file unless this is false. A move does not use this option: `FileOp::Move` has an `overwrite`
    // of its own, which defaults to false.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub overwrite: Option<bool>,
}

impl FileOptions {
    /// Reads the options from an operation's fields, which have passed the schema.
    pub(crate) fn from_fields(fields: &Map<String, Value>) -> Result<Self, Refusal> {
        let charset = match fields.get("charset").and_then(Value::as_str) {
            Some(label) => Some(label.parse::<Charset>().map_err(|unknown| charset_refusal(unknown.to_string()))?),
            None => None,
        };
        let overwrite = fields.get("overwrite").and_then(Value::as_bool);
        Ok(Self { charset, overwrite })
    }

    /// Adds the options to the schema of a file operation's fields.
    pub(super) fn extend_schema(schema: &mut Schema) {
        let Value::Object(options) = full_schema::<Self>()["properties"].take() else { return };
        if let Some(Value::Object(properties)) = schema.get_mut("properties") {
            properties.extend(options);
        }
    }

    /// Whether a write may only create its file.
    pub fn only_creates(self) -> bool {
        self.overwrite == Some(false)
    }
}

/// The refusal of a request because of its `charset`.
pub(super) fn charset_refusal(reason: impl Into<String>) -> Refusal {
    Refusal::InvalidArguments(Problem::new("operation.charset", reason).into())
}
