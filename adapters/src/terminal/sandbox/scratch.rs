//! Names, creates and removes a scratch folder, which is the private `TMPDIR` of one command.

use std::{
    env,
    fs::{self, DirBuilder, Permissions},
    io,
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::{Path, PathBuf},
};

use tokio::runtime::Handle;
use uuid::Uuid;

use crate::resolve_links;

/// Returns a random path for a new scratch folder. Blocks on the file system.
///
/// The name is short, to leave room in the 108 bytes of a socket's address.
pub(super) fn new_path() -> PathBuf {
    let mut parent = env::temp_dir();
    if !parent.is_absolute() {
        parent = "/tmp".into();
    }
    // The last six bytes of a version 4 UUID are all random.
    resolve_links(&parent).join(format!("melra-{}", hex::encode(&Uuid::new_v4().as_bytes()[10..])))
}

/// Creates the folder, which only its owner may enter. Blocks on the file system.
pub(super) fn create(path: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).create(path)
}

/// Removes the folder and all that is in it. Call it once the command's processes are gone. Blocks on the file system.
pub(crate) fn remove(path: &Path) {
    if fs::remove_dir(path).is_ok() || fs::remove_dir_all(path).is_ok() {
        return;
    }

    // Some tools, Go among them, leave folders that even their owner may not change, so each is made writable first.
    let mut unvisited = vec![path.to_owned()];
    while let Some(entry) = unvisited.pop() {
        if entry.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
            let _ = fs::set_permissions(&entry, Permissions::from_mode(0o700));
            let children = fs::read_dir(&entry).into_iter().flatten().flatten();
            unvisited.extend(children.map(|child| child.path()));
        }
    }
    let _ = fs::remove_dir_all(path);
}

/// Removes a folder that no command used. Inside a runtime this happens on a blocking thread, and returns at once.
pub(super) fn remove_unused_in_background(path: PathBuf) {
    let removal = RemoveOnDrop(path);
    match Handle::try_current() {
        Ok(runtime) => {
            runtime.spawn_blocking(move || drop(removal));
        }
        Err(_) => drop(removal),
    }
}

/// Removes a scratch folder when it is dropped.
///
/// A runtime that is shutting down drops its queued closures without running them, and this still removes the folder.
struct RemoveOnDrop(PathBuf);

impl Drop for RemoveOnDrop {
    fn drop(&mut self) {
        remove(&self.0);
    }
}
