//! Tells which processes are alive. Each process holds an exclusive lock on a file that is named after its id.
//!
//! Probes take a shared lock, so that they never mistake one another for the owner. Every function here blocks.

use std::{
    fs::{self, File},
    path::Path,
};

use melra_core::{id::ProcessId, store::StoreError};
use uuid::Uuid;

use crate::{
    error::{IoResultExt, if_present, unavailable},
    os::{self, was_lock_granted},
};

const MAX_REGISTER_ATTEMPTS: usize = 100;
/// The length of a liveness file, which takes no disk space. Versions that wrote format 1 left theirs empty.
const FILE_LENGTH: u64 = 1;

/// Picks an id for this process, and creates and locks its liveness file in `folder`.
///
/// The file must never be unlocked, only closed, because duplicates of its descriptor share the lock.
pub(crate) fn register_process(folder: &Path) -> Result<(ProcessId, File), StoreError> {
    os::create_private_folder(folder).at_path(folder)?;
    for _ in 0..MAX_REGISTER_ATTEMPTS {
        let process = ProcessId(Uuid::new_v4());
        let path = folder.join(process.to_string());
        let file = os::open_private(&path).at_path(&path)?;
        // The length is set first, so that a file which is locked and empty always belongs to an older version.
        file.set_len(FILE_LENGTH).at_path(&path)?;
        // Until the file is locked, a probe can take it for a dead process's and remove it. Nobody knows the id yet,
        // so the next attempt simply picks another.
        if was_lock_granted(file.try_lock()).at_path(&path)? && path.try_exists().at_path(&path)? {
            return Ok((process, file));
        }
    }
    Err(unavailable(format!("{}: new files keep disappearing", folder.display())))
}

/// Returns whether `process` still holds its lock. The file of a dead process is removed.
pub(crate) fn is_alive(folder: &Path, process: ProcessId) -> Result<bool, StoreError> {
    let path = folder.join(process.to_string());
    let Some(file) = if_present(File::open(&path)).at_path(&path)? else { return Ok(false) };
    let is_dead = was_lock_granted(file.try_lock_shared()).at_path(&path)?;
    if is_dead {
        // The file may be one that `register_process` has created and not yet locked. This probe's lock is still held
        // here, so that function fails either to lock the file or to find it, and tries again.
        let _ = fs::remove_file(&path);
    }
    Ok(!is_dead)
}

/// Removes the files of dead processes, and returns the other processes. One that cannot be probed counts as alive.
pub(crate) fn sweep_dead_processes(folder: &Path) -> Vec<ProcessId> {
    let Ok(entries) = fs::read_dir(folder) else { return Vec::new() };
    let mut alive = Vec::new();
    for entry in entries.flatten() {
        let Some(process) = entry.file_name().to_str().and_then(|name| name.parse().ok()) else { continue };
        if is_alive(folder, process).unwrap_or(true) {
            alive.push(process);
        }
    }
    alive
}

/// Returns whether any process of a version that wrote format 1 is alive.
pub(crate) fn is_older_process_alive(folder: &Path) -> bool {
    let has_empty_file = |process: &ProcessId| {
        fs::metadata(folder.join(process.to_string())).is_ok_and(|metadata| metadata.len() < FILE_LENGTH)
    };
    sweep_dead_processes(folder).iter().any(has_empty_file)
}
