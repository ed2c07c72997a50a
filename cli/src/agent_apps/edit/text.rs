//! The operations on lines of text that the editors of all formats share. Offsets count bytes.

use std::ops::Range;

use serde_json::Value;

/// Returns the byte order mark that `text` may start with, and the rest.
pub(super) fn split_byte_order_mark(text: &str) -> (&str, &str) {
    text.split_at(text.len() - text.trim_start_matches('\u{feff}').len())
}

/// Widens `range` to the whole lines that it touches, with their line breaks.
pub(super) fn whole_lines(text: &str, range: Range<usize>) -> Range<usize> {
    let start = text[..range.start].rfind('\n').map_or(0, |line_break| line_break + 1);
    let end = text[range.end..].find('\n').map_or(text.len(), |length| range.end + length + 1);
    start..end
}

/// Returns the line break that new lines get, which is the one that ends the first line of `text`.
pub(super) fn line_break_of(text: &str) -> &'static str {
    let uses_crlf = text.split_once('\n').is_some_and(|(first_line, _)| first_line.ends_with('\r'));
    if uses_crlf { "\r\n" } else { "\n" }
}

/// Returns the blanks that start the line on which `offset` lies.
pub(super) fn indent_at(text: &str, offset: usize) -> &str {
    let line_start = text[..offset].rfind('\n').map_or(0, |line_break| line_break + 1);
    let line = &text[line_start..offset];
    let indent_length = line.len() - line.trim_start_matches([' ', '\t']).len();
    &line[..indent_length]
}

/// Returns the offset at which the line of `offset` ends, before its line break.
pub(super) fn line_end(text: &str, offset: usize) -> usize {
    text[offset..].find(['\r', '\n']).map_or(text.len(), |length| offset + length)
}

/// Returns `text` followed by `lines`, which start on a new line and get the line breaks of `text`.
pub(super) fn append_lines(text: &str, lines: &str) -> String {
    let separator = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
    text.to_owned() + &format!("{separator}{lines}").replace('\n', line_break_of(text))
}

/// Writes a scalar, or a list of scalars, on one line in a way that JSON, TOML and YAML all read. Strings are
/// double-quoted, with escapes. An object is written as JSON.
pub(super) fn render_literal(value: &Value) -> String {
    match value {
        Value::Array(items) => format!("[{}]", items.iter().map(render_literal).collect::<Vec<_>>().join(", ")),
        Value::Object(members) => {
            let render =
                |(key, value): (&String, _)| format!("{}: {}", Value::from(key.as_str()), render_literal(value));
            format!("{{{}}}", members.iter().map(render).collect::<Vec<_>>().join(", "))
        }
        _ => value.to_string(),
    }
}
