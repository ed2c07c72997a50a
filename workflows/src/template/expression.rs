//! An expression: a reference and its filters, which together stand between `${{` and `}}`.

use std::fmt;

use melra_core::input::JsonSize;
use serde_json::Value;

use super::{
    CLOSE,
    filter::{Filter, apply_all},
    reference::{Reference, value_at},
};
use crate::{
    WorkflowError,
    definition::{NEEDS_BATCH_SCHEMA, SchemaVersion},
};

const BASIC_SYNTAX: &str = "a reference is ${{ params.<name> }}, ${{ nodes.<id>.result.<path> }}, \
    ${{ nodes.<id>.input }} or ${{ item }}; write $${{ for the characters themselves";
const SYNTAX: &str = "a reference is ${{ }} around params.<name>, nodes.<id>.result.<path>, nodes.<id>.input, \
    nodes.<id>.results, .succeeded or .failed, item, previous.<path>, loop.index, loop.previous.<path> or \
    target.result.<path>, with any filters after a |; write $${{ for the characters themselves";
/// The keys of an entry in a node's list of results.
const ENTRY_KEYS: [&str; 5] = ["index", "item", "status", "result", "error"];
const MAX_FILTERS: usize = 20;

/// What an expression comes to. `None` is a value that is missing.
pub(crate) type Evaluated = Result<Option<Value>, WorkflowError>;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Expression {
    pub reference: Reference,
    filters: Vec<Filter>,
}

impl fmt::Display for Expression {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", self.reference)?;
        self.filters.iter().try_for_each(|filter| write!(out, " | {filter}"))
    }
}

impl Expression {
    /// Parses the expression at the start of `text`, which follows a `${{`. Also returns what follows its `}}`. The
    /// error says what is wrong.
    pub(super) fn parse(text: &str, version: SchemaVersion) -> Result<(Self, &str), String> {
        if version >= SchemaVersion::Batch {
            return Self::parse_with_filters(text);
        }
        if let Some((inside, rest)) = text.split_once(CLOSE)
            && let Some(reference) = Reference::parse_basic(inside.trim())
        {
            return Ok((Self { reference, filters: Vec::new() }, rest));
        }
        Err(match Self::parse_with_filters(text) {
            Ok((expression, _)) => format!("{:.80} {NEEDS_BATCH_SCHEMA}", expression.to_string()),
            Err(_) => BASIC_SYNTAX.into(),
        })
    }

    fn parse_with_filters(text: &str) -> Result<(Self, &str), String> {
        let (name, mut rest) = split_word(text, &['|', '}']);
        let reference = Reference::parse(name).ok_or(SYNTAX)?;
        let mut filters = Vec::<Filter>::new();
        while let Some(after_bar) = rest.strip_prefix('|') {
            let (name, after_name) = split_word(after_bar, &['|', '}', '(']);
            let (argument, after_filter) = split_argument(after_name)?;
            let filter = Filter::parse(name, argument)?;
            let is_whole_result = matches!(&reference, Reference::Result { path, .. } if path.is_empty());
            if is_whole_result && filters.is_empty() && matches!(filter, Filter::Pluck(_) | Filter::Flatten) {
                return Err("a result is no list; a loop or a fan-out has its list as results".into());
            }
            if let Some(before) = filters.last() {
                filter.check_follows(before)?;
            }
            if filters.len() == MAX_FILTERS {
                return Err(format!("a reference has at most {MAX_FILTERS} filters"));
            }
            filters.push(filter);
            rest = after_filter;
        }
        let rest = rest.strip_prefix(CLOSE).ok_or(SYNTAX)?;
        let expression = Self { reference, filters };
        expression.check_entry_path()?;
        Ok((expression, rest))
    }

    /// Refuses a path into a list of results that no entry could have, which would quietly give null.
    fn check_entry_path(&self) -> Result<(), String> {
        let Reference::List { path, .. } = &self.reference else { return Ok(()) };
        let key = if path.is_empty() {
            let first_change =
                self.filters.iter().find(|filter| !matches!(filter, Filter::Default(_) | Filter::Flatten));
            let Some(Filter::Pluck(plucked)) = first_change else { return Ok(()) };
            plucked.split('.').next()
        } else {
            let mut segments = path.split('.');
            if segments.next().is_none_or(|position| position.parse::<usize>().is_err()) {
                return Err("a list is followed by a position, as in .0, or by a filter, as in | length".into());
            }
            segments.next()
        };
        match key.filter(|key| !ENTRY_KEYS.contains(key)) {
            Some(key) => Err(format!("an entry has no {key:.40}; its keys are {}", ENTRY_KEYS.join(", "))),
            None => Ok(()),
        }
    }

    pub(crate) fn has_default(&self) -> bool {
        self.filters.iter().any(|filter| matches!(filter, Filter::Default(_)))
    }

    /// Takes the reference's path from `root`, which is the whole value that the reference names, and filters that.
    pub(crate) fn evaluate(&self, root: Option<&Value>) -> Evaluated {
        self.filter(&self.filters, root.and_then(|root| value_at(root, self.reference.path())))
    }

    fn filter(&self, filters: &[Filter], value: Option<Value>) -> Evaluated {
        apply_all(filters, value).map_err(|error| WorkflowError::FilterFailed(self.to_string(), error.to_string()))
    }

    /// Tells whether the value depends on the exact results of steps, which must then be stored.
    pub(crate) fn reads_results(&self) -> bool {
        match (&self.reference, self.filters.first()) {
            (Reference::List { path, .. }, _) if !path.is_empty() => true,
            (Reference::List { .. }, Some(Filter::Length)) => false,
            (Reference::List { .. }, Some(Filter::Pluck(path))) => path.split('.').next() == Some("result"),
            (reference, _) => reference.is_output(),
        }
    }
}

/// Evaluates an expression on a list whose entries arrive one at a time, and keeps only what the filters leave of them.
pub(crate) struct ListEvaluation<'a> {
    pub expression: &'a Expression,
    /// The first filters, which are applied to each entry as it arrives, and the others.
    filters: (&'a [Filter], &'a [Filter]),
    kept: Vec<Value>,
    /// The memory that `kept` takes.
    pub kept_bytes: usize,
    count: usize,
}

impl<'a> ListEvaluation<'a> {
    pub(crate) fn new(expression: &'a Expression) -> Self {
        let in_parts = match expression.reference.path() {
            "" => expression.filters.iter().take_while(|filter| filter.works_in_parts()).count(),
            _ => 0,
        };
        Self { expression, filters: expression.filters.split_at(in_parts), kept: Vec::new(), kept_bytes: 0, count: 0 }
    }

    /// The filters after a `length`, if nothing but the length of the list is needed.
    fn filters_after_count(&self) -> Option<&'a [Filter]> {
        match self.filters.1 {
            [Filter::Length, later @ ..] if self.expression.reference.path().is_empty() => Some(later),
            _ => None,
        }
    }

    pub(crate) fn add(&mut self, entry: Value) {
        // These filters take any list and give a list.
        let Ok(Some(Value::Array(part))) = apply_all(self.filters.0, Some(vec![entry].into())) else { return };
        self.count += part.len();
        if self.filters_after_count().is_none() {
            self.kept_bytes += part.iter().map(|value| JsonSize::of_value(value).memory_bytes()).sum::<usize>();
            self.kept.extend(part);
        }
    }

    pub(crate) fn finish(self) -> Evaluated {
        match (self.filters_after_count(), self.expression.reference.path()) {
            (Some(later), _) => self.expression.filter(later, Some(self.count.into())),
            (None, "") => self.expression.filter(self.filters.1, Some(self.kept.into())),
            (None, _) => self.expression.evaluate(Some(&self.kept.into())),
        }
    }
}

/// Splits off the first word, which ends at a space or at one of `ends`. The spaces around it are dropped.
fn split_word<'a>(text: &'a str, ends: &[char]) -> (&'a str, &'a str) {
    let text = text.trim_start();
    let end = text.find(|character: char| character.is_whitespace() || ends.contains(&character));
    let (word, rest) = text.split_at(end.unwrap_or(text.len()));
    (word, rest.trim_start())
}

/// Splits off the JSON between brackets, if `text` starts with one. Only a string of JSON can hold a bracket.
fn split_argument(text: &str) -> Result<(Option<&str>, &str), String> {
    let Some(inside) = text.strip_prefix('(') else { return Ok((None, text)) };
    let mut is_in_string = false;
    let mut characters = inside.char_indices();
    while let Some((offset, character)) = characters.next() {
        match character {
            '\\' if is_in_string => drop(characters.next()),
            '"' => is_in_string = !is_in_string,
            ')' if !is_in_string => return Ok((Some(&inside[..offset]), inside[offset + 1..].trim_start())),
            _ => {}
        }
    }
    Err("a filter's ( has no )".into())
}
