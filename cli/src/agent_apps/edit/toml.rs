//! Edits TOML. A table is appended or cut out as text, and any other change is made by the toml_edit library.

use std::ops::Range;

use serde_json::Value;
use toml_edit::{Document, DocumentMut, Item, Table, TableLike};

use super::{
    change::KeyChange,
    text::{append_lines, line_break_of, render_literal, whole_lines},
};
use crate::setup_error::ConfigFileError;

pub(super) fn parse(text: &str) -> Result<Value, ConfigFileError> {
    Ok(table_to_json(parse_document(text)?.as_table()))
}

fn parse_document(text: &str) -> Result<DocumentMut, ConfigFileError> {
    text.parse().map_err(|error: toml_edit::TomlError| {
        // The error's own display is not used, because it quotes the line, which may hold a secret.
        let offset = error.span().map_or(0, |span| span.start);
        let line = text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1;
        ConfigFileError::Syntax { format: "TOML", problem: format!("{} on line {line}", error.message().trim()) }
    })
}

fn table_to_json(table: &dyn TableLike) -> Value {
    table.iter().map(|(key, item)| (key, item_to_json(item))).collect()
}

fn item_to_json(item: &Item) -> Value {
    match item {
        Item::None => Value::Null,
        Item::Value(value) => value_to_json(value),
        Item::Table(table) => table_to_json(table),
        Item::ArrayOfTables(tables) => tables.iter().map(|table| table_to_json(table)).collect(),
    }
}

fn value_to_json(value: &toml_edit::Value) -> Value {
    use toml_edit::Value::*;
    match value {
        String(text) => text.value().as_str().into(),
        Integer(number) => (*number.value()).into(),
        Float(number) => (*number.value()).into(),
        Boolean(flag) => (*flag.value()).into(),
        Datetime(time) => time.value().to_string().into(),
        Array(items) => items.iter().map(value_to_json).collect(),
        InlineTable(table) => table_to_json(table),
    }
}

/// Returns `text` with one key replaced or added.
pub(super) fn set_key(text: &str, change: &KeyChange<'_>) -> Result<String, ConfigFileError> {
    let mut document = parse_document(text)?;
    // The library gathers dotted keys that were written apart, so it cannot write every file back as it was.
    let library_keeps_layout = document.to_string().lines().eq(text.lines());
    let mut parent = document.as_item_mut();
    for key in &change.parent_keys {
        parent = parent.get_mut(*key).ok_or(ConfigFileError::UnsupportedLayout)?;
    }

    if change.value.is_object() && parent.is_table() {
        let table_name = [&change.parent_keys[..], &[change.key]].concat().join(".");
        let tables = render_tables(&table_name, change.value);
        let tables = if text.trim().is_empty() { tables.trim_start() } else { &tables };
        return Ok(append_lines(text, tables));
    }

    if !library_keeps_layout {
        return Err(ConfigFileError::UnsupportedLayout);
    }
    let table = parent.as_table_like_mut().ok_or(ConfigFileError::UnsupportedLayout)?;
    let mut new_value = to_inline_value(change.value)?;
    if let Some(old_value) = table.get_mut(change.key).and_then(Item::as_value_mut) {
        // The decor is the blanks and the comment around a value.
        *new_value.decor_mut() = old_value.decor().clone();
        *old_value = new_value;
    } else {
        table.insert(change.key, Item::Value(new_value));
    }
    Ok(restore_line_breaks(text, &document.to_string()))
}

/// Returns `text` without `key`. Comments on lines of their own stay.
pub(super) fn remove_key(text: &str, parent_keys: &[&str], key: &str) -> Result<String, ConfigFileError> {
    let document = Document::parse(text).map_err(|_| ConfigFileError::UnsupportedLayout)?;
    let parent = parent_keys.iter().try_fold(document.as_item(), |item, key| item.get(*key));
    let Some(table) = parent.and_then(Item::as_table) else { return remove_inline_key(text, parent_keys, key) };

    let mut lines = Vec::new();
    collect_lines(text, table.get(key).ok_or(ConfigFileError::UnsupportedLayout)?, &mut lines);
    lines.sort_by_key(|range| range.start);
    let mut edited = text.to_owned();
    for range in lines.into_iter().rev() {
        edited.replace_range(range, "");
    }
    Ok(edited)
}

/// Adds the places of the lines that define `item` to `lines`. A header takes the blank line above it along.
fn collect_lines(text: &str, item: &Item, lines: &mut Vec<Range<usize>>) {
    let tables: Vec<&Table> = match item {
        Item::None => return,
        Item::Value(value) => return lines.extend(value.span().map(|span| whole_lines(text, span))),
        Item::Table(table) => vec![table],
        Item::ArrayOfTables(tables) => tables.iter().collect(),
    };
    for table in tables {
        let has_header = !table.is_implicit() && !table.is_dotted();
        if has_header && let Some(span) = table.span() {
            let header = whole_lines(text, span.start..span.start);
            let line_above = text[..header.start].split_inclusive('\n').next_back();
            let blank_length = line_above.filter(|line| line.trim().is_empty()).map_or(0, str::len);
            lines.push(header.start - blank_length..header.end);
        }
        for (_, inner) in table {
            collect_lines(text, inner, lines);
        }
    }
}

/// Returns `text` without `key` of an inline table.
fn remove_inline_key(text: &str, parent_keys: &[&str], key: &str) -> Result<String, ConfigFileError> {
    let mut document = parse_document(text)?;
    if !document.to_string().lines().eq(text.lines()) {
        return Err(ConfigFileError::UnsupportedLayout);
    }
    let parent = parent_keys.iter().try_fold(document.as_item_mut(), |item, key| item.get_mut(*key));
    parent.and_then(Item::as_table_like_mut).ok_or(ConfigFileError::UnsupportedLayout)?.remove(key);
    Ok(restore_line_breaks(text, &document.to_string()))
}

/// Writes the table `[name]` and the tables below it, each after a blank line. A table that holds only other tables
/// gets no header.
fn render_tables(name: &str, table: &Value) -> String {
    let mut own_lines = String::new();
    let mut inner_tables = String::new();
    for (key, value) in table.as_object().into_iter().flatten() {
        if value.is_object() {
            inner_tables += &render_tables(&format!("{name}.{key}"), value);
        } else {
            own_lines += &format!("{key} = {}\n", render_literal(value));
        }
    }
    if own_lines.is_empty() { inner_tables } else { format!("\n[{name}]\n{own_lines}{inner_tables}") }
}

fn to_inline_value(value: &Value) -> Result<toml_edit::Value, ConfigFileError> {
    let Value::Object(members) = value else {
        return render_literal(value).parse().map_err(|_| ConfigFileError::UnsupportedLayout);
    };
    let members = members.iter().map(|(key, value)| Ok((key.as_str(), Item::Value(to_inline_value(value)?))));
    Ok(members.collect::<Result<Table, ConfigFileError>>()?.into_inline_table().into())
}

/// Gives the lines before and after the library's change the bytes that they had in `old_text`, because the library
/// ends every line of `new_text` with LF.
fn restore_line_breaks(old_text: &str, new_text: &str) -> String {
    let old_lines: Vec<_> = old_text.split_inclusive('\n').collect();
    let new_lines: Vec<_> = new_text.lines().collect();
    let is_same = |(old, new): &(&&str, &&str)| old.trim_end_matches(['\r', '\n']) == **new;
    let same_at_start = old_lines.iter().zip(&new_lines).take_while(is_same).count();
    let pairs_from_end = old_lines[same_at_start..].iter().rev().zip(new_lines[same_at_start..].iter().rev());
    let same_at_end = pairs_from_end.take_while(is_same).count();

    let line_break = line_break_of(old_text);
    let mut result = old_lines[..same_at_start].concat();
    if !result.is_empty() && !result.ends_with('\n') {
        result += line_break;
    }
    for changed_line in &new_lines[same_at_start..new_lines.len() - same_at_end] {
        result += changed_line;
        result += line_break;
    }
    result + &old_lines[old_lines.len() - same_at_end..].concat()
}
