//! The places in a request where a reference may stand, and what a value becomes in each.

use melra_core::evidence::lookup::{encode_url_component, ends_inside_escape, is_past_host, scalar_text};
use serde_json::Value;

use crate::definition::SchemaVersion;

/// These keys take no references. They decide what kind of effect a step is, which must be plain from the definition.
const LITERAL_KEYS: &[&str] = &["kind", "action", "command", "script"];
/// The objects under these keys have member names that the author chose, so a member named `url` or `kind` there is not
/// treated specially.
const FREE_FORM_KEYS: &[&str] = &["env", "headers", "params"];
/// An empty value under one of these keys would silently name another file, such as the folder above.
const PATH_KEYS: &[&str] = &["path", "destination", "cwd"];

/// Where a string stands in a template.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Place<'a> {
    /// Under this key, or in a list under it.
    Field(&'a str),
    /// Anywhere in the `json` of an http request, where no key has a meaning to MELRA.
    JsonBody,
}

impl<'a> Place<'a> {
    pub(super) fn key(self) -> &'a str {
        match self {
            Self::Field(key) => key,
            Self::JsonBody => "json",
        }
    }

    /// Returns a value that this place accepts, to stand for one that is not known yet.
    pub(super) fn placeholder(self) -> Value {
        match self.key() {
            "jobId" => uuid::Uuid::nil().to_string().into(),
            "sha256" => "0".repeat(64).into(),
            "currency" => "XXX".into(),
            _ => "AAAA".into(),
        }
    }

    /// Returns the text that stands for `value` after `text_before`. Null has none, and the empty text has none where
    /// it would change a path.
    pub(super) fn text_for(self, value: &Value, text_before: &str, version: SchemaVersion) -> Option<String> {
        let text = match scalar_text(value) {
            Some(text) => text,
            None if value.is_null() => return None,
            None => value.to_string(),
        };
        let is_url = self.key() == "url";
        let is_in_path = || if is_url { !text_before.contains('?') } else { PATH_KEYS.contains(&self.key()) };
        if text.is_empty() && (version < SchemaVersion::Batch || is_in_path()) {
            return None;
        }
        if is_url { encode_url_component(&text) } else { Some(text) }
    }
}

/// Checks each reference of one string against the text that comes before it.
pub(super) struct PlaceCheck<'a> {
    key: &'a str,
    url_so_far: String,
    /// Once one reference is past a URL's host, so is every later one. Parsing the URL again for each would take
    /// quadratic time.
    has_passed_host: bool,
}

impl<'a> PlaceCheck<'a> {
    pub(super) fn new(place: Place<'a>) -> Self {
        Self { key: place.key(), url_so_far: String::new(), has_passed_host: false }
    }

    pub(super) fn add_text(&mut self, text: &str) {
        if self.key == "url" {
            self.url_so_far.push_str(text);
        }
    }

    /// The error says why no reference may stand here.
    pub(super) fn add_reference(&mut self) -> Result<(), String> {
        match self.key {
            "script" => return Err(format!("script cannot hold a reference; {PASS_AS_DATA}")),
            key if LITERAL_KEYS.contains(&key) => return Err(format!("{key} cannot hold a reference")),
            "url" if !self.has_passed_host && !is_past_host(&self.url_so_far) => {
                return Err("a reference in a url must come after its host and the / that ends it".into());
            }
            "url" if ends_inside_escape(&self.url_so_far) => {
                return Err("a reference in a url cannot finish a % escape; write %25 for the character".into());
            }
            _ => self.has_passed_host = true,
        }
        Ok(())
    }
}

pub(super) const PASS_AS_DATA: &str = "give the value in env or as an argument, where it stays data";

/// Calls `visit` on each string in `value`, with its place.
pub(super) fn visit_strings<E>(
    value: &mut Value,
    place: Place<'_>,
    has_json_body: bool,
    visit: &mut impl FnMut(Place<'_>, &mut Value) -> Result<(), E>,
) -> Result<(), E> {
    match value {
        Value::String(_) => visit(place, value)?,
        Value::Array(items) => {
            for item in items {
                visit_strings(item, place, has_json_body, visit)?;
            }
        }
        Value::Object(members) => {
            for (name, member) in members {
                let inner = match place {
                    Place::Field("operation") if has_json_body && name == "json" => Place::JsonBody,
                    Place::Field(key) if FREE_FORM_KEYS.contains(&key) => Place::Field(""),
                    Place::Field(_) => Place::Field(name),
                    Place::JsonBody => Place::JsonBody,
                };
                visit_strings(member, inner, has_json_body, visit)?;
            }
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
    Ok(())
}
