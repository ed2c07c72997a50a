//! Emulates the display of a command's terminal, and answers the command's queries about that terminal.

use std::{mem, num::NonZeroU16};

use melra_core::redact::mask_known_formats;
use vt100::{Callbacks, Parser};

use super::pty::{COLUMNS, ROWS};

/// How many rows are kept after they scroll off the top.
const SCROLLBACK_ROWS: usize = 0;

/// What a command's terminal displays now.
pub(super) struct Screen {
    parser: Parser<QueryResponder>,
}

impl Screen {
    pub(super) fn new() -> Self {
        let rows = NonZeroU16::new(ROWS).unwrap_or(NonZeroU16::MIN);
        let columns = NonZeroU16::new(COLUMNS).unwrap_or(NonZeroU16::MIN);
        Self { parser: Parser::new_with_callbacks(rows, columns, SCROLLBACK_ROWS, QueryResponder::default()) }
    }

    /// Applies the command's `output` to the screen, and returns what a terminal would type in reply.
    pub(super) fn draw(&mut self, output: &[u8]) -> String {
        self.parser.process(output);
        mem::take(&mut self.parser.callbacks_mut().replies)
    }

    /// Returns the displayed text, with secrets masked. Rows that wrapped are one line, so a mask reaches across them.
    pub(super) fn text(&self) -> String {
        let contents = self.parser.screen().contents();
        let lines: Vec<_> = contents.split('\n').map(trim_padding).collect();
        mask_known_formats(&lines.join("\n")).into_owned()
    }
}

/// Removes the spaces with which some programs fill each row. A single space, as after a prompt, stays.
fn trim_padding(line: &str) -> &str {
    if line.ends_with("  ") { line.trim_end_matches(' ') } else { line }
}

/// Answers the escape sequences that ask a terminal something. Many line editors show no prompt until they are
/// answered.
#[derive(Default)]
struct QueryResponder {
    /// The replies that have not been typed yet.
    replies: String,
}

impl Callbacks for QueryResponder {
    fn unhandled_csi(
        &mut self,
        screen: &mut vt100::Screen,
        prefix: Option<u8>,
        _: Option<u8>,
        parameters: &[&[u16]],
        final_character: char,
    ) {
        if prefix.is_some() {
            return;
        }
        match (parameters, final_character) {
            // The command asks where the cursor is. The reply counts from 1.
            ([[6]], 'n') => {
                let (row, column) = screen.cursor_position();
                self.replies += &format!("\x1b[{};{}R", row + 1, (column + 1).min(COLUMNS));
            }
            // The command asks whether the terminal is working.
            ([[5]], 'n') => self.replies += "\x1b[0n",
            // The command asks what kind of terminal this is. The reply names a VT100.
            ([] | [[0]], 'c') => self.replies += "\x1b[?1;2c",
            _ => {}
        }
    }
}
