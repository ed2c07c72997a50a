//! JSON Schemas of input types: the whole one, and a flat one that every agent app can pass to its model.

use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::{Map, Value, json};

/// Everything that an input must satisfy, with no references.
pub fn full_schema<T: JsonSchema>() -> Value {
    SchemaSettings::draft2020_12()
        .with(|settings| settings.inline_subschemas = true)
        .with_transform(RecursiveTransform(tidy))
        .into_generator()
        .into_root_schema_for::<T>()
        .to_value()
}

fn tidy(schema: &mut Schema) {
    let Some(node) = schema.as_object_mut() else { return };
    node.shift_remove("title");
    if matches!(node.get("type").and_then(Value::as_str), Some("integer" | "number")) {
        node.shift_remove("format");
    }
    let required = node.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
    let Some(Value::Object(properties)) = node.get_mut("properties") else { return };
    for (name, property) in properties {
        if let (false, Value::Object(property)) = (required.iter().any(|key| key == name), property) {
            drop_null(property);
        }
    }
    node.insert("additionalProperties".into(), false.into());
}

/// An optional key is left out; `null` is only a tolerated way to say so.
fn drop_null(node: &mut Map<String, Value>) {
    node.retain(|keyword, value| keyword != "default" || !value.is_null());
    for keyword in ["type", "enum"] {
        if let Some(Value::Array(choices)) = node.get_mut(keyword) {
            choices.retain(|choice| !(choice.is_null() || keyword == "type" && choice == "null"));
        }
    }
    if let Some([only]) = node.get("type").and_then(Value::as_array).map(Vec::as_slice) {
        node.insert("type".into(), only.clone());
    }
    if let Some([Value::Object(present), absent]) = node.get("anyOf").and_then(Value::as_array).map(Vec::as_slice)
        && absent["type"] == "null"
    {
        let present = present.clone();
        node.shift_remove("anyOf");
        node.extend(present);
    }
}

/// The keys and types of an input, with one `type` on each node and variants merged into one object.
///
/// A key that takes several types is listed as text, which is also read as the number or boolean that a variant needs.
/// One marked `#[schemars(extend("x-uncommon" = true))]` is left out, and a list marked `x-items-as-above` does not repeat
/// the keys of its items.
pub fn compact_schema<T: JsonSchema>() -> Value {
    let mut schema = compact(&full_schema::<T>());
    if let Some(root) = schema.as_object_mut() {
        root.entry("properties").or_insert(json!({}));
    }
    schema
}

fn compact(node: &Value) -> Value {
    if let Some(variants) = node["oneOf"].as_array() {
        let mut merged = variants.iter().map(compact).reduce(merge).unwrap_or_default();
        if let Some(Value::Object(properties)) = merged.get_mut("properties") {
            for property in properties.values_mut().filter(|property| !property["type"].is_string()) {
                property["type"] = "string".into();
            }
        }
        return merged;
    }
    let mut flat = Map::new();
    flat.insert("type".into(), node["type"].clone());
    if let Some(choices) = node.get("enum").cloned().or_else(|| node.get("const").map(|only| json!([only]))) {
        flat.insert("enum".into(), choices);
    }
    if let Some(properties) = node["properties"].as_object() {
        let described =
            properties.iter().filter(|(_, property)| property["x-uncommon"] != true).map(|(name, property)| {
                let mut flat = compact(property);
                if property["x-items-as-above"] == true {
                    flat["items"] = json!({"type": "object"});
                }
                if let Some(text) = property["description"].as_str().filter(|text| !text.is_empty()) {
                    flat["description"] = text.into();
                }
                (name.clone(), flat)
            });
        flat.insert("properties".into(), described.collect());
    }
    for keyword in ["items", "additionalProperties"] {
        if node[keyword].is_object() && !node[keyword]["type"].is_array() {
            flat.insert(keyword.into(), compact(&node[keyword]));
        }
    }
    flat.extend(node.get("required").map(|required| ("required".to_owned(), required.clone())));
    flat.into()
}

/// One node that admits what either admits: all keys and choices of both, and only what both require.
fn merge(mut first: Value, second: Value) -> Value {
    if let (Some(Value::Array(choices)), Some(more)) = (first.get_mut("enum"), second["enum"].as_array()) {
        let new: Vec<_> = more.iter().filter(|choice| !choices.contains(choice)).cloned().collect();
        choices.extend(new);
    }
    if let Some(Value::Array(required)) = first.get_mut("required") {
        required.retain(|key| second["required"].as_array().is_some_and(|theirs| theirs.contains(key)));
    }
    if let (Some(Value::Object(ours)), Some(theirs)) = (first.get_mut("properties"), second["properties"].as_object()) {
        for (name, property) in theirs {
            let merged = ours.get(name).map_or_else(|| property.clone(), |own| merge(own.clone(), property.clone()));
            ours.insert(name.clone(), merged);
        }
    }
    first
}
