//! Parses one page of an upstream server's list of tools. Each tool is parsed by itself, so a bad one hides no other.

use melra_core::input::EmbeddedJson;
use rmcp::model::{JsonObject, ServerResult};
use serde::Serialize;
use serde_json::{Value, json};

/// The longest `tool` that an operation can name.
const MAX_NAME_CHARS: usize = 256;

/// The response to one `tools/list` request.
pub(super) struct ToolPage {
    pub(super) tools: Vec<Tool>,
    /// How many entries have no name by which they could be called.
    pub(super) unnamed_count: usize,
    pub(super) next_cursor: Option<String>,
}

/// The definition of one tool, as its server gave it.
#[derive(PartialEq, Serialize)]
pub(super) struct Tool {
    pub(super) name: String,
    pub(super) description: Option<String>,
    pub(super) input_schema: JsonObject,
    pub(super) output_schema: Option<JsonObject>,
}

impl ToolPage {
    /// Returns `None` if the result is no list at all.
    pub(super) fn from_result(result: ServerResult) -> Option<Self> {
        let mut result = json!(result);
        let next_cursor = match &result["nextCursor"] {
            Value::String(cursor) if !cursor.is_empty() => Some(cursor.clone()),
            Value::Number(cursor) => Some(cursor.to_string()),
            _ => None,
        };
        let listed = if result.is_array() { result } else { result.get_mut("tools")?.take() };
        let entries = match listed {
            Value::Array(entries) => entries,
            // This is how Go writes an empty list.
            Value::Null => Vec::new(),
            _ => return None,
        };
        let count = entries.len();
        let mut embedded = EmbeddedJson::default();
        let tools: Vec<_> = entries.into_iter().filter_map(|entry| Tool::from_entry(entry, &mut embedded)).collect();
        Some(Self { unnamed_count: count - tools.len(), tools, next_cursor })
    }
}

impl Tool {
    /// Returns `None` if the entry has no usable name.
    fn from_entry(entry: Value, embedded: &mut EmbeddedJson) -> Option<Self> {
        let Value::Object(mut entry) = entry else { return None };
        let name = entry.get("name")?.as_str()?.to_owned();
        if !(1..=MAX_NAME_CHARS).contains(&name.chars().count()) {
            return None;
        }
        let description = entry.get("description").and_then(Value::as_str).map(Into::into);
        // Only the first key is MCP's, but servers use all three. A tool with no schema takes any object.
        let input_schema = ["inputSchema", "input_schema", "parameters"]
            .into_iter()
            .find_map(|key| read_schema(entry.remove(key)?, embedded))
            .unwrap_or_else(|| JsonObject::from_iter([("type".into(), "object".into())]));
        let output_schema = entry.remove("outputSchema").and_then(|given| read_schema(given, embedded));
        Some(Self { name, description, input_schema, output_schema })
    }
}

/// Reads a schema that is given as an object or as JSON text. Text beyond the input limits counts as no schema.
fn read_schema(given: Value, embedded: &mut EmbeddedJson) -> Option<JsonObject> {
    let decoded = match given {
        Value::String(text) => embedded.parse(&text).ok()??,
        other => other,
    };
    match decoded {
        Value::Object(schema) => Some(schema),
        _ => None,
    }
}
