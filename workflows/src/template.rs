//! Templates: JSON with `${{ references }}` in its strings.
//!
//! A value goes in once, as text, into the one string that names it. It can add no key, no argument and no part of a
//! URL, and is never read as a reference itself.

use std::{convert::Infallible, fmt};

use melra_core::{
    evidence::lookup::{encode_url_component, ends_inside_escape, is_past_host, scalar_text},
    input::{Problem, Problems},
};
use serde_json::Value;

use crate::WorkflowError;

const OPEN: &str = "${{";
const CLOSE: &str = "}}";
/// These keys take no references. They decide what kind of effect a step is, which must be plain from the definition.
const LITERAL_KEYS: &[&str] = &["kind", "action", "command", "script"];
/// The objects under these keys have member names that the author chose, so a member named `url` or `kind` there is not
/// treated specially.
const FREE_FORM_KEYS: &[&str] = &["env", "headers", "params"];
/// One template takes at most this much text. Its largest value is not counted, so a file of any allowed size fits.
const MAX_INSERTED_BYTES: usize = 32 << 20;

const REFERENCE_SYNTAX: &str = "a reference is ${{ params.<name> }}, ${{ nodes.<id>.result.<path> }}, \
    ${{ nodes.<id>.input }} or ${{ item }}; write $${{ for the characters themselves";

/// What stands between `${{` and `}}`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Reference {
    /// The run's param of this name.
    Param(String),
    /// The part of an earlier node's result at a dotted path.
    Result { node: String, path: String },
    /// The answer that a person gave to an earlier node.
    Input { node: String },
    /// The part of a for_each's current item at this dotted path. An empty path means the whole item.
    Item(String),
}

impl fmt::Display for Reference {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Param(name) => write!(out, "params.{name}"),
            Self::Result { node, path } => write!(out, "nodes.{node}.result.{path}"),
            Self::Input { node } => write!(out, "nodes.{node}.input"),
            Self::Item(path) if path.is_empty() => write!(out, "item"),
            Self::Item(path) => write!(out, "item.{path}"),
        }
    }
}

impl Reference {
    fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let (root, rest) = text.split_once('.').unwrap_or((text, ""));
        if text.ends_with('.') || rest.contains(char::is_whitespace) {
            return None;
        }
        match root {
            "item" => Some(Self::Item(rest.into())),
            "params" if !rest.is_empty() => Some(Self::Param(rest.into())),
            // A node's id may hold dots, so it is found by what follows it.
            "nodes" => match rest.split_once(".result.") {
                Some((node, path)) => Some(Self::Result { node: node.into(), path: path.into() }),
                None => Some(Self::Input { node: rest.strip_suffix(".input")?.into() }),
            },
            _ => None,
        }
    }

    /// Returns the id of the node that this refers to, if it refers to one.
    pub(crate) fn node(&self) -> Option<&str> {
        match self {
            Self::Result { node, .. } | Self::Input { node } => Some(node),
            Self::Param(_) | Self::Item(_) => None,
        }
    }

    /// Returns the name of the param that this refers to, if it refers to one.
    pub(crate) fn param(&self) -> Option<&str> {
        match self {
            Self::Param(name) => Some(name),
            _ => None,
        }
    }
}

/// A JSON value from a definition, such as a request or a prompt, whose strings may hold references.
#[derive(Debug, Clone, PartialEq)]
pub struct Template {
    /// The value is kept as text, which takes a fraction of a tree's memory. That matters with 10,000 nodes.
    json: Box<str>,
    references: Vec<Reference>,
    /// This is false in a definition of the first schema version, where `${{` is ordinary text.
    allows_references: bool,
}

/// A template filled as far as is possible before the run, so that planning can check it.
#[derive(Debug, Clone, PartialEq)]
pub struct SampleValue {
    pub value: Value,
    /// This is false if placeholders stand for values that are yet to come.
    pub exact: bool,
}

impl Template {
    /// Finds the references in `value`. The error says what is wrong with one of them.
    pub(crate) fn new(mut value: Value, allows_references: bool) -> Result<Self, String> {
        let mut references = Vec::new();
        if allows_references {
            visit_strings(&mut value, "", &mut |key, text| collect_references(key, text, &mut references))?;
        }
        Ok(Self { json: value.to_string().into(), references, allows_references })
    }

    pub(crate) fn references(&self) -> &[Reference] {
        &self.references
    }

    /// Returns the value as its author wrote it, with no reference filled in.
    pub fn written(&self) -> Value {
        // The text was serialised from a value in `Template::new`, so it parses.
        serde_json::from_str(&self.json).unwrap_or_default()
    }

    /// Returns the template's reference, if the template is a string with one reference and nothing else.
    pub(crate) fn sole_reference(&self) -> Option<&Reference> {
        let written = self.written();
        match split_into_segments(written.as_str()?.trim()).as_deref() {
            Ok([Segment::Text(""), _, Segment::Text("")]) => self.references.first(),
            _ => None,
        }
    }

    /// Replaces every reference with what `value_of` returns for it. Fails if one has no usable value.
    pub(crate) fn fill(&self, value_of: &impl Fn(&Reference) -> Option<Value>) -> Result<Value, WorkflowError> {
        self.expand(|_, reference| value_of(reference))
    }

    /// Fills in the params, and gives every other reference a placeholder that its field accepts.
    pub(crate) fn sample(&self, param_value: &impl Fn(&str) -> Option<Value>) -> Result<SampleValue, WorkflowError> {
        let value = self.expand(|key, reference| match reference.param() {
            Some(name) => param_value(name),
            None => Some(placeholder_for(key)),
        })?;
        Ok(SampleValue { value, exact: self.references.iter().all(|reference| reference.param().is_some()) })
    }

    /// Fills in the params, and leaves every other reference for a person to read.
    pub(crate) fn fill_for_display(&self, param_value: &impl Fn(&str) -> Option<Value>) -> Value {
        let mut value = self.written();
        if !self.allows_references {
            return value;
        }
        let Ok(()) = visit_strings::<Infallible>(&mut value, "", &mut |key, text| {
            let Ok(segments) = split_into_segments(text) else { return Ok(()) };
            let mut displayed = String::new();
            for segment in segments {
                match segment {
                    Segment::Text(text) => displayed += text,
                    Segment::Reference(reference) => {
                        let known = reference.param().and_then(param_value);
                        match known.and_then(|value| text_to_insert(key, &value)) {
                            Some(insertion) => displayed += &insertion,
                            None => displayed += &format!("{OPEN} {reference} {CLOSE}"),
                        }
                    }
                }
            }
            *text = displayed;
            Ok(())
        });
        value
    }

    /// Replaces every reference with what `value_of` returns for it and for the key that its string stands under.
    fn expand(&self, value_of: impl Fn(&str, &Reference) -> Option<Value>) -> Result<Value, WorkflowError> {
        let mut value = self.written();
        let mut inserted_bytes = 0;
        let mut largest_bytes = 0;
        visit_strings::<WorkflowError>(&mut value, "", &mut |key, text| {
            if !self.allows_references || !text.contains(OPEN) {
                return Ok(());
            }
            let mut filled = String::new();
            // `Template::new` has already split this string, so splitting it again cannot fail.
            for segment in split_into_segments(text).unwrap_or_default() {
                match segment {
                    Segment::Text(text) => filled += text,
                    Segment::Reference(reference) => {
                        let insertion = value_of(key, &reference).and_then(|value| text_to_insert(key, &value));
                        let insertion = insertion.ok_or_else(|| WorkflowError::Unresolved(reference.to_string()))?;
                        inserted_bytes += insertion.len();
                        largest_bytes = insertion.len().max(largest_bytes);
                        if inserted_bytes - largest_bytes > MAX_INSERTED_BYTES {
                            let reason =
                                "references add over 32 MiB, besides their largest value; use fewer or smaller ones";
                            return Err(Problems::from(Problem::new(key, reason)).into());
                        }
                        filled += &insertion;
                    }
                }
            }
            *text = filled;
            Ok(())
        })?;
        Ok(value)
    }
}

/// One part of a string in a template.
enum Segment<'a> {
    Text(&'a str),
    Reference(Reference),
}

/// Splits a string into text and references. There is a text segment, possibly empty, on each side of a reference.
fn split_into_segments(mut text: &str) -> Result<Vec<Segment<'_>>, String> {
    let mut segments = Vec::new();
    while let Some((before, after)) = text.split_once(OPEN) {
        // `$${{` is the escape for the characters `${{`.
        if let Some(before) = before.strip_suffix('$') {
            segments.extend([Segment::Text(before), Segment::Text(OPEN)]);
            text = after;
            continue;
        }
        let (inside, rest) = after.split_once(CLOSE).ok_or(REFERENCE_SYNTAX)?;
        let reference = Reference::parse(inside).ok_or(REFERENCE_SYNTAX)?;
        segments.extend([Segment::Text(before), Segment::Reference(reference)]);
        text = rest;
    }
    segments.push(Segment::Text(text));
    Ok(segments)
}

/// Adds the references in `text`, which stands under `key`, to `references`. The error says why one is not allowed.
fn collect_references(key: &str, text: &str, references: &mut Vec<Reference>) -> Result<(), String> {
    if !text.contains(OPEN) {
        return Ok(());
    }
    let is_url = key == "url";
    let mut url_so_far = String::new();
    // Once one reference is past the URL's host, so is every later one. Parsing the URL again for each would take
    // quadratic time.
    let mut has_passed_host = false;
    for segment in split_into_segments(text)? {
        match segment {
            Segment::Text(text) if is_url => url_so_far.push_str(text),
            Segment::Text(_) => {}
            Segment::Reference(reference) => {
                if LITERAL_KEYS.contains(&key) {
                    return Err(format!("{key} cannot hold a reference"));
                }
                if is_url && !has_passed_host && !is_past_host(&url_so_far) {
                    return Err("a reference in a url must come after its host and the / that ends it".into());
                }
                if is_url && ends_inside_escape(&url_so_far) {
                    return Err("a reference in a url cannot finish a % escape; write %25 for the character".into());
                }
                has_passed_host = true;
                references.push(reference);
            }
        }
    }
    Ok(())
}

/// Calls `visit` on each string in `value`, with the key that the string stands under.
fn visit_strings<E>(
    value: &mut Value,
    key: &str,
    visit: &mut impl FnMut(&str, &mut String) -> Result<(), E>,
) -> Result<(), E> {
    match value {
        Value::String(text) => visit(key, text)?,
        Value::Array(items) => {
            for item in items {
                visit_strings(item, key, visit)?;
            }
        }
        Value::Object(members) => {
            let is_free_form = FREE_FORM_KEYS.contains(&key);
            for (name, member) in members {
                visit_strings(member, if is_free_form { "" } else { name }, visit)?;
            }
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
    Ok(())
}

/// Returns a value that the field `key` accepts, to stand for one that is not known yet.
fn placeholder_for(key: &str) -> Value {
    match key {
        "jobId" => uuid::Uuid::nil().to_string().into(),
        "sha256" => "0".repeat(64).into(),
        "currency" => "XXX".into(),
        _ => "AAAA".into(),
    }
}

/// Returns the text that stands for `value` in a string under `key`. There is none for null or the empty string, which
/// would silently change a path.
fn text_to_insert(key: &str, value: &Value) -> Option<String> {
    let text = match scalar_text(value) {
        Some(text) => text,
        None if value.is_null() => return None,
        None => value.to_string(),
    };
    if text.is_empty() {
        return None;
    }
    if key == "url" { encode_url_component(&text) } else { Some(text) }
}
