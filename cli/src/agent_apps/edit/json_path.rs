//! Adds, replaces or removes one value at any depth of a JSON file.
//!
//! Every other byte stays, and a result is used only if it means the old document with exactly that change.

use jsonc_parser::{ParseResult, ast::Value as Node, common::Ranged};
use serde_json::{Value, json};

use super::{
    Format,
    change::describe_key_path,
    json::{self, JsonSyntax, parse_tree},
    json_container::Container,
    text::{render_literal, split_byte_order_mark},
};
use crate::setup_error::ConfigFileError;

/// One step of the way from the top of a document to a value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Step<'a> {
    Key(&'a str),
    Index(usize),
}

/// Returns `text` with `item` at the end of the list under `keys`, which is made if it is missing.
pub(crate) fn append(text: &str, keys: &[&str], item: &Value) -> Result<String, ConfigFileError> {
    let path: Vec<_> = keys.iter().copied().map(Step::Key).collect();
    let text = match find_value(&mut Format::Json.parse(text)?, &path) {
        Some(Value::Array(_)) => text.to_owned(),
        Some(_) => return Err(ConfigFileError::NotAList(describe_key_path(keys))),
        None => Format::Json.merge(text, &keys.iter().rev().fold(json!([]), |inner, key| json!({*key: inner})))?,
    };
    let change_value = |list: &mut Value| {
        list.as_array_mut()?.push(item.clone());
        Some(())
    };
    edit(&text, &path, JsonSyntax::Jsonc, change_value, |body, tree, list| {
        Some(Container::new(body, tree, list)?.with_new_item(&render_literal(item)))
    })
}

/// Returns `text` with `value` in place of the one at `path`.
pub(crate) fn replace(text: &str, path: &[Step<'_>], value: &Value) -> Result<String, ConfigFileError> {
    let change_value = |old: &mut Value| {
        *old = value.clone();
        Some(())
    };
    edit(text, path, JsonSyntax::Jsonc, change_value, |body, _, old| {
        Some([&body[..old.start()], &render_literal(value), &body[old.end()..]].concat())
    })
}

/// Returns `text` without the item or the member at `path`. Comments around it stay.
pub(crate) fn remove(text: &str, path: &[Step<'_>], syntax: JsonSyntax) -> Result<String, ConfigFileError> {
    let (last_step, parent_path) = path.split_last().ok_or(ConfigFileError::UnsupportedLayout)?;
    let change_value = |parent: &mut Value| match (parent, *last_step) {
        (Value::Object(members), Step::Key(key)) => members.shift_remove(key).map(drop),
        (Value::Array(items), Step::Index(index)) if index < items.len() => {
            items.remove(index);
            Some(())
        }
        _ => None,
    };
    edit(text, parent_path, syntax, change_value, |body, tree, parent| {
        let index = match *last_step {
            Step::Key(key) => parent.as_object()?.properties.iter().position(|member| member.name.as_str() == key)?,
            Step::Index(index) => index,
        };
        Container::new(body, tree, parent)?.without_item(index)
    })
}

/// Removes the list or object at `path` if it holds nothing, not even a comment, and then likewise each one around it.
pub(crate) fn remove_blank_containers(
    text: &str,
    path: &[Step<'_>],
    syntax: JsonSyntax,
) -> Result<String, ConfigFileError> {
    let Some((_, parent_path)) = path.split_last() else { return Ok(text.to_owned()) };
    let (_, body) = split_byte_order_mark(text);
    let tree = parse_tree(body, syntax)?;
    let container = Container::new(body, &tree, find_node(&tree, path)?);
    if !container.is_some_and(|container| container.is_blank()) {
        return Ok(text.to_owned());
    }
    remove_blank_containers(&remove(text, path, syntax)?, parent_path, syntax)
}

/// Changes the text of the value at `path`, and checks the result against the same change to the parsed value.
fn edit(
    text: &str,
    path: &[Step<'_>],
    syntax: JsonSyntax,
    change_value: impl FnOnce(&mut Value) -> Option<()>,
    change_text: impl FnOnce(&str, &ParseResult<'_>, &Node<'_>) -> Option<String>,
) -> Result<String, ConfigFileError> {
    let (byte_order_mark, body) = split_byte_order_mark(text);
    let tree = parse_tree(body, syntax)?;
    let edited = change_text(body, &tree, find_node(&tree, path)?).ok_or(ConfigFileError::UnsupportedLayout)?;

    let mut expected = json::parse(body, syntax)?.unwrap_or_default();
    find_value(&mut expected, path).and_then(change_value).ok_or(ConfigFileError::UnsupportedLayout)?;
    if json::parse(&edited, syntax).ok().flatten() != Some(expected) {
        return Err(ConfigFileError::UnsupportedLayout);
    }
    Ok(format!("{byte_order_mark}{edited}"))
}

fn find_value<'a>(document: &'a mut Value, path: &[Step<'_>]) -> Option<&'a mut Value> {
    path.iter().try_fold(document, |value, step| match *step {
        Step::Key(key) => value.get_mut(key),
        Step::Index(index) => value.get_mut(index),
    })
}

/// Follows `path`. A key that appears twice on the way is refused, because apps differ in which of the two they take.
fn find_node<'a, 'text>(tree: &'a ParseResult<'text>, path: &[Step<'_>]) -> Result<&'a Node<'text>, ConfigFileError> {
    let mut node = tree.value.as_ref();
    for step in path {
        node = match (node, *step) {
            (Some(Node::Array(array)), Step::Index(index)) => array.elements.get(index),
            (Some(Node::Object(object)), Step::Key(key)) => {
                let mut members = object.properties.iter().filter(|member| member.name.as_str() == key);
                let first = members.next();
                if members.next().is_some() {
                    return Err(ConfigFileError::RepeatedKey(key.to_owned()));
                }
                first.map(|member| &member.value)
            }
            _ => None,
        };
    }
    node.ok_or(ConfigFileError::UnsupportedLayout)
}
