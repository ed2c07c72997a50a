//! All that reaches a person's terminal. Text from an agent stays text: nothing hidden, nothing that moves the cursor.

pub(crate) mod prompt;
pub(crate) mod report;

use std::io::{self, IsTerminal, Write};

pub(crate) use melra_core::display::visible;
use melra_core::display::visible_lines;
use serde::Serialize;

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
    let compact = melra_core::to_json(value);
    let mut indented = Vec::new();
    let mut reader = serde_json::Deserializer::from_slice(&compact);
    let _ = serde_transcode::transcode(&mut reader, &mut serde_json::Serializer::pretty(&mut indented));
    visible_lines(&String::from_utf8_lossy(&indented))
}
