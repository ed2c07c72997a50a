//! Writes a command's result to stdout, and messages for the person to stderr.

use std::io::{self, IsTerminal, Write};

use melra_core::display::escape_hidden_keeping_lines;
use serde::Serialize;

use crate::{args::Global, failure::Failure};

/// Returns whether a command that has a readable report should print that, rather than JSON.
pub(crate) fn wants_report(global: &Global) -> bool {
    !global.json && io::stdout().is_terminal()
}

/// Writes a line to stdout. The text must be MELRA's own, or must have had its control characters made visible.
pub(crate) fn print(text: &str) -> Result<(), Failure> {
    print_unless_pipe_closed(text)?;
    Ok(())
}

/// Writes a line as [`print`] does, and returns false if the reader has closed the pipe, as `head` does once it has
/// seen enough. A closed pipe is no error, so it changes no exit code.
pub(crate) fn print_unless_pipe_closed(text: &str) -> Result<bool, Failure> {
    is_pipe_open(writeln!(io::stdout(), "{text}"))
}

/// Writes bytes to stdout as they are. On a terminal, they must have had their control characters made visible.
pub(crate) fn print_bytes(bytes: &[u8]) -> Result<(), Failure> {
    is_pipe_open(io::stdout().write_all(bytes))?;
    Ok(())
}

fn is_pipe_open(written: io::Result<()>) -> Result<bool, Failure> {
    match written {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(Failure::io("writing to stdout", error)),
    }
}

pub(crate) fn print_json(value: &impl Serialize) -> Result<(), Failure> {
    print(&pretty_json(value))
}

/// Prints the text that `render_report` makes of `value` if a report is wanted, and otherwise `value` as JSON.
pub(crate) fn print_report_or_json<T: Serialize>(
    global: &Global,
    value: &T,
    render_report: impl FnOnce(&T) -> String,
) -> Result<(), Failure> {
    if wants_report(global) { print(&render_report(value)) } else { print_json(value) }
}

/// Writes a message for the person to stderr, with its control characters made visible.
pub(crate) fn notice(text: &str) {
    // There is nowhere to report a failure to write to stderr.
    let _ = writeln!(io::stderr(), "{}", escape_hidden_keeping_lines(text));
}

/// Returns `value` as indented JSON that is safe to show on a terminal.
pub(crate) fn pretty_json(value: &impl Serialize) -> String {
    // Some replies hold parts that are JSON text already. Going through compact text indents those parts too.
    let compact = melra_core::to_json(value);
    let mut indented = Vec::new();
    let mut reader = serde_json::Deserializer::from_slice(&compact);
    let _ = serde_transcode::transcode(&mut reader, &mut serde_json::Serializer::pretty(&mut indented));
    escape_hidden_keeping_lines(&String::from_utf8_lossy(&indented))
}
