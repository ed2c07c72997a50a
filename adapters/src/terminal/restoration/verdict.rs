//! Decides which changes to protected files may stand, and what the other files must become.

use std::path::{Path, PathBuf};

use super::{
    harmless_settings::is_harmless,
    listing::{Content, Listing, ProtectedFile},
    places::Role,
};
use crate::{
    resolve_links,
    terminal::repository::{
        find_git_dir,
        git_config::{self, GitSetting},
        read_first_path,
    },
};

struct Comparison<'a> {
    before: &'a Listing,
    after: &'a Listing,
    workspace: &'a Path,
}

/// Returns each path that must change, with the file that belongs there, if any. The removals come first.
pub(super) fn corrections(
    before: &Listing,
    after: &Listing,
    workspace: &Path,
) -> Vec<(PathBuf, Option<ProtectedFile>)> {
    let comparison = Comparison { before, after, workspace };
    let mut corrections = Vec::new();
    for (path, file) in &after.files {
        let is_unchanged = before.files.get(path).is_some_and(|old| old.content == file.content);
        if !is_unchanged && !comparison.may_stand(path, file) {
            corrections.push((path.clone(), comparison.replacement(path, file)));
        }
    }

    // To delete a hook or a file of settings lifts the checks that it made. A pointer makes none.
    for (path, old) in &before.files {
        if !after.files.contains_key(path) && old.role != Role::GitPointer && comparison.earlier(path).is_some() {
            corrections.push((path.clone(), Some(old.clone())));
        }
    }
    corrections.sort_by_key(|(_, wanted)| wanted.is_some());
    corrections
}

impl Comparison<'_> {
    /// Returns the file that was at `path`, unless its owner has been removed or made anew.
    fn earlier(&self, path: &Path) -> Option<&ProtectedFile> {
        self.before
            .files
            .get(path)
            .filter(|old| self.before.owners.get(&old.owner) == self.after.owners.get(&old.owner))
    }

    fn may_stand(&self, path: &Path, file: &ProtectedFile) -> bool {
        if file.role == Role::GitPointer {
            return self.after.git_dirs.contains(&resolve_links(&pointer_target(path, &file.owner)));
        }
        let Some(risky) = self.risky_settings(file) else {
            return self.may_be_copy(path, file) && self.is_copy(path, file);
        };
        if let Some(old) = self.earlier(path) {
            return self.risky_settings(old) == Some(risky);
        }
        let is_known = || self.before.files.values().any(|old| self.risky_settings(old).as_ref() == Some(&risky));
        risky.is_empty() || (self.may_be_copy(path, file) && is_known())
    }

    /// Whether `file` may have come from moving, copying or cloning a project. The workspace's own files never do, or a
    /// test's fixture could become the settings that are really used.
    fn may_be_copy(&self, path: &Path, file: &ProtectedFile) -> bool {
        self.earlier(path).is_none() && file.owner != self.workspace && file.owner != self.workspace.join(".git")
    }

    /// Whether another project had the same file under the same name. A link would mean something else in a new place.
    fn is_copy(&self, path: &Path, file: &ProtectedFile) -> bool {
        let name = path.strip_prefix(&file.owner);
        let is_original = |(old_path, old): (&PathBuf, &ProtectedFile)| {
            old.content == file.content && old_path.strip_prefix(&old.owner) == name
        };
        !matches!(file.content, Content::Link(_)) && self.before.files.iter().any(is_original)
    }

    /// Returns what must take the place of `file`. A configuration of git keeps its harmless changes.
    fn replacement(&self, path: &Path, file: &ProtectedFile) -> Option<ProtectedFile> {
        let earlier = self.earlier(path);
        let (Some(settings), Content::File { mode, .. }) = (file.git_settings(), &file.content) else {
            return earlier.cloned();
        };
        let Some(old_settings) = earlier.map_or(Some(Vec::new()), ProtectedFile::git_settings) else {
            return earlier.cloned();
        };

        let is_harmless = |setting: &&GitSetting| self.is_harmless(setting, &file.owner);
        let harmless = settings.iter().filter(is_harmless);
        if harmless.clone().eq(old_settings.iter().filter(is_harmless)) {
            return earlier.cloned();
        }
        let old_risky = old_settings.iter().filter(|setting| !is_harmless(setting));
        let bytes = git_config::render(harmless.chain(old_risky)).into_bytes();
        Some(ProtectedFile { content: Content::File { mode: *mode, bytes }, ..file.clone() })
    }

    /// Returns the settings that may run code, if `file` is a well formed configuration of git.
    fn risky_settings(&self, file: &ProtectedFile) -> Option<Vec<GitSetting>> {
        let mut settings = file.git_settings()?;
        settings.retain(|setting| !self.is_harmless(setting, &file.owner));
        Some(settings)
    }

    fn is_harmless(&self, setting: &GitSetting, git_dir: &Path) -> bool {
        // Every submodule has this setting. It must name the checkout that names the git directory in turn.
        let Some(checkout) = setting.value_of("core", "worktree") else { return is_harmless(setting) };
        let checkout = resolve_links(&git_dir.join(checkout));
        checkout.starts_with(self.workspace) && resolve_links(&find_git_dir(&checkout)) == git_dir
    }
}

/// Returns the folder that the `.git` or `commondir` at `path` names.
fn pointer_target(path: &Path, owner: &Path) -> PathBuf {
    if path.ends_with("commondir") {
        read_first_path(path).ok().flatten().map_or_else(|| path.into(), |target| owner.join(target))
    } else {
        find_git_dir(owner)
    }
}
