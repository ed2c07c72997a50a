//! Walks JSON and text, and replaces each secret in them with a marker.

use std::{borrow::Cow, collections::BTreeSet, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    arguments::credential_start,
    assignments,
    key_names::is_sensitive_key,
    known_formats,
    markers::{SENSITIVE_ARG, SENSITIVE_FIELD, URL_CREDENTIALS, URL_QUERY},
    scripts::{Splitting, word_ranges},
    secret::SecretSpan,
};
use crate::operation::{Operation, http};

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

impl Redacted {
    /// Adds a field that holds no secret, if this is an object.
    pub(crate) fn insert_readable(&mut self, key: &str, value: Value) {
        if let Some(fields) = Arc::make_mut(&mut self.0).as_object_mut() {
            fields.insert(key.into(), value);
        }
    }

    /// Takes a field out, if this is an object that has it.
    pub(crate) fn remove(&mut self, key: &str) -> Option<Value> {
        self.0.get(key)?;
        Arc::make_mut(&mut self.0).as_object_mut()?.shift_remove(key)
    }
}

/// Hides keys and tokens of well-known formats, and leaves all other text as it is.
pub fn mask_known_formats(text: &str) -> Cow<'_, str> {
    Redactor::default().mask_formats(text)
}

/// Hides keys and tokens of well-known formats, and whatever is assigned to a name like `password`.
pub fn scrub(text: &str) -> String {
    Redactor::default().redact_text(text)
}

/// Replaces secrets with markers, and remembers which markers it has used.
#[derive(Debug, Default)]
pub struct Redactor {
    used_markers: BTreeSet<&'static str>,
}

impl Redactor {
    /// Ends the redaction, and lists each marker that it used once, in alphabetical order.
    pub fn into_used_markers(self) -> Vec<String> {
        self.used_markers.into_iter().map(str::to_owned).collect()
    }

    /// Redacts any JSON, such as a request.
    pub fn redact_document(&mut self, value: &Value) -> Redacted {
        Redacted(Arc::new(self.redact_value(value)))
    }

    /// Redacts the result of `operation`, in the way that its kind asks for.
    pub fn redact_result(&mut self, operation: &Operation, result: &Value) -> Redacted {
        Redacted(Arc::new(operation.as_kind().redact_result(result, self)))
    }

    /// Redacts free text as [`scrub`] does.
    pub fn redact_text(&mut self, text: &str) -> String {
        let text = self.mask_formats(text);
        let secrets = assignments::find_secrets(&text);
        self.replace_secrets(&text, secrets).into_owned()
    }

    /// Drops a URL's query, fragment, user and password, and redacts what is left.
    pub fn redact_url(&mut self, url: &str) -> String {
        let location = url.split(['?', '#']).next().unwrap_or_default();
        if location.len() < url.len() {
            self.use_marker(URL_QUERY);
        }
        let without_user = http::url_target(location);
        let had_user = location.matches('@').count() > without_user.matches('@').count();
        if had_user {
            self.use_marker(URL_CREDENTIALS);
            return self.redact_text(&without_user);
        }
        self.redact_text(location)
    }

    /// Records that `marker` is used, and returns it.
    fn use_marker(&mut self, marker: &'static str) -> &'static str {
        self.used_markers.insert(marker);
        marker
    }

    /// Hides only the keys and tokens of well-known formats.
    fn mask_formats<'t>(&mut self, text: &'t str) -> Cow<'t, str> {
        self.replace_secrets(text, known_formats::find_secrets(text))
    }

    /// Replaces `secrets`, which are sorted by their starts. Secrets that overlap get a single marker.
    fn replace_secrets<'t>(&mut self, text: &'t str, secrets: Vec<SecretSpan>) -> Cow<'t, str> {
        if secrets.is_empty() {
            return text.into();
        }
        let mut masked = String::new();
        let mut copied_up_to = 0;
        for SecretSpan { range, marker } in secrets {
            // The range is backwards, and `get` gives `None`, if this secret starts inside the previous one.
            if let Some(shown) = text.get(copied_up_to..range.start) {
                masked += shown;
                masked += self.use_marker(marker);
            }
            copied_up_to = copied_up_to.max(range.end);
        }
        masked += &text[copied_up_to..];
        masked.into()
    }

    /// Redacts a value by the rules that hold for every kind of operation.
    pub(crate) fn redact_value(&mut self, value: &Value) -> Value {
        match value {
            Value::String(text) => self.redact_text(text).into(),
            Value::Array(items) => items.iter().map(|item| self.redact_value(item)).collect(),
            Value::Object(members) => self.redact_object(members),
            scalar => scalar.clone(),
        }
    }

    /// Redacts each member of an object in the way that its key calls for. The keys themselves are searched too.
    pub(crate) fn redact_object(&mut self, members: &Map<String, Value>) -> Value {
        // A key named `value` is usually hidden. The number that an `exit_code` predicate expects is no secret.
        let is_exit_code_predicate = members.get("type").is_some_and(|kind| kind == "exit_code");
        let mut redacted = Map::with_capacity(members.len());
        for (key, value) in members {
            let is_expected_exit_code = is_exit_code_predicate && key == "value" && value.is_number();
            let value = if is_expected_exit_code { value.clone() } else { self.redact_member(key, value) };
            redacted.insert(self.mask_formats(key).into_owned(), value);
        }
        redacted.into()
    }

    fn redact_member(&mut self, key: &str, value: &Value) -> Value {
        if is_sensitive_key(key) {
            return self.mask_leaves(value);
        }
        match (key, value) {
            // The arguments of an upstream server's tool can have any shape, so even their keys may be data.
            ("arguments", Value::Object(_)) => self.sensitive_field_marker(),
            ("url", Value::String(url)) => self.redact_url(url).into(),
            ("script", Value::String(script)) => self.redact_script(script).into(),
            ("args", Value::Array(args)) => self.redact_args(args),
            _ => self.redact_value(value),
        }
    }

    /// The value that stands in for a hidden field.
    pub(crate) fn sensitive_field_marker(&mut self) -> Value {
        self.use_marker(SENSITIVE_FIELD).into()
    }

    /// Hides every string and number in `value`, and keeps its structure, its booleans and its nulls.
    pub(crate) fn mask_leaves(&mut self, value: &Value) -> Value {
        match value {
            Value::Null | Value::Bool(_) => value.clone(),
            Value::Array(items) => items.iter().map(|item| self.mask_leaves(item)).collect(),
            Value::Object(members) => members
                .iter()
                .map(|(key, value)| (self.mask_formats(key).into_owned(), self.mask_leaves(value)))
                .collect(),
            Value::String(_) | Value::Number(_) => self.use_marker(SENSITIVE_FIELD).into(),
        }
    }

    /// Redacts a command's arguments, each in the light of the one before it.
    fn redact_args(&mut self, args: &[Value]) -> Value {
        let mut redacted = Vec::with_capacity(args.len());
        let mut previous = "";
        for arg in args {
            let arg = arg.as_str().unwrap_or_default();
            redacted.push(Value::String(self.redact_arg(previous, arg)));
            previous = arg;
        }
        Value::Array(redacted)
    }

    /// Hides in a script all that would be hidden in the arguments of its commands.
    fn redact_script(&mut self, script: &str) -> String {
        let script = self.redact_text(script);
        let script = self.redact_words(&script, Splitting::ByQuotes);
        self.redact_words(&script, Splitting::WithinQuotes)
    }

    fn redact_words(&mut self, script: &str, splitting: Splitting) -> String {
        let mut redacted = String::with_capacity(script.len());
        let mut copied_up_to = 0;
        let mut previous = "";
        for range in word_ranges(script, splitting) {
            let word = &script[range.clone()];
            let has_url_secret = word.starts_with("http") && word.contains(['?', '#', '@']);
            // What stands after an operator is another command, and not an option's value.
            let follows_option = !script[copied_up_to..range.start].contains([';', '|', '&']);
            let previous = std::mem::replace(&mut previous, word);
            let previous = if follows_option { previous } else { "" };
            redacted += &script[copied_up_to..range.start];
            if has_url_secret || credential_start(previous, word).is_some() && !word.contains("[REDACTED") {
                redacted += &self.redact_arg(previous, word);
            } else {
                redacted += word;
            }
            copied_up_to = range.end;
        }
        redacted + &script[copied_up_to..]
    }

    fn redact_arg(&mut self, previous: &str, arg: &str) -> String {
        if let Some(start) = credential_start(previous, arg)
            && let Some((prefix, value)) = arg.split_at_checked(start)
            && !assignments::is_harmless_argument(prefix, value)
        {
            return self.redact_text(prefix) + self.use_marker(SENSITIVE_ARG);
        }
        let is_url = arg.starts_with("https://") || arg.starts_with("http://");
        if is_url { self.redact_url(arg) } else { self.redact_text(arg) }
    }
}
