//! TOML.

use serde_json::Value;
use toml_edit::{DocumentMut, Item, Table, TableLike};

use super::{Change, Flaw, appended, literal, newline};

fn parse(text: &str) -> Result<DocumentMut, Flaw> {
    text.parse().map_err(|error: toml_edit::TomlError| {
        // The error's own display quotes the line.
        let before = text.bytes().take(error.span().map_or(0, |span| span.start));
        let line = before.filter(|byte| *byte == b'\n').count() + 1;
        Flaw::Syntax { format: "TOML", problem: format!("{} on line {line}", error.message().trim()) }
    })
}

pub(super) fn read(text: &str) -> Result<Value, Flaw> {
    Ok(of_table(parse(text)?.as_table()))
}

fn of_table(table: &dyn TableLike) -> Value {
    let of_item = |item: &Item| match item {
        Item::None => Value::Null,
        Item::Value(value) => of_value(value),
        Item::Table(table) => of_table(table),
        Item::ArrayOfTables(tables) => tables.iter().map(|table| of_table(table)).collect(),
    };
    table.iter().map(|(key, item)| (key, of_item(item))).collect()
}

fn of_value(value: &toml_edit::Value) -> Value {
    use toml_edit::Value::*;
    match value {
        String(text) => text.value().as_str().into(),
        Integer(number) => (*number.value()).into(),
        Float(number) => (*number.value()).into(),
        Boolean(truth) => (*truth.value()).into(),
        Datetime(time) => time.value().to_string().into(),
        Array(items) => items.iter().map(of_value).collect(),
        InlineTable(table) => of_table(table),
    }
}

pub(super) fn set(text: &str, change: &Change<'_>) -> Result<String, Flaw> {
    let mut document = parse(text)?;
    // The library gathers dotted keys that were written apart.
    let survives = document.to_string().lines().eq(text.lines());
    let parent = change.parents.iter().try_fold(document.as_item_mut(), |item, key| item.get_mut(*key));
    let parent = parent.ok_or(Flaw::Layout)?;
    if change.value.is_object() && parent.is_table() {
        let tables = tables(&[&change.parents[..], &[change.key]].concat().join("."), change.value);
        return Ok(appended(text, if text.trim().is_empty() { tables.trim_start() } else { &tables }));
    }
    let table = parent.as_table_like_mut().filter(|_| survives).ok_or(Flaw::Layout)?;
    let mut new = inline(change.value)?;
    if let Some(old) = table.get_mut(change.key).and_then(Item::as_value_mut) {
        *new.decor_mut() = old.decor().clone();
        *old = new;
    } else {
        table.insert(change.key, Item::Value(new));
    }
    Ok(with_line_breaks_of(text, &document.to_string()))
}

/// `[name]` and the tables below it, each after a blank line.
fn tables(name: &str, table: &Value) -> String {
    let (inner, plain): (Vec<_>, Vec<_>) = table.as_object().into_iter().flatten().partition(|(_, it)| it.is_object());
    let header = (!plain.is_empty()).then(|| format!("\n[{name}]\n"));
    let pairs = plain.iter().map(|(key, value)| format!("{key} = {}\n", literal(value)));
    let inner = inner.iter().map(|(key, table)| tables(&format!("{name}.{key}"), table));
    header.into_iter().chain(pairs).chain(inner).collect()
}

fn inline(value: &Value) -> Result<toml_edit::Value, Flaw> {
    let Value::Object(members) = value else { return literal(value).parse().map_err(|_| Flaw::Layout) };
    let members = members.iter().map(|(key, value)| Ok((key.as_str(), Item::Value(inline(value)?))));
    Ok(members.collect::<Result<Table, Flaw>>()?.into_inline_table().into())
}

/// The library ends every line with LF. The lines before and after its change get back the bytes that they had.
fn with_line_breaks_of(old: &str, new: &str) -> String {
    let (was, now): (Vec<_>, Vec<_>) = (old.split_inclusive('\n').collect(), new.lines().collect());
    let is_same = |(was, now): &(&&str, &&str)| was.trim_end_matches(['\r', '\n']) == **now;
    let head = was.iter().zip(&now).take_while(is_same).count();
    let tail = was[head..].iter().rev().zip(now[head..].iter().rev()).take_while(is_same).count();
    let before = was[..head].concat();
    let ending = newline(old);
    let open_line = if before.is_empty() || before.ends_with('\n') { "" } else { ending };
    let changed: String = now[head..now.len() - tail].iter().flat_map(|line| [*line, ending]).collect();
    format!("{before}{open_line}{changed}{}", was[was.len() - tail..].concat())
}
