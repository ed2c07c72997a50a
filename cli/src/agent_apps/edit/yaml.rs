//! Edits YAML. One parser says what the file means, and a lossless one says where its keys are.

use std::ops::Range;

use serde_json::Value;
use yaml_edit::{Mapping, YamlFile, YamlNode};

use super::{
    change::{KeyChange, describe_key_path},
    text::{append_lines, indent_at, line_break_of, line_end, render_literal, whole_lines},
};
use crate::setup_error::ConfigFileError;

const INDENT_STEP: &str = "  ";
/// The values of these keys are MELRA's own fixed words, which need no quotes.
const UNQUOTED_KEYS: [&str; 4] = ["name", "type", "version", "schema"];

/// Returns the value that `text` holds, or `None` if it holds only blanks and comments.
pub(super) fn parse(text: &str) -> Result<Option<Value>, ConfigFileError> {
    crate::yaml::check_limits(text).map_err(syntax_error)?;
    // The text is parsed into YAML's own tree first, because that refuses a repeated key.
    let document: yaml_serde::Value = yaml_serde::from_str(text).map_err(syntax_error)?;
    let document = serde_json::to_value(document).map_err(syntax_error)?;
    Ok(if document.is_null() { None } else { Some(document) })
}

fn syntax_error(error: impl ToString) -> ConfigFileError {
    // The parser puts the text that it objects to in double quotes, and that text may be a secret.
    let mut problem = error.to_string();
    if let Some(open) = problem.find('"')
        && let Some(close) = problem.rfind('"')
    {
        problem.replace_range(open..=close, "…");
    }
    ConfigFileError::Syntax { format: "YAML", problem }
}

/// The mapping in which a key is to be set.
struct Section {
    mapping: Mapping,
    /// The place of the key that introduces the mapping, or `None` for the top level.
    heading: Option<Range<usize>>,
}

/// Returns `text` with one key replaced or added.
pub(super) fn set_key(text: &str, change: &KeyChange<'_>) -> Result<String, ConfigFileError> {
    let file: YamlFile = text.parse().map_err(|_| ConfigFileError::UnsupportedLayout)?;
    let Some(root) = file.document().and_then(|document| document.as_mapping()) else {
        return Ok(append_lines(text, &render_block(change.key, change.value, "")));
    };
    let section = find_section(text, root, &change.parent_keys)?;
    let first_key = section.mapping.keys().next().and_then(|key| node_span(text, &key));
    let indent = first_key.map_or("", |key| indent_at(text, key.start));

    match key_span(text, &section.mapping, change.key) {
        Some(old_key) => replace_value(text, &section.mapping, old_key.end, change, indent),
        None => add_key(text, &section, change, indent),
    }
}

/// Returns `text` without the lines of `key`, and without the heading of its section if that then stands alone.
pub(super) fn remove_key(text: &str, parent_keys: &[&str], key: &str) -> Result<String, ConfigFileError> {
    let file: YamlFile = text.parse().map_err(|_| ConfigFileError::UnsupportedLayout)?;
    let root = file.document().and_then(|document| document.as_mapping()).ok_or(ConfigFileError::UnsupportedLayout)?;
    let Section { mapping, heading } = find_section(text, root, parent_keys)?;
    let key_place = key_span(text, &mapping, key).ok_or(ConfigFileError::UnsupportedLayout)?;
    let value_place = mapping.get(key).and_then(|value| node_span(text, &value)).filter(|span| !span.is_empty());
    let end = value_place.map_or(key_place.end, |span| span.end.max(key_place.end));

    let mut edited = text.to_owned();
    edited.replace_range(whole_lines(text, key_place.start..end), "");
    if let Some(heading) = heading
        && mapping.keys().count() == 1
        && text[heading.end..line_end(text, heading.end)].trim() == ":"
    {
        edited.replace_range(whole_lines(text, heading), "");
    }
    Ok(edited)
}

/// Follows `parent_keys` down from `root`.
///
/// The file's own sections must be in block style. Inside MELRA's entry flow style is accepted, since apps do write
/// `env: {}` there.
fn find_section(text: &str, root: Mapping, parent_keys: &[&str]) -> Result<Section, ConfigFileError> {
    let depth_of_entry = parent_keys.iter().take_while(|key| **key != "melra").count();
    let mut section = Section { mapping: root, heading: None };
    for depth in 0..=parent_keys.len() {
        if depth <= depth_of_entry && section.mapping.is_flow_style() {
            return Err(ConfigFileError::FlowStyle(describe_key_path(&parent_keys[..depth])));
        }
        if let Some(key) = parent_keys.get(depth) {
            let heading = key_span(text, &section.mapping, key);
            let mapping = section.mapping.get_mapping(*key).ok_or(ConfigFileError::UnsupportedLayout)?;
            section = Section { mapping, heading };
        }
    }
    Ok(section)
}

/// Replaces the value of a key of `mapping`, which ends at `key_end` and is indented by `indent`.
fn replace_value(
    text: &str,
    mapping: &Mapping,
    key_end: usize,
    change: &KeyChange<'_>,
    indent: &str,
) -> Result<String, ConfigFileError> {
    let colon = key_end + text[key_end..].find(':').ok_or(ConfigFileError::UnsupportedLayout)?;
    let old_value = mapping.get(change.key).and_then(|value| node_span(text, &value));
    let value_end = match old_value {
        Some(span) if !span.is_empty() => span.end,
        _ => colon + 1,
    };

    if change.value.is_object() && !mapping.is_flow_style() {
        let members = render_members(change.value, &format!("{indent}{INDENT_STEP}"));
        let mut edited = insert_below(text, value_end, &members);
        edited.replace_range(key_end..value_end, ":");
        return Ok(edited);
    }
    let mut edited = text.to_owned();
    edited.replace_range(key_end..value_end, &format!(": {}", render_literal(change.value)));
    Ok(edited)
}

/// Adds a key to a section whose keys are indented by `indent`.
fn add_key(text: &str, section: &Section, change: &KeyChange<'_>, indent: &str) -> Result<String, ConfigFileError> {
    let KeyChange { key, value, .. } = change;
    let Some(heading) = &section.heading else { return Ok(append_lines(text, &render_block(key, value, indent))) };
    if !section.mapping.is_flow_style() {
        // The key goes first in its section, where it cannot come between a comment and what the comment is about.
        return Ok(insert_below(text, heading.end, &render_block(key, value, indent)));
    }

    let open_brace = heading.end + text[heading.end..].find('{').ok_or(ConfigFileError::UnsupportedLayout)?;
    let comma = if section.mapping.is_empty() { "" } else { ", " };
    let mut edited = text.to_owned();
    edited.insert_str(open_brace + 1, &format!("{key}: {}{comma}", render_literal(value)));
    Ok(edited)
}

/// Returns `text` with `lines` inserted after the line on which `offset` lies.
fn insert_below(text: &str, offset: usize, lines: &str) -> String {
    let lines = format!("\n{}", lines.trim_end()).replace('\n', line_break_of(text));
    let mut edited = text.to_owned();
    edited.insert_str(line_end(text, offset), &lines);
    edited
}

/// Returns the place of `key` itself in `text`, or `None` if `mapping` lacks that key.
fn key_span(text: &str, mapping: &Mapping, key: &str) -> Option<Range<usize>> {
    node_span(text, &mapping.find_entry_by_key(key)?.key_node()?)
}

/// Returns the place of `node` in `text`, without the blank lines and comments that follow it.
fn node_span(text: &str, node: &YamlNode) -> Option<Range<usize>> {
    let range = node.byte_range();
    let start = range.start as usize;
    let mut node_text = text.get(start..range.end as usize)?.trim_end();
    while let Some((earlier_lines, last_line)) = node_text.rsplit_once('\n')
        && last_line.trim_start().starts_with('#')
    {
        node_text = earlier_lines.trim_end();
    }
    Some(start..start + node_text.len())
}

/// Writes one key and its value as whole lines in block style.
fn render_block(key: &str, value: &Value, indent: &str) -> String {
    let inner_indent = format!("{indent}{INDENT_STEP}");
    match value {
        Value::Object(_) => format!("{indent}{key}:\n{}", render_members(value, &inner_indent)),
        Value::Array(items) if items.iter().any(Value::is_object) => {
            let mut lines = format!("{indent}{key}:\n");
            for item in items {
                let members = render_members(item, &format!("{inner_indent}{INDENT_STEP}"));
                lines += &format!("{inner_indent}- {}", members.trim_start());
            }
            lines
        }
        Value::String(word) if UNQUOTED_KEYS.contains(&key) => format!("{indent}{key}: {word}\n"),
        _ => format!("{indent}{key}: {}\n", render_literal(value)),
    }
}

fn render_members(object: &Value, indent: &str) -> String {
    object.as_object().into_iter().flatten().map(|(key, value)| render_block(key, value, indent)).collect()
}
