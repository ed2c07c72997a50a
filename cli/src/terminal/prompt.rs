//! Shows text for a person to decide on, and reads their answer.
//!
//! Only MELRA's own labels start in the first column, so nothing that an agent wrote can pose as one of them.

use std::io::{self, IsTerminal, Write};

use melra_core::task::approval_screen;
use tokio::{sync::Mutex, task::JoinHandle};

use super::{
    output::notice,
    report::{Style, stderr_width, wrap, wrap_words},
};
use crate::{failure::Failure, signals};

/// The width of the column of labels.
const LABEL_WIDTH: usize = 18;
/// Text is never wrapped to fewer columns than this, however narrow the terminal is.
const MIN_TEXT_WIDTH: usize = 20;
const DIFF_INDENT: &str = "  ";
/// The rest of a long line of a diff is indented further, so that it cannot pose as a line of its own.
const DIFF_CONTINUATION_INDENT: &str = "    ";

/// Returns whether there is a person to ask.
pub(crate) fn is_interactive() -> bool {
    io::stdin().is_terminal()
}

/// Shows a unified diff, with added and removed lines in colour.
pub(crate) fn show_diff(diff: &str) {
    notice("Diff");
    let width = stderr_width().saturating_sub(DIFF_CONTINUATION_INDENT.len()).max(MIN_TEXT_WIDTH);
    for line in approval_screen::diff_lines(diff) {
        let line = line.replace('\t', "    ");
        let style = match line.chars().next() {
            Some('+') => Style::Good,
            Some('-') => Style::Bad,
            _ => Style::Plain,
        };
        for (index, row) in wrap(&line, width).into_iter().enumerate() {
            let indent = if index == 0 { DIFF_INDENT } else { DIFF_CONTINUATION_INDENT };
            let row = style.paint_for(io::stderr(), &row);
            let _ = writeln!(io::stderr(), "{indent}{row}");
        }
    }
    notice("");
}

/// Shows `text`, which may come from an agent, beside one of MELRA's own labels.
pub(crate) fn show_labelled(label: &str, text: &str) {
    let label = format!("{label} ");
    notice(format!("{label:LABEL_WIDTH$}{}", wrap_beside_labels(text)).trim_end());
}

/// Like [`show_labelled`], but indents further lines more, so that they cannot pose as items of their own.
pub(crate) fn show_list_item(label: &str, text: &str) {
    notice(&format!("{label:LABEL_WIDTH$}{}", wrap_indented(text, LABEL_WIDTH + DIFF_INDENT.len())));
}

/// Shows each pair of label and text with [`show_labelled`].
pub(crate) fn show_labelled_rows(rows: impl IntoIterator<Item = (String, String)>) {
    for (label, text) in rows {
        show_labelled(&label, &text);
    }
}

/// Wraps `text` to the terminal, and indents each further line past the column of labels.
pub(crate) fn wrap_beside_labels(text: &str) -> String {
    wrap_indented(text, LABEL_WIDTH)
}

fn wrap_indented(text: &str, indent: usize) -> String {
    let width = stderr_width().saturating_sub(indent).max(MIN_TEXT_WIDTH);
    wrap_words(text, width).join(&format!("\n{:indent$}", ""))
}

/// Asks a question of yes or no, whose default is no.
pub(crate) async fn confirm(question: &str) -> Result<bool, Failure> {
    let answer = read_line(&format!("\n{question} [y/N] ")).await?.unwrap_or_default();
    Ok(matches!(answer.to_lowercase().as_str(), "y" | "yes"))
}

/// Asks the question of a workflow's input node until the answer is valid. Returns `None` if the person leaves it for
/// later. If `choices` is empty, any text is accepted.
pub(crate) async fn ask_node_input(
    node_id: &str,
    question: &str,
    choices: &[String],
    max_chars: usize,
) -> Result<Option<String>, Failure> {
    notice("");
    show_labelled("Node", node_id);
    show_labelled("Asks", question);
    if !choices.is_empty() {
        show_labelled("Choices", &choices.join(" / "));
    }

    loop {
        let answer = read_line("Answer, or Enter to leave it for later: ").await?.unwrap_or_default();
        if answer.is_empty() {
            return Ok(None);
        }
        if !choices.is_empty() && !choices.contains(&answer) {
            notice("That is not one of the choices.");
        } else if answer.chars().count() > max_chars {
            notice(&format!("An answer has at most {max_chars} characters."));
        } else {
            return Ok(Some(answer));
        }
    }
}

/// Drops what the person has typed and not entered, so that it cannot answer the next question.
pub(crate) fn discard_typed_text() {
    // This fails only if stdin is no terminal, and then nothing is being typed.
    let _ = rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush);
}

/// Shows `prompt` and reads one line, trimmed. Returns `None` at the end of input, and fails if a signal arrives.
pub(crate) async fn read_line(prompt: &str) -> Result<Option<String>, Failure> {
    // Earlier work may have taken the signals over, after which they no longer end the process, so they are awaited
    // here.
    let termination = signals::listen_for_termination()?;
    let _ = write!(io::stderr(), "{prompt}");
    // A read cannot be called off. So if this call is dropped, the next one takes over its read.
    static READING: Mutex<Option<JoinHandle<io::Result<Option<String>>>>> = Mutex::const_new(None);
    let mut pending = READING.lock().await;
    // A line that was entered while nothing was asked answers nothing.
    pending.take_if(|reading| reading.is_finished());
    let reading = pending.get_or_insert_with(|| tokio::task::spawn_blocking(|| io::stdin().lines().next().transpose()));
    let read_result = tokio::select! {
        joined = reading => joined.map_err(io::Error::from).flatten(),
        code = termination => return Err(Failure::Interrupted { code, advice: "nothing was decided".into() }),
    };
    let line = read_result.map_err(|error| Failure::io("reading the answer", error))?;
    Ok(line.map(|line| line.trim().into()))
}
