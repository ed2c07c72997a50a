//! Tells whether git would run code from a path outside its own directory, as from `.husky` under `core.hooksPath`.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use super::{
    listing::{Listing, UnlockedFolders},
    places,
};

/// For each folder that has been looked at, the paths that the settings and hooks of its repository lead to.
#[derive(Default)]
pub(crate) struct PathsRunByGit(BTreeMap<PathBuf, Vec<PathBuf>>);

impl PathsRunByGit {
    /// Whether writing `path` could change what a repository above it runs.
    pub(crate) fn includes(&mut self, path: &Path, workspace: &Path) -> bool {
        // What is moved to a new path may bring the hooks' folder with it.
        let leads_to =
            |referenced: &PathBuf| path.starts_with(referenced) || referenced.starts_with(path) && !path.exists();
        let mut folders = path.ancestors().skip(1).take_while(|folder| folder.starts_with(workspace));
        folders.any(|folder| {
            self.0
                .entry(folder.into())
                .or_insert_with(|| referenced_by(&folder.join(".git"), workspace))
                .iter()
                .any(leads_to)
        })
    }
}

fn referenced_by(git_dir: &Path, workspace: &Path) -> Vec<PathBuf> {
    if !git_dir.is_dir() {
        return Vec::new();
    }
    let own = places::in_git_dir(git_dir);
    let mut all = own.clone();
    Listing::read_with_referenced(&mut all, workspace, &mut UnlockedFolders::default());
    all.difference(&own).map(|place| place.owner.join(&place.relative)).collect()
}
