//! Checks a value against a schema, lists all that is wrong with it, and rewrites the spellings that are tolerated.

use std::fmt;

use serde_json::{Map, Number, Value};

use super::{
    problem::{Problem, Problems},
    schema_node::{AdditionalProperties, SchemaNode},
    size::{EmbeddedJson, JsonLimitError},
};
use crate::time::Timestamp;

/// The most problems that are reported for one input.
const MAX_PROBLEMS: usize = 20;

/// Who wrote an input, which decides whether loose spellings are tolerated.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Author {
    /// An agent app. It may send `null` for what it leaves out, and JSON text where an object, a list, a number or a
    /// boolean belongs.
    Agent,
    /// A person who writes a policy. There a loose spelling would be a mistake that changes what is allowed.
    Operator,
}

/// Checks `value` against `schema`, and rewrites the spellings that `author` is allowed into the plain ones.
pub(super) fn check_value(schema: &SchemaNode, value: &mut Value, author: Author) -> Result<(), Problems> {
    let mut checker = Checker { author, problems: Vec::new(), embedded_json: EmbeddedJson::default() };
    checker.check(schema, value, ValuePath::Root);
    if checker.problems.is_empty() { Ok(()) } else { Err(Problems(checker.problems)) }
}

/// Where a value is in the input. The path becomes text only if something is wrong there.
#[derive(Clone, Copy)]
enum ValuePath<'a> {
    Root,
    Key(&'a ValuePath<'a>, &'a str),
    Index(&'a ValuePath<'a>, usize),
}

impl fmt::Display for ValuePath<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Root => Ok(()),
            Self::Key(Self::Root, key) => write!(formatter, "{key:.64}"),
            Self::Key(parent, key) => write!(formatter, "{parent}.{key:.64}"),
            Self::Index(parent, index) => write!(formatter, "{parent}[{index}]"),
        }
    }
}

/// The state of one walk through an input.
struct Checker {
    author: Author,
    problems: Vec<Problem>,
    /// The parser of the objects and lists that were sent as JSON text, which all share one set of limits.
    embedded_json: EmbeddedJson,
}

impl Checker {
    fn report(&mut self, path: ValuePath<'_>, reason: impl fmt::Display) {
        if self.problems.len() < MAX_PROBLEMS {
            self.problems.push(Problem::new(path.to_string(), reason.to_string()));
        }
    }

    /// Checks a value of any type, and everything inside it.
    fn check(&mut self, schema: &SchemaNode, value: &mut Value, path: ValuePath<'_>) {
        if let Err(limit) = self.normalise_spelling(schema, value) {
            return self.report(path, format_args!("the JSON text {limit}"));
        }

        let has_listed_type = schema.lists_type(type_name(value)) || value.is_number() && schema.lists_type("number");
        if !has_listed_type && !schema.type_names().is_empty() {
            let expected = schema.type_names().join(" or ");
            return self.report(path, format_args!("expected {expected}, found {}", type_name(value)));
        }
        if !schema.r#enum.is_empty() && !schema.r#enum.contains(value) {
            return self.report(path, format_args!("expected one of {}", join_choices(schema.r#enum.iter())));
        }

        match value {
            Value::Object(members) if schema.one_of.is_empty() => self.check_object(schema, members, path),
            Value::Object(members) => self.check_variant(&schema.one_of, members, path),
            Value::Array(items) => self.check_array(schema, items, path),
            Value::String(text) => self.check_text(schema, text, path),
            Value::Number(number) => self.check_number(schema, number, path),
            Value::Bool(_) | Value::Null => {}
        }
    }

    /// Rewrites `value` into the type that the schema asks for, if it is a tolerated spelling of that type.
    fn normalise_spelling(&mut self, schema: &SchemaNode, value: &mut Value) -> Result<(), JsonLimitError> {
        match value {
            Value::String(text) if self.author == Author::Agent => {
                if schema.lists_type("object") || schema.lists_type("array") {
                    if let Some(decoded @ (Value::Object(_) | Value::Array(_))) = self.embedded_json.parse(text)? {
                        *value = decoded;
                    }
                } else if !schema.lists_type("string")
                    && let Some(scalar) = parse_scalar(text, schema)
                {
                    *value = scalar;
                    // The text may have been `"5.0"`, which must still become an integer.
                    self.normalise_spelling(schema, value)?;
                }
            }
            // JSON has one number type: 5.0 and 1e3 are integers.
            Value::Number(number) if number.is_f64() && schema.lists_type("integer") => {
                if let Some(whole) = number.as_f64().filter(|number| number.fract() == 0.0) {
                    *value = (whole as i64).into();
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Checks the length of a text, list or object, and returns whether it is within the limits.
    fn check_length(&mut self, schema: &SchemaNode, length: usize, unit: &str, path: ValuePath<'_>) -> bool {
        if let Some(max_length) = schema.max_length
            && length > max_length
        {
            self.report(path, format_args!("must have at most {max_length} {unit}"));
            return false;
        }
        if length < schema.min_length {
            match schema.min_length {
                1 => self.report(path, "must not be empty"),
                min_length => self.report(path, format_args!("must have at least {min_length} {unit}")),
            }
            return false;
        }
        true
    }

    fn check_number(&mut self, schema: &SchemaNode, number: &Number, path: ValuePath<'_>) {
        let number = number.as_f64().unwrap_or_default();
        if let Some(minimum) = schema.minimum
            && number < minimum
        {
            self.report(path, format_args!("must be at least {minimum}"));
        } else if let Some(maximum) = schema.maximum
            && number > maximum
        {
            self.report(path, format_args!("must be at most {maximum}"));
        }
    }

    fn check_text(&mut self, schema: &SchemaNode, text: &str, path: ValuePath<'_>) {
        // A long text is counted only far enough to tell whether it is within the limits.
        let count_limit = schema.max_length.unwrap_or(schema.min_length).saturating_add(1);
        if !self.check_length(schema, text.chars().take(count_limit).count(), "characters", path) {
            return;
        }

        match schema.format.as_deref() {
            Some("uuid") if text.parse::<uuid::Uuid>().is_err() => self.report(path, "must be a UUID"),
            Some("date-time") if text.parse::<Timestamp>().is_err() => {
                self.report(path, "must be a time like 2026-01-02T03:04:05Z");
            }
            _ => {}
        }
        if let Some(pattern) = schema.unmatched_pattern(text) {
            self.report(path, format_args!("must match {pattern}"));
        }
    }

    fn check_array(&mut self, schema: &SchemaNode, items: &mut [Value], path: ValuePath<'_>) {
        if !self.check_length(schema, items.len(), "items", path) {
            return;
        }
        let Some(item_schema) = &schema.items else { return };
        for (index, item) in items.iter_mut().enumerate() {
            self.check(item_schema, item, ValuePath::Index(&path, index));
        }
    }

    fn check_object(&mut self, schema: &SchemaNode, members: &mut Map<String, Value>, path: ValuePath<'_>) {
        if self.author == Author::Agent {
            // For an agent, null is a way to leave an optional key out.
            let is_optional = |key: &String| schema.property(key).is_some() && !schema.required.contains(key);
            members.retain(|key, value| !(value.is_null() && is_optional(key)));
        }
        if !self.check_length(schema, members.len(), "keys", path) {
            return;
        }

        for (key, value) in members.iter_mut() {
            let path = ValuePath::Key(&path, key);
            if let Some(key_schema) = &schema.property_names {
                self.check_text(key_schema, key, path);
            }
            if let Some(property) = schema.property(key) {
                self.check(property, value, path);
                continue;
            }
            match &schema.additional_properties {
                AdditionalProperties::Matching(value_schema) => self.check(value_schema, value, path),
                AdditionalProperties::Allowed(true) => {}
                AdditionalProperties::Allowed(false) => {
                    if self.problems.len() >= MAX_PROBLEMS {
                        return;
                    }
                    let valid: Vec<_> = schema.properties.iter().flatten().map(|(name, _)| name.as_str()).collect();
                    self.report(path, format_args!("unknown key (valid keys: {})", valid.join(", ")));
                }
            }
        }

        for missing in schema.required.iter().filter(|key| !members.contains_key(*key)) {
            self.report(ValuePath::Key(&path, missing), "required");
        }
    }

    /// Checks an object against the variant of a `oneOf` that its tag names, or else whose required keys it has.
    fn check_variant(&mut self, variants: &[SchemaNode], members: &mut Map<String, Value>, path: ValuePath<'_>) {
        let chosen = variants.iter().find(|variant| match variant.variant_tag() {
            Some(tag) => members.get(tag.key) == Some(tag.value),
            None => variant.required.iter().all(|key| members.contains_key(key)),
        });
        if let Some(variant) = chosen {
            return self.check_object(variant, members, path);
        }

        if let Some(first_tag) = variants.first().and_then(SchemaNode::variant_tag) {
            let choices = join_choices(variants.iter().filter_map(SchemaNode::variant_tag).map(|tag| tag.value));
            self.report(ValuePath::Key(&path, first_tag.key), format_args!("expected one of {choices}"));
        } else {
            let keys: Vec<_> = variants.iter().map(|variant| variant.required.join(" and ")).collect();
            self.report(path, format_args!("needs the key {}", keys.join(" or ")));
        }
    }
}

/// The number or boolean that `text` spells, if the schema takes one.
fn parse_scalar(text: &str, schema: &SchemaNode) -> Option<Value> {
    let text = text.trim();
    if schema.lists_type("boolean") {
        return text.to_ascii_lowercase().parse().ok().map(Value::Bool);
    }
    if schema.lists_type("integer") || schema.lists_type("number") {
        return text.parse().ok().map(Value::Number);
    }
    None
}

/// The name that JSON Schema gives to the type of `value`.
fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

/// Lists the allowed strings for an error message.
fn join_choices<'a>(choices: impl Iterator<Item = &'a Value>) -> String {
    choices.filter_map(Value::as_str).collect::<Vec<_>>().join(", ")
}
