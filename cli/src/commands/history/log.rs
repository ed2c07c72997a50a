//! `melra log` prints a timeline of the workspace's changes, failures and denials, by session and turn.

use melra_adapters::{LineCounts, Log, LogEntry, LogOptions};
use melra_core::{
    snapshot::summary::ChangeSummary,
    task::{Status, TaskError},
};

use super::{diff::line_counts, selection::SelectionArguments};
use crate::{
    args::Global,
    exit_code,
    failure::CommandResult,
    session::with_history,
    settings::Settings,
    terminal::{
        print, print_json,
        report::{Style, local_time, short_id, shorten, stdout_width, wrap_words},
        wants_report,
    },
};

/// How many entries are listed if nothing is selected.
const DEFAULT_REPORT_ENTRIES: usize = 50;
const DEFAULT_JSON_ENTRIES: usize = 1000;
/// The columns of the time, the id and the outcome, with their gaps.
const INDENT: usize = 25;
const MIN_TEXT_WIDTH: usize = 20;
const MAX_FILES_PER_ENTRY: usize = 6;
const MAX_ERROR_CHARS: usize = 160;

// The arguments of `melra log`.
#[derive(Debug, Clone, clap::Args)]
pub(crate) struct LogArguments {
    #[command(flatten)]
    selection: SelectionArguments,
    /// List reads too, and your undos that changed nothing
    #[arg(long)]
    all: bool,
    /// Only the latest so many; without a selection 50 on a terminal, and otherwise 1000
    #[arg(long, short = 'n', value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
}

pub(crate) async fn log(settings: &Settings, arguments: LogArguments, global: &Global) -> CommandResult {
    let is_report = wants_report(global);
    let limit = match arguments.limit {
        Some(limit) => limit as usize,
        None if !arguments.selection.selects_all() => usize::MAX,
        None if is_report => DEFAULT_REPORT_ENTRIES,
        None => DEFAULT_JSON_ENTRIES,
    };
    let options = LogOptions { with_reads: arguments.all, counts_lines: is_report, limit };
    let workspace = &settings.policy()?.workspace;
    let log = with_history(settings, async |ledger, history| {
        Ok(history.log(arguments.selection.resolve(ledger, workspace).await?, options).await?)
    });
    let log = log.await?;

    if !is_report {
        print_json(&log)?;
    } else if log.entries.is_empty() {
        print(&Style::Plain.paint(&format!("Nothing to list in {}.", workspace.display())))?;
    } else {
        print(&render(&log, stdout_width()))?;
    }
    Ok(exit_code::SUCCESS)
}

fn render(log: &Log, width: usize) -> String {
    let mut lines = Vec::new();
    if log.truncated {
        lines.push("Older tasks are left out; --since or --limit lists them.".into());
    }
    let mut last_group = None;
    for entry in &log.entries {
        let heading = heading(entry);
        // Two turns can have the same name.
        let group = Some((heading.clone(), entry.turn_started_at));
        if group != last_group {
            lines.extend((!lines.is_empty()).then(String::new));
            lines.extend(wrap_words(&heading, width).iter().map(|line| Style::Heading.paint(line)));
            last_group = group;
        }
        lines.extend(entry_lines(entry, width.saturating_sub(INDENT).max(MIN_TEXT_WIDTH)));
    }
    lines.join("\n")
}

fn heading(entry: &LogEntry) -> String {
    let day = local_time(entry.at, "%a %-d %b %Y");
    let session = match entry.session.as_deref() {
        Some(id) if id.parse::<uuid::Uuid>().is_ok() => format!("session {}", short_id(id)),
        Some(name) => format!("session {name}"),
        None => "no session".into(),
    };
    match &entry.turn {
        Some(turn) => format!("{day}, {session}, turn \"{turn}\""),
        None => format!("{day}, {session}"),
    }
}

fn entry_lines(entry: &LogEntry, text_width: usize) -> Vec<String> {
    let (outcome, style) = outcome(entry);
    let mut texts = wrap_words(&entry.summary, text_width);
    let mut add = |style: Style, text: &str| {
        texts.extend(wrap_words(text, text_width - 2).iter().map(|line| format!("  {}", style.paint(line))));
    };
    if entry.uncertain && entry.changes.total() > 0 {
        add(style, "uncertain: the app never reported its end, so these changes may be yours");
    } else if let Some(error) = entry.error.as_ref().filter(|_| !lacks_only_outcome(entry)) {
        add(style, &shorten(error, MAX_ERROR_CHARS));
    }
    if let Some(files) = describe_files(&entry.changes, entry.lines) {
        add(Style::Faint, &files);
    }
    if !entry.changes.not_covered.is_empty() {
        add(
            Style::Attention,
            &format!("not covered: {}", first_names(&entry.changes.not_covered, entry.changes.not_covered_count)),
        );
    }

    let start = format!(
        "{} {} {} ",
        local_time(entry.at, "%H:%M"),
        short_id(entry.task_id),
        style.paint(&format!("{outcome:9}"))
    );
    let indents = std::iter::once(start).chain(std::iter::repeat(" ".repeat(INDENT)));
    indents.zip(texts).map(|(indent, text)| indent + &text).collect()
}

/// Whether the entry is of an app that does not say whether its calls work, which is no fault of each one.
fn lacks_only_outcome(entry: &LogEntry) -> bool {
    entry.error.as_deref().map(TaskError::parse) == Some(TaskError::AppOutcomeNotGiven)
}

fn outcome(entry: &LogEntry) -> (&'static str, Style) {
    let word = match entry.status {
        _ if entry.undone_by.is_some() => return ("undone", Style::Faint),
        _ if lacks_only_outcome(entry) => return ("ran", Style::Plain),
        Status::VerifiedSuccess => "ok",
        Status::Partial => "partial",
        Status::Failed => "failed",
        Status::PolicyBlocked => "denied",
        Status::BudgetExhausted => "timed out",
        Status::Cancelled => "cancelled",
        Status::RecoveryRequired => "unknown",
        Status::Running | Status::Verifying => "running",
        Status::Planned | Status::AwaitingApproval | Status::WaitingUser => "waiting",
    };
    (word, entry.status.into())
}

/// Names the changed files after what happened to them, as in `modified a, b; deleted c`.
fn describe_files(changes: &ChangeSummary, lines: Option<LineCounts>) -> Option<String> {
    let mut shown: Vec<_> = changes.changed.iter().take(MAX_FILES_PER_ENTRY).collect();
    shown.sort_by_key(|file| file.change);
    let mut parts = Vec::new();
    for files in shown.chunk_by(|one, other| one.change == other.change) {
        let paths: Vec<_> = files.iter().map(|file| file.path.as_str()).collect();
        parts.extend(files.first().map(|first| format!("{} {}", first.change, paths.join(", "))));
    }
    if changes.total() > shown.len() {
        parts.push(format!("{} more", changes.total() - shown.len()));
    }
    if let Some((last, lines)) = parts.last_mut().zip(lines) {
        *last += &format!(" {}", line_counts(lines));
    }
    if changes.git_changed {
        parts.push("changed git's state".into());
    }
    if parts.is_empty() { None } else { Some(parts.join("; ")) }
}

/// Joins the first few of `names`. `count` is how many there are in all, if that is more than `names` has.
pub(super) fn first_names(names: &[String], count: Option<usize>) -> String {
    let shown = &names[..names.len().min(MAX_FILES_PER_ENTRY)];
    match count.unwrap_or(names.len()) - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
