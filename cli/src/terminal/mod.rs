//! All that reaches a person's terminal. Text from an agent stays text: nothing hidden, nothing that moves the cursor.

pub(crate) mod prompt;
pub(crate) mod report;

use std::{
    fmt::Write as _,
    io::{self, IsTerminal, Write},
};

use serde::Serialize;
use unicode_general_category::{GeneralCategory, get_general_category};

use crate::{args::Global, failure::Failure};

/// Whether a command with a report should print it, rather than JSON.
pub(crate) fn wants_report(global: &Global) -> bool {
    !global.json && io::stdout().is_terminal()
}

/// Writes a line of MELRA's own text, or of text that has been through [`visible`].
pub(crate) fn print(text: &str) -> Result<(), Failure> {
    print_to_reader(text).map(drop)
}

/// False once the reader has seen enough, like `head`. That changes no exit code.
pub(crate) fn print_to_reader(text: &str) -> Result<bool, Failure> {
    match writeln!(io::stdout(), "{text}") {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(Failure::io("writing to stdout", error)),
    }
}

pub(crate) fn print_json(value: &impl Serialize) -> Result<(), Failure> {
    print(&pretty(value))
}

/// Writes to stderr. There is nowhere to report a failure to do so.
pub(crate) fn notice(text: &str) {
    let _ = writeln!(io::stderr(), "{}", visible_lines(text));
}

pub(crate) fn pretty(value: &impl Serialize) -> String {
    // By way of compact text, because some replies hold parts that are JSON already.
    let (compact, mut indented) = (melra_core::to_json(value), Vec::new());
    let mut reader = serde_json::Deserializer::from_slice(&compact);
    let _ = serde_transcode::transcode(&mut reader, &mut serde_json::Serializer::pretty(&mut indented));
    visible_lines(&String::from_utf8_lossy(&indented))
}

fn visible_lines(text: &str) -> String {
    escaped(text, |character| character != '\n' && is_hidden(character))
}

/// `text` with each hidden character, line ends included, as `\uXXXX`. Inside a JSON string that keeps its value.
pub(crate) fn visible(text: &str) -> String {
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
