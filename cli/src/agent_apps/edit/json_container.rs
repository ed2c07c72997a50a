//! Splices an item into, or out of, the text of a JSON list or object, and leaves every other byte alone.

use std::ops::Range;

use jsonc_parser::{ParseResult, ast::Value as Node, common::Ranged, tokens::Token};

use super::{
    json::member_indent,
    text::{indent_at, line_break_of, line_end},
};

/// A list or an object in its file. An object's items are its members.
pub(super) struct Container<'a> {
    text: &'a str,
    tree: &'a ParseResult<'a>,
    /// The place of the container, with its brackets.
    range: Range<usize>,
    items: Vec<Range<usize>>,
    /// One level of the file's indentation, unless the whole document is on one line.
    indent_step: Option<&'a str>,
}

impl<'a> Container<'a> {
    /// Returns `None` if `node`, which is a part of `tree`, is neither a list nor an object.
    pub(super) fn new(text: &'a str, tree: &'a ParseResult<'a>, node: &Node<'_>) -> Option<Self> {
        let items = match node {
            Node::Array(array) => array.elements.iter().map(|item| item.start()..item.end()).collect(),
            Node::Object(object) => object.properties.iter().map(|member| member.start()..member.end()).collect(),
            _ => return None,
        };
        let indent_step = member_indent(text, tree.value.as_ref()?.as_object()?);
        Some(Self { text, tree, range: node.start()..node.end(), items, indent_step })
    }

    /// Whether there is nothing between the brackets, not even a comment.
    pub(super) fn is_blank(&self) -> bool {
        self.text[self.range.start + 1..self.range.end - 1].trim().is_empty()
    }

    /// The file's text with a new last item, laid out as the others are.
    pub(super) fn with_new_item(&self, item: &str) -> String {
        let text = self.text;
        let closing_bracket = self.range.end - 1;
        let content_end = text[..closing_bracket].trim_end().len();
        let closes_on_own_line = text[content_end..closing_bracket].contains('\n');
        let last_item = self.items.last();
        let has_trailing_comma = last_item.and_then(|last| self.comma_after(last)).is_some();
        let comma = if has_trailing_comma { "," } else { "" };

        let list_indent = indent_at(text, self.range.start);
        let indent = match last_item.filter(|last| self.is_first_on_line(last.start)) {
            Some(last) => Some(indent_at(text, last.start).to_owned()),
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
            edited.insert(last.end, ',');
        }
        edited
    }

    /// The file's text without one item and its comma, and without its line if nothing else is on that.
    pub(super) fn without_item(&self, index: usize) -> Option<String> {
        let item = self.items.get(index)?;
        let mut removed = item.clone();
        let mut other_comma = self.comma_after(item);
        if other_comma == Some(removed.end) {
            removed.end += 1;
            other_comma = None;
        } else if other_comma.is_none() && index > 0 {
            other_comma = self.comma_after(&self.items[index - 1]);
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
            _ if is_first || self.text[..start].ends_with(['[', '{']) => range.start..self.text.len() - rest.len(),
            _ => start..range.end,
        }
    }

    fn is_first_on_line(&self, offset: usize) -> bool {
        self.text[..offset].trim_end_matches([' ', '\t']).ends_with('\n')
    }

    /// The offset of the comma that follows `item`, if one does.
    fn comma_after(&self, item: &Range<usize>) -> Option<usize> {
        let is_comment = |token: &Token<'_>| matches!(token, Token::CommentLine(_) | Token::CommentBlock(_));
        let mut tokens = self.tree.tokens.iter().flatten();
        let next = tokens.find(|token| token.range.start >= item.end && !is_comment(&token.token))?;
        (next.token == Token::Comma).then_some(next.range.start)
    }
}
