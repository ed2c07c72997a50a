//! `melra diff` prints the net change of a selection, as a patch or as a count of lines for each file.

use melra_adapters::{FileDiff, LineCounts, SelectionDiff};
use melra_core::{snapshot::summary::ChangeKind, task::approval_screen::diff_lines};
use serde::Serialize;

use super::{
    log::first_names,
    selection::{SELECTOR, SelectionArguments},
};
use crate::{
    args::Global,
    exit_code,
    failure::CommandResult,
    session::with_history,
    settings::Settings,
    terminal::{
        notice, pager, print_bytes, print_json,
        report::{Cell, Style, render_table},
        wants_report,
    },
};

const TAB: &str = "    ";

// The arguments of `melra diff`.
#[derive(Debug, Clone, clap::Args)]
#[command(mut_group(SELECTOR, |group| group.required(true)))]
pub(crate) struct DiffArguments {
    #[command(flatten)]
    selection: SelectionArguments,
    /// Only count the changed lines of each file
    #[arg(long)]
    stat: bool,
}

/// One file in the JSON output.
#[derive(Serialize)]
pub(super) struct FileJson<'a> {
    path: &'a str,
    change: ChangeKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    lines: Option<LineCounts>,
    #[serde(skip_serializing_if = "String::is_empty")]
    patch: String,
}

impl<'a> FileJson<'a> {
    pub(super) fn new(file: &'a FileDiff, patch: String) -> Self {
        Self { path: &file.path, change: file.change, lines: file.lines, patch }
    }
}

pub(crate) async fn diff(settings: &Settings, arguments: DiffArguments, global: &Global) -> CommandResult {
    let workspace = &settings.policy()?.workspace;
    let diff = with_history(settings, async |ledger, history| {
        Ok(history.diff(arguments.selection.resolve(ledger, workspace).await?, !arguments.stat).await?)
    });
    let SelectionDiff { files, not_covered, mut not_shown, .. } = diff.await?;
    if !not_covered.is_empty() {
        not_shown.push(format!("{}: the content is not kept", first_names(&not_covered, None)));
    }
    for sentence in not_shown {
        notice(&format!("Not in this diff: {}", melra_core::display::escape_hidden(&sentence)));
    }

    let patch_text = |file: &FileDiff| String::from_utf8_lossy(&file.patch).into_owned();
    if global.json {
        let files: Vec<_> = files.iter().map(|file| FileJson::new(file, patch_text(file))).collect();
        print_json(&serde_json::json!({"files": files, "notCovered": not_covered}))?;
    } else if files.is_empty() {
        notice("No file was changed.");
    } else if arguments.stat {
        pager::show(&render_stat(&files)).await?;
    } else if wants_report(global) {
        pager::show(&files.iter().map(|file| render_patch(&patch_text(file))).collect::<String>()).await?;
    } else {
        for file in &files {
            print_bytes(&file.patch)?;
        }
    }
    Ok(exit_code::SUCCESS)
}

pub(super) fn line_counts(lines: LineCounts) -> String {
    format!("+{} −{}", lines.added, lines.removed)
}

fn render_stat(files: &[FileDiff]) -> String {
    let mut total = LineCounts::default();
    let mut rows = Vec::new();
    for file in files {
        let mut row = vec![Cell::plain(file.change.name()), Cell::plain(&file.path)];
        if let Some(lines) = file.lines {
            total += lines;
            row.push(Cell::new(Style::Good, format!("+{}", lines.added)));
            row.push(Cell::new(Style::Bad, format!("−{}", lines.removed)));
        }
        rows.push(row);
    }
    let noun = if files.len() == 1 { "file" } else { "files" };
    format!("{}\n{} {noun} changed, {}\n", render_table(&rows), files.len(), line_counts(total))
}

/// Colours the patch of one file, and makes any control character in it visible.
pub(super) fn render_patch(patch: &str) -> String {
    let mut rendered = String::new();
    let mut is_in_hunk = false;
    for line in diff_lines(patch) {
        let style = match line.chars().next() {
            Some('@') => Style::Place,
            Some('+') if is_in_hunk => Style::Good,
            Some('-') if is_in_hunk => Style::Bad,
            Some(' ' | '\\') => Style::Plain,
            _ => Style::Heading,
        };
        is_in_hunk = style != Style::Heading;
        rendered += &style.paint(&line.replace('\t', TAB));
        rendered.push('\n');
    }
    rendered
}
