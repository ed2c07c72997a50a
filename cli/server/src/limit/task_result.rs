//! Finds the task's result within the JSON of a reply.

use serde_json::{Map, Value};

/// Returns the key of the task's result. A harness tool calls it `result`, and the other tools `output`.
pub(super) fn result_key(reply: &Map<String, Value>) -> &'static str {
    if reply.contains_key("output") { "output" } else { "result" }
}

/// Returns the task's result, if the reply has one and it is an object.
pub(super) fn result_mut(reply: &mut Map<String, Value>) -> Option<&mut Map<String, Value>> {
    reply.get_mut(result_key(reply))?.as_object_mut()
}
