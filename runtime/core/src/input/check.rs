//! Checks a value against the part of JSON Schema that our input types derive, and lists all that is wrong.

use std::{collections::BTreeMap, fmt};

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Author, EmbeddedJson, OverLimit, Problem, Problems};
use crate::time::Timestamp;

const MOST_PROBLEMS: usize = 20;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Shape {
    r#type: Types,
    r#enum: Vec<Value>,
    r#const: Option<Value>,
    one_of: Vec<Shape>,
    properties: Option<BTreeMap<String, Shape>>,
    required: Vec<String>,
    additional_properties: Others,
    property_names: Option<Box<Shape>>,
    items: Option<Box<Shape>>,
    minimum: Option<f64>,
    maximum: Option<f64>,
    #[serde(alias = "minItems", alias = "minProperties")]
    min_length: usize,
    #[serde(alias = "maxItems", alias = "maxProperties")]
    max_length: Option<usize>,
    format: Option<String>,
    pattern: Option<String>,
    #[serde(skip)]
    compiled: std::sync::OnceLock<Option<regex::Regex>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(untagged)]
enum Types {
    One(String),
    Several(Vec<String>),
    #[default]
    Any,
}

#[derive(Debug, Deserialize)]
#[serde(untagged)]
enum Others {
    Allowed(bool),
    Shaped(Box<Shape>),
}

impl Default for Others {
    fn default() -> Self {
        Self::Allowed(true)
    }
}

/// Where a value is. It becomes text only if something is wrong there.
#[derive(Clone, Copy)]
enum Path<'a> {
    Root,
    Key(&'a Path<'a>, &'a str),
    Index(&'a Path<'a>, usize),
}

impl fmt::Display for Path<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Root => Ok(()),
            Self::Key(Self::Root, key) => write!(out, "{key:.64}"),
            Self::Key(parent, key) => write!(out, "{parent}.{key:.64}"),
            Self::Index(parent, index) => write!(out, "{parent}[{index}]"),
        }
    }
}

impl Shape {
    /// Also rewrites the spellings that `author` is allowed into the plain ones.
    pub(super) fn check(&self, value: &mut Value, author: Author) -> Result<(), Problems> {
        let mut checker = Checker { author, problems: Vec::new(), embedded: EmbeddedJson::default() };
        checker.value(self, value, Path::Root);
        if checker.problems.is_empty() { Ok(()) } else { Err(Problems(checker.problems)) }
    }

    fn types(&self) -> &[String] {
        match &self.r#type {
            Types::One(name) => std::slice::from_ref(name),
            Types::Several(names) => names,
            Types::Any => self.one_of.first().map_or(&[], Self::types),
        }
    }

    fn takes(&self, name: &str) -> bool {
        self.types().iter().any(|taken| taken == name)
    }

    /// The key and constant that tell this variant from its siblings.
    fn tag(&self) -> Option<(&str, &Value)> {
        self.properties.iter().flatten().find_map(|(key, shape)| Some((key.as_str(), shape.r#const.as_ref()?)))
    }
}

struct Checker {
    author: Author,
    problems: Vec<Problem>,
    embedded: EmbeddedJson,
}

impl Checker {
    fn report(&mut self, path: Path<'_>, why: impl fmt::Display) {
        if self.problems.len() < MOST_PROBLEMS {
            self.problems.push(Problem::new(path.to_string(), why.to_string()));
        }
    }

    fn value(&mut self, shape: &Shape, value: &mut Value, path: Path<'_>) {
        if let Err(limit) = self.respell(shape, value) {
            return self.report(path, format_args!("the JSON text {limit}"));
        }
        let fits = shape.takes(type_of(value)) || value.is_number() && shape.takes("number");
        if !fits && !shape.types().is_empty() {
            return self
                .report(path, format_args!("expected {}, found {}", shape.types().join(" or "), type_of(value)));
        }
        if !shape.r#enum.is_empty() && !shape.r#enum.contains(value) {
            return self.report(path, format_args!("expected one of {}", listed(shape.r#enum.iter())));
        }
        match value {
            Value::Object(members) if shape.one_of.is_empty() => self.object(shape, members, path),
            Value::Object(members) => self.variant(&shape.one_of, members, path),
            Value::Array(items) => {
                if let (true, Some(each)) = (self.sized(shape, items.len(), "items", path), &shape.items) {
                    items.iter_mut().enumerate().for_each(|(at, item)| self.value(each, item, Path::Index(&path, at)));
                }
            }
            Value::String(text) => self.text(shape, text, path),
            Value::Number(number) => match (number.as_f64().unwrap_or_default(), shape.minimum, shape.maximum) {
                (number, Some(least), _) if number < least => {
                    self.report(path, format_args!("must be at least {least}"))
                }
                (number, _, Some(most)) if number > most => self.report(path, format_args!("must be at most {most}")),
                _ => {}
            },
            Value::Bool(_) | Value::Null => {}
        }
    }

    fn respell(&mut self, shape: &Shape, value: &mut Value) -> Result<(), OverLimit> {
        match value {
            Value::String(text) if self.author == Author::Agent && (shape.takes("object") || shape.takes("array")) => {
                if let Some(decoded @ (Value::Object(_) | Value::Array(_))) = self.embedded.parse(text)? {
                    *value = decoded;
                }
            }
            Value::String(text) if self.author == Author::Agent && !shape.takes("string") => {
                if let Some(scalar) = scalar_in(text, shape) {
                    *value = scalar;
                    self.respell(shape, value)?;
                }
            }
            // JSON has one number type: 5.0 and 1e3 are integers.
            Value::Number(number) if number.is_f64() && shape.takes("integer") => {
                if let Some(whole) = number.as_f64().filter(|number| number.fract() == 0.0) {
                    *value = (whole as i64).into();
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn sized(&mut self, shape: &Shape, size: usize, unit: &str, path: Path<'_>) -> bool {
        match shape.max_length {
            Some(most) if size > most => self.report(path, format_args!("must have at most {most} {unit}")),
            _ if size >= shape.min_length => return true,
            _ if shape.min_length == 1 => self.report(path, "must not be empty"),
            _ => self.report(path, format_args!("must have at least {} {unit}", shape.min_length)),
        }
        false
    }

    fn text(&mut self, shape: &Shape, text: &str, path: Path<'_>) {
        let enough = shape.max_length.unwrap_or(shape.min_length).saturating_add(1);
        if !self.sized(shape, text.chars().take(enough).count(), "characters", path) {
            return;
        }
        match shape.format.as_deref() {
            Some("uuid") if text.parse::<uuid::Uuid>().is_err() => self.report(path, "must be a UUID"),
            Some("date-time") if text.parse::<Timestamp>().is_err() => {
                self.report(path, "must be a time like 2026-01-02T03:04:05Z");
            }
            _ => {}
        }
        if let Some(pattern) = &shape.pattern {
            let compiled = shape.compiled.get_or_init(|| regex::Regex::new(pattern).ok());
            if !compiled.as_ref().is_some_and(|compiled| compiled.is_match(text)) {
                self.report(path, format_args!("must match {pattern}"));
            }
        }
    }

    fn object(&mut self, shape: &Shape, members: &mut Map<String, Value>, path: Path<'_>) {
        let known = |key: &str| shape.properties.as_ref().and_then(|properties| properties.get(key));
        if self.author == Author::Agent {
            members.retain(|key, value| !value.is_null() || known(key).is_none() || shape.required.contains(key));
        }
        if !self.sized(shape, members.len(), "keys", path) {
            return;
        }
        for (key, value) in members.iter_mut() {
            let path = Path::Key(&path, key);
            if let Some(names) = &shape.property_names {
                self.text(names, key, path);
            }
            match (known(key), &shape.additional_properties) {
                (Some(member), _) => self.value(member, value, path),
                (None, Others::Shaped(member)) => self.value(member, value, path),
                (None, Others::Allowed(true)) => {}
                (None, Others::Allowed(false)) if self.problems.len() >= MOST_PROBLEMS => return,
                (None, Others::Allowed(false)) => {
                    let valid: Vec<_> = shape.properties.iter().flatten().map(|(name, _)| name.as_str()).collect();
                    self.report(path, format_args!("unknown key (valid keys: {})", valid.join(", ")));
                }
            }
        }
        for missing in shape.required.iter().filter(|key| !members.contains_key(*key)) {
            self.report(Path::Key(&path, missing), "required");
        }
    }

    fn variant(&mut self, variants: &[Shape], members: &mut Map<String, Value>, path: Path<'_>) {
        let chosen = variants.iter().find(|variant| match variant.tag() {
            Some((key, tag)) => members.get(key) == Some(tag),
            None => variant.required.iter().all(|key| members.contains_key(key)),
        });
        match (chosen, variants.first().and_then(Shape::tag)) {
            (Some(variant), _) => self.object(variant, members, path),
            (None, Some((key, _))) => {
                let tags = listed(variants.iter().filter_map(Shape::tag).map(|(_, tag)| tag));
                self.report(Path::Key(&path, key), format_args!("expected one of {tags}"));
            }
            (None, _) => {
                let keys: Vec<_> = variants.iter().map(|variant| variant.required.join(" and ")).collect();
                self.report(path, format_args!("needs the key {}", keys.join(" or ")));
            }
        }
    }
}

/// The number or boolean that `text` spells, if the shape takes one.
fn scalar_in(text: &str, shape: &Shape) -> Option<Value> {
    let text = text.trim();
    if shape.takes("boolean") {
        return text.to_ascii_lowercase().parse().ok().map(Value::Bool);
    }
    if shape.takes("integer") || shape.takes("number") {
        return text.parse().ok().map(Value::Number);
    }
    None
}

fn type_of(value: &Value) -> &'static str {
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

fn listed<'a>(choices: impl Iterator<Item = &'a Value>) -> String {
    choices.filter_map(Value::as_str).collect::<Vec<_>>().join(", ")
}
