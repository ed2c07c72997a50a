//! Shows a long text through the person's pager, as git does.

use std::{
    io::{self, IsTerminal},
    process::Stdio,
};

use tokio::{io::AsyncWriteExt, process::Command};

use super::{output::print_bytes, report::stdout_height};
use crate::{environment::variable, failure::Failure, signals};

/// The exit code with which a shell reports that it found no such program.
const NOT_FOUND: i32 = 127;

/// Prints `text`, which is whole lines and has had its control characters made visible. On a terminal it goes through
/// `MELRA_PAGER` or `PAGER`, or else through `less` if it is taller than the screen.
pub(crate) async fn show(text: &str) -> Result<(), Failure> {
    if let Some(pager) = choose_pager(text)
        && run_pager(&pager, text).await?
    {
        return Ok(());
    }
    print_bytes(text.as_bytes())
}

fn choose_pager(text: &str) -> Option<String> {
    if !io::stdout().is_terminal() {
        return None;
    }
    let is_too_tall = stdout_height().is_some_and(|height| text.lines().count() >= height);
    let can_scroll = variable("TERM").is_some_and(|terminal| terminal != "dumb");
    variable("MELRA_PAGER").or_else(|| variable("PAGER")).or_else(|| (is_too_tall && can_scroll).then(|| "less".into()))
}

/// Returns false if the pager could not be started.
async fn run_pager(pager: &str, text: &str) -> Result<bool, Failure> {
    let mut command = Command::new("sh");
    command.args(["-c", pager]).stdin(Stdio::piped());
    if variable("LESS").is_none() {
        // Quit if one screen is enough, show colours, and leave the text on the screen.
        command.env("LESS", "FRX");
    }
    // Ctrl-C is the pager's to handle. If it ended this process, the shell would compete for the terminal.
    let _signals_taken_over = signals::listen_for_termination()?;
    let Ok(mut child) = command.spawn() else { return Ok(false) };
    if let Some(mut input) = child.stdin.take() {
        // The person may quit before the end.
        let _ = input.write_all(text.as_bytes()).await;
    }
    let status = child.wait().await.map_err(|error| Failure::io("running the pager", error))?;
    Ok(status.code() != Some(NOT_FOUND))
}
