//! The settings of agent apps. An agent that could change them could take MELRA out of its own path.

mod locations;

use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
    fs,
    path::{Path, PathBuf},
};

use super::{
    trace::{LastLink, Trace},
    workspace::folded,
};
pub(crate) use locations::ENDINGS;
use locations::{
    FOLDER_VARIABLES, IN_SYSTEM, IN_USER_HOME, IN_WORKSPACE_ROOT, MIXED_FOLDERS, PATH_VARIABLES, SHARED_FOLDERS,
};

#[derive(Debug)]
pub(super) struct HarnessFiles {
    workspace: PathBuf,
    /// Folded path endings, by their last name, since every change looks them up. An absolute one matches from the root.
    endings: BTreeMap<OsString, Vec<PathBuf>>,
}

impl HarnessFiles {
    /// Only what lies in `reach` can be changed at all.
    pub(super) fn find(workspace: &Path, reach: &Path) -> Self {
        let mut endings: Vec<_> = ENDINGS.iter().map(|ending| folded(Path::new(ending))).collect();
        let trace = |path: PathBuf| Trace::new(workspace, &path, LastLink::Follow);
        // Settings are often links into a folder of dotfiles, where they have other names.
        let linked = ENDINGS.iter().map(PathBuf::from).map(trace).filter(|trace| !trace.aliases.is_empty());
        let fixed = IN_WORKSPACE_ROOT.iter().chain(IN_SYSTEM).map(PathBuf::from).chain(users_own());
        for trace in linked.chain(fixed.map(trace)).filter(|trace| trace.error.is_none()) {
            endings.extend(trace.spellings().filter(|path| path.starts_with(reach)).map(folded));
        }
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for ending in endings {
            by_name.entry(last_name(&ending).to_owned()).or_default().push(ending);
        }
        Self { workspace: workspace.into(), endings: by_name }
    }

    /// `path` is folded.
    pub(super) fn include(&self, path: &Path) -> bool {
        path.ancestors()
            .any(|path| self.endings.get(last_name(path)).into_iter().flatten().any(|ending| path.ends_with(ending)))
    }

    /// Whether removing `path`, or moving something to it, could change any settings. `path` is folded.
    pub(super) fn have_folder(&self, path: &Path) -> bool {
        let settings = self.settings_below(path);
        if settings.is_empty() {
            return false;
        }
        let is_mixed = MIXED_FOLDERS.iter().any(|folder| path.ends_with(folder));
        !(is_mixed && self.holds_only_ordinary_files(path, &settings))
    }

    /// The settings that a folder at `path` would hold, from that folder.
    fn settings_below(&self, path: &Path) -> Vec<&Path> {
        let is_shared = |folder: &Path| SHARED_FOLDERS.iter().any(|shared| folder == Path::new(shared));
        let is_named = |folder: &&Path| folder.file_name().is_some() && path.ends_with(folder) && !is_shared(folder);
        let endings = self.endings.values().flatten();
        let below = endings.map(|ending| ending.strip_prefix(ending.ancestors().find(is_named)?).ok());
        below.flatten().collect()
    }

    /// A move can replace an empty folder, and so bring settings with it. It cannot replace one that holds something.
    fn holds_only_ordinary_files(&self, path: &Path, settings: &[&Path]) -> bool {
        let Some(folder) = self.folder_on_disk(path) else { return false };
        let is_filled = fs::read_dir(&folder).is_ok_and(|mut entries| entries.next().is_some());
        is_filled && settings.iter().all(|name| folder.join(name).symlink_metadata().is_err())
    }

    /// The folder in the workspace that a folded path names. `None` if there is none, or a name has two spellings.
    fn folder_on_disk(&self, path: &Path) -> Option<PathBuf> {
        let mut folder = self.workspace.clone();
        for name in path.strip_prefix(folded(&self.workspace)).ok()? {
            let entries = fs::read_dir(&folder).ok()?.flatten();
            let mut spellings = entries.filter(|entry| folded(Path::new(&entry.file_name())) == Path::new(name));
            let entry = spellings.next()?;
            if spellings.next().is_some() || !entry.file_type().ok()?.is_dir() {
                return None;
            }
            folder = entry.path();
        }
        // An existing `.GitHub` says nothing about what a move would bring to `.github`.
        (folder.file_name() == path.file_name()).then_some(folder)
    }
}

fn last_name(path: &Path) -> &OsStr {
    path.file_name().unwrap_or_default()
}

/// The settings in the user's home, and wherever this process's environment moves them.
fn users_own() -> Vec<PathBuf> {
    let mut paths: Vec<_> = PATH_VARIABLES.iter().filter_map(|name| path_variable(name)).collect();
    for (name, usual_folder, subfolder) in FOLDER_VARIABLES {
        let Some(value) = path_variable(name) else { continue };
        let rests = ENDINGS.iter().filter_map(|ending| Path::new(ending).strip_prefix(usual_folder).ok());
        paths.extend(rests.map(|rest| value.join(subfolder).join(rest)));
    }
    if let Some(home) = env::home_dir() {
        paths.extend(ENDINGS.iter().chain(IN_USER_HOME).map(|path| home.join(path)));
        paths.extend(lm_studio_folder(&home).map(|folder| folder.join("mcp.json")));
    }
    paths
}

fn path_variable(name: &str) -> Option<PathBuf> {
    let path = PathBuf::from(env::var_os(name).filter(|value| !value.is_empty())?);
    match (path.strip_prefix("~"), env::home_dir()) {
        (Ok(rest), Some(home)) => Some(home.join(rest)),
        _ => Some(path),
    }
}

fn lm_studio_folder(user_home: &Path) -> Option<PathBuf> {
    let pointer = user_home.join(".lmstudio-home-pointer");
    // Opening a pipe would wait for ever.
    if !pointer.is_file() {
        return None;
    }
    Some(fs::read_to_string(pointer).ok()?.trim_start_matches('\u{feff}').trim().into())
}
