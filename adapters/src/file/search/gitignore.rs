//! Tells what git ignores at each folder of a tree, and which folders belong to tools.
//!
//! The rules are read through folder handles, so a `.gitignore` that is a link or a pipe is passed over, as git does.

use std::{path::Path, sync::Arc};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::file::disk::{
    content::read_open_file,
    folder::{Folder, file_size, file_type},
};

pub(super) const GIT: &str = ".git";
pub(super) const GITIGNORE: &str = ".gitignore";
const MAX_RULE_FILE_BYTES: u64 = 1 << 20;

const TOOL_FOLDER_NAMES: &[&str] = &[GIT, "node_modules", "__pycache__", ".venv", ".tox"];
/// Python and Cargo, among others, mark the folders that they can rebuild with these files.
pub(crate) const TOOL_FOLDER_MARKERS: &[&str] = &["pyvenv.cfg", "CACHEDIR.TAG"];

/// Whether a folder holds none of a project's own source, whether or not git ignores it.
pub(crate) fn is_tool_folder(folder: &Path) -> bool {
    TOOL_FOLDER_NAMES.iter().any(|name| folder.ends_with(name))
        || TOOL_FOLDER_MARKERS.iter().any(|marker| folder.join(marker).symlink_metadata().is_ok())
}

/// Which of git's files a folder has.
#[derive(Clone, Copy)]
pub(super) struct GitFiles {
    /// Whether the folder has a `.git`.
    pub(super) is_repository: bool,
    /// This is false only if the folder is known to have no `.gitignore`, which saves looking for one.
    pub(super) may_have_gitignore: bool,
}

/// The ignore rules in force in one folder.
#[derive(Clone)]
pub(crate) struct IgnoreRules {
    /// The user's global rules come first, and then each folder's from the outside in. The last match wins.
    rule_files: Vec<Arc<Gitignore>>,
}

impl IgnoreRules {
    /// The rules that reach `folder` from above: from its repository's top, or outside one from the workspace's.
    pub(crate) fn inherited_by(folder: &Path, workspace: &Path) -> Self {
        let repository = folder.ancestors().find(|ancestor| ancestor.join(GIT).symlink_metadata().is_ok());
        let top = match repository {
            Some(repository) => repository,
            None if folder.starts_with(workspace) => workspace,
            None => folder,
        };
        let (global_rules, _unparsed_lines) = GitignoreBuilder::new(top).build_global();
        let mut rules = Self { rule_files: vec![Arc::new(global_rules)] };

        let parents: Vec<_> = folder.ancestors().skip(1).take_while(|parent| parent.starts_with(top)).collect();
        for path in parents.into_iter().rev() {
            if let Ok(parent) = Folder::open(path) {
                let git_files = GitFiles { is_repository: Some(path) == repository, may_have_gitignore: true };
                rules = rules.enter(&parent, path, git_files);
            }
        }
        rules
    }

    /// The rules in force inside `folder`, at the absolute `path`. A repository inherits only the user's global rules.
    pub(super) fn enter(&self, folder: &Folder, path: &Path, git_files: GitFiles) -> Self {
        let mut rule_files = self.rule_files.clone();
        if git_files.is_repository {
            // The first file holds the user's global rules.
            rule_files.truncate(1);
            if let Ok(git) = folder.open_child(GIT.as_ref())
                && let Ok(info) = git.open_child("info".as_ref())
            {
                rule_files.extend(read_rule_file(&info, "exclude", path));
            }
        }
        if git_files.may_have_gitignore {
            rule_files.extend(read_rule_file(folder, GITIGNORE, path));
        }
        Self { rule_files }
    }

    /// Like [`Self::enter`], for a caller that has not listed the folder and so does not know its files.
    pub(crate) fn enter_unlisted(&self, folder: &Folder, path: &Path) -> Self {
        let is_repository = folder.stat(GIT.as_ref()).is_ok();
        self.enter(folder, path, GitFiles { is_repository, may_have_gitignore: true })
    }

    pub(crate) fn ignores(&self, path: &Path, is_folder: bool) -> bool {
        for rules in self.rule_files.iter().rev() {
            let rule_match = rules.matched(path, is_folder);
            if !rule_match.is_none() {
                return rule_match.is_ignore();
            }
        }
        false
    }
}

/// Reads the rules in the file `name`, whose patterns are relative to `root`.
///
/// Returns `None` if that is not a regular file, is too large, or cannot be read.
fn read_rule_file(folder: &Folder, name: &str, root: &Path) -> Option<Arc<Gitignore>> {
    let stat = folder.stat(name.as_ref()).ok()?;
    if !file_type(&stat).is_file() {
        return None;
    }
    let file = folder.open_file(name.as_ref()).ok()?;
    let bytes = read_open_file(file, file_size(&stat), MAX_RULE_FILE_BYTES).ok()?;

    let mut rules = GitignoreBuilder::new(root);
    for line in String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').lines() {
        // Git, too, goes on past a line that it cannot make sense of.
        let _ = rules.add_line(None, line);
    }
    rules.build().ok().map(Arc::new)
}
