//! What a command's terminal displays, and its answers when the command asks about it.

use std::{mem, num::NonZeroU16};

use melra_core::redact::mask_shapes;
use vt100::{Callbacks, Parser};

use super::pty::{COLUMNS, ROWS};

pub(super) struct Screen(Parser<Answers>);

impl Screen {
    pub(super) fn new() -> Self {
        let [rows, columns] = [ROWS, COLUMNS].map(|count| NonZeroU16::new(count).unwrap_or(NonZeroU16::MIN));
        Self(Parser::new_with_callbacks(rows, columns, 0, Answers::default()))
    }

    /// Returns what a terminal would type in reply.
    pub(super) fn draw(&mut self, output: &[u8]) -> String {
        self.0.process(output);
        mem::take(&mut self.0.callbacks_mut().0)
    }

    /// Rows that wrapped are one line, so a secret is masked across them.
    pub(super) fn text(&self) -> String {
        let contents = self.0.screen().contents();
        mask_shapes(&contents.split('\n').map(unpadded).collect::<Vec<_>>().join("\n")).into_owned()
    }
}

/// Some programs fill each row with spaces. The single one after a prompt stays.
fn unpadded(line: &str) -> &str {
    if line.ends_with("  ") { line.trim_end_matches(' ') } else { line }
}

/// Many line editors wait for these before they show a prompt.
#[derive(Default)]
struct Answers(String);

impl Callbacks for Answers {
    fn unhandled_csi(
        &mut self,
        screen: &mut vt100::Screen,
        prefix: Option<u8>,
        _: Option<u8>,
        parameters: &[&[u16]],
        request: char,
    ) {
        let (row, column) = screen.cursor_position();
        match (prefix, parameters, request) {
            (None, [[6]], 'n') => self.0 += &format!("\x1b[{};{}R", row + 1, (column + 1).min(COLUMNS)),
            (None, [[5]], 'n') => self.0 += "\x1b[0n",
            (None, [] | [[0]], 'c') => self.0 += "\x1b[?1;2c",
            _ => {}
        }
    }
}
