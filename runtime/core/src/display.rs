//! Text for people. What an agent wrote stays text: nothing hidden, nothing that moves a cursor.

use std::fmt::Write as _;

use unicode_general_category::{GeneralCategory, get_general_category};

use crate::time::Timestamp;

/// As [`visible`], keeping line feeds.
pub fn visible_lines(text: &str) -> String {
    escaped(text, |character| character != '\n' && is_hidden(character))
}

/// `text` with each hidden character, line ends included, as `\uXXXX`. Inside a JSON string that keeps its value.
pub fn visible(text: &str) -> String {
    escaped(text, is_hidden)
}

fn escaped(text: &str, chosen: impl Fn(char) -> bool) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if chosen(character) {
            character.encode_utf16(&mut [0; 2]).iter().for_each(|unit| _ = write!(shown, "\\u{unit:04x}"));
        } else {
            shown.push(character);
        }
    }
    shown
}

fn is_hidden(character: char) -> bool {
    use GeneralCategory::*;
    // Fillers, variation selectors and the blank braille cell: letters and marks by category, yet nothing to see.
    let blank = matches!(character,
        '\u{34f}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}' | '\u{180b}'..='\u{180f}' | '\u{2800}' | '\u{3164}'
        | '\u{fe00}'..='\u{fe0f}' | '\u{ffa0}' | '\u{e0100}'..='\u{e01ef}');
    let unseen = |category| {
        matches!(
            category,
            Control | Format | Unassigned | PrivateUse | SpaceSeparator | LineSeparator | ParagraphSeparator
        )
    };
    !matches!(character, ' '..='~') && (blank || unseen(get_general_category(character)))
}

/// At most `most` characters: the start and the end, which for a path or a URL say the most.
pub fn shorten(text: &str, most: usize) -> String {
    let count = text.chars().count();
    if count <= most {
        return text.into();
    }
    let head = most / 2;
    let tail = most - most / 2 - 1;
    text.chars().take(head).chain(['…']).chain(text.chars().skip(count - tail)).collect()
}

/// Like `3m ago`, or `in 45s`.
pub fn relative(time: Timestamp, now: Timestamp) -> String {
    let span = match time.max(now).since(time.min(now)).as_secs() {
        0 => return "just now".into(),
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m", seconds / 60),
        seconds @ ..86_400 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    };
    if time < now { format!("{span} ago") } else { format!("in {span}") }
}
