//! The part of JSON Schema that MELRA's input types derive, parsed into a form that is quick to check against.

use std::{collections::BTreeMap, sync::OnceLock};

use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

/// What one value must satisfy. Each field is the JSON Schema keyword of the same name.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct SchemaNode {
    r#type: TypeNames,
    pub r#enum: Vec<Value>,
    r#const: Option<Value>,
    pub one_of: Vec<SchemaNode>,
    pub properties: Option<BTreeMap<String, SchemaNode>>,
    pub required: Vec<String>,
    pub additional_properties: AdditionalProperties,
    pub property_names: Option<Box<SchemaNode>>,
    pub items: Option<Box<SchemaNode>>,
    pub minimum: Option<f64>,
    pub maximum: Option<f64>,
    /// The fewest characters, items or keys, whichever the value has.
    #[serde(alias = "minItems", alias = "minProperties")]
    pub min_length: usize,
    /// The most characters, items or keys, whichever the value has.
    #[serde(alias = "maxItems", alias = "maxProperties")]
    pub max_length: Option<usize>,
    pub format: Option<String>,
    pub pattern: Option<String>,
    /// `pattern`, compiled on first use. It holds `None` if the pattern is not valid.
    #[serde(skip)]
    compiled_pattern: OnceLock<Option<Regex>>,
}

/// The `type` keyword, which may be one name, a list of names, or absent.
#[derive(Debug, Default, Deserialize)]
#[serde(untagged)]
enum TypeNames {
    One(String),
    Several(Vec<String>),
    #[default]
    Any,
}

/// The rule for the keys of an object that `properties` does not list.
#[derive(Debug, Deserialize)]
#[serde(untagged)]
pub(super) enum AdditionalProperties {
    Allowed(bool),
    /// Any key is allowed, and its value must satisfy this schema.
    Matching(Box<SchemaNode>),
}

impl Default for AdditionalProperties {
    fn default() -> Self {
        Self::Allowed(true)
    }
}

/// The key and constant that tell one variant of a `oneOf` from its siblings, such as `"kind": "file"`.
pub(super) struct VariantTag<'a> {
    pub key: &'a str,
    pub value: &'a Value,
}

impl SchemaNode {
    /// The names of the JSON types that the value may have. An empty list admits any type.
    pub(super) fn type_names(&self) -> &[String] {
        match &self.r#type {
            TypeNames::One(name) => std::slice::from_ref(name),
            TypeNames::Several(names) => names,
            // A `oneOf` states no type itself. Its variants all have the same one, so the first speaks for them.
            TypeNames::Any => self.one_of.first().map_or(&[], Self::type_names),
        }
    }

    /// Whether `name` is among [`Self::type_names`].
    pub(super) fn lists_type(&self, name: &str) -> bool {
        self.type_names().iter().any(|listed| listed == name)
    }

    pub(super) fn property(&self, key: &str) -> Option<&Self> {
        self.properties.as_ref()?.get(key)
    }

    /// The first property that has a constant value, if there is one.
    pub(super) fn variant_tag(&self) -> Option<VariantTag<'_>> {
        let mut properties = self.properties.iter().flatten();
        properties.find_map(|(key, property)| Some(VariantTag { key, value: property.r#const.as_ref()? }))
    }

    /// Returns the node's `pattern` if it has one that `text` does not match.
    pub(super) fn unmatched_pattern(&self, text: &str) -> Option<&str> {
        let pattern = self.pattern.as_deref()?;
        let compiled = self.compiled_pattern.get_or_init(|| Regex::new(pattern).ok());
        let is_match = compiled.as_ref().is_some_and(|regex| regex.is_match(text));
        if is_match { None } else { Some(pattern) }
    }
}
