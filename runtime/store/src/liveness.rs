//! Who is alive: each process holds an exclusive lock on a file of its own.
//!
//! Probes take a shared lock, so that they never mistake one another for the owner.

use std::{
    fs::{self, File, TryLockError},
    path::Path,
};

use melra_core::{id::ProcessId, store::StoreError};
use uuid::Uuid;

use crate::{
    error::{At, if_present, unavailable},
    os,
};

/// The file is never unlocked, only closed, because duplicates of its descriptor share the lock.
pub(crate) fn announce(folder: &Path) -> Result<(ProcessId, File), StoreError> {
    os::create_private_folder(folder).at(folder)?;
    for _ in 0..100 {
        let process = ProcessId(Uuid::new_v4());
        let path = folder.join(process.to_string());
        let file = os::open_private(&path).at(&path)?;
        // A sweep can take the file for a dead one's before it is locked. Nobody knows the id yet, so pick another.
        if was_granted(file.try_lock()).at(&path)? && path.try_exists().at(&path)? {
            return Ok((process, file));
        }
    }
    Err(unavailable(format!("{}: new files keep disappearing", folder.display())))
}

/// Removes the file of a process that it finds dead.
pub(crate) fn is_alive(folder: &Path, process: ProcessId) -> Result<bool, StoreError> {
    let path = folder.join(process.to_string());
    let Some(file) = if_present(File::open(&path)).at(&path)? else { return Ok(false) };
    let dead = was_granted(file.try_lock_shared()).at(&path)?;
    if dead {
        // Under the lock, which is what lets `announce` notice.
        let _ = fs::remove_file(&path);
    }
    Ok(!dead)
}

/// Removes the files of the dead, and returns the rest.
pub(crate) fn sweep(folder: &Path) -> Vec<ProcessId> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let announced = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    announced.filter(|process| is_alive(folder, *process) != Ok(false)).collect()
}

pub(crate) fn was_granted(attempt: Result<(), TryLockError>) -> std::io::Result<bool> {
    match attempt {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}
