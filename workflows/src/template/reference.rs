//! A reference: the name of a value that a template can use.

use std::fmt;

use melra_core::{evidence::lookup, named};
use serde_json::Value;

// The entries of a node's list of results that a reference takes.
named!(ListPart { All = "results", Succeeded = "succeeded", Failed = "failed" });

/// The name of a value. Each path is dotted, and an empty one stands for the whole value.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Reference {
    /// The run's param of this name.
    Param(String),
    /// Part of an earlier node's result.
    Result { node: String, path: String },
    /// The answer that a person gave to an earlier node.
    Input { node: String },
    /// Part of the list that has an entry for each item, branch or iteration of an earlier node.
    List { node: String, part: ListPart, path: String },
    /// Part of a for_each's current item.
    Item(String),
    /// The number of a loop's current iteration, from 0.
    LoopIndex,
    /// Part of the result of a loop's previous iteration.
    LoopPrevious(String),
    /// Part of the result of the previous step in a list of requests.
    Previous(String),
    /// Part of the result of the step that a compensation undoes.
    Target(String),
}

impl fmt::Display for Reference {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Param(name) => write!(out, "params.{name}"),
            Self::Result { node, .. } => write!(out, "nodes.{node}.result"),
            Self::Input { node } => write!(out, "nodes.{node}.input"),
            Self::List { node, part, .. } => write!(out, "nodes.{node}.{part}"),
            Self::Item(_) => write!(out, "item"),
            Self::LoopIndex => write!(out, "loop.index"),
            Self::LoopPrevious(_) => write!(out, "loop.previous"),
            Self::Previous(_) => write!(out, "previous"),
            Self::Target(_) => write!(out, "target.result"),
        }?;
        match self.path() {
            "" => Ok(()),
            path => write!(out, ".{path}"),
        }
    }
}

impl Reference {
    /// Parses a reference of schema 1.1.0.
    pub(super) fn parse_basic(text: &str) -> Option<Self> {
        let (root, rest) = split_root(text)?;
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

    /// Parses a reference of schema 1.2.0.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (root, rest) = split_root(text)?;
        match (root, rest.split_once('.').unwrap_or((rest, ""))) {
            ("nodes", _) => Self::parse_node_value(rest),
            ("loop", ("index", "")) => Some(Self::LoopIndex),
            ("loop", ("previous", path)) => Some(Self::LoopPrevious(path.into())),
            ("previous", _) => Some(Self::Previous(rest.into())),
            ("target", ("result", path)) => Some(Self::Target(path.into())),
            _ => Self::parse_basic(text),
        }
    }

    /// Parses what follows `nodes.`. A node's id may hold dots, so it ends at the first word that names a value.
    fn parse_node_value(text: &str) -> Option<Self> {
        text.match_indices('.').find_map(|(dot, _)| {
            let (node, rest) = (&text[..dot], &text[dot + 1..]);
            match rest.split_once('.').unwrap_or((rest, "")) {
                ("result", path) => Some(Self::Result { node: node.into(), path: path.into() }),
                ("input", "") => Some(Self::Input { node: node.into() }),
                (part, path) => Some(Self::List { part: part.parse().ok()?, node: node.into(), path: path.into() }),
            }
        })
    }

    /// Returns the id of the node that this refers to, if it names one.
    pub(crate) fn node(&self) -> Option<&str> {
        match self {
            Self::Result { node, .. } | Self::Input { node } | Self::List { node, .. } => Some(node),
            _ => None,
        }
    }

    /// Returns the name of the param that this refers to, if it refers to one.
    pub(crate) fn param(&self) -> Option<&str> {
        match self {
            Self::Param(name) => Some(name),
            _ => None,
        }
    }

    pub(crate) fn path(&self) -> &str {
        match self {
            Self::Result { path, .. }
            | Self::List { path, .. }
            | Self::Item(path)
            | Self::LoopPrevious(path)
            | Self::Previous(path)
            | Self::Target(path) => path,
            Self::Param(_) | Self::Input { .. } | Self::LoopIndex => "",
        }
    }

    /// Tells whether the value is a step's output or a person's answer, which nobody can see before the run.
    pub(crate) fn is_output(&self) -> bool {
        !matches!(self, Self::Param(_) | Self::Item(_) | Self::LoopIndex)
    }
}

fn split_root(text: &str) -> Option<(&str, &str)> {
    let (root, rest) = text.split_once('.').unwrap_or((text, ""));
    if text.ends_with('.') || rest.contains(char::is_whitespace) { None } else { Some((root, rest)) }
}

/// Returns the part of `root` at a dotted path. Where a result has no `json`, that word leads into the JSON text of
/// its `content` or `stdout`.
pub(crate) fn value_at(root: &Value, path: &str) -> Option<Value> {
    let mut value = root;
    let mut rest = path;
    while !rest.is_empty() {
        let (segment, after) = rest.split_once('.').unwrap_or((rest, ""));
        value = match value {
            Value::Array(items) => items.get(segment.parse::<usize>().ok()?)?,
            Value::Object(members) if segment == "json" && !members.contains_key(segment) => {
                return match after {
                    "" => lookup::whole_json_of(value),
                    _ => lookup::value_at(value, rest).map(|found| found.into_owned()),
                };
            }
            _ => value.get(segment)?,
        };
        rest = after;
    }
    Some(value.clone())
}
