//! The building blocks of readable reports: colour, tables, wrapping and short forms of ids and paths.

use std::{
    env,
    io::{self, IsTerminal},
    os::fd::AsFd,
    path::Path,
};

use melra_core::display::escape_hidden;
pub(crate) use melra_core::display::{relative_time, shorten};
use melra_core::{
    task::{Status, summary::shell_word},
    time::Timestamp,
};
use melra_workflows::{NodeStatus, RunStatus};
use unicode_width::UnicodeWidthChar;

/// The number of spaces between the columns of a table.
const COLUMN_GAP: usize = 2;
/// The width that is assumed of a terminal that does not report one.
const DEFAULT_TERMINAL_WIDTH: usize = 80;

/// The colour or emphasis of a piece of text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Style {
    Plain,
    Heading,
    /// A detail below what it belongs to.
    Faint,
    /// The place in a file at which a part of a diff begins.
    Place,
    Good,
    Attention,
    Bad,
}

impl From<Status> for Style {
    fn from(status: Status) -> Self {
        use Status::*;
        match status {
            VerifiedSuccess => Self::Good,
            AwaitingApproval | WaitingUser | RecoveryRequired | Partial => Self::Attention,
            Failed | PolicyBlocked | BudgetExhausted => Self::Bad,
            Planned | Running | Verifying | Cancelled => Self::Plain,
        }
    }
}

impl From<NodeStatus> for Style {
    fn from(status: NodeStatus) -> Self {
        use NodeStatus::*;
        match status {
            VerifiedComplete | Compensated => Self::Good,
            AwaitingApproval | AwaitingInput | RecoveryRequired => Self::Attention,
            Failed => Self::Bad,
            Pending | Running | Cancelled | Skipped => Self::Plain,
        }
    }
}

impl From<RunStatus> for Style {
    fn from(status: RunStatus) -> Self {
        use RunStatus::*;
        match status {
            VerifiedComplete => Self::Good,
            AwaitingApproval | AwaitingInput | RecoveryRequired | Paused | Suspended | PartiallyComplete => {
                Self::Attention
            }
            Failed => Self::Bad,
            Draft | Planned | Running | Cancelled => Self::Plain,
        }
    }
}

impl Style {
    /// Returns `text` for stdout, with its control characters made visible, and in this style if colour is wanted.
    pub(crate) fn paint(self, text: &str) -> String {
        self.paint_for(io::stdout(), text)
    }

    /// Like [`Self::paint`], for any stream.
    pub(crate) fn paint_for(self, stream: impl IsTerminal, text: &str) -> String {
        let text = escape_hidden(text);
        let ansi_code = match self {
            Self::Plain => return text,
            Self::Heading => 1,
            Self::Faint => 2,
            Self::Place => 36,
            Self::Bad => 31,
            Self::Good => 32,
            Self::Attention => 33,
        };
        if stream.is_terminal() && wants_colour() { format!("\x1b[{ansi_code}m{text}\x1b[0m") } else { text }
    }
}

fn wants_colour() -> bool {
    let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
    if variable("NO_COLOR").is_some() {
        return false;
    }
    if let Some(forced) = variable("FORCE_COLOR") {
        return forced != "0" && forced != "false";
    }
    variable("TERM").is_none_or(|terminal| terminal != "dumb")
}

/// One cell of a table. Its text may come from an agent.
pub(crate) struct Cell {
    style: Style,
    text: String,
}

/// One line of a table.
pub(crate) type Row = Vec<Cell>;

impl Cell {
    pub(crate) fn new(style: Style, text: impl Into<String>) -> Self {
        Self { style, text: text.into() }
    }

    pub(crate) fn plain(text: impl Into<String>) -> Self {
        Self::new(Style::Plain, text)
    }

    /// Returns a cell with the name of a status, in that status's colour.
    pub(crate) fn status(status: impl Into<Style> + ToString) -> Self {
        Self { text: status.to_string(), style: status.into() }
    }

    /// Returns how many columns of a terminal the text takes once its control characters are escaped.
    fn width(&self) -> usize {
        text_width(&escape_hidden(&self.text))
    }
}

pub(crate) fn heading_row(names: &[&str]) -> Row {
    names.iter().map(|name| Cell::new(Style::Heading, *name)).collect()
}

/// Lays `rows` out as lines of text, with each column as wide as its widest cell.
pub(crate) fn render_table(rows: &[Row]) -> String {
    let column_widths = column_widths(rows);
    let mut lines = Vec::new();
    for row in rows {
        let mut line = String::new();
        for (cell, column_width) in row.iter().zip(&column_widths) {
            line += &cell.style.paint(&cell.text);
            line += &" ".repeat(column_width + COLUMN_GAP - cell.width());
        }
        lines.push(line.trim_end().to_owned());
    }
    lines.join("\n")
}

/// Returns whether [`render_table`] would fit the terminal without wrapping. If the width is unknown, it does.
pub(crate) fn table_fits_terminal(rows: &[Row]) -> bool {
    let width_with_gaps: usize = column_widths(rows).iter().map(|width| width + COLUMN_GAP).sum();
    let table_width = width_with_gaps.saturating_sub(COLUMN_GAP);
    terminal_width(io::stdout()).is_none_or(|available| table_width <= available)
}

fn column_widths(rows: &[Row]) -> Vec<usize> {
    let widest_cell = |column: usize| rows.iter().filter_map(|row| row.get(column)).map(Cell::width).max();
    // This stops at the first column that no row has.
    (0..).map_while(widest_cell).collect()
}

/// Returns the number of columns of `terminal`, or `None` if it is no terminal or does not report its size.
fn terminal_width(terminal: impl AsFd) -> Option<usize> {
    let size = rustix::termios::tcgetwinsize(terminal).ok()?;
    if size.ws_col > 0 { Some(size.ws_col.into()) } else { None }
}

/// Returns the number of columns that messages on stderr may take.
pub(crate) fn stderr_width() -> usize {
    terminal_width(io::stderr()).unwrap_or(DEFAULT_TERMINAL_WIDTH)
}

/// Returns the number of columns that a report on stdout may take.
pub(crate) fn stdout_width() -> usize {
    terminal_width(io::stdout()).unwrap_or(DEFAULT_TERMINAL_WIDTH)
}

/// Returns the number of rows of the terminal on stdout, or `None` if it is no terminal or does not report its size.
pub(crate) fn stdout_height() -> Option<usize> {
    Some(rustix::termios::tcgetwinsize(io::stdout()).ok()?.ws_row.into()).filter(|rows| *rows > 0)
}

/// Like [`wrap`], but breaks lines at spaces where it can.
pub(crate) fn wrap_words(text: &str, max_width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ') {
        let parts = wrap(word, max_width);
        match (lines.last_mut(), parts.as_slice()) {
            (Some(line), [whole]) if text_width(line) + 1 + text_width(whole) <= max_width => line.extend([" ", whole]),
            _ => lines.extend(parts),
        }
    }
    lines
}

fn text_width(text: &str) -> usize {
    text.chars().filter_map(UnicodeWidthChar::width).sum()
}

/// Writes `time` in this machine's time zone, by a `strftime` format.
pub(crate) fn local_time(time: Timestamp, format: &str) -> String {
    let instant = jiff::Timestamp::from_millisecond(time.0).unwrap_or_default();
    jiff::tz::TimeZone::system().to_datetime(instant).strftime(format).to_string()
}

/// Escapes the control characters in `text`, and breaks it into lines of at most `max_width` columns.
pub(crate) fn wrap(text: &str, max_width: usize) -> Vec<String> {
    let mut lines = Vec::new();
    let mut line = String::new();
    let mut line_width = 0;
    for character in escape_hidden(text).chars() {
        let character_width = character.width().unwrap_or(1);
        if line_width + character_width > max_width {
            lines.push(std::mem::take(&mut line));
            line_width = 0;
        }
        line.push(character);
        line_width += character_width;
    }
    lines.push(line);
    lines
}

/// Returns the first eight characters of an id, which are enough for any command that takes one.
pub(crate) fn short_id(id: impl ToString) -> String {
    format!("{:.8}", id.to_string())
}

/// Quotes a path, if need be, as one word of a command that a person will paste into a shell.
pub(crate) fn shell_quote(path: &Path) -> String {
    shell_word(&path.to_string_lossy()).into_owned()
}
