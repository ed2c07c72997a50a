//! Finds the transcripts to read.

use std::{
    collections::VecDeque,
    env, fs,
    path::{Path, PathBuf},
};

use crate::{environment::path_variable, failure::Failure};

#[derive(Default)]
pub(super) struct FoundFiles {
    /// A folder's files come before those of its subfolders, so a session is read before its subagents.
    pub files: Vec<PathBuf>,
    /// How many folders could not be listed, and how many transcripts are compressed.
    pub unreadable: u64,
}

/// Finds the transcripts where Claude Code and Codex keep them. A folder that is not there has none.
pub(super) fn find_in_default_folders() -> FoundFiles {
    let places = [
        ("CLAUDE_CONFIG_DIR", ".claude", "projects"),
        ("CODEX_HOME", ".codex", "sessions"),
        ("CODEX_HOME", ".codex", "archived_sessions"),
    ];
    let mut found = FoundFiles::default();
    for (variable, default, subfolder) in places {
        let app_folder = path_variable(variable).or_else(|| Some(env::home_dir()?.join(default)));
        if let Some(folder) = app_folder.map(|folder| folder.join(subfolder)).filter(|folder| folder.is_dir()) {
            found.add_folder(folder);
        }
    }
    found
}

/// Takes each path that is not a folder for a transcript, whatever its name.
pub(super) fn find_in(paths: &[PathBuf]) -> Result<FoundFiles, Failure> {
    let mut found = FoundFiles::default();
    for path in paths {
        let metadata = fs::metadata(path).map_err(|error| Failure::io(path.display(), error))?;
        if metadata.is_dir() {
            found.add_folder(path.clone());
        } else {
            found.add_file(path.clone());
        }
    }
    Ok(found)
}

impl FoundFiles {
    /// Links to folders are not followed, since they can form a loop.
    fn add_folder(&mut self, root: PathBuf) {
        let mut folders = VecDeque::from([root]);
        while let Some(folder) = folders.pop_front() {
            let Ok(entries) = fs::read_dir(folder) else {
                self.unreadable += 1;
                continue;
            };
            let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
            paths.sort();
            for path in paths {
                if path.is_dir() && !path.is_symlink() {
                    folders.push_back(path);
                } else if path.is_file() && (name_ends_with(&path, ".jsonl") || is_compressed(&path)) {
                    self.add_file(path);
                }
            }
        }
    }

    fn add_file(&mut self, file: PathBuf) {
        if is_compressed(&file) {
            self.unreadable += 1;
        } else {
            self.files.push(file);
        }
    }
}

fn is_compressed(file: &Path) -> bool {
    name_ends_with(file, ".jsonl.zst")
}

fn name_ends_with(file: &Path, ending: &str) -> bool {
    file.as_os_str().as_encoded_bytes().ends_with(ending.as_bytes())
}
