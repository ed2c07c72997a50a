//! Everything that is written to, or read from, a person's terminal.
//!
//! Text from an agent is always shown as plain text: it can hide nothing, and cannot move the cursor.

mod output;
pub(crate) mod pager;
pub(crate) mod progress;
pub(crate) mod prompt;
pub(crate) mod report;

pub(crate) use melra_core::display::escape_hidden;

pub(crate) use self::output::{
    notice, pretty_json, print, print_bytes, print_json, print_report_or_json, print_unless_pipe_closed, wants_report,
};
