//! Describes an undo for whoever approves it: what it leaves, which paths it restores, and the start of the diff.

use melra_core::snapshot::summary::ChangeKind;

use crate::file::{
    error::Result,
    paths::workspace::Workspace,
    snapshot::{
        contents::Contents,
        git_layout::{GitPath, GitRole},
        record::UndoOutline,
        state::{Changes, Content, PathState},
        summary::{changes_git_state, named_changes, uncovered_changes},
    },
    survey::diff::{ContentView, DiffWriter, quote_name},
};

/// The most lines of one kind that the preview has.
const MAX_LINES_PER_LIST: usize = 25;
/// A larger file is only named.
const MAX_DIFFED_BYTES: u64 = 16 << 20;

pub(super) fn preview(
    workspace: &Workspace,
    changes: &Changes,
    outline: &UndoOutline,
    contents: &Contents<'_>,
) -> Result<String> {
    let mut diff = DiffWriter::default();
    write_what_is_left(&mut diff, outline);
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
    write_list(
        &mut diff,
        uncovered_changes(changes).map(|(path, entry)| {
            format!("Discards {}, for good ({})", quote_name(&path.to_string()), entry.reason.describe())
        }),
    );
    let is_worth_naming = |git: GitPath<'_>| !matches!(git.role(), GitRole::Object | GitRole::Reflog);
    let in_git =
        changes.iter().filter(|entry| changes_git_state(*entry) && GitPath::of(entry.0).is_some_and(is_worth_naming));
    write_list(&mut diff, in_git.map(|(path, _)| format!("Resets {}", quote_name(&path.to_string()))));

    for (path, change) in named {
        if diff.is_full() {
            break;
        }
        // An agent may see this preview, and must not see a credential or the policy in it.
        if workspace.may_inspect(&workspace.locate(path)?.absolute()) {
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

fn write_what_is_left(diff: &mut DiffWriter, outline: &UndoOutline) {
    write_list(
        diff,
        outline.not_undone.iter().map(|left| {
            let summary = melra_core::display::shorten(&left.summary, 100);
            format!("Cannot take back {}: {}", quote_name(&summary), left.reason.describe())
        }),
    );
    write_list(
        diff,
        outline.not_covered.iter().map(|path| format!("Cannot put back {}: its content is not kept", quote_name(path))),
    );
    write_list(
        diff,
        outline.skipped.iter().map(|path| format!("Leaves {}: it has been changed since", quote_name(path))),
    );
    if let Some(since) = outline.recorded_since {
        diff.write_line(&format!("Cannot take back what no task owns from before {since}, when the snapshots begin"));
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

fn read_file(state: Option<&PathState>, contents: &Contents<'_>) -> Result<Option<Vec<u8>>> {
    let file = state.and_then(PathState::file).filter(|file| file.size <= MAX_DIFFED_BYTES);
    file.map(|file| contents.read(file)).transpose()
}

fn view<'a>(state: Option<&'a PathState>, bytes: Option<&'a [u8]>) -> ContentView<'a> {
    match state.map(|state| &state.content) {
        Some(Content::File(_)) => bytes.map_or(ContentView::Uncaptured, ContentView::File),
        Some(Content::Link(target)) => ContentView::Link(target),
        // The lists above the diff have said all that there is to say of these.
        Some(Content::Folder | Content::Uncovered(_)) | None => ContentView::Absent,
    }
}
