//! The one edit that every format must be able to make: setting a key.

use serde_json::Value;

/// One key to add or replace.
pub(super) struct KeyChange<'a> {
    /// The keys of the objects around `key`, outermost first. All these objects exist.
    pub parent_keys: Vec<&'a str>,
    pub key: &'a str,
    pub value: &'a Value,
}

/// Names a place in a document for an error message.
pub(super) fn describe_key_path(keys: &[&str]) -> String {
    if keys.is_empty() { "the top level".into() } else { keys.join(".") }
}
