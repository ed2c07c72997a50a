//! Edits JSON with comments, and JSON5.
//!
//! The parser says where things are, and new text is spliced in there. The parser's own editor is not used, because it
//! would drop blank lines and unfold one-line objects.

use jsonc_parser::{
    CollectOptions, CommentCollectionStrategy, ParseOptions, ParseResult,
    ast::{Object, Value as Node},
    common::Ranged,
    parse_to_ast,
    tokens::Token,
};
use serde_json::Value;

use super::{
    change::KeyChange,
    json_path::{self, Step},
    text::{append_lines, indent_at, line_break_of, line_end, render_literal},
};
use crate::setup_error::ConfigFileError;

/// The extensions of JSON that a file may use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum JsonSyntax {
    /// Only comments and trailing commas are allowed.
    Jsonc,
    Json5,
}

/// Returns the value that `text` holds, or `None` if it holds only blanks and comments.
pub(super) fn parse(text: &str, syntax: JsonSyntax) -> Result<Option<Value>, ConfigFileError> {
    Ok(parse_tree(text, syntax)?.value.map(Value::from))
}

pub(super) fn parse_tree(text: &str, syntax: JsonSyntax) -> Result<ParseResult<'_>, ConfigFileError> {
    let is_json5 = syntax == JsonSyntax::Json5;
    let options = ParseOptions {
        allow_comments: true,
        allow_trailing_commas: true,
        allow_missing_commas: false,
        allow_loose_object_property_names: is_json5,
        allow_single_quoted_strings: is_json5,
        allow_hexadecimal_numbers: is_json5,
        allow_unary_plus_numbers: is_json5,
        allow_bare_decimal_point_numbers: is_json5,
        allow_non_finite_numbers: is_json5,
        allow_extended_string_escapes: is_json5,
    };
    let format = if is_json5 { "JSON5" } else { "JSON" };
    parse_to_ast(text, &CollectOptions { comments: CommentCollectionStrategy::Off, tokens: true }, &options)
        .map_err(|error| ConfigFileError::Syntax { format, problem: error.to_string() })
}

/// Fails if a key that `patch` sets appears twice in `text`, because apps differ in which of the two they take.
pub(super) fn refuse_repeated_keys(text: &str, patch: &Value, syntax: JsonSyntax) -> Result<(), ConfigFileError> {
    match parse_tree(text, syntax)?.value {
        Some(root) => refuse_repeated_keys_in(&root, patch),
        None => Ok(()),
    }
}

fn refuse_repeated_keys_in(node: &Node<'_>, patch: &Value) -> Result<(), ConfigFileError> {
    let Some(object) = node.as_object() else { return Ok(()) };
    let Some(patch) = patch.as_object() else { return Ok(()) };
    for (key, inner_patch) in patch {
        let mut members = object.properties.iter().filter(|member| member.name.as_str() == key);
        let Some(member) = members.next() else { continue };
        if members.next().is_some() {
            return Err(ConfigFileError::RepeatedKey(key.clone()));
        }
        refuse_repeated_keys_in(&member.value, inner_patch)?;
    }
    Ok(())
}

/// Returns `text` with one key replaced or added.
pub(super) fn set_key(text: &str, change: &KeyChange<'_>, syntax: JsonSyntax) -> Result<String, ConfigFileError> {
    let tree = parse_tree(text, syntax)?;
    let Some(Node::Object(root)) = &tree.value else {
        // The file holds at most comments, so it first gets an empty object after them.
        let comments = if text.trim().is_empty() { "" } else { text };
        return set_key(&append_lines(comments, "{}\n"), change, syntax);
    };
    let mut object = root;
    for key in &change.parent_keys {
        object = object.get_object(key).ok_or(ConfigFileError::UnsupportedLayout)?;
    }

    let Some(old_member) = object.get(change.key) else {
        let indent_step = member_indent(text, root).unwrap_or("  ");
        return Ok(add_member(text, object, change, indent_step, has_trailing_comma(&tree, object)));
    };
    let mut edited = text.to_owned();
    edited.replace_range(old_member.value.start()..old_member.value.end(), &render_literal(change.value));
    Ok(edited)
}

/// Returns `text` without `key`, and without those of `parent_keys` that then hold nothing.
pub(super) fn remove_key(
    text: &str,
    parent_keys: &[&str],
    key: &str,
    syntax: JsonSyntax,
) -> Result<String, ConfigFileError> {
    let parent_path: Vec<_> = parent_keys.iter().copied().map(Step::Key).collect();
    let edited = json_path::remove(text, &[&parent_path[..], &[Step::Key(key)]].concat(), syntax)?;
    json_path::remove_blank_containers(&edited, &parent_path, syntax)
}

/// Returns `text` with a new last member in `object`, laid out as the other members are.
fn add_member(
    text: &str,
    object: &Object<'_>,
    change: &KeyChange<'_>,
    indent_step: &str,
    has_trailing_comma: bool,
) -> String {
    let closing_brace = object.range.end - 1;
    let content_end = text[..closing_brace].trim_end().len();
    let closes_on_own_line = text[content_end..closing_brace].contains('\n');
    let last_member = object.properties.last();
    let key = Value::from(change.key);
    let comma = if has_trailing_comma { "," } else { "" };

    let mut edited = text.to_owned();
    if last_member.is_some() && !closes_on_own_line {
        edited.insert_str(content_end, &format!(" {key}: {}{comma}", render_literal(change.value)));
    } else {
        let object_indent = indent_at(text, object.range.start);
        let indent = member_indent(text, object).map_or_else(|| format!("{object_indent}{indent_step}"), str::to_owned);
        let mut lines = format!("\n{indent}{key}: {}{comma}", render_indented(change.value, &indent, indent_step));
        let mut offset = line_end(text, content_end);
        if !closes_on_own_line {
            // The object was an empty `{}`, whose closing brace moves to a line of its own.
            lines += &format!("\n{object_indent}");
            offset = closing_brace;
        }
        edited.insert_str(offset, &lines.replace('\n', line_break_of(text)));
    }

    // The comma goes in last, because it lies before the new member and would shift that member's offset.
    if let Some(last_member) = last_member
        && !has_trailing_comma
    {
        edited.insert(last_member.range.end, ',');
    }
    edited
}

fn has_trailing_comma(tree: &ParseResult<'_>, object: &Object<'_>) -> bool {
    let Some(last_member) = object.properties.last() else { return false };
    let after_last_member = last_member.range.end..object.range.end - 1;
    let mut tokens = tree.tokens.iter().flatten();
    tokens.any(|token| token.token == Token::Comma && after_last_member.contains(&token.range.start))
}

/// Returns the indent of the members of `object`, or `None` unless it has members on lines of their own.
pub(super) fn member_indent<'a>(text: &'a str, object: &Object<'_>) -> Option<&'a str> {
    let last_member_start = object.properties.last()?.range.start;
    let spans_lines = text[object.range.start..last_member_start].contains('\n');
    if spans_lines { Some(indent_at(text, last_member_start)) } else { None }
}

/// Writes an object with one member a line, for a place whose line starts with `indent`. Other values take one line.
fn render_indented(value: &Value, indent: &str, indent_step: &str) -> String {
    let Value::Object(members) = value else { return render_literal(value) };
    let member_indent = format!("{indent}{indent_step}");
    let mut lines = Vec::new();
    for (key, value) in members {
        let key = Value::from(key.as_str());
        lines.push(format!("\n{member_indent}{key}: {}", render_indented(value, &member_indent, indent_step)));
    }
    format!("{{{}\n{indent}}}", lines.join(","))
}
