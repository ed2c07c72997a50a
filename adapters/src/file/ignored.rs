//! What git ignores at one place in a tree.
//!
//! The rules are read through folder handles, so a `.gitignore` that is a link or a pipe is passed over, as git does.

use std::{path::Path, sync::Arc};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::{
    error::Result,
    folder::{Folder, kind_of, size_of},
    look::read_within,
};

pub(super) const GIT: &str = ".git";
pub(super) const GITIGNORE: &str = ".gitignore";
const LARGEST_RULE_FILE: u64 = 1 << 20;

const TOOL_FOLDERS: &[&str] = &[GIT, "node_modules", "__pycache__", ".venv", ".tox"];
/// Python and Cargo, among others, mark the folders that they can rebuild with these files.
const TOOL_FOLDER_MARKS: &[&str] = &["pyvenv.cfg", "CACHEDIR.TAG"];

/// Whether a folder holds none of a project's own source, whether or not git ignores it.
pub(super) fn is_tool_folder(folder: &Path) -> bool {
    TOOL_FOLDERS.iter().any(|name| folder.ends_with(name))
        || TOOL_FOLDER_MARKS.iter().any(|mark| folder.join(mark).symlink_metadata().is_ok())
}

/// The user's own rules, and then the others from the outside in.
#[derive(Clone)]
pub(super) struct Ignored(Vec<Arc<Gitignore>>);

impl Ignored {
    /// The rules that reach `folder` from above: from its repository's top, or outside one from the workspace's.
    pub(super) fn above(folder: &Path, workspace: &Path) -> Self {
        let repository = folder.ancestors().find(|folder| folder.join(GIT).symlink_metadata().is_ok());
        let top = repository.unwrap_or(if folder.starts_with(workspace) { workspace } else { folder });
        let mut parents: Vec<_> = folder.ancestors().skip(1).take_while(|parent| parent.starts_with(top)).collect();
        let mut ignored = Self(vec![Arc::new(GitignoreBuilder::new(top).build_global().0)]);
        while let Some(path) = parents.pop() {
            if let Ok(parent) = Folder::open(path) {
                ignored = ignored.within(&parent, path, Some(path) == repository, true);
            }
        }
        ignored
    }

    /// With the rules that `folder` adds. A repository starts afresh.
    pub(super) fn within(&self, folder: &Folder, path: &Path, is_repository: bool, has_rules: bool) -> Self {
        let mut rules = self.0.clone();
        if is_repository {
            rules.truncate(1);
            let info = folder.child(GIT.as_ref()).and_then(|git| git.child("info".as_ref()));
            rules.extend(info.and_then(|info| read(&info, "exclude", path)).ok().flatten());
        }
        rules.extend(has_rules.then(|| read(folder, GITIGNORE, path).ok().flatten()).flatten());
        Self(rules)
    }

    /// As [`Self::within`], for a caller who has not listed the folder.
    pub(super) fn entering(&self, folder: &Folder, path: &Path) -> Self {
        self.within(folder, path, folder.stat(GIT.as_ref()).is_ok(), true)
    }

    pub(super) fn includes(&self, path: &Path, is_folder: bool) -> bool {
        let mut verdicts = self.0.iter().rev().map(|rules| rules.matched(path, is_folder));
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }
}

fn read(folder: &Folder, name: &str, root: &Path) -> Result<Option<Arc<Gitignore>>> {
    let stat = folder.stat(name.as_ref())?;
    if !kind_of(&stat).is_file() {
        return Ok(None);
    }
    let bytes = read_within(folder.open_file(name.as_ref())?, size_of(&stat), LARGEST_RULE_FILE)?;
    let mut rules = GitignoreBuilder::new(root);
    for line in String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').lines() {
        // Git, too, goes on past a line that it cannot make sense of.
        let _ = rules.add_line(None, line);
    }
    Ok(rules.build().ok().map(Arc::new))
}
