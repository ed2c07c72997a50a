//! Finds the places in a workspace where protected files are, or could be.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use super::listing::UnlockedFolders;
use crate::{
    file::{AGENT_SETTINGS, MIXED_FOLDERS, SHARED_FOLDERS},
    folder_listing::is_rebuilt_folder,
};

const TEAM_RULES: &str = ".melra/rules.json";
/// The protected paths of a git directory.
const IN_GIT_DIR: [(&str, Role); 4] = [
    ("hooks", Role::GitHooks),
    ("config", Role::GitConfig),
    ("config.worktree", Role::GitConfig),
    ("commondir", Role::GitPointer),
];
/// The folders of a git directory that hold other git directories.
const NESTED_GIT_FOLDERS: [&str; 2] = ["modules", "worktrees"];

/// The settings of agent apps, by their first name in lower case.
static SETTINGS_BY_FIRST_NAME: LazyLock<BTreeMap<OsString, Vec<&str>>> = LazyLock::new(|| {
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    for path in AGENT_SETTINGS {
        let first_name = Path::new(path).iter().next().unwrap_or_default();
        by_name.entry(first_name.to_ascii_lowercase()).or_default().push(*path);
    }
    by_name
});

/// A protected file, or a folder of them. It need not exist.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    /// The project folder or git directory that the place belongs to. If that goes, its files may go with it.
    pub(super) owner: PathBuf,
    pub(super) relative: PathBuf,
    pub(super) role: Role,
}

/// Which changes to a place are harmless.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    /// None.
    Settings,
    /// Those to `*.sample` files.
    GitHooks,
    /// Those to settings that run no code.
    GitConfig,
    /// Those after which it names a git directory that is protected itself. It is `commondir` or `.git`.
    GitPointer,
}

impl Place {
    pub(super) fn new(owner: &Path, relative: impl Into<PathBuf>, role: Role) -> Self {
        Self { owner: owner.into(), relative: relative.into(), role }
    }

    pub(super) fn team_rules(workspace: &Path) -> Self {
        Self::new(workspace, TEAM_RULES, Role::Settings)
    }

    /// Returns what must be read-only to keep a command from this place, if that exists and no link leads to it.
    ///
    /// That is an app's whole folder where possible, because a file loses its mask when an editor replaces it.
    pub(super) fn existing_path_to_mask(&self) -> Option<PathBuf> {
        let first_name = self.relative.iter().next()?;
        let is_app_setting = AGENT_SETTINGS.iter().any(|setting| self.relative == Path::new(setting));
        let has_other_content = MIXED_FOLDERS.iter().chain(SHARED_FOLDERS).any(|name| first_name == *name);
        let path =
            self.owner.join(if is_app_setting && !has_other_content { first_name } else { self.relative.as_os_str() });
        path.canonicalize().ok().filter(|resolved| *resolved == path)
    }
}

/// The places of the git directory `folder`.
pub(super) fn in_git_dir(folder: &Path) -> BTreeSet<Place> {
    IN_GIT_DIR.map(|(name, role)| Place::new(folder, name, role)).into()
}

/// Searches the workspace, but for the folders that tools rebuild. No link is followed.
pub(super) fn find_all(workspace: &Path, melra_home: &Path, unlocked: &mut UnlockedFolders) -> BTreeSet<Place> {
    let mut places = BTreeSet::new();
    // Each folder is kept with whether it lies in a `.git`.
    let mut unvisited = vec![(workspace.to_owned(), false)];
    while let Some((folder, is_in_git)) = unvisited.pop() {
        let entries = unlocked.list(&folder);
        let has = |wanted: &str| entries.iter().any(|(name, _)| name.eq_ignore_ascii_case(wanted));
        // Git also takes a folder of any other name for a repository, if it has these.
        let is_git_dir = folder.ends_with(".git") || (has("HEAD") && (has("objects") || has("commondir")));
        if is_git_dir {
            places.extend(in_git_dir(&folder));
        }

        for (name, kind) in &entries {
            let is_git_entry = name.eq_ignore_ascii_case(".git");
            if is_git_entry && !kind.is_dir() {
                places.insert(Place::new(&folder, name, Role::GitPointer));
            }
            if let Some(settings) = SETTINGS_BY_FIRST_NAME.get(&name.to_ascii_lowercase()) {
                places.extend(settings.iter().map(|path| Place::new(&folder, path, Role::Settings)));
            }

            let is_git_data = is_in_git && is_git_dir && !NESTED_GIT_FOLDERS.iter().any(|nested| name == nested);
            if kind.is_dir() && !is_git_data {
                let path = folder.join(name);
                if path != melra_home && !is_rebuilt_folder(&path) {
                    unvisited.push((path, is_in_git || is_git_entry));
                }
            }
        }
    }
    places
}
