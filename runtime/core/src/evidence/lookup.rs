//! Dotted paths into a result, and URLs that are filled from them.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use url::{Position, Url};

use crate::input::{EmbeddedJson, select};

const NOT_UNRESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum BadToken {
    #[error("verification_token_unresolved:{0}")]
    Unresolved(String),
    #[error("verification_token_empty:{0}")]
    Empty(String),
    #[error("verification_token_dot_segment:{0}")]
    DotSegment(String),
}

/// The value at `path`. A path that starts with `json.` continues in the JSON of `content` or `stdout`.
///
/// Only the value that is found there is built, and only if it is within the limits of an input.
pub fn at<'a>(result: &'a Value, path: &str) -> Option<Cow<'a, Value>> {
    match path.strip_prefix("json.").filter(|_| result.get("json").is_none()) {
        Some(rest) => {
            let text = result.get("content").or(result.get("stdout"))?.as_str()?;
            let found = select(text.strip_prefix('\u{feff}').unwrap_or(text), rest)?;
            EmbeddedJson::default().parse(found).ok()?.map(Cow::Owned)
        }
        None => descend(result, path).map(Cow::Borrowed),
    }
}

fn descend<'a>(root: &'a Value, path: &str) -> Option<&'a Value> {
    path.split('.').try_fold(root, |value, step| match value {
        Value::Array(items) => items.get(step.parse::<usize>().ok()?),
        _ => value.get(step),
    })
}

/// A string, number or boolean as text.
pub fn text_of(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
    }
}

/// `text` as one piece of a URL, or `None` for `.` and `..`, which would move the request however they were encoded.
pub fn url_component(text: &str) -> Option<String> {
    (text != "." && text != "..").then(|| utf8_percent_encode(text, NOT_UNRESERVED).to_string())
}

/// After `%2`, the value `e` would spell a dot, and so a dot segment. A URL's parser drops tabs and line breaks.
pub fn ends_inside_escape(url: &str) -> bool {
    url.chars().rev().filter(|it| !matches!(it, '\t' | '\n' | '\r')).take(2).any(|it| it == '%')
}

/// Whether text added to `url` would leave its scheme, user, host and port alone. Only the parser knows every spelling.
pub fn is_past_host(url: &str) -> bool {
    let start_with = |end| {
        Url::parse(&format!("{url}{end}")).ok().filter(Url::has_host).map(|url| url[..Position::BeforePath].to_owned())
    };
    start_with('a').is_some_and(|start| start_with('b') == Some(start))
}

/// Replaces each `{{path}}` with that value of the result, which can never add to the URL's structure.
pub fn fill(template: &str, result: &Value) -> Result<String, BadToken> {
    let mut url = String::new();
    let mut rest = template;
    while let Some((before, (path, after))) =
        rest.split_once("{{").and_then(|(before, token)| Some((before, token.split_once("}}")?)))
    {
        let path = path.trim();
        let text =
            at(result, path).and_then(|value| text_of(&value)).ok_or_else(|| BadToken::Unresolved(path.into()))?;
        if text.is_empty() {
            return Err(BadToken::Empty(path.into()));
        }
        url.push_str(before);
        let component = url_component(&text).filter(|_| !ends_inside_escape(&url));
        url.push_str(&component.ok_or_else(|| BadToken::DotSegment(path.into()))?);
        rest = after;
    }
    Ok(url + rest)
}
