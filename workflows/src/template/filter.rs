//! The filters that may follow a reference, as in `${{ nodes.work.failed | pluck("item.id") | json }}`.

use std::fmt;

use melra_core::input::EmbeddedJson;
use serde_json::Value;

use super::reference::value_at;

const FILTERS: &str = r#"the filters are json, default(<JSON>), length, pluck("<path>") and flatten"#;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Filter {
    /// Gives the value's JSON text.
    Json,
    /// Stands in for a value that is missing or null.
    Default(Value),
    /// Counts the elements of a list, the keys of an object or the characters of a text.
    Length,
    /// Takes the part at this path from each element of a list. An element that lacks it gives null.
    Pluck(String),
    /// Replaces each list inside a list by its elements.
    Flatten,
}

/// A filter was given a value that it cannot take.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{filter} cannot take {found}")]
pub(crate) struct FilterError {
    filter: String,
    found: &'static str,
}

impl fmt::Display for Filter {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Json => out.write_str("json"),
            Self::Default(value) => write!(out, "default({value})"),
            Self::Length => out.write_str("length"),
            Self::Pluck(path) => write!(out, "pluck({})", Value::from(path.as_str())),
            Self::Flatten => out.write_str("flatten"),
        }
    }
}

impl Filter {
    /// Reads a filter from its name and the text between its brackets. The error says what is wrong with it.
    pub(super) fn parse(name: &str, argument: Option<&str>) -> Result<Self, String> {
        let json = argument.and_then(|text| EmbeddedJson::default().parse(text).ok().flatten());
        match (name, argument, json) {
            ("json", None, _) => Ok(Self::Json),
            ("length", None, _) => Ok(Self::Length),
            ("flatten", None, _) => Ok(Self::Flatten),
            ("json" | "length" | "flatten", Some(_), _) => Err(format!("the filter {name} takes no argument")),
            ("default", _, Some(value)) => Ok(Self::Default(value)),
            ("default", ..) => Err(r#"default takes one JSON value, as in default(0) or default("none")"#.into()),
            ("pluck", _, Some(Value::String(path))) if !path.is_empty() => Ok(Self::Pluck(path)),
            ("pluck", ..) => Err(r#"pluck takes a path in double quotes, as in pluck("item.id")"#.into()),
            _ => Err(format!("there is no filter {name:.40}; {FILTERS}")),
        }
    }

    /// Refuses a filter that could never take what `before` gives.
    pub(super) fn check_follows(&self, before: &Self) -> Result<(), String> {
        match (before, self) {
            (Self::Json | Self::Length, Self::Pluck(_) | Self::Flatten) | (Self::Length, Self::Length) => {
                Err(format!("{self} cannot take what {before} gives"))
            }
            _ => Ok(()),
        }
    }

    /// Tells whether filtering a list gives the same as filtering each of its parts and joining them.
    pub(super) fn works_in_parts(&self) -> bool {
        matches!(self, Self::Pluck(_) | Self::Flatten | Self::Default(_))
    }

    /// Filters a value. `None` is a value that is missing, which stays so until a `default`.
    fn apply(&self, value: Option<Value>) -> Result<Option<Value>, FilterError> {
        Ok(Some(match (self, value) {
            (Self::Default(default), None | Some(Value::Null)) => default.clone(),
            (Self::Default(_), Some(value)) => value,
            (Self::Json, Some(value)) => value.to_string().into(),
            (_, None | Some(Value::Null)) => return Ok(None),
            (Self::Length, Some(Value::Array(elements))) => elements.len().into(),
            (Self::Length, Some(Value::Object(members))) => members.len().into(),
            (Self::Length, Some(Value::String(text))) => text.chars().count().into(),
            (Self::Pluck(path), Some(Value::Array(elements))) => {
                elements.into_iter().map(|element| value_at(&element, path).unwrap_or_default()).collect()
            }
            (Self::Flatten, Some(Value::Array(elements))) => elements.into_iter().flat_map(elements_of).collect(),
            (_, Some(other)) => return Err(FilterError { filter: self.to_string(), found: describe_type(&other) }),
        }))
    }
}

/// Passes a value through each of `filters` in turn.
pub(super) fn apply_all(filters: &[Filter], value: Option<Value>) -> Result<Option<Value>, FilterError> {
    filters.iter().try_fold(value, |value, filter| filter.apply(value))
}

fn elements_of(value: Value) -> Vec<Value> {
    match value {
        Value::Array(elements) => elements,
        other => vec![other],
    }
}

fn describe_type(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "true or false",
        Value::Number(_) => "a number",
        Value::String(_) => "a text",
        Value::Array(_) => "a list",
        Value::Object(_) => "an object",
    }
}
