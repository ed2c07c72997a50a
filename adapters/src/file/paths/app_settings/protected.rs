//! Finds where agent apps keep their settings on this machine, and tells whether a change would touch them.
//!
//! A folded path is one in lower case, so that names which differ only in case compare as equal.

use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
    fs,
    path::{Path, PathBuf},
};

use super::locations::{
    AGENT_SETTINGS, FOLDER_VARIABLES, IN_SYSTEM, IN_USER_HOME, IN_WORKSPACE_ROOT, MIXED_FOLDERS, PATH_VARIABLES,
    SHARED_FOLDERS,
};
use crate::file::paths::{
    normalize::fold_case,
    resolve::{LastLink, Resolution},
};

/// The paths that hold the settings, hooks and plugins of agent apps.
#[derive(Debug)]
pub(crate) struct ProtectedSettings {
    workspace: PathBuf,
    /// The case-folded endings of protected paths. An absolute one matches from the root. They are indexed by their
    /// last name, because every change looks them up.
    endings: BTreeMap<OsString, Vec<PathBuf>>,
}

impl ProtectedSettings {
    /// Gathers the usual locations, and those to which links and the environment have moved them.
    ///
    /// A location outside `reachable` is left out, because no operation can change it anyway.
    pub(crate) fn discover(workspace: &Path, reachable: &Path) -> Self {
        let resolve = |path: PathBuf| Resolution::new(workspace, &path, LastLink::Follow);
        // Settings are often links into a folder of dotfiles, where they have other names.
        let linked = AGENT_SETTINGS.iter().map(PathBuf::from).map(resolve).filter(|found| !found.aliases.is_empty());
        let fixed = IN_WORKSPACE_ROOT.iter().chain(IN_SYSTEM).map(PathBuf::from).chain(user_settings()).map(resolve);

        let mut endings: Vec<_> = AGENT_SETTINGS.iter().map(|ending| fold_case(Path::new(ending))).collect();
        for resolution in linked.chain(fixed) {
            if resolution.error.is_none() {
                endings.extend(resolution.spellings().filter(|path| path.starts_with(reachable)).map(fold_case));
            }
        }

        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for ending in endings {
            by_name.entry(last_name(&ending).to_owned()).or_default().push(ending);
        }
        Self { workspace: workspace.into(), endings: by_name }
    }

    /// Whether the path is a protected one, or lies below one.
    pub(crate) fn covers(&self, folded_path: &Path) -> bool {
        folded_path.ancestors().any(|ancestor| {
            let Some(candidates) = self.endings.get(last_name(ancestor)) else { return false };
            candidates.iter().any(|ending| ancestor.ends_with(ending))
        })
    }

    /// Whether removing the path, or moving something to it, could change any settings below it.
    pub(crate) fn may_lie_below(&self, folded_path: &Path) -> bool {
        let settings = self.settings_below(folded_path);
        if settings.is_empty() {
            return false;
        }
        let is_mixed = MIXED_FOLDERS.iter().any(|folder| folded_path.ends_with(folder));
        let is_harmless = is_mixed && self.holds_only_ordinary_files(folded_path, &settings);
        !is_harmless
    }

    /// The settings that a folder at this path would hold, relative to that folder.
    fn settings_below(&self, folded_path: &Path) -> Vec<&Path> {
        let names_this_folder = |prefix: &&Path| {
            prefix.file_name().is_some()
                && folded_path.ends_with(prefix)
                && !SHARED_FOLDERS.iter().any(|shared| *prefix == Path::new(shared))
        };
        let mut settings = Vec::new();
        for ending in self.endings.values().flatten() {
            if let Some(prefix) = ending.ancestors().find(names_this_folder)
                && let Ok(below) = ending.strip_prefix(prefix)
            {
                settings.push(below);
            }
        }
        settings
    }

    /// Whether the folder holds something, and none of `settings`.
    ///
    /// An empty folder does not count, because a move can replace it, and so bring settings with it.
    fn holds_only_ordinary_files(&self, folded_path: &Path, settings: &[&Path]) -> bool {
        let Some(folder) = self.find_folder_on_disk(folded_path) else { return false };
        let has_entries = fs::read_dir(&folder).is_ok_and(|mut entries| entries.next().is_some());
        has_entries && settings.iter().all(|name| folder.join(name).symlink_metadata().is_err())
    }

    /// Finds the folder in the workspace that a case-folded path names.
    ///
    /// Returns `None` if there is none, or if a name on the way exists in two cases.
    fn find_folder_on_disk(&self, folded_path: &Path) -> Option<PathBuf> {
        let mut folder = self.workspace.clone();
        for name in folded_path.strip_prefix(fold_case(&self.workspace)).ok()? {
            let entries = fs::read_dir(&folder).ok()?.flatten();
            let mut spellings = entries.filter(|entry| fold_case(Path::new(&entry.file_name())) == Path::new(name));
            let entry = spellings.next()?;
            if spellings.next().is_some() || !entry.file_type().ok()?.is_dir() {
                return None;
            }
            folder = entry.path();
        }
        // An existing `.GitHub` says nothing about what a move would bring to `.github`.
        if folder.file_name() == folded_path.file_name() { Some(folder) } else { None }
    }
}

fn last_name(path: &Path) -> &OsStr {
    path.file_name().unwrap_or_default()
}

/// The settings in the user's home, and wherever this process's environment moves them.
pub(crate) fn user_settings() -> Vec<PathBuf> {
    let mut paths: Vec<_> = PATH_VARIABLES.iter().filter_map(|name| path_from_variable(name)).collect();
    for (name, usual_folder, subfolder) in FOLDER_VARIABLES {
        let Some(moved_folder) = path_from_variable(name) else { continue };
        for ending in AGENT_SETTINGS {
            if let Ok(below) = Path::new(ending).strip_prefix(usual_folder) {
                paths.push(moved_folder.join(subfolder).join(below));
            }
        }
    }
    if let Some(home) = env::home_dir() {
        paths.extend(AGENT_SETTINGS.iter().chain(IN_USER_HOME).map(|path| home.join(path)));
        paths.extend(lm_studio_folder(&home).map(|folder| folder.join("mcp.json")));
    }
    paths
}

/// Reads a path from an environment variable, and expands a leading `~`.
fn path_from_variable(name: &str) -> Option<PathBuf> {
    let path = PathBuf::from(env::var_os(name).filter(|value| !value.is_empty())?);
    if let Ok(below_home) = path.strip_prefix("~")
        && let Some(home) = env::home_dir()
    {
        return Some(home.join(below_home));
    }
    Some(path)
}

/// Reads the file in which LM Studio notes where its folder has been moved.
fn lm_studio_folder(user_home: &Path) -> Option<PathBuf> {
    let pointer = user_home.join(".lmstudio-home-pointer");
    // Opening a pipe would wait for ever.
    if !pointer.is_file() {
        return None;
    }
    Some(fs::read_to_string(pointer).ok()?.trim_start_matches('\u{feff}').trim().into())
}
