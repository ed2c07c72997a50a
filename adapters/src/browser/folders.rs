//! The private and temporary folders that the browser works in.

use std::{
    fs::{self, DirBuilder, Permissions},
    io,
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::{Path, PathBuf},
};

use tokio::{runtime::Handle, task::JoinHandle};

use super::{blocking::run_blocking, error::Result};

/// The longest path of the system's temporary folder that is used. The browser puts a socket below its scratch folder,
/// and a socket's whole address has 108 bytes.
const MAX_TEMP_DIR_BYTES: usize = 40;

/// Creates a folder that only this user can enter, along with any missing parents. This blocks on the file system.
pub(super) fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// A folder that is removed with all its content when this is dropped. The removal runs on a blocking thread.
pub(super) struct TemporaryFolder {
    path: PathBuf,
    is_removal_started: bool,
}

impl TemporaryFolder {
    /// Creates a browser's scratch folder, which holds its temporary files and, unless one is configured, its profile.
    pub(super) async fn create_scratch() -> Result<Self> {
        run_blocking(|| {
            let temp_dir = std::env::temp_dir();
            let is_usable = temp_dir.is_absolute() && temp_dir.as_os_str().len() <= MAX_TEMP_DIR_BYTES;
            let parent = if is_usable { temp_dir } else { PathBuf::from("/tmp") };

            let private = Permissions::from_mode(0o700);
            let folder = tempfile::Builder::new().prefix("melra-").permissions(private).tempdir_in(parent)?;
            Ok(Self::adopt(folder.keep()))
        })
        .await
    }

    /// Takes on the removal of a folder that someone else creates.
    pub(super) fn adopt(path: PathBuf) -> Self {
        Self { path, is_removal_started: false }
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// Removes the folder and waits for that, since a process that exits does not wait for a removal begun by a drop.
    pub(super) async fn remove(mut self) {
        if let Some(removal) = self.start_removal() {
            let _ = removal.await;
        }
    }

    /// Returns the removal to wait for, or `None` if there is nothing to wait for.
    fn start_removal(&mut self) -> Option<JoinHandle<()>> {
        if self.is_removal_started {
            return None;
        }
        self.is_removal_started = true;

        let path = self.path.clone();
        let remove = move || {
            // The folder may never have been created, or the browser's guard process may have removed it.
            let _ = fs::remove_dir_all(path);
        };
        match Handle::try_current() {
            Ok(runtime) => Some(runtime.spawn_blocking(remove)),
            Err(_) => {
                remove();
                None
            }
        }
    }
}

impl Drop for TemporaryFolder {
    fn drop(&mut self) {
        self.start_removal();
    }
}
