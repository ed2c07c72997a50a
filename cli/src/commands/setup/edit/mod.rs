//! Merging a few keys into a file that belongs to someone else.
//!
//! Each format sets one key at a time and leaves every other byte alone. The result is then read again, and used only
//! if it means the old document plus exactly the patch.

mod json;
mod toml;
mod yaml;

use serde_json::{Map, Value};

use super::error::Flaw;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    /// With comments and trailing commas.
    Json,
    Json5,
    Toml,
    Yaml,
}

/// One key to add or replace. Its parents exist.
struct Change<'a> {
    parents: Vec<&'a str>,
    key: &'a str,
    value: &'a Value,
}

const BOM: char = '\u{feff}';

impl Format {
    /// What a file says, as an object. A blank one says nothing.
    pub(crate) fn read(self, text: &str) -> Result<Value, Flaw> {
        let text = text.trim_start_matches(BOM);
        let document = match self {
            Self::Json | Self::Json5 => json::read(text, self)?,
            Self::Toml => Some(toml::read(text)?),
            Self::Yaml => yaml::read(text)?,
        };
        Some(document.unwrap_or(Map::new().into()))
            .filter(Value::is_object)
            .ok_or_else(|| Flaw::NotAnObject(place(&[])))
    }

    /// A new file.
    pub(crate) fn render(self, document: &Value) -> Result<String, Flaw> {
        merge(self, "", document)
    }

    fn set(self, text: &str, change: &Change<'_>) -> Result<String, Flaw> {
        match self {
            Self::Json | Self::Json5 => json::set(text, change, self),
            Self::Toml => toml::set(text, change),
            Self::Yaml => yaml::set(text, change),
        }
    }
}

/// `text` with `patch` merged in: objects key by key, and anything else whole.
pub(super) fn merge(format: Format, text: &str, patch: &Value) -> Result<String, Flaw> {
    let body = text.trim_start_matches(BOM);
    let mut expected = format.read(body)?;
    let mut changes = Vec::new();
    if matches!(format, Format::Json | Format::Json5) {
        json::refuse_repeats(body, patch, format)?;
    }
    apply(format, &mut expected, patch, &[], &mut changes)?;
    let edited = changes.iter().try_fold(body.to_owned(), |text, change| format.set(&text, change))?;
    if format.read(&edited).ok() != Some(expected) {
        return Err(Flaw::Layout);
    }
    Ok(format!("{}{edited}", &text[..text.len() - body.len()]))
}

/// Merges `patch` into `document`, and lists what that changed.
fn apply<'a>(
    format: Format,
    document: &mut Value,
    patch: &'a Value,
    parents: &[&'a str],
    changes: &mut Vec<Change<'a>>,
) -> Result<(), Flaw> {
    let object = document.as_object_mut().ok_or_else(|| Flaw::NotAnObject(place(parents)))?;
    for (key, value) in patch.as_object().into_iter().flatten() {
        // In YAML, a key with nothing under it is how people write an empty section.
        match object.get_mut(key).filter(|old| !(format == Format::Yaml && old.is_null())) {
            Some(old) if value.is_object() => apply(format, old, value, &[parents, &[key.as_str()]].concat(), changes)?,
            Some(old) if old == value => {}
            _ => {
                object.insert(key.clone(), value.clone());
                changes.push(Change { parents: parents.to_vec(), key, value });
            }
        }
    }
    Ok(())
}

fn place(keys: &[&str]) -> String {
    if keys.is_empty() { "the top level".into() } else { keys.join(".") }
}

/// New lines end as the file's first one does.
fn newline(text: &str) -> &'static str {
    if text.split_once('\n').is_some_and(|(first, _)| first.ends_with('\r')) { "\r\n" } else { "\n" }
}

/// The blanks that start the line on which `at` lies.
fn indent_at(text: &str, at: usize) -> &str {
    let line = &text[text[..at].rfind('\n').map_or(0, |end| end + 1)..at];
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

/// Where the line on which `at` lies ends, before its line break.
fn line_end(text: &str, at: usize) -> usize {
    text[at..].find(['\r', '\n']).map_or(text.len(), |length| at + length)
}

/// `text`, then whole new `lines`.
fn appended(text: &str, lines: &str) -> String {
    let open_line = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
    text.to_owned() + &format!("{open_line}{lines}").replace('\n', newline(text))
}

/// A scalar or a list of them, as JSON, TOML and YAML all read it: strings are double-quoted, with escapes.
fn literal(value: &Value) -> String {
    match value {
        Value::Array(items) => format!("[{}]", items.iter().map(literal).collect::<Vec<_>>().join(", ")),
        _ => value.to_string(),
    }
}
