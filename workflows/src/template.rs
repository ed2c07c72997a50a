//! JSON with `${{ references }}` in its strings.
//!
//! A value goes in once, as text, into the one string that names it. It can add no key, no argument and no part of a
//! URL, and is never read as a reference itself.

use std::fmt;

use melra_core::{
    evidence::lookup::{ends_inside_escape, is_past_host, text_of, url_component},
    input::{Problem, Problems},
};
use serde_json::Value;

use crate::WorkflowError;

const OPEN: &str = "${{";
const CLOSE: &str = "}}";
/// They decide what kind of effect a step is, so they must be plain to whoever reads the definition.
const FIXED_KEYS: &[&str] = &["kind", "action", "command"];
/// Of the text that goes into one template. Its largest value is not counted, so a file of any allowed size fits.
const MAX_INSERTED_BYTES: usize = 32 << 20;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Reference {
    Param(String),
    Result {
        node: String,
        path: String,
    },
    Input {
        node: String,
    },
    /// With a dotted path into it, which may be empty.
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
        let reference = match text.split_once('.').unwrap_or((text, "")) {
            (_, rest) if text.ends_with('.') || rest.contains(char::is_whitespace) => return None,
            ("item", path) => Self::Item(path.into()),
            ("params", name) if !name.is_empty() => Self::Param(name.into()),
            // A node's id may hold dots.
            ("nodes", rest) => match rest.split_once(".result.") {
                Some((node, path)) => Self::Result { node: node.into(), path: path.into() },
                None => Self::Input { node: rest.strip_suffix(".input")?.into() },
            },
            _ => return None,
        };
        Some(reference)
    }

    pub(crate) fn node(&self) -> Option<&str> {
        if let Self::Result { node, .. } | Self::Input { node } = self { Some(node) } else { None }
    }
}

enum Piece<'a> {
    Text(&'a str),
    Reference(Reference),
}

fn pieces(mut text: &str) -> Result<Vec<Piece<'_>>, String> {
    let mut pieces = Vec::new();
    while let Some((before, after)) = text.split_once(OPEN) {
        if let Some(before) = before.strip_suffix('$') {
            pieces.extend([Piece::Text(before), Piece::Text(OPEN)]);
            text = after;
            continue;
        }
        let parsed = after.split_once(CLOSE).and_then(|(inside, rest)| Some((Reference::parse(inside)?, rest)));
        let (reference, rest) = parsed.ok_or(
            "a reference is ${{ params.<name> }}, ${{ nodes.<id>.result.<path> }}, ${{ nodes.<id>.input }} or \
             ${{ item }}; write $${{ for the characters themselves",
        )?;
        pieces.extend([Piece::Text(before), Piece::Reference(reference)]);
        text = rest;
    }
    pieces.push(Piece::Text(text));
    Ok(pieces)
}

/// Visits each string with the key that it stands under.
fn each_string<E>(
    value: &mut Value,
    key: &str,
    visit: &mut impl FnMut(&str, &mut String) -> Result<(), E>,
) -> Result<(), E> {
    match value {
        Value::String(text) => visit(key, text),
        Value::Array(items) => items.iter_mut().try_for_each(|item| each_string(item, key, visit)),
        // The keys of these are the author's own, and mean nothing here.
        Value::Object(members) if ["env", "headers", "params"].contains(&key) => {
            members.values_mut().try_for_each(|member| each_string(member, "", visit))
        }
        Value::Object(members) => members.iter_mut().try_for_each(|(key, member)| each_string(member, key, visit)),
        Value::Null | Value::Bool(_) | Value::Number(_) => Ok(()),
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Template {
    /// Text takes a fraction of a tree's memory, which counts with 10,000 nodes.
    json: Box<str>,
    references: Vec<Reference>,
    /// False in a definition of the first schema version, where `${{` is ordinary text.
    expands: bool,
}

/// A template filled as far as is possible before the run.
#[derive(Debug, Clone, PartialEq)]
pub struct Specimen {
    pub value: Value,
    /// False if stand-ins took the place of values that are yet to come.
    pub exact: bool,
}

impl Template {
    /// The error says what is wrong with a reference.
    pub(crate) fn new(mut value: Value, expands: bool) -> Result<Self, String> {
        let mut references = Vec::new();
        each_string(&mut value, "", &mut |key, text| {
            if !expands || !text.contains(OPEN) {
                return Ok(());
            }
            let mut before = String::new();
            // The host cannot end twice, and parsing the URL again for each reference would take quadratic time.
            let mut has_passed_host = false;
            for piece in pieces(text)? {
                match piece {
                    Piece::Text(text) if key == "url" => before.push_str(text),
                    Piece::Text(_) => {}
                    Piece::Reference(_) if FIXED_KEYS.contains(&key) => {
                        return Err(format!("{key} cannot hold a reference"));
                    }
                    Piece::Reference(_) if key == "url" && !has_passed_host && !is_past_host(&before) => {
                        return Err("a reference in a url must come after its host and the / that ends it".into());
                    }
                    Piece::Reference(_) if key == "url" && ends_inside_escape(&before) => {
                        return Err("a reference in a url cannot finish a % escape; write %25 for the character".into());
                    }
                    Piece::Reference(reference) => {
                        has_passed_host = true;
                        references.push(reference);
                    }
                }
            }
            Ok(())
        })?;
        Ok(Self { json: value.to_string().into(), references, expands })
    }

    pub(crate) fn references(&self) -> &[Reference] {
        &self.references
    }

    /// As its author wrote it.
    pub fn written(&self) -> Value {
        serde_json::from_str(&self.json).unwrap_or_default()
    }

    /// The reference that the whole template consists of.
    pub(crate) fn sole_reference(&self) -> Option<&Reference> {
        let written = self.written();
        let is_sole = matches!(pieces(written.as_str()?.trim()).as_deref(), Ok([Piece::Text(""), _, Piece::Text("")]));
        self.references.first().filter(|_| is_sole)
    }

    pub(crate) fn fill(&self, values: &impl Fn(&Reference) -> Option<Value>) -> Result<Value, WorkflowError> {
        self.expand(|_, reference| values(reference))
    }

    /// Params get their values. Every other reference gets a stand-in that its field accepts.
    pub(crate) fn specimen(&self, param: &impl Fn(&str) -> Option<Value>) -> Result<Specimen, WorkflowError> {
        let value = self.expand(|key, reference| match (reference, key) {
            (Reference::Param(name), _) => param(name),
            (_, "jobId") => Some(uuid::Uuid::nil().to_string().into()),
            (_, "sha256") => Some("0".repeat(64).into()),
            (_, "currency") => Some("XXX".into()),
            _ => Some("AAAA".into()),
        })?;
        Ok(Specimen { value, exact: self.references.iter().all(|reference| matches!(reference, Reference::Param(_))) })
    }

    /// The references to params filled in, and the others left as they were written.
    pub(crate) fn shown(&self, param: &impl Fn(&str) -> Option<Value>) -> Value {
        let mut value = self.written();
        let _ = each_string(&mut value, "", &mut |key, text| {
            if let (true, Ok(pieces)) = (self.expands, pieces(text)) {
                let shown = pieces.iter().map(|piece| match piece {
                    Piece::Text(text) => (*text).to_owned(),
                    Piece::Reference(reference) => {
                        let known = if let Reference::Param(name) = reference { param(name) } else { None };
                        known
                            .and_then(|value| inserted(key, &value))
                            .unwrap_or_else(|| format!("{OPEN} {reference} {CLOSE}"))
                    }
                });
                *text = shown.collect();
            }
            Ok::<(), ()>(())
        });
        value
    }

    fn expand(&self, values: impl Fn(&str, &Reference) -> Option<Value>) -> Result<Value, WorkflowError> {
        let mut value = self.written();
        let mut inserted_bytes = 0;
        let mut largest_bytes = 0;
        each_string(&mut value, "", &mut |key, text| {
            if !self.expands || !text.contains(OPEN) {
                return Ok(());
            }
            let mut filled = String::new();
            for piece in pieces(text).unwrap_or_default() {
                match piece {
                    Piece::Text(text) => filled += text,
                    Piece::Reference(reference) => {
                        let insertion = values(key, &reference).and_then(|value| inserted(key, &value));
                        let insertion = insertion.ok_or_else(|| WorkflowError::Unresolved(reference.to_string()))?;
                        inserted_bytes += insertion.len();
                        largest_bytes = insertion.len().max(largest_bytes);
                        if inserted_bytes - largest_bytes > MAX_INSERTED_BYTES {
                            let why =
                                "references add over 32 MiB, besides their largest value; use fewer or smaller ones";
                            return Err(Problems::from(Problem::new(key, why)).into());
                        }
                        filled += &insertion;
                    }
                }
            }
            *text = filled;
            Ok::<(), WorkflowError>(())
        })?;
        Ok(value)
    }
}

/// The text for a value under `key`. There is none for null or the empty string, which would silently change a path.
fn inserted(key: &str, value: &Value) -> Option<String> {
    let text =
        text_of(value).or_else(|| (!value.is_null()).then(|| value.to_string())).filter(|text| !text.is_empty())?;
    if key == "url" { url_component(&text) } else { Some(text) }
}
