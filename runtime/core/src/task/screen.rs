//! What every approval screen says about a task, whether it is a terminal, a page or an agent app's dialog.

use serde_json::Value;

use super::Task;
use crate::{
    display::{relative, shorten},
    policy::commands::Executable,
    request::Plan,
    time::Timestamp,
};

const MOST_CHARACTERS_A_FIELD: usize = 400;

/// Rows of one of MELRA's labels and a bounded text, which may hold hidden characters. The diff is not among them.
pub fn summary(task: &Task, plan: &Plan, now: Timestamp) -> Vec<(String, String)> {
    rows(task, plan, now).into_iter().map(|(label, text)| (label, shorten(&text, MOST_CHARACTERS_A_FIELD))).collect()
}

/// The same with nothing cut, for a screen that does not also show the contract.
pub fn rows(task: &Task, plan: &Plan, now: Timestamp) -> Vec<(String, String)> {
    let mut rows = Vec::new();
    let mut row = |label: &str, text: String| rows.push((label.to_owned(), text));
    row("Task", task.id.to_string());
    if let Some(challenge) = task.challenge() {
        row("Expires", relative(challenge.expires_at, now));
    }
    row("Workspace", task.place().to_string());
    row("Operation", task.capability.clone());
    let operation = serde_json::to_value(&plan.request.operation).unwrap_or_default();
    particulars(&operation).for_each(|(name, text)| row(&name, text));
    if operation["taskId"].is_string() {
        row("  path", task.target.clone());
    }
    if let Some(executable) = Executable::of_plan(plan) {
        row("Runs", executable.to_string());
    }
    plan.request.checked_urls().for_each(|url| row("Then reads", Value::from(url).to_string()));
    row("Effect", format!("{}, {} risk", task.decision.effect, task.decision.risk));
    if !task.is_change() {
        row("Asks because", task.decision.reason.clone());
    }
    if let Some(preview) = &plan.preview {
        row("Undoable", if preview.undoable { "yes, with melra undo" } else { "NO" }.into());
    }
    if let Some(warning) = &task.notes.warning {
        row("WARNING", warning.clone());
    }
    row("Goal (unverified)", Value::from(plan.request.goal.as_str()).to_string());
    rows
}

/// A row for each field of an operation, beyond its kind and action.
pub fn particulars(operation: &Value) -> impl Iterator<Item = (String, String)> {
    let fields =
        operation.as_object().into_iter().flatten().filter(|(name, _)| !["kind", "action"].contains(&name.as_str()));
    fields.map(|(name, value)| (format!("  {name}"), value.to_string()))
}

/// The lines of a diff. Their carriage returns are kept only where they differ, since the change may be just that.
pub fn diff_lines(diff: &str) -> impl Iterator<Item = &str> {
    let hunks = diff.split_terminator('\n').skip_while(|line| !line.starts_with("@@"));
    let all_crlf = hunks.filter(|line| line.starts_with([' ', '+', '-'])).all(|line| line.ends_with('\r'));
    diff.split_terminator('\n').map(move |line| line.strip_suffix('\r').filter(|_| all_crlf).unwrap_or(line))
}
