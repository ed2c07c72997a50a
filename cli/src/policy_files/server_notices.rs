//! Lets `melra status` show that a running process has not taken up an edit of its policy.
//!
//! Such a process keeps a file in the home's `run` folder, and holds a lock on it for as long as it lives.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, BufReader, Write},
    os::unix::fs::DirBuilderExt,
    path::Path,
};

use melra_actors::PolicyNotices;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

const FOLDER: &str = "run/policy-notices";
const EXTENSION: &str = "json";

/// What one running process says about its policy.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ServerNotices {
    pub pid: u32,
    pub workspace: String,
    #[serde(flatten)]
    pub notices: PolicyNotices,
}

/// This process's file, while it has notices. Dropping it removes the file.
#[derive(Default)]
pub(super) struct NoticeFile(Option<NamedTempFile>);

impl NoticeFile {
    pub(super) fn write(&mut self, home: &Path, workspace: &Path, notices: &PolicyNotices) {
        if notices.is_empty() {
            self.0 = None;
            return;
        }
        let workspace = workspace.display().to_string();
        let notices = ServerNotices { pid: std::process::id(), workspace, notices: notices.clone() };
        // Replies and stderr have the notices too, so a home that cannot be written to loses little.
        self.0 = create_locked(home, &notices).ok();
    }
}

fn create_locked(home: &Path, notices: &ServerNotices) -> io::Result<NamedTempFile> {
    // A home that does not exist, or has been removed, is not made for this.
    fs::metadata(home)?;
    let folder = home.join(FOLDER);
    DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    let mut draft = NamedTempFile::new_in(folder)?;
    draft.as_file().lock()?;
    draft.write_all(&melra_core::to_json(notices))?;

    // Readers look only at files with the extension, so they never find one unlocked or half written.
    let path = draft.path().with_added_extension(EXTENSION);
    let file = draft.persist(&path)?;
    Ok(NamedTempFile::from_parts(file, tempfile::TempPath::try_from_path(path)?))
}

/// Returns the notices of the home's running processes, and removes the files of those that have ended.
pub(crate) fn read_all(home: &Path) -> Vec<ServerNotices> {
    let mut all: Vec<ServerNotices> = Vec::new();
    for entry in fs::read_dir(home.join(FOLDER)).into_iter().flatten().flatten() {
        let path = entry.path();
        if path.extension().is_none_or(|extension| extension != EXTENSION) {
            continue;
        }
        let Ok(file) = File::open(&path) else { continue };
        if file.try_lock_shared().is_ok() {
            // Another reader may have removed it first.
            let _ = fs::remove_file(&path);
        } else if let Ok(notices) = serde_json::from_reader(BufReader::new(file)) {
            all.push(notices);
        }
    }
    all.sort_by_key(|server| server.pid);
    all
}
