//! Keeps secrets out of every readable record.
//!
//! A pattern finds what could be a credential. It is left readable only if it is plainly something else, such as a
//! variable, a type or ordinary words. What could be either is masked.

mod assignments;
mod markers;
mod private_keys;
mod shapes;
mod words;

use std::{borrow::Cow, collections::BTreeSet, ops::Range, sync::Arc};

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::operation::{Operation, http};
pub use markers::{find_markers, omission_marker};

pub const SENSITIVE_FIELD: &str = "[REDACTED_SENSITIVE_FIELD]";
const SENSITIVE_ARG: &str = "[REDACTED_SENSITIVE_ARG]";
const URL_QUERY: &str = "[REDACTED_URL_QUERY]";
const URL_CREDENTIALS: &str = "[REDACTED_URL_CREDENTIALS]";
const ASSIGNED: &str = "[REDACTED]";

const SENSITIVE_KEYS: &[&str] = &[
    "arg",
    "authorization",
    "constraints",
    "content",
    "cookie",
    "env",
    "expectedSha256",
    "header",
    "headers",
    "html",
    "input",
    "new",
    "old",
    "pass",
    "screen",
    "stdout",
    "stderr",
    "text",
    "value",
    "values",
];
const SENSITIVE_ENDINGS: &[&str] = &[
    "token",
    "secret",
    "password",
    "passwd",
    "passphrase",
    "apikey",
    "api_key",
    "api-key",
    "privatekey",
    "private_key",
    "private-key",
];

/// A part of a text to hide.
struct Secret {
    range: Range<usize>,
    marker: &'static str,
}

#[expect(clippy::expect_used, reason = "the patterns are constants, and every test of redaction compiles them")]
fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a constant pattern is valid")
}

/// JSON that has been through a [`Redactor`], and so may be stored and shown.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Redacted(Arc<Value>);

impl std::ops::Deref for Redacted {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

/// Hides well-known forms of keys and tokens, and leaves all other text as it is.
pub fn mask_shapes(text: &str) -> Cow<'_, str> {
    Redactor::default().shapes(text)
}

/// Hides secret shapes, and whatever is assigned to a name like `password`.
pub fn scrub(text: &str) -> String {
    Redactor::default().text(text)
}

/// Redacts, and remembers which markers it used.
#[derive(Debug, Default)]
pub struct Redactor {
    used: BTreeSet<&'static str>,
}

impl Redactor {
    pub fn markers(self) -> Vec<String> {
        self.used.into_iter().map(str::to_owned).collect()
    }

    pub fn document(&mut self, value: &Value) -> Redacted {
        Redacted(Arc::new(self.redact_value(value)))
    }

    /// Redacts the result of `operation`, in the way that its kind asks for.
    // RENAME: redact_result
    pub fn result(&mut self, operation: &Operation, result: &Value) -> Redacted {
        Redacted(Arc::new(operation.as_kind().redact_result(result, self)))
    }

    pub fn text(&mut self, text: &str) -> String {
        let text = self.shapes(text);
        let secrets = assignments::find(&text);
        self.hide(&text, secrets).into_owned()
    }

    pub fn url(&mut self, url: &str) -> String {
        let location = url.split(['?', '#']).next().unwrap_or_default();
        if location.len() < url.len() {
            self.mark(URL_QUERY);
        }
        let bare = http::target(location);
        if location.matches('@').count() > bare.matches('@').count() {
            self.mark(URL_CREDENTIALS);
            return self.text(&bare);
        }
        self.text(location)
    }

    fn mark(&mut self, marker: &'static str) -> &'static str {
        self.used.insert(marker);
        marker
    }

    fn shapes<'t>(&mut self, text: &'t str) -> Cow<'t, str> {
        self.hide(text, shapes::find(text))
    }

    /// `secrets` are in the order of their starts. One that overlaps an earlier one shares its marker.
    fn hide<'t>(&mut self, text: &'t str, secrets: Vec<Secret>) -> Cow<'t, str> {
        if secrets.is_empty() {
            return text.into();
        }
        let mut masked = String::new();
        let mut done = 0;
        for Secret { range, marker } in secrets {
            if let Some(shown) = text.get(done..range.start) {
                masked += shown;
                masked += self.mark(marker);
            }
            done = done.max(range.end);
        }
        masked += &text[done..];
        masked.into()
    }

    pub(crate) fn redact_value(&mut self, value: &Value) -> Value {
        match value {
            Value::String(text) => self.text(text).into(),
            Value::Array(items) => items.iter().map(|item| self.redact_value(item)).collect(),
            Value::Object(members) => self.redact_object(members),
            scalar => scalar.clone(),
        }
    }

    pub(crate) fn redact_object(&mut self, members: &Map<String, Value>) -> Value {
        let is_exit_code = members.get("type").is_some_and(|kind| kind == "exit_code");
        let redacted = members.iter().map(|(key, value)| {
            let value = match (key.as_str(), value) {
                ("value", Value::Number(_)) if is_exit_code => value.clone(),
                // Of any shape, so even its keys may be data.
                ("arguments", Value::Object(_)) => self.mark(SENSITIVE_FIELD).into(),
                _ if is_sensitive(key) => self.mask_leaves(value),
                ("url", Value::String(url)) => self.url(url).into(),
                ("args", Value::Array(args)) => self.args(args),
                _ => self.redact_value(value),
            };
            (self.shapes(key).into_owned(), value)
        });
        redacted.collect()
    }

    /// The value that stands in for a hidden field.
    pub(crate) fn sensitive_field_marker(&mut self) -> Value {
        self.mark(SENSITIVE_FIELD).into()
    }

    pub(crate) fn mask_leaves(&mut self, value: &Value) -> Value {
        match value {
            Value::Null | Value::Bool(_) => value.clone(),
            Value::Array(items) => items.iter().map(|item| self.mask_leaves(item)).collect(),
            Value::Object(members) => {
                members.iter().map(|(key, value)| (self.shapes(key).into_owned(), self.mask_leaves(value))).collect()
            }
            Value::String(_) | Value::Number(_) => self.mark(SENSITIVE_FIELD).into(),
        }
    }

    fn args(&mut self, args: &[Value]) -> Value {
        let words = args.iter().map(|arg| arg.as_str().unwrap_or_default());
        let before = std::iter::once("").chain(words.clone());
        before.zip(words).map(|(before, arg)| self.arg(before, arg)).collect()
    }

    fn arg(&mut self, before: &str, arg: &str) -> String {
        match secret_start(before, arg).and_then(|start| arg.split_at_checked(start)) {
            Some((shown, value)) if !assignments::is_harmless_argument(shown, value) => {
                self.text(shown) + self.mark(SENSITIVE_ARG)
            }
            _ if arg.starts_with("https://") || arg.starts_with("http://") => self.url(arg),
            _ => self.text(arg),
        }
    }
}

fn is_sensitive(key: &str) -> bool {
    SENSITIVE_KEYS.iter().any(|sensitive| key.eq_ignore_ascii_case(sensitive)) || names_a_secret(key)
}

fn names_a_secret(name: &str) -> bool {
    let ends_in = |ending: &&str| {
        let start = name.len().checked_sub(ending.len());
        start.is_some_and(|start| name.as_bytes()[start..].eq_ignore_ascii_case(ending.as_bytes()))
    };
    SENSITIVE_ENDINGS.iter().any(ends_in)
}

/// Where, in a command's argument, a credential begins.
fn secret_start(before: &str, arg: &str) -> Option<usize> {
    const USER_FLAGS: &[&str] = &["-u", "-U", "--user", "--proxy-user", "-a", "--auth"];
    let is_credential = |name: &str| {
        let word = name.trim_start_matches('-').to_ascii_lowercase();
        let last = word.rsplit(['-', '_', '.']).next().unwrap_or_default();
        let is_word = word.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter));
        let known = ["auth", "authorization", "bearer", "cookie", "credential", "credentials", "key", "pass", "pwd"];
        is_word && (names_a_secret(&word) || known.contains(&last))
    };
    let after = |separator: char| arg.find(separator).map(|at| at + 1);
    let (name, value) = arg.split_once('=').unwrap_or((arg, ""));
    if USER_FLAGS.contains(&before) && arg.contains(':') {
        after(':')
    } else if before.starts_with('-') && is_credential(before) {
        Some(0)
    } else if USER_FLAGS.contains(&name) && value.contains(':') || arg.starts_with("-u") && arg.contains(':') {
        after(':')
    } else if !value.is_empty() && is_credential(name) {
        after('=')
    } else {
        // A header, alone or as the value of an option: `Authorization: x`, `--header=Cookie: x`, `-HX-Api-Key: x`.
        let (header, _) = arg.split_once(':')?;
        let header = header.rsplit('=').next().unwrap_or_default();
        let start = after(':').filter(|_| is_credential(header.strip_prefix("-H").unwrap_or(header)))?;
        Some(start + usize::from(arg[start..].starts_with(' ')))
    }
}
