//! Makes a tool's input schema one that apps take. An app rejects the whole list over one that it does not.

use rmcp::model::JsonObject;
use serde_json::{Value, json};

const LARGEST_SCHEMA: usize = 64 * 1024;

/// A sound schema is left as it is. Any other loses only constraints, which the server still checks for itself.
pub(super) fn acceptable(mut schema: JsonObject) -> JsonObject {
    if melra_core::to_json(&schema).len() > LARGEST_SCHEMA {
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
        Some(_) => drop(schema.shift_remove("required")),
        None => {}
    }
    schema
}
