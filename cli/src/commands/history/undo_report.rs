//! Tells a person on a terminal how an undo went.

use melra_actors::Report;
use melra_core::{
    snapshot::summary::ChangeSummary,
    task::{Phase, Status, TaskError},
};
use serde::Deserialize;

use super::log::first_names;
use crate::terminal::report::{Style, short_id, stdout_width, wrap_words};

/// The parts of an undo's result that say what it left.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LeftByUndo {
    skipped: Vec<String>,
    skipped_count: Option<usize>,
    not_undone: Vec<NamedTask>,
    not_undone_count: Option<usize>,
    may_include_others: Vec<NamedTask>,
    discarded: Vec<String>,
    discarded_count: Option<usize>,
}

#[derive(Deserialize)]
struct NamedTask {
    summary: String,
}

pub(super) fn render(report: &Report) -> String {
    let sentences = if report.task.status() == Status::VerifiedSuccess { success(report) } else { failure(report) };
    let lines = sentences
        .iter()
        .flat_map(|(style, text)| wrap_words(text, stdout_width()).into_iter().map(|line| style.paint(&line)));
    lines.collect::<Vec<_>>().join("\n")
}

fn success(report: &Report) -> Vec<(Style, String)> {
    let result = report.task.notes.result.as_deref();
    let changes = result.and_then(ChangeSummary::in_result).unwrap_or_default();
    let left = result.and_then(|result| LeftByUndo::deserialize(result).ok()).unwrap_or_default();

    let mut restored = Vec::new();
    if changes.total() > 0 {
        let paths: Vec<_> = changes.changed.iter().map(|file| file.path.clone()).collect();
        restored.push(first_names(&paths, changes.changed_count));
    }
    if changes.git_changed {
        restored.push("git's state".into());
    }
    let mut sentences = vec![match restored.as_slice() {
        [] => (Style::Plain, "Nothing needed to be put back.".into()),
        _ => (Style::Good, format!("Undid the changes to {}.", restored.join(", and to "))),
    }];

    let summaries = |tasks: Vec<NamedTask>| tasks.into_iter().map(|task| task.summary).collect::<Vec<_>>();
    for (why, names, count) in [
        ("Discarded, for good", &left.discarded, left.discarded_count),
        ("Left, because somebody has changed it since", &left.skipped, left.skipped_count),
        ("Left, because its content is not kept", &changes.not_covered, changes.not_covered_count),
        ("Has effects that were not taken back", &summaries(left.not_undone), left.not_undone_count),
        ("Its changes may have included somebody else's", &summaries(left.may_include_others), None),
    ] {
        if !names.is_empty() {
            sentences.push((Style::Attention, format!("{why}: {}.", first_names(names, count))));
        }
    }
    if !restored.is_empty() {
        sentences.push((Style::Plain, format!("To take this undo back: melra undo {}", short_id(report.task.id))));
    }
    sentences
}

fn failure(report: &Report) -> Vec<(Style, String)> {
    let task = &report.task;
    let error = match task.phase {
        Phase::Blocked => format!("The policy denies this undo: {}", task.decision.reason),
        _ => task.notes.error.clone().unwrap_or_else(|| task.status().to_string()),
    };
    let advice = match task.typed_error() {
        _ if !task.ended_undispatched() => "It may have done a part. Run the same command again to finish it.",
        Some(TaskError::UndoConflict(path)) if path.split('/').any(|name| name == ".git") => {
            "Git has been used there since, or is running, so nothing was undone. Add --skip-conflicts to undo the \
             files and leave the repository."
        }
        Some(TaskError::UndoConflict(_)) => {
            "That path has been changed since, so nothing was undone. Add --skip-conflicts to undo the rest."
        }
        _ => "Nothing was changed.",
    };
    vec![(Style::Bad, error), (Style::Plain, advice.into())]
}
