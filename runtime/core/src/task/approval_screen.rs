//! What every approval screen says about a task, whether it is a terminal, a web page or an agent app's dialog.
//!
//! A screen is a list of rows, each a label and a text. The texts come from the agent and may hold hidden characters,
//! which whoever prints them must make visible. A file change's diff is not among the rows.

use serde_json::Value;

use super::state::Task;
use crate::{
    display::{relative_time, shorten},
    operation::Operation,
    policy::commands::Executable,
    request::Plan,
    time::Timestamp,
};

const MAX_SUMMARY_TEXT_CHARS: usize = 400;

/// The task's [`rows`] with long texts shortened, for a screen that also shows the whole request.
pub fn summary_rows(task: &Task, plan: &Plan, now: Timestamp) -> Vec<(String, String)> {
    rows(task, plan, now).into_iter().map(|(label, text)| (label, shorten(&text, MAX_SUMMARY_TEXT_CHARS))).collect()
}

/// The labels and texts that describe a task to its approver, with nothing cut.
pub fn rows(task: &Task, plan: &Plan, now: Timestamp) -> Vec<(String, String)> {
    let mut rows = Vec::new();
    let mut add_row = |label: &str, text: String| rows.push((label.to_owned(), text));

    add_row("Task", task.id.to_string());
    if let Some(challenge) = task.challenge() {
        add_row("Expires", relative_time(challenge.expires_at, now));
    }
    add_row("Workspace", task.location().to_string());

    add_row("Operation", task.capability.clone());
    let operation = serde_json::to_value(&plan.request.operation).unwrap_or_default();
    for (label, text) in field_rows(&operation) {
        add_row(&label, text);
    }
    // An undo names only the task that it reverses, so its fields do not show what that task did.
    if matches!(&plan.request.operation, Operation::File(file) if file.task_to_undo().is_some()) {
        add_row("  target", task.target.clone());
    }
    if let Some(executable) = Executable::of_plan(plan) {
        add_row("Runs", executable.to_string());
    }
    for url in plan.request.evidence_urls() {
        add_row("Then reads", quote(url));
    }

    add_row("Effect", format!("{}, {} risk", task.decision.effect, task.decision.risk));
    let explanation = task.explanation();
    if let Some(explanation) = &explanation {
        add_row("Why", explanation.why.clone());
    } else if !task.is_change() {
        add_row("Why", task.decision.reason.clone());
    }
    if let Some(is_undoable) = task.is_undoable(plan) {
        add_row("Undoable", if is_undoable { "yes, with melra undo" } else { "NO" }.into());
    }
    if let Some(warning) = &task.notes.warning {
        add_row("WARNING", warning.clone());
    }
    add_row("Goal (unverified)", quote(&plan.request.goal));
    if let Some(command) = explanation.and_then(|explanation| explanation.command_to_stop_asking()) {
        add_row("To stop asking", command);
    }
    rows
}

/// Writes `text` as a JSON string, so that a reader sees where it begins and ends.
fn quote(text: &str) -> String {
    Value::from(text).to_string()
}

/// An indented row for each field in an operation's JSON, other than its kind and action.
pub fn field_rows(operation: &Value) -> impl Iterator<Item = (String, String)> {
    let fields = operation.as_object().into_iter().flatten();
    let details = fields.filter(|(name, _)| !["kind", "action"].contains(&name.as_str()));
    details.map(|(name, value)| (format!("  {name}"), value.to_string()))
}

/// The lines of a unified diff, for display.
///
/// Carriage returns are dropped if every line of content ends in one. Otherwise they stay, because the line ends may be
/// the very thing that changes.
pub fn diff_lines(diff: &str) -> impl Iterator<Item = &str> {
    let hunk_lines = diff.split_terminator('\n').skip_while(|line| !line.starts_with("@@"));
    let mut content_lines = hunk_lines.filter(|line| line.starts_with([' ', '+', '-']));
    let is_all_crlf = content_lines.all(|line| line.ends_with('\r'));
    diff.split_terminator('\n')
        .map(move |line| if is_all_crlf { line.strip_suffix('\r').unwrap_or(line) } else { line })
}
