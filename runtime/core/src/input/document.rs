//! Parses a JSON file that a person has saved, such as a request or a workflow definition.

use std::{collections::HashSet, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{Error, MapAccess, SeqAccess, Visitor},
};
use serde_json::Value;

use super::{problem::Problem, size::JsonSize};
use crate::charset::BYTE_ORDER_MARK;

/// Decodes a file's bytes as UTF-8, and drops any byte order mark.
pub fn decode_file_text(bytes: &[u8]) -> Result<&str, Problem> {
    let text = str::from_utf8(bytes).map_err(|_| Problem::new("", "not UTF-8 text; save the file as UTF-8"))?;
    Ok(text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text))
}

/// Parses a file's bytes. A repeated key is refused, because one of its two values would silently be lost.
pub fn parse_document(bytes: &[u8]) -> Result<Value, Problem> {
    parse_json_text(decode_file_text(bytes)?)
}

pub(super) fn parse_json_text(text: &str) -> Result<Value, Problem> {
    JsonSize::of_json(text.as_bytes()).map_err(|limit| Problem::new("", format!("the JSON {limit}")))?;
    let document = serde_json::from_str(text).map_err(|error| syntax_problem(text, &error))?;
    // A `Value` keeps only the last of two equal keys, so finding them takes a second pass over the text.
    serde_json::from_str::<DuplicateKeyCheck>(text).map_err(|error| Problem::new("", error.to_string()))?;
    Ok(document)
}

/// Describes a syntax error by its position and cause. It quotes nothing, because the file may hold secrets.
fn syntax_problem(text: &str, error: &serde_json::Error) -> Problem {
    let line = error.line();
    let column = error.column();
    let message = error.to_string();
    let faulty_line = text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
    let from_error = faulty_line.get(column.saturating_sub(1)..).unwrap_or_default();

    let reason = if text.trim().is_empty() {
        "the input is empty"
    } else if from_error.starts_with("//") || from_error.starts_with("/*") {
        "JSON has no comments"
    } else {
        // serde_json's message ends with the position.
        message.split(" at line ").next().unwrap_or_default()
    };
    Problem::new("", format!("not valid JSON at line {line} column {column} ({reason})"))
}

/// Deserialises from any JSON in which no object repeats a key, and keeps nothing of it.
struct DuplicateKeyCheck;

impl<'de> Deserialize<'de> for DuplicateKeyCheck {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self)
    }
}

/// Implements the listed `Visitor` methods as successes, since a scalar has no keys.
macro_rules! accept_scalars {
    ($($visit:ident($($scalar:ty)?)),*) => {$(
        fn $visit<E>(self $(, _: $scalar)?) -> Result<Self, E> {
            Ok(self)
        }
    )*};
}

impl<'de> Visitor<'de> for DuplicateKeyCheck {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("JSON")
    }

    accept_scalars!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Self, A::Error> {
        let mut seen = HashSet::new();
        while let Some(key) = members.next_key::<String>()? {
            if let Some(key) = seen.replace(key) {
                return Err(A::Error::custom(format!("{key:.64}: key appears a second time")));
            }
            members.next_value::<Self>()?;
        }
        Ok(self)
    }
}
