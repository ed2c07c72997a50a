//! Describes an undo for whoever approves it: what it does and what it leaves, then an empty line, then the diff.

use melra_core::snapshot::summary::ChangeKind;

use super::{git_summary::describe_git_changes, plan::UndoPlan};
use crate::file::{
    error::Result,
    paths::workspace::Workspace,
    snapshot::{
        contents::ContentSource,
        outline::UndoOutline,
        state::{PathContent, PathState, UncoveredReason},
        summary::{named_changes, uncovered_changes},
    },
    survey::diff::{ContentView, DiffWriter, quote_name},
};

/// The most lines of one kind that the preview has.
const MAX_LINES_PER_LIST: usize = 25;
const MAX_SUMMARY_CHARS: usize = 100;
/// A larger file is only named.
const MAX_DIFFED_BYTES: u64 = 16 << 20;

pub(super) fn preview(
    workspace: &Workspace,
    plan: &UndoPlan,
    outline: &UndoOutline,
    contents: &ContentSource<'_>,
) -> Result<String> {
    let mut diff = DiffWriter::default();
    let changes = &plan.changes;
    if changes.is_empty() {
        diff.write_line("Nothing is left to undo.");
    }

    let named: Vec<_> = named_changes(changes).collect();
    write_list(
        &mut diff,
        named.iter().map(|(path, change)| {
            let verb = match change.kind() {
                ChangeKind::Added => "Brings back",
                ChangeKind::Modified => "Reverts",
                ChangeKind::Deleted => "Removes",
            };
            format!("{verb} {}", quote_name(&path.to_string()))
        }),
    );
    write_list(&mut diff, describe_git_changes(plan, contents)?.into_iter());
    write_list(
        &mut diff,
        uncovered_changes(changes).map(|(path, entry)| {
            let path = path.to_string();
            match entry.reason {
                UncoveredReason::Rebuilt => format!("Discards {}, for good", quote_name(&path)),
                reason => format!("Discards what is now in {}, for good: {}", quote_name(&path), reason.describe()),
            }
        }),
    );
    write_remarks(&mut diff, outline);

    let mut has_diff_begun = false;
    for (path, change) in named {
        if diff.is_full() {
            break;
        }
        // An agent may see this preview, and must not see a credential or the policy in it.
        if !change.is_of_folder() && workspace.may_inspect(&workspace.locate(path)?.absolute()) {
            if !has_diff_begun {
                diff.write_line("");
                has_diff_begun = true;
            }
            let before = read_file(change.before.as_ref(), contents)?;
            let after = read_file(change.after.as_ref(), contents)?;
            let name = path.to_string();
            diff.write_change(
                &name,
                view(change.before.as_ref(), before.as_deref()),
                view(change.after.as_ref(), after.as_deref()),
            );
        }
    }
    Ok(diff.finish())
}

fn write_remarks(diff: &mut DiffWriter, outline: &UndoOutline) {
    let name = |summary: &str| quote_name(&melra_core::display::shorten(summary, MAX_SUMMARY_CHARS)).into_owned();
    write_list(
        diff,
        outline
            .not_undone
            .iter()
            .map(|left| format!("Cannot take back {}: {}", name(&left.summary), left.reason.describe())),
    );
    write_list(
        diff,
        outline
            .not_covered
            .iter()
            .map(|path| format!("Cannot take back the change to {}: its content is not kept", quote_name(path))),
    );
    write_list(
        diff,
        outline.skipped.iter().map(|path| format!("Leaves {}: it has been changed since", quote_name(path))),
    );
    write_list(
        diff,
        outline
            .may_include_others
            .iter()
            .map(|task| format!("May take back more than {} did: {}", name(&task.summary), task.reason.describe())),
    );
    if let Some(since) = outline.recorded_since {
        diff.write_line(&format!("Cannot take back what no task owns from before {since}, when the snapshots begin"));
    }
    if let Some(time) = outline.goes_back_to {
        diff.write_line(&format!("A file that also changed earlier goes back to the last snapshot, of {time}"));
    }
}

fn write_list(diff: &mut DiffWriter, mut lines: impl Iterator<Item = String>) {
    for line in lines.by_ref().take(MAX_LINES_PER_LIST) {
        diff.write_line(&line);
    }
    match lines.count() {
        0 => {}
        more => diff.write_line(&format!("  and {more} more")),
    }
}

fn read_file(state: Option<&PathState>, contents: &ContentSource<'_>) -> Result<Option<Vec<u8>>> {
    let file = state.and_then(PathState::file).filter(|file| file.size <= MAX_DIFFED_BYTES);
    file.map(|file| contents.read(file)).transpose()
}

fn view<'a>(state: Option<&'a PathState>, bytes: Option<&'a [u8]>) -> ContentView<'a> {
    match state.map(|state| &state.content) {
        Some(PathContent::File(_)) => bytes.map_or(ContentView::Uncaptured, ContentView::File),
        Some(PathContent::Link(target)) => ContentView::Link(target),
        // The lists above the diff have said all that there is to say of these.
        Some(PathContent::Folder | PathContent::Uncovered(_)) | None => ContentView::Absent,
    }
}
