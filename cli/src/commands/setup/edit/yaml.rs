//! YAML. One parser says what the file means, and a lossless one says where its keys are.

use std::ops::Range;

use serde_json::Value;
use yaml_edit::{Mapping, YamlFile, YamlNode};

use super::{Change, Flaw, appended, indent_at, line_end, literal, newline, place};

const STEP: &str = "  ";

pub(super) fn read(text: &str) -> Result<Option<Value>, Flaw> {
    // The parser puts the text that it objects to in double quotes, and that may be a secret.
    let syntax = |problem: String| {
        let quoted = problem.find('"').zip(problem.rfind('"'));
        let problem =
            quoted.map_or(problem.clone(), |(open, close)| format!("{}…{}", &problem[..open], &problem[close + 1..]));
        Flaw::Syntax { format: "YAML", problem }
    };
    crate::yaml::check_limits(text).map_err(|limit| syntax(limit.to_string()))?;
    // This type refuses a repeated key.
    let document: yaml_serde::Value = yaml_serde::from_str(text).map_err(|error| syntax(error.to_string()))?;
    let document = serde_json::to_value(document).map_err(|error| syntax(error.to_string()))?;
    Ok(Some(document).filter(|document| !document.is_null()))
}

pub(super) fn set(text: &str, Change { parents, key, value }: &Change<'_>) -> Result<String, Flaw> {
    let file: YamlFile = text.parse().map_err(|_| Flaw::Layout)?;
    let Some(mut mapping) = file.document().and_then(|document| document.as_mapping()) else {
        return Ok(appended(text, &block(key, value, "")));
    };
    // The file's own sections must be blocks. Inside MELRA's entry, apps do write `env: {}`.
    let mut heading = None;
    let shared = parents.iter().take_while(|key| **key != "melra").count();
    for depth in 0..=parents.len() {
        if depth <= shared && mapping.is_flow_style() {
            return Err(Flaw::FlowStyle(place(&parents[..depth])));
        }
        if let Some(parent) = parents.get(depth) {
            heading = key_span(text, &mapping, parent);
            mapping = mapping.get_mapping(*parent).ok_or(Flaw::Layout)?;
        }
    }
    let first_key = mapping.keys().next().and_then(|key| span(text, &key));
    let indent = first_key.map_or("", |key| indent_at(text, key.start));
    let mut edited = text.to_owned();
    let mut add_below = |at, lines: String| {
        edited.insert_str(line_end(text, at), &format!("\n{}", lines.trim_end()).replace('\n', newline(text)));
    };
    match (key_span(text, &mapping, key), heading) {
        (Some(old_key), _) => {
            let old = mapping.get(*key).and_then(|old| span(text, &old)).filter(|old| !old.is_empty());
            let colon = text[old_key.end..].find(':').ok_or(Flaw::Layout)?;
            let end = old.map_or(old_key.end + colon + 1, |old| old.end);
            if value.is_object() && !mapping.is_flow_style() {
                add_below(end, members(value, &format!("{indent}{STEP}")));
                edited.replace_range(old_key.end..end, ":");
            } else {
                edited.replace_range(old_key.end..end, &format!(": {}", literal(value)));
            }
        }
        (None, Some(heading)) if mapping.is_flow_style() => {
            let open = heading.end + text[heading.end..].find('{').ok_or(Flaw::Layout)?;
            let comma = if mapping.is_empty() { "" } else { ", " };
            edited.insert_str(open + 1, &format!("{key}: {}{comma}", literal(value)));
        }
        // First in its section, where it can come between no comment and what that is about.
        (None, Some(heading)) => add_below(heading.end, block(key, value, indent)),
        (None, None) => return Ok(appended(text, &block(key, value, indent))),
    }
    Ok(edited)
}

fn key_span(text: &str, mapping: &Mapping, key: &str) -> Option<Range<usize>> {
    span(text, &mapping.find_entry_by_key(key)?.key_node()?)
}

/// Where a node is, less the blank lines and comments that follow it.
fn span(text: &str, node: &YamlNode) -> Option<Range<usize>> {
    let range = node.byte_range();
    let start = range.start as usize;
    let mut own = text.get(start..range.end as usize)?.trim_end();
    while let Some((rest, _)) = own.rsplit_once('\n').filter(|(_, last)| last.trim_start().starts_with('#')) {
        own = rest.trim_end();
    }
    Some(start..start + own.len())
}

fn block(key: &str, value: &Value, indent: &str) -> String {
    let inner = format!("{indent}{STEP}");
    match value {
        Value::Object(_) => format!("{indent}{key}:\n{}", members(value, &inner)),
        Value::Array(items) if items.iter().any(Value::is_object) => {
            let item = |item| format!("{inner}- {}", members(item, &format!("{inner}{STEP}")).trim_start());
            format!("{indent}{key}:\n{}", items.iter().map(item).collect::<String>())
        }
        // MELRA's own words need no quotes.
        Value::String(word) if ["name", "type", "version", "schema"].contains(&key) => {
            format!("{indent}{key}: {word}\n")
        }
        _ => format!("{indent}{key}: {}\n", literal(value)),
    }
}

fn members(object: &Value, indent: &str) -> String {
    object.as_object().into_iter().flatten().map(|(key, value)| block(key, value, indent)).collect()
}
