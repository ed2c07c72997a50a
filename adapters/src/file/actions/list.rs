//! The `list` action: the first entries of a folder or of a tree, or those that match a glob, in order of their names.
//!
//! A tool's folder, such as `node_modules`, holds none of the project's own source, and counts as ignored.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    path::{Path, PathBuf},
    sync::Arc,
};

use rustix::io::Errno;
use serde::Serialize;

use super::{context::ActionContext, stat::EntryType};
use crate::file::{
    disk::folder::Folder,
    error::{FileError, Result, check_not_stopped},
    search::{
        gitignore::{IgnoreRules, is_tool_folder},
        skipped::{SkipReason, Skipped},
        walk::TreeWalk,
    },
};

const MAX_ENTRIES: usize = 1000;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ListResult {
    path: String,
    entries: Vec<ListEntry>,
    /// Whether entries are missing, because there were too many or a folder could not be read.
    truncated: bool,
    /// The ignored folders whose content is among the entries. A reply that must be shorter drops that content first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    ignored_folders: Vec<String>,
    #[serde(skip_serializing_if = "Skipped::is_empty")]
    skipped: Skipped,
}

impl ListResult {
    /// Whether entries are missing because the list is full, and not only because a folder could not be read.
    fn has_overflowed(&self) -> bool {
        self.entries.len() >= MAX_ENTRIES && self.truncated
    }
}

#[derive(Serialize)]
struct ListEntry {
    /// The entry's path, relative to the folder that is listed.
    name: String,
    r#type: EntryType,
}

/// A recursive list enters ignored folders only if all of the tree then fits, so they never crowd out the source.
pub(super) fn perform(context: &ActionContext<'_>, recursive: bool) -> Result<ListResult> {
    if !recursive {
        return Lister::list(context, Recursion::None);
    }
    let everything = Lister::list(context, Recursion::AllFolders)?;
    if !everything.has_overflowed() || everything.ignored_folders.is_empty() {
        return Ok(everything);
    }
    Ok(ListResult { truncated: true, ..Lister::list(context, Recursion::SourceFolders)? })
}

/// Lists what matches `glob`. If too much does, the matches in tools' folders give way to the source.
pub(super) fn perform_with_glob(context: &ActionContext<'_>, glob: &str) -> Result<ListResult> {
    let start_walk = || {
        TreeWalk::new(context.path(), Some(glob), context.store.policy.list_filter(), context.workspace, context.handle)
    };
    let everything = list_walk(context, start_walk()?)?;
    if !everything.has_overflowed() {
        return Ok(everything);
    }
    let source_only = list_walk(context, start_walk()?.skipping_tool_folders())?;
    if source_only.entries.is_empty() {
        return Ok(everything);
    }
    Ok(ListResult { truncated: true, ..source_only })
}

/// Lists the first entries that `walk` finds.
fn list_walk(context: &ActionContext<'_>, mut walk: TreeWalk<'_>) -> Result<ListResult> {
    let mut entries = Vec::new();
    for found in walk.by_ref().take(MAX_ENTRIES) {
        entries.push(ListEntry { name: found.path.to_string_lossy().into(), r#type: found.kind.into() });
    }
    // The walk orders a folder as if its name ended in a slash, whereas a list is in plain order of names.
    entries.sort_by(|one, other| one.name.cmp(&other.name));
    let truncated = walk.next().is_some() || walk.skipped.has(SkipReason::Unreadable);
    check_not_stopped(context.handle)?;
    Ok(ListResult {
        path: context.path().display(),
        entries,
        truncated,
        skipped: walk.skipped,
        ..ListResult::default()
    })
}

/// Which subfolders a list enters.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Recursion {
    None,
    /// Only those that git does not ignore and that belong to no tool.
    SourceFolders,
    AllFolders,
}

/// An entry that has been found and not yet listed.
struct PendingEntry {
    kind: EntryType,
    /// The ignore rules in force in the entry's folder. There are none below a folder that is itself ignored.
    rules: Option<Arc<IgnoreRules>>,
}

/// One pass over a folder or tree, which holds no more names in memory than it could list.
struct Lister<'a> {
    context: &'a ActionContext<'a>,
    recursion: Recursion,
    /// The absolute path of the folder that is listed.
    top: PathBuf,
    /// The pending entries that sort first. There is one more than can be listed, to tell if any are left over.
    pending: BTreeMap<OsString, PendingEntry>,
    result: ListResult,
}

impl<'a> Lister<'a> {
    fn list(context: &'a ActionContext<'a>, recursion: Recursion) -> Result<ListResult> {
        // Collecting the components drops the slash that the root's path ends in.
        let top: PathBuf = context.path().absolute().iter().collect();
        let top_folder = context.path().open_as_folder()?;
        let mut rules = None;
        if recursion != Recursion::None {
            let inherited = IgnoreRules::inherited_by(&top, context.workspace.root());
            rules = Some(Arc::new(inherited.enter_unlisted(&top_folder, &top)));
        }

        let result = ListResult { path: context.path().display(), ..ListResult::default() };
        let mut lister = Self { context, recursion, top, pending: BTreeMap::new(), result };
        lister.add_pending(&top_folder, Path::new(""), rules)?;
        lister.list_pending()
    }

    fn list_pending(mut self) -> Result<ListResult> {
        // All that is in a folder sorts after it, so always taking the first name gives the whole tree in order.
        while self.result.entries.len() < MAX_ENTRIES
            && let Some((name, entry)) = self.pending.pop_first()
        {
            self.result.entries.push(ListEntry { name: name.to_string_lossy().into(), r#type: entry.kind });
            if self.recursion != Recursion::None && entry.kind == EntryType::Directory {
                self.enter_subfolder(Path::new(&name), entry.rules)?;
            }
        }
        self.result.truncated = self.result.skipped.has(SkipReason::Unreadable) || !self.pending.is_empty();
        Ok(self.result)
    }

    /// Adds the content of the subfolder at `path` to the pending entries, or notes why it is skipped.
    fn enter_subfolder(&mut self, path: &Path, parent_rules: Option<Arc<IgnoreRules>>) -> Result<()> {
        let absolute = self.top.join(path);
        let is_ignored =
            parent_rules.as_ref().is_some_and(|rules| is_tool_folder(&absolute) || rules.ignores(&absolute, true));
        if !self.context.workspace.may_inspect(&absolute) {
            self.note_skipped(SkipReason::Reserved, path);
            return Ok(());
        }
        if is_ignored && self.recursion == Recursion::SourceFolders {
            self.note_skipped(SkipReason::Ignored, path);
            return Ok(());
        }
        if is_ignored {
            self.result.ignored_folders.push(path.to_string_lossy().into());
        }

        let entered = self.context.path().open_as_folder()?.descend(path).and_then(|folder| {
            let rules = match parent_rules {
                Some(rules) if !is_ignored => Some(Arc::new(rules.enter_unlisted(&folder, &absolute))),
                _ => None,
            };
            self.add_pending(&folder, path, rules)
        });
        match entered {
            Err(FileError::Os(Errno::ACCESS | Errno::PERM)) => self.note_skipped(SkipReason::Unreadable, path),
            // The folder has been removed since it was found.
            Err(error) if error.is_not_found() => {}
            entered => entered?,
        }
        Ok(())
    }

    /// Adds the entries of `folder`, which lies at `path` below the top.
    fn add_pending(&mut self, folder: &Folder, path: &Path, rules: Option<Arc<IgnoreRules>>) -> Result<()> {
        let filter = self.context.store.policy.list_filter();
        for entry in folder.entries()? {
            check_not_stopped(self.context.handle)?;
            let (name, kind) = entry?;
            let entry_path = path.join(name);
            if let Some(omission) = filter.omission(&self.top.join(&entry_path), kind.is_dir()) {
                self.note_skipped(omission.into(), &entry_path);
                continue;
            }
            self.pending.insert(entry_path.into(), PendingEntry { kind: kind.into(), rules: rules.clone() });
            if self.pending.len() > MAX_ENTRIES + 1 {
                self.pending.pop_last();
            }
        }
        Ok(())
    }

    fn note_skipped(&mut self, reason: SkipReason, path: &Path) {
        self.result.skipped.add(reason, self.context.path().display_joined(path));
    }
}
