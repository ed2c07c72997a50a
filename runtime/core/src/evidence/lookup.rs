//! Looks up dotted paths in a result, and fills the values that it finds into URL templates.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use url::{Position, Url};

use crate::{
    charset::BYTE_ORDER_MARK,
    input::{EmbeddedJson, select},
};

pub use crate::compat::evidence_lookup::*;

/// Every byte but the unreserved characters of a URL, which never have a meaning of their own.
const BYTES_TO_ESCAPE: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Why a `{{path}}` token in a URL template cannot be filled. Each variant holds the path.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum UrlTemplateError {
    /// The result has no string, number or boolean at the path.
    #[error("verification_token_unresolved:{0}")]
    Unresolved(String),
    #[error("verification_token_empty:{0}")]
    Empty(String),
    /// The value could make a `.` or `..` segment, which would send the request elsewhere.
    #[error("verification_token_dot_segment:{0}")]
    DotSegment(String),
}

/// The value at `path`. A path that starts with `json.` continues in the JSON of `content` or `stdout`.
///
/// Only the value that is found there is built, and only if it is within the limits of an input.
pub fn value_at<'a>(result: &'a Value, path: &str) -> Option<Cow<'a, Value>> {
    if let Some(path_in_text) = path.strip_prefix("json.")
        && result.get("json").is_none()
    {
        let found = select(json_text_of(result)?, path_in_text)?;
        return EmbeddedJson::default().parse(found).ok()?.map(Cow::Owned);
    }
    value_in_tree(result, path).map(Cow::Borrowed)
}

/// The whole JSON that a result's `content` or `stdout` holds, if that is within the limits of an input.
pub fn whole_json_of(result: &Value) -> Option<Value> {
    EmbeddedJson::default().parse(json_text_of(result)?).ok()?
}

fn json_text_of(result: &Value) -> Option<&str> {
    let text = result.get("content").or(result.get("stdout"))?.as_str()?;
    Some(text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text))
}

fn value_in_tree<'a>(root: &'a Value, path: &str) -> Option<&'a Value> {
    path.split('.').try_fold(root, |value, segment| match value {
        Value::Array(items) => items.get(segment.parse::<usize>().ok()?),
        _ => value.get(segment),
    })
}

/// Spells a string, number or boolean as text. Any other value gives `None`.
pub fn scalar_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
    }
}

/// Escapes `text` as one piece of a URL. `.` and `..` give `None`, because they would move the request however they
/// were encoded.
pub fn encode_url_component(text: &str) -> Option<String> {
    if text == "." || text == ".." {
        return None;
    }
    Some(utf8_percent_encode(text, BYTES_TO_ESCAPE).to_string())
}

/// Whether `url` ends in the middle of a percent escape. After `%2`, the value `e` would spell a dot.
pub fn ends_inside_escape(url: &str) -> bool {
    // A URL's parser drops tabs and line breaks, so they do not count as the digits of an escape.
    let from_end = url.chars().rev().filter(|character| !matches!(character, '\t' | '\n' | '\r'));
    from_end.take(2).any(|character| character == '%')
}

/// Whether text added to `url` would leave its scheme, user, host and port alone.
pub fn is_past_host(url: &str) -> bool {
    // Only the parser knows every way to spell a URL. So two different letters are appended in turn: if all that
    // precedes the path comes out the same, the added text fell after the host.
    let start_after_adding = |ending: char| {
        let parsed = Url::parse(&format!("{url}{ending}")).ok().filter(Url::has_host)?;
        Some(parsed[..Position::BeforePath].to_owned())
    };
    let Some(start) = start_after_adding('a') else { return false };
    start_after_adding('b') == Some(start)
}

/// Replaces each `{{path}}` with that value of the result. Each value is escaped, so it cannot add a path segment or a
/// query to the URL.
pub fn fill_url_template(template: &str, result: &Value) -> Result<String, UrlTemplateError> {
    let mut url = String::new();
    let mut rest = template;
    while let Some((before, from_token)) = rest.split_once("{{")
        && let Some((path, after)) = from_token.split_once("}}")
    {
        let path = path.trim();
        let text = value_at(result, path).and_then(|value| scalar_text(&value));
        let text = text.ok_or_else(|| UrlTemplateError::Unresolved(path.into()))?;
        if text.is_empty() {
            return Err(UrlTemplateError::Empty(path.into()));
        }

        url.push_str(before);
        match encode_url_component(&text) {
            Some(component) if !ends_inside_escape(&url) => url.push_str(&component),
            _ => return Err(UrlTemplateError::DotSegment(path.into())),
        }
        rest = after;
    }
    Ok(url + rest)
}
