//! Makes the input schema of an upstream tool acceptable to agent apps, which reject the whole list of tools over one
//! bad schema.

use rmcp::model::JsonObject;
use serde_json::{Value, json};

const MAX_SCHEMA_BYTES: usize = 64 * 1024;

/// Leaves a sound schema as it is. Any other schema loses only constraints, which the upstream server still checks for
/// itself.
pub(super) fn sanitize(mut schema: JsonObject) -> JsonObject {
    if melra_core::to_json(&schema).len() > MAX_SCHEMA_BYTES {
        let advice = "This schema is too large to list. melra_plan gives it, with kind mcp and action list.";
        schema = JsonObject::from_iter([("description".into(), advice.into())]);
    }

    // A call's arguments are an object, whatever the server says.
    schema.insert("type".into(), "object".into());
    match schema.get_mut("properties") {
        Some(Value::Object(properties)) => {
            for property in properties.values_mut().filter(|property| !property.is_object()) {
                *property = json!({});
            }
        }
        Some(other) => *other = json!({}),
        None => {}
    }
    match schema.get_mut("required") {
        Some(Value::Array(names)) => names.retain(Value::is_string),
        Some(_) => {
            schema.shift_remove("required");
        }
        None => {}
    }
    schema
}
