//! Adds an item to, or removes one from, a list at the top of a file of JSON with comments.
//!
//! Every other byte stays, and the result is used only if it means the old document with exactly that change.

use std::ops::Range;

use jsonc_parser::{
    ParseResult,
    ast::{Array, Value as Node},
    common::Ranged,
    tokens::Token,
};
use serde_json::{Value, json};

use super::{
    BYTE_ORDER_MARK, Format,
    json::{JsonSyntax, member_indent, parse_tree},
    text::{indent_at, line_break_of, line_end, render_literal},
};
use crate::setup_error::ConfigFileError;

/// Returns `text` with `item` at the end of the list `key`, which is made if it is missing.
pub(crate) fn append_item(text: &str, key: &str, item: &Value) -> Result<String, ConfigFileError> {
    if Format::Json.parse(text)?.get(key).is_none() {
        return append_item(&Format::Json.merge(text, &json!({key: []}))?, key, item);
    }
    edit_list(text, key, |items| items.push(item.clone()), |list| Some(list.with_new_item(&render_literal(item))))
}

/// Returns `text` without the item at `index` of the list `key`. Comments around the item stay.
pub(crate) fn remove_item(text: &str, key: &str, index: usize) -> Result<String, ConfigFileError> {
    let remove = |items: &mut Vec<Value>| {
        if index < items.len() {
            items.remove(index);
        }
    };
    edit_list(text, key, remove, |list| list.without_item(index))
}

fn edit_list(
    text: &str,
    key: &str,
    change_items: impl FnOnce(&mut Vec<Value>),
    change_text: impl FnOnce(&List<'_>) -> Option<String>,
) -> Result<String, ConfigFileError> {
    let body = text.trim_start_matches(BYTE_ORDER_MARK);
    let byte_order_mark = &text[..text.len() - body.len()];
    let mut expected = Format::Json.parse(body)?;
    change_items(expected.get_mut(key).and_then(Value::as_array_mut).ok_or(ConfigFileError::UnsupportedLayout)?);

    let tree = parse_tree(body, JsonSyntax::Jsonc)?;
    let Some(Node::Object(root)) = &tree.value else { return Err(ConfigFileError::UnsupportedLayout) };
    let array = root.get_array(key).ok_or(ConfigFileError::UnsupportedLayout)?;
    let list = List { text: body, tree: &tree, array, indent_step: member_indent(body, root) };
    match change_text(&list) {
        Some(edited) if Format::Json.parse(&edited).ok() == Some(expected) => Ok(format!("{byte_order_mark}{edited}")),
        _ => Err(ConfigFileError::UnsupportedLayout),
    }
}

/// A list in its file.
struct List<'a> {
    text: &'a str,
    tree: &'a ParseResult<'a>,
    array: &'a Array<'a>,
    /// One level of the file's indentation, unless the whole document is on one line.
    indent_step: Option<&'a str>,
}

impl List<'_> {
    /// The file's text with a new last item, laid out as the others are.
    fn with_new_item(&self, item: &str) -> String {
        let Self { text, array, .. } = *self;
        let closing_bracket = array.range.end - 1;
        let content_end = text[..closing_bracket].trim_end().len();
        let closes_on_own_line = text[content_end..closing_bracket].contains('\n');
        let last_item = array.elements.last();
        let has_trailing_comma = last_item.and_then(|last| self.comma_after(last)).is_some();
        let comma = if has_trailing_comma { "," } else { "" };

        let list_indent = indent_at(text, array.range.start);
        let indent = match last_item.filter(|last| self.is_first_on_line(last.start())) {
            Some(last) => Some(indent_at(text, last.start()).to_owned()),
            None if last_item.is_some() && !closes_on_own_line => None,
            None => self.indent_step.map(|step| format!("{list_indent}{step}")),
        };
        let line_break = line_break_of(text);
        let mut edited = text.to_owned();
        match indent {
            _ if closes_on_own_line => {
                let indent = indent.as_deref().unwrap_or(list_indent);
                edited.insert_str(line_end(text, content_end), &format!("{line_break}{indent}{item}{comma}"));
            }
            Some(indent) if last_item.is_some() => {
                edited.insert_str(content_end, &format!("{line_break}{indent}{item}{comma}"));
            }
            Some(indent) => {
                let lines = format!("{line_break}{indent}{item}{line_break}{list_indent}");
                edited.replace_range(content_end..closing_bracket, &lines);
            }
            None if last_item.is_some() => edited.insert_str(content_end, &format!(" {item}{comma}")),
            None => edited.insert_str(content_end, item),
        }

        // The comma goes in last, because it lies before the new item and would shift that item's offset.
        if let Some(last) = last_item
            && !has_trailing_comma
        {
            edited.insert(last.end(), ',');
        }
        edited
    }

    /// The file's text without one item and its comma, and without its line if nothing else is on that.
    fn without_item(&self, index: usize) -> Option<String> {
        let item = self.array.elements.get(index)?;
        let mut removed = item.start()..item.end();
        let mut other_comma = self.comma_after(item);
        if other_comma == Some(removed.end) {
            removed.end += 1;
            other_comma = None;
        } else if other_comma.is_none() && index > 0 {
            other_comma = self.comma_after(&self.array.elements[index - 1]);
        }

        let mut ranges = vec![self.with_blanks_around(removed)];
        ranges.extend(other_comma.map(|comma| comma..comma + 1));
        ranges.sort_by_key(|range| range.start);
        let mut edited = self.text.to_owned();
        for range in ranges.into_iter().rev() {
            edited.replace_range(range, "");
        }
        Some(edited)
    }

    /// Widens a range that is to be removed, so that it leaves no empty line and no doubled space.
    fn with_blanks_around(&self, range: Range<usize>) -> Range<usize> {
        let start = self.text[..range.start].trim_end_matches([' ', '\t']).len();
        let rest = self.text[range.end..].trim_start_matches([' ', '\t']);
        let is_first = self.is_first_on_line(range.start);
        match rest.strip_prefix("\r\n").or_else(|| rest.strip_prefix('\n')) {
            Some(next_lines) if is_first => start..self.text.len() - next_lines.len(),
            _ if is_first || self.text[..start].ends_with('[') => range.start..self.text.len() - rest.len(),
            _ => start..range.end,
        }
    }

    fn is_first_on_line(&self, offset: usize) -> bool {
        self.text[..offset].trim_end_matches([' ', '\t']).ends_with('\n')
    }

    /// The offset of the comma that follows `item`, if one does.
    fn comma_after(&self, item: &Node<'_>) -> Option<usize> {
        let is_comment = |token: &Token<'_>| matches!(token, Token::CommentLine(_) | Token::CommentBlock(_));
        let mut tokens = self.tree.tokens.iter().flatten();
        let next = tokens.find(|token| token.range.start >= item.end() && !is_comment(&token.token))?;
        (next.token == Token::Comma).then_some(next.range.start)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_item_is_laid_out_as_the_file_is() {
        for (before, after) in [
            ("{}", "{\n  \"r\": [\n    9\n  ]\n}"),
            ("{\"a\": 1}", "{\"a\": 1, \"r\": [9]}"),
            ("{\"r\": [1]}", "{\"r\": [1, 9]}"),
            ("{\"r\": [1,]}", "{\"r\": [1, 9,]}"),
            ("{\"r\": [/* 夜 */]}", "{\"r\": [/* 夜 */9]}"),
            ("{\n\t\"r\": [ ]\n}", "{\n\t\"r\": [\n\t\t9\n\t]\n}"),
            ("{\n \"r\": [ // none\n ]\n}", "{\n \"r\": [ // none\n  9\n ]\n}"),
            ("{\"r\": [\n   1]}", "{\"r\": [\n   1,\n   9]}"),
            ("{\"r\": [\n  1 // one, ]\n]}", "{\"r\": [\n  1, // one, ]\n  9\n]}"),
            ("\u{feff}{\"r\": [\r\n  1, \r\n\r\n]}\r\n", "\u{feff}{\"r\": [\r\n  1, \r\n  9,\r\n\r\n]}\r\n"),
        ] {
            assert_eq!(append_item(before, "r", &json!(9)).unwrap(), after);
        }
    }

    #[test]
    fn a_removed_item_takes_its_comma_and_its_line_but_no_comment() {
        for (before, index, after) in [
            ("{\"r\": [1]}", 0, "{\"r\": []}"),
            ("{\"r\": [1, 2, 3]}", 0, "{\"r\": [2, 3]}"),
            ("{\"r\": [1, 2, 3]}", 1, "{\"r\": [1, 3]}"),
            ("{\"r\": [1, 2]}", 1, "{\"r\": [1]}"),
            ("{\"r\": [1 /* a */, 2]}", 0, "{\"r\": [/* a */ 2]}"),
            ("{\"r\": [\r\n 1,\r\n 2\r\n]}", 1, "{\"r\": [\r\n 1\r\n]}"),
            ("{\"r\": [\n 1, // a\n 2,\n]}", 0, "{\"r\": [\n // a\n 2,\n]}"),
            ("{\"r\": [\n 1, // a\n 2,\n]}", 1, "{\"r\": [\n 1, // a\n]}"),
        ] {
            assert_eq!(remove_item(before, "r", index).unwrap(), after);
        }
    }
}
