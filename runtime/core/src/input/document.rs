//! A JSON file as people save it.

use std::{collections::HashSet, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{Error, MapAccess, SeqAccess, Visitor},
};
use serde_json::Value;

use super::{Problem, Size};

/// A file's text, less any byte order mark.
pub fn text_of_file(bytes: &[u8]) -> Result<&str, Problem> {
    let text = str::from_utf8(bytes).map_err(|_| Problem::new("", "not UTF-8 text; save the file as UTF-8"))?;
    Ok(text.strip_prefix('\u{feff}').unwrap_or(text))
}

/// Parses a file's bytes. A repeated key is refused, because one of its two values would silently be lost.
pub fn parse_document(bytes: &[u8]) -> Result<Value, Problem> {
    let text = text_of_file(bytes)?;
    Size::of_json(text.as_bytes()).map_err(|limit| Problem::new("", format!("the JSON {limit}")))?;
    let document = serde_json::from_str(text).map_err(|error| syntax_problem(text, &error))?;
    serde_json::from_str::<DistinctKeys>(text).map_err(|error| Problem::new("", error.to_string()))?;
    Ok(document)
}

/// Says where and why, and quotes nothing.
fn syntax_problem(text: &str, error: &serde_json::Error) -> Problem {
    let line = error.line();
    let column = error.column();
    let message = error.to_string();
    let rest = text.lines().nth(line.saturating_sub(1)).and_then(|line| line.get(column.saturating_sub(1)..));
    let why = match rest {
        _ if text.trim().is_empty() => "the input is empty",
        Some(rest) if rest.starts_with("//") || rest.starts_with("/*") => "JSON has no comments",
        _ => message.split(" at line ").next().unwrap_or_default(),
    };
    Problem::new("", format!("not valid JSON at line {line} column {column} ({why})"))
}

struct DistinctKeys;

impl<'de> Deserialize<'de> for DistinctKeys {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(Self)
    }
}

macro_rules! accept {
    ($($visit:ident($($scalar:ty)?)),*) => {$(
        fn $visit<E>(self $(, _: $scalar)?) -> Result<Self, E> {
            Ok(self)
        }
    )*};
}

impl<'de> Visitor<'de> for DistinctKeys {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("JSON")
    }

    accept!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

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
