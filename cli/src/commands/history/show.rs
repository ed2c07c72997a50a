//! `melra show` describes one task for a person: what was asked, why it was allowed, what it changed and printed.

use melra_actors::{Ledger, now};
use melra_adapters::{LogEntry, LogOptions, Selection, SelectionDiff, TaskSelector, WorkspaceHistory};
use melra_core::{
    policy::{Outcome, Policy, Reason},
    redact::scrub,
    task::{
        Task,
        approval::Channel,
        view::{Disclosure, TaskView},
    },
};
use serde::{Deserialize, Serialize};

use super::{
    diff::{FileJson, line_counts, render_patch},
    log::first_names,
};
use crate::{
    args::Global,
    exit_code,
    failure::{CommandResult, Failure},
    ids,
    session::with_history,
    settings::Settings,
    terminal::{
        pager, print_json,
        report::{Style, local_time, relative_time, short_id, stdout_width, wrap_words},
    },
};

const LABEL_WIDTH: usize = 13;
const MIN_TEXT_WIDTH: usize = 20;

/// All that is shown of a task.
struct TaskDetails {
    task: Task,
    /// A task of another workspace has none.
    entry: Option<LogEntry>,
    diff: SelectionDiff,
    printed: CommandOutput,
}

/// What a command printed.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CommandOutput {
    #[serde(skip_serializing_if = "String::is_empty")]
    stdout: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    stderr: String,
}

/// The command's JSON output.
#[derive(Serialize)]
struct ShowJson<'a> {
    task: TaskView<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    entry: Option<&'a LogEntry>,
    files: Vec<FileJson<'a>>,
    #[serde(flatten)]
    printed: &'a CommandOutput,
}

pub(crate) async fn show(settings: &Settings, id_prefix: &str, global: &Global) -> CommandResult {
    let policy = settings.policy()?;
    let details =
        with_history(settings, async |ledger, history| load(ledger, history, &policy, id_prefix).await).await?;
    let patches = details.diff.files.iter().map(|file| (file, scrub(&String::from_utf8_lossy(&file.patch))));
    if global.json {
        let files = patches.map(|(file, patch)| FileJson::new(file, patch)).collect();
        let task = details.task.view(Disclosure::Nothing);
        print_json(&ShowJson { task, entry: details.entry.as_ref(), files, printed: &details.printed })?;
        return Ok(exit_code::SUCCESS);
    }

    let text_width = stdout_width().saturating_sub(LABEL_WIDTH).max(MIN_TEXT_WIDTH);
    let mut text = String::new();
    for (label, value) in rows(&details) {
        text += &format!(
            "{label:LABEL_WIDTH$}{}\n",
            wrap_words(&value, text_width).join(&format!("\n{:LABEL_WIDTH$}", ""))
        );
    }
    for (_, patch) in patches {
        text += &format!("\n{}", render_patch(&patch));
    }
    for (name, stream) in [("stdout", &details.printed.stdout), ("stderr", &details.printed.stderr)] {
        if !stream.is_empty() {
            text += &format!("\n{}\n", Style::Heading.paint(name));
            // The indent keeps what the command printed from posing as one of the rows above.
            text.extend(stream.lines().map(|line| format!("  {}\n", Style::Plain.paint(&line.replace('\t', "    ")))));
        }
    }
    pager::show(&text).await?;
    Ok(exit_code::SUCCESS)
}

async fn load(
    ledger: &Ledger,
    history: &WorkspaceHistory,
    policy: &Policy,
    id_prefix: &str,
) -> Result<TaskDetails, Failure> {
    let task = ledger.task(ids::find_task(ledger, id_prefix).await?).await?;
    let mut details =
        TaskDetails { task, entry: None, diff: SelectionDiff::default(), printed: CommandOutput::default() };
    if !details.task.belongs_to(policy) {
        return Ok(details);
    }

    let selection = Selection::new(TaskSelector::Task(details.task.id), Vec::new());
    let options = LogOptions { with_reads: true, counts_lines: true, limit: 1 };
    details.entry = history.log(selection.clone(), options).await?.entries.pop();
    details.diff = history.diff(selection, true).await?;
    if let Some(output) = ledger.command_output(details.task.id).await? {
        let CommandOutput { stdout, stderr } = CommandOutput::deserialize(output).unwrap_or_default();
        details.printed = CommandOutput { stdout: scrub(&stdout), stderr: scrub(&stderr) };
    }
    Ok(details)
}

fn rows(details: &TaskDetails) -> Vec<(&'static str, String)> {
    let task = &details.task;
    let mut rows = vec![("Task", task.id.to_string()), ("Asked", task.summary()), ("Goal", task.goal().into())];
    rows.push(("By", task.principal.clone()));
    if let Some(session) = task.session() {
        rows.push(("Session", session.id().into()));
        rows.extend(session.turn().map(|turn| ("Turn", turn.into())));
    }
    rows.push((
        "When",
        format!("{} ({})", local_time(task.updated_at, "%F %T"), relative_time(task.updated_at, now())),
    ));
    rows.push(why_allowed(task));
    rows.push(("Outcome", task.status().to_string()));
    rows.extend(task.notes.error.clone().map(|error| ("Error", error)));
    rows.extend(task.notes.warning.clone().map(|warning| ("Warning", warning)));

    let Some(entry) = &details.entry else {
        rows.push(("Workspace", format!("{}; run this there to see its changes", task.location())));
        return rows;
    };
    if entry.changes.total() > 0 {
        let paths: Vec<_> = entry.changes.changed.iter().map(|file| file.path.clone()).collect();
        let counts = entry.lines.map(|lines| format!(" {}", line_counts(lines))).unwrap_or_default();
        rows.push(("Changed", first_names(&paths, entry.changes.changed_count) + &counts));
    }
    if entry.changes.git_changed {
        rows.push(("Git", "its commits, refs or settings changed".into()));
    }
    if !entry.changes.not_covered.is_empty() {
        rows.push(("Not covered", first_names(&entry.changes.not_covered, entry.changes.not_covered_count)));
    }
    rows.extend(details.diff.not_shown.iter().map(|sentence| ("Not shown", sentence.clone())));
    match entry.undone_by {
        Some(undo) => rows.push(("Undone by", short_id(undo))),
        None if entry.undoable => rows.push(("To undo", format!("melra undo {}", short_id(task.id)))),
        None => {}
    }
    rows
}

fn why_allowed(task: &Task) -> (&'static str, String) {
    let approver = task.notes.approved_by.as_ref().map(|approval| approval.provenance.approver.clone());
    let channel = task.notes.approved_by.as_ref().map(|approval| approval.provenance.channel);
    match (task.decision.typed_reason(), approver) {
        _ if task.decision.outcome == Outcome::Deny => ("Denied", task.decision.reason.clone()),
        (Reason::StandingApproval(id), Some(approver)) => {
            ("Allowed", format!("by the standing approval {id} of {approver}"))
        }
        (Reason::StandingApproval(id), None) => ("Allowed", format!("by the policy's autoApprove rule {id}")),
        _ if task.was_asked_in_app() && task.notes.approved_by.is_none() => {
            ("Allowed", "only if the person agreed at the app's prompt".into())
        }
        _ if task.was_asked_in_app() => ("Allowed", "at the app's prompt".into()),
        (_, Some(_)) if channel == Some(Channel::InBand) && task.app_call().is_none() => {
            ("Allowed", "by its approval phrase".into())
        }
        (_, Some(approver)) => ("Allowed", format!("on the approval of {approver}")),
        (Reason::ReadOnly, None) => ("Allowed", "because it only reads".into()),
        (_, None) if task.decision.outcome == Outcome::Allow => ("Allowed", task.decision.reason.clone()),
        (_, None) if task.challenge().is_some() => {
            ("Allowed", format!("not yet; melra approve {} decides", short_id(task.id)))
        }
        (_, None) => ("Allowed", "no; it needed an approval, and has none".into()),
    }
}
