//! The pieces of readable reports: colour, columns and times.

use std::{env, io, os::fd::AsFd, path::Path};

pub(crate) use melra_core::display::{relative, shorten};
use melra_core::task::Status;
use melra_workflows::{NodeStatus, RunStatus};
use unicode_width::UnicodeWidthChar;

use super::visible;

/// Between the columns of a table.
const GAP: usize = 2;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tone {
    Plain,
    Heading,
    Good,
    Attention,
    Bad,
}

impl From<Status> for Tone {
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

impl From<NodeStatus> for Tone {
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

impl From<RunStatus> for Tone {
    fn from(status: RunStatus) -> Self {
        use RunStatus::*;
        match status {
            VerifiedComplete => Self::Good,
            AwaitingApproval | AwaitingInput | RecoveryRequired | Paused | Suspended => Self::Attention,
            Failed => Self::Bad,
            Draft | Planned | Running | Cancelled => Self::Plain,
        }
    }
}

impl Tone {
    /// `text` made visible, and coloured if the person wants colour.
    pub(crate) fn paint(self, text: &str) -> String {
        let code = match self {
            Self::Heading => 1,
            Self::Bad => 31,
            Self::Good => 32,
            Self::Attention => 33,
            Self::Plain => 0,
        };
        if code != 0 && wants_colour() { format!("\x1b[{code}m{}\x1b[0m", visible(text)) } else { visible(text) }
    }
}

fn wants_colour() -> bool {
    let set = |name| env::var(name).ok().filter(|value| !value.is_empty());
    match (set("NO_COLOR"), set("FORCE_COLOR")) {
        (Some(_), _) => false,
        (None, Some(forced)) => forced != "0" && forced != "false",
        (None, None) => set("TERM").is_none_or(|terminal| terminal != "dumb"),
    }
}

fn width(text: &str) -> usize {
    text.chars().filter_map(UnicodeWidthChar::width).sum()
}

/// How wide `terminal` is, if it says.
pub(crate) fn columns(terminal: impl AsFd) -> Option<usize> {
    rustix::termios::tcgetwinsize(terminal).ok().map(|size| size.ws_col.into()).filter(|columns| *columns > 0)
}

/// Whether [`table`] would fit the terminal without wrapping.
pub(crate) fn fits(rows: &[Vec<(Tone, String)>]) -> bool {
    let needed = widths(rows).iter().map(|wide| wide + GAP).sum::<usize>().saturating_sub(GAP);
    columns(io::stdout()).is_none_or(|columns| needed <= columns)
}

fn widths(rows: &[Vec<(Tone, String)>]) -> Vec<usize> {
    let width_of =
        |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|(_, text)| width(&visible(text))).max();
    (0..).map_while(width_of).collect()
}

/// Lines of cells, each column as wide as its widest.
pub(crate) fn table(rows: &[Vec<(Tone, String)>]) -> String {
    let widths = widths(rows);
    let line = |row: &Vec<(Tone, String)>| {
        let cells = row
            .iter()
            .zip(&widths)
            .map(|((tone, text), wide)| tone.paint(text) + &" ".repeat(wide + GAP - width(&visible(text))));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// Visible text in pieces of at most `columns` cells.
pub(crate) fn fold(text: &str, columns: usize) -> Vec<String> {
    let mut pieces = Vec::new();
    let mut piece = String::new();
    let mut used = 0;
    for character in visible(text).chars() {
        let cells = character.width().unwrap_or(1);
        if used + cells > columns {
            pieces.push(std::mem::take(&mut piece));
            used = 0;
        }
        piece.push(character);
        used += cells;
    }
    pieces.push(piece);
    pieces
}

pub(crate) fn short_id(id: impl ToString) -> String {
    format!("{:.8}", id.to_string())
}

/// A path as one word of a command that a person will paste into a shell.
pub(crate) fn shell_word(path: &Path) -> String {
    let text = path.to_string_lossy();
    let is_plain = text.chars().all(|letter| letter.is_ascii_alphanumeric() || "/._-+@:".contains(letter));
    if is_plain { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
