//! JSON Schemas of input types: the whole one, and a flat one that every agent app can pass to its model.

use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::{Map, Value, json};

/// Derives the schema with everything that an input must satisfy, and no references. This is slow, so keep the result.
pub fn full_schema<T: JsonSchema>() -> Value {
    SchemaSettings::draft2020_12()
        .with(|settings| settings.inline_subschemas = true)
        .with_transform(RecursiveTransform(make_strict))
        .into_generator()
        .into_root_schema_for::<T>()
        .to_value()
}

/// Closes an object to unknown keys, and removes what schemars adds that would only lengthen the schema.
fn make_strict(schema: &mut Schema) {
    let Some(node) = schema.as_object_mut() else { return };
    node.shift_remove("title");
    if matches!(node.get("type").and_then(Value::as_str), Some("integer" | "number")) {
        node.shift_remove("format");
    }

    let required = node.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
    let Some(Value::Object(properties)) = node.get_mut("properties") else { return };
    for (name, property) in properties {
        let is_required = required.iter().any(|key| key == name);
        if !is_required && let Value::Object(property) = property {
            remove_null_option(property);
        }
    }
    node.insert("additionalProperties".into(), false.into());
}

/// Removes `null` from what an optional key's schema admits. Such a key is left out; `null` is only a tolerated way to
/// say so.
fn remove_null_option(node: &mut Map<String, Value>) {
    node.retain(|keyword, value| keyword != "default" || !value.is_null());
    for keyword in ["type", "enum"] {
        if let Some(Value::Array(choices)) = node.get_mut(keyword) {
            choices.retain(|choice| !(choice.is_null() || keyword == "type" && choice == "null"));
        }
    }

    // A choice with one alternative left becomes that alternative.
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

/// Derives a short schema with only the keys and types of an input. Each node has one `type`, and variants are merged
/// into one object.
///
/// A key that takes several types is listed as text, which is also read as the number or boolean that a variant needs.
/// A key marked `#[schemars(extend("x-uncommon" = true))]` is left out, and a list marked `x-items-as-above` does not
/// repeat the keys of its items.
pub fn compact_schema<T: JsonSchema>() -> Value {
    let mut schema = compact_node(&full_schema::<T>());
    if let Some(root) = schema.as_object_mut() {
        root.entry("properties").or_insert(json!({}));
    }
    schema
}

/// The compact form of one node of a full schema.
fn compact_node(node: &Value) -> Value {
    if let Some(variants) = node["oneOf"].as_array() {
        return compact_variants(variants);
    }

    let mut compact = Map::new();
    compact.insert("type".into(), node["type"].clone());
    if let Some(choices) = node.get("enum") {
        compact.insert("enum".into(), choices.clone());
    } else if let Some(only_choice) = node.get("const") {
        compact.insert("enum".into(), json!([only_choice]));
    }
    if let Some(properties) = node["properties"].as_object() {
        let common = properties.iter().filter(|(_, property)| property["x-uncommon"] != true);
        let compact_properties = common.map(|(name, property)| (name.clone(), compact_property(property)));
        compact.insert("properties".into(), compact_properties.collect());
    }
    for keyword in ["items", "additionalProperties"] {
        if node[keyword].is_object() && !node[keyword]["type"].is_array() {
            compact.insert(keyword.into(), compact_node(&node[keyword]));
        }
    }
    if let Some(required) = node.get("required") {
        compact.insert("required".into(), required.clone());
    }
    compact.into()
}

/// The compact form of an object's property, which unlike other nodes keeps its description.
fn compact_property(property: &Value) -> Value {
    let mut compact = compact_node(property);
    if property["x-items-as-above"] == true {
        compact["items"] = json!({"type": "object"});
    }
    if let Some(description) = property["description"].as_str().filter(|description| !description.is_empty()) {
        compact["description"] = description.into();
    }
    compact
}

/// Merges the variants of a `oneOf` into one compact node, in which a key with several types is listed as text.
fn compact_variants(variants: &[Value]) -> Value {
    let mut merged = variants.iter().map(compact_node).reduce(merge_nodes).unwrap_or_default();
    if let Some(Value::Object(properties)) = merged.get_mut("properties") {
        for property in properties.values_mut().filter(|property| !property["type"].is_string()) {
            property["type"] = "string".into();
        }
    }
    merged
}

/// Makes one node that admits what either admits: all keys and choices of both, and only what both require.
fn merge_nodes(mut first: Value, second: Value) -> Value {
    if let Some(Value::Array(choices)) = first.get_mut("enum")
        && let Some(second_choices) = second["enum"].as_array()
    {
        let added: Vec<_> = second_choices.iter().filter(|choice| !choices.contains(choice)).cloned().collect();
        choices.extend(added);
    }
    if let Some(Value::Array(required)) = first.get_mut("required") {
        required.retain(|key| second["required"].as_array().is_some_and(|also_required| also_required.contains(key)));
    }
    if let Some(Value::Object(properties)) = first.get_mut("properties")
        && let Some(second_properties) = second["properties"].as_object()
    {
        for (name, property) in second_properties {
            let merged = match properties.get(name) {
                Some(existing) => merge_nodes(existing.clone(), property.clone()),
                None => property.clone(),
            };
            properties.insert(name.clone(), merged);
        }
    }
    first
}
