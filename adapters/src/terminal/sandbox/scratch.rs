//! A command's private `TMPDIR`.

use std::{
    env,
    fs::{self, DirBuilder, Permissions},
    io,
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::{Path, PathBuf},
};

use uuid::Uuid;

use crate::resolved;

/// Short, to leave room in the 108 bytes of a socket's address.
pub(super) fn name() -> PathBuf {
    let base = Some(env::temp_dir()).filter(|base| base.is_absolute()).unwrap_or_else(|| "/tmp".into());
    resolved(&base).join(format!("melra-{}", hex::encode(&Uuid::new_v4().as_bytes()[10..])))
}

pub(super) fn create(path: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).create(path)
}

/// Call it once the command's processes are gone.
pub(crate) fn remove(path: &Path) {
    if fs::remove_dir(path).is_ok() || fs::remove_dir_all(path).is_ok() {
        return;
    }
    // Some tools, Go among them, leave folders that even their owner may not change.
    let mut folders = vec![path.to_owned()];
    while let Some(folder) = folders.pop() {
        if folder.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            let _ = fs::set_permissions(&folder, Permissions::from_mode(0o700));
            folders.extend(fs::read_dir(&folder).into_iter().flatten().flatten().map(|entry| entry.path()));
        }
    }
    let _ = fs::remove_dir_all(path);
}
