//! Prepares text for a person to read, so that what an agent wrote can hide nothing and cannot move a terminal's
//! cursor.

use std::fmt::Write as _;

use unicode_general_category::{GeneralCategory, get_general_category};

use crate::time::Timestamp;

pub use crate::compat::display::*;

/// Escapes every hidden character but the line feed as `\uXXXX`.
pub fn escape_hidden_keeping_lines(text: &str) -> String {
    escape_where(text, |character| character != '\n' && is_hidden(character))
}

/// Escapes every hidden character, line ends included, as `\uXXXX`. JSON reads these escapes too, so a JSON string
/// still has the same value afterwards.
pub fn escape_hidden(text: &str) -> String {
    escape_where(text, is_hidden)
}

fn escape_where(text: &str, needs_escape: impl Fn(char) -> bool) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if needs_escape(character) {
            for unit in character.encode_utf16(&mut [0; 2]) {
                // Writing to a string cannot fail.
                let _ = write!(escaped, "\\u{unit:04x}");
            }
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Whether a reader would not see `character`, or would take it for a plain space.
fn is_hidden(character: char) -> bool {
    use GeneralCategory::*;
    // Fillers, variation selectors and the blank braille cell are letters and marks by category, yet show nothing.
    let is_blank = matches!(character,
        '\u{34f}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}' | '\u{180b}'..='\u{180f}' | '\u{2800}' | '\u{3164}'
        | '\u{fe00}'..='\u{fe0f}' | '\u{ffa0}' | '\u{e0100}'..='\u{e01ef}');
    let is_invisible_category = |category| {
        matches!(
            category,
            Control | Format | Unassigned | PrivateUse | SpaceSeparator | LineSeparator | ParagraphSeparator
        )
    };
    let is_printable_ascii = matches!(character, ' '..='~');
    !is_printable_ascii && (is_blank || is_invisible_category(get_general_category(character)))
}

/// Cuts `text` to `max_chars` characters. It keeps the start and the end, which for a path or a URL say the most.
pub fn shorten(text: &str, max_chars: usize) -> String {
    let count = text.chars().count();
    if count <= max_chars {
        return text.into();
    }
    let head_chars = max_chars / 2;
    let tail_chars = max_chars - max_chars / 2 - 1;
    text.chars().take(head_chars).chain(['…']).chain(text.chars().skip(count - tail_chars)).collect()
}

/// Describes `time` as seen from `now`, like `3m ago` or `in 45s`.
pub fn relative_time(time: Timestamp, now: Timestamp) -> String {
    let span = match time.max(now).since(time.min(now)).as_secs() {
        0 => return "just now".into(),
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m", seconds / 60),
        seconds @ ..86_400 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    };
    if time < now { format!("{span} ago") } else { format!("in {span}") }
}
