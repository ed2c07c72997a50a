//! Templates: JSON with `${{ references }}` in its strings.
//!
//! A value goes in once, as text, into the one string that names it. It can add no key, no argument and no part of a
//! URL, and is never read as a reference itself. Only in a `json` body can it keep its type.

mod expression;
mod filter;
mod places;
mod reference;
mod request;

use std::convert::Infallible;

use melra_core::input::{JsonSize, Problem, Problems};
use serde_json::Value;

use self::places::{Place, PlaceCheck, visit_strings};
pub(crate) use self::{
    expression::{Evaluated, Expression, ListEvaluation},
    reference::{ListPart, Reference},
};
use crate::{Params, WorkflowError, definition::SchemaVersion, retry::RetryPolicy};

const OPEN: &str = "${{";
const CLOSE: &str = "}}";
/// One template takes at most this much text. Its largest value is not counted, so a file of any allowed size fits.
const MAX_INSERTED_BYTES: usize = 32 << 20;
/// An error quotes this many characters of a reference.
const MAX_QUOTED_CHARS: usize = 100;

/// A JSON value from a definition, such as a request or a prompt, whose strings may hold references.
#[derive(Debug, Clone, PartialEq)]
pub struct Template {
    /// The value is kept as text, which takes a fraction of a tree's memory. That matters with 10,000 nodes.
    json: Box<str>,
    expressions: Vec<Expression>,
    /// In a definition of the first version, `${{` is ordinary text.
    version: SchemaVersion,
    has_json_body: bool,
    retry: Option<Box<RetryPolicy>>,
}

/// A template filled as far as is possible before the run, so that planning can check it.
#[derive(Debug, Clone, PartialEq)]
pub struct SampleValue {
    pub value: Value,
    /// This is false if placeholders stand for values that are yet to come.
    pub exact: bool,
}

/// What is wrong with a template.
#[derive(Debug)]
pub(crate) enum TemplateError {
    /// `written` is the start of the reference, as the definition has it.
    Reference {
        written: String,
        why: String,
    },
    RetryPattern {
        written: String,
        why: String,
    },
    /// Fields of the request are wrong.
    Fields(Problems),
}

impl TemplateError {
    /// An error about the first reference in `text`.
    fn reference(text: &str, why: impl Into<String>) -> Self {
        let from_reference = &text[text.find(OPEN).unwrap_or(0)..];
        let written = from_reference.split_inclusive(CLOSE).next().and_then(|written| written.lines().next());
        Self::Reference { written: format!("{:.MAX_QUOTED_CHARS$}", written.unwrap_or_default()), why: why.into() }
    }
}

impl From<Problem> for TemplateError {
    fn from(problem: Problem) -> Self {
        Self::Fields(problem.into())
    }
}

impl Template {
    /// Finds the references in `value`.
    pub(crate) fn new(value: Value, version: SchemaVersion) -> Result<Self, TemplateError> {
        Self::parse(value, version, false)
    }

    fn parse(mut value: Value, version: SchemaVersion, has_json_body: bool) -> Result<Self, TemplateError> {
        let mut expressions = Vec::new();
        visit_strings::<TemplateError>(&mut value, Place::Field(""), has_json_body, &mut |place, string| {
            let mut check = PlaceCheck::new(place);
            for segment in split_into_segments(string, version)? {
                match segment {
                    Segment::Text(text) => check.add_text(text),
                    Segment::Expression(expression, written) => {
                        check.add_reference().map_err(|why| TemplateError::reference(written, why))?;
                        expressions.push(expression);
                    }
                }
            }
            Ok(())
        })?;
        Ok(Self { json: value.to_string().into(), expressions, version, has_json_body, retry: None })
    }

    pub(crate) fn expressions(&self) -> &[Expression] {
        &self.expressions
    }

    pub(crate) fn references(&self) -> impl Iterator<Item = &Reference> {
        self.expressions.iter().map(|expression| &expression.reference)
    }

    /// Returns how a request is tried again, if it has a `retry`.
    pub(crate) fn retry(&self) -> Option<&RetryPolicy> {
        self.retry.as_deref()
    }

    /// Returns how often a request is tried at most.
    pub fn max_attempts(&self) -> u32 {
        self.retry().map_or(1, |retry| retry.max_attempts)
    }

    /// Returns the value as its author wrote it, with no reference filled in, and without its `retry`.
    pub fn written(&self) -> Value {
        // The text was serialised from a value in `Template::parse`, so it parses.
        serde_json::from_str(&self.json).unwrap_or_default()
    }

    /// Returns the template's expression, if the template is a string with one expression and nothing else.
    pub(crate) fn sole_expression(&self) -> Option<&Expression> {
        let trimmed = Value::from(self.written().as_str()?.trim());
        sole_expression_in(&split_into_segments(&trimmed, self.version).ok()?).and(self.expressions.first())
    }

    /// Replaces every expression with what `value_of` returns for it. Fails if one has no usable value.
    pub(crate) fn fill(&self, value_of: &impl Fn(&Expression) -> Evaluated) -> Result<Value, WorkflowError> {
        self.expand(|_, expression| value_of(expression))
    }

    /// Fills in the params, and gives every other reference a placeholder that its field accepts.
    pub(crate) fn sample(&self, params: &Params) -> Result<SampleValue, WorkflowError> {
        let value = self.expand(|place, expression| match expression.reference.param() {
            Some(name) => expression.evaluate(params.get(name)),
            None => Ok(Some(place.placeholder())),
        })?;
        Ok(SampleValue { value, exact: self.references().all(|reference| reference.param().is_some()) })
    }

    /// Fills in the params, and leaves every other reference for a person to read.
    pub(crate) fn fill_for_display(&self, params: &Params) -> Value {
        let known = |expression: &Expression| {
            expression.evaluate(Some(params.get(expression.reference.param()?)?)).ok().flatten()
        };
        let mut value = self.written();
        let Ok(()) =
            visit_strings::<Infallible>(&mut value, Place::Field(""), self.has_json_body, &mut |place, string| {
                let segments = split_into_segments(string, self.version).unwrap_or_default();
                if place == Place::JsonBody
                    && let Some(whole) = sole_expression_in(&segments).and_then(known)
                {
                    *string = whole;
                } else if !segments.is_empty() {
                    let mut displayed = String::new();
                    for segment in segments {
                        displayed += &match segment {
                            Segment::Text(text) => text.into(),
                            Segment::Expression(expression, _) => known(&expression)
                                .and_then(|value| place.text_for(&value, &displayed, self.version))
                                .unwrap_or_else(|| format!("{OPEN} {expression} {CLOSE}")),
                        };
                    }
                    *string = displayed.into();
                }
                Ok(())
            });
        value
    }

    /// Replaces every expression with what `value_of` returns for it and for its place.
    fn expand(&self, value_of: impl Fn(Place<'_>, &Expression) -> Evaluated) -> Result<Value, WorkflowError> {
        let mut value = self.written();
        let mut inserted = InsertedBytes::default();
        visit_strings::<WorkflowError>(&mut value, Place::Field(""), self.has_json_body, &mut |place, string| {
            // `Template::parse` has already split this string, so splitting it again cannot fail.
            let segments = split_into_segments(string, self.version).unwrap_or_default();
            let unresolved = |expression: &Expression| WorkflowError::Unresolved(expression.to_string());
            if place == Place::JsonBody
                && let Some(expression) = sole_expression_in(&segments)
            {
                let whole = value_of(place, expression)?.ok_or_else(|| unresolved(expression))?;
                inserted.add(JsonSize::of_value(&whole).memory_bytes(), place)?;
                *string = whole;
            } else if !segments.is_empty() {
                let mut filled = String::new();
                for segment in segments {
                    match segment {
                        Segment::Text(text) => filled += text,
                        Segment::Expression(expression, _) => {
                            let value = value_of(place, &expression)?;
                            let text = value.and_then(|value| place.text_for(&value, &filled, self.version));
                            let text = text.ok_or_else(|| unresolved(&expression))?;
                            inserted.add(text.len(), place)?;
                            filled += &text;
                        }
                    }
                }
                *string = filled.into();
            }
            Ok(())
        })?;
        if self.has_json_body {
            request::encode_json_body(&mut value);
        }
        Ok(value)
    }
}

/// Counts what the references of one template put into it.
#[derive(Default)]
struct InsertedBytes {
    total: usize,
    largest: usize,
}

impl InsertedBytes {
    fn add(&mut self, bytes: usize, place: Place<'_>) -> Result<(), Problems> {
        self.total += bytes;
        self.largest = self.largest.max(bytes);
        if self.total - self.largest > MAX_INSERTED_BYTES {
            let reason = "references add over 32 MiB, besides their largest value; use fewer or smaller ones";
            return Err(Problem::new(place.key(), reason).into());
        }
        Ok(())
    }
}

/// One part of a string in a template.
enum Segment<'a> {
    Text(&'a str),
    /// An expression, and the rest of the string from where it starts.
    Expression(Expression, &'a str),
}

/// Splits a string into text and expressions. There is a text segment, possibly empty, on each side of an expression.
/// A string that needs no filling has no segments.
fn split_into_segments(string: &Value, version: SchemaVersion) -> Result<Vec<Segment<'_>>, TemplateError> {
    let mut segments = Vec::new();
    let Some(mut text) = string.as_str().filter(|text| version > SchemaVersion::First && text.contains(OPEN)) else {
        return Ok(segments);
    };
    while let Some((before, after)) = text.split_once(OPEN) {
        // `$${{` is the escape for the characters `${{`.
        if let Some(before) = before.strip_suffix('$') {
            segments.extend([Segment::Text(before), Segment::Text(OPEN)]);
            text = after;
            continue;
        }
        let written = &text[before.len()..];
        let (expression, rest) =
            Expression::parse(after, version).map_err(|why| TemplateError::reference(written, why))?;
        segments.extend([Segment::Text(before), Segment::Expression(expression, written)]);
        text = rest;
    }
    segments.push(Segment::Text(text));
    Ok(segments)
}

fn sole_expression_in<'a>(segments: &'a [Segment<'_>]) -> Option<&'a Expression> {
    match segments {
        [Segment::Text(""), Segment::Expression(expression, _), Segment::Text("")] => Some(expression),
        _ => None,
    }
}
