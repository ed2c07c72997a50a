//! Accessors for JSON replies, which fail the test if a value has the wrong type.

use serde_json::Value;

/// Returns the string that `value` must be.
#[track_caller]
pub(crate) fn as_str(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("not a string: {value}"))
}

/// Returns the `id` of a task, a run or another record.
#[track_caller]
pub(crate) fn id_of(record: &Value) -> &str {
    as_str(&record["id"])
}

/// Returns an object's keys, sorted and joined by spaces.
#[track_caller]
pub(crate) fn sorted_keys(object: &Value) -> String {
    let mut keys: Vec<_> = object.as_object().expect("an object").keys().map(String::as_str).collect();
    keys.sort_unstable();
    keys.join(" ")
}
