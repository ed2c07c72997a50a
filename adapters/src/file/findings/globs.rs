//! Expands a glob as bash does, and `**` as `find` would.

use std::{
    fs,
    path::{Path, PathBuf},
};

use globset::GlobBuilder;

use super::MAX_FOUND_PATHS;
use crate::folder_listing::is_rebuilt_folder;

/// The existing paths that `glob` matches from the folder `start`. Each entry that is looked at uses up one of
/// `entries_left`.
pub(super) fn expand(start: &Path, glob: &str, entries_left: &mut usize) -> Vec<PathBuf> {
    let mut matches = vec![if glob.starts_with('/') { PathBuf::from("/") } else { start.to_owned() }];
    let mut is_below_any_folder = false;
    for name in glob.split('/').filter(|name| !name.is_empty()) {
        if name == "**" {
            matches = with_folders_below(matches, entries_left);
            is_below_any_folder = true;
        } else if name.contains(['*', '?', '[', '\\']) {
            let shows_hidden = is_below_any_folder || name.starts_with('.');
            matches = matching_entries(&matches, name, shows_hidden, entries_left);
        } else {
            matches.iter_mut().for_each(|path| path.push(name));
            matches.retain(|path| path.symlink_metadata().is_ok());
        }
    }
    matches
}

fn matching_entries(folders: &[PathBuf], pattern: &str, shows_hidden: bool, entries_left: &mut usize) -> Vec<PathBuf> {
    // The shell has expanded braces already, so those that are left are literal.
    let pattern = pattern.replace('{', "[{]").replace('}', "[}]");
    let Ok(glob) = GlobBuilder::new(&pattern).allow_unclosed_class(true).build() else { return Vec::new() };
    let glob = glob.compile_matcher();
    let is_match = |entry: &fs::DirEntry| {
        let name = entry.file_name();
        (shows_hidden || !name.as_encoded_bytes().starts_with(b".")) && glob.is_match(name)
    };
    let entries = folders.iter().flat_map(|folder| entries_of(folder)).take_while(|_| take_one(entries_left));
    entries.filter(is_match).map(|entry| entry.path()).take(MAX_FOUND_PATHS).collect()
}

/// The folders and all those below them, without following links or entering what a tool rebuilds.
fn with_folders_below(mut folders: Vec<PathBuf>, entries_left: &mut usize) -> Vec<PathBuf> {
    let mut next = 0;
    while let Some(folder) = folders.get(next) {
        let entries = entries_of(folder).take_while(|_| take_one(entries_left));
        let subfolders =
            entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path());
        let subfolders: Vec<_> = subfolders.filter(|path| !is_rebuilt_folder(path)).collect();
        folders.extend(subfolders);
        next += 1;
    }
    folders
}

fn entries_of(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

fn take_one(entries_left: &mut usize) -> bool {
    let had_any = *entries_left > 0;
    *entries_left = entries_left.saturating_sub(1);
    had_any
}
