//! Describes the state of what a change touches, as text.
//!
//! The commit that marks a task as running stores the present state and the intended one. After a crash, the kernel
//! compares them with what is on disk, to tell whether the change happened.
//!
//! Fingerprints outlive the process and even a reboot. So they hold no device numbers, and changing their form would
//! leave every interrupted change in `recovery_required`.

use melra_core::adapter::Fingerprint;
use rustix::fs::Stat;
use sha2::{Digest, Sha256};

use crate::file::{
    disk::{
        checked_path::{CheckedPath, Entry},
        content::hash_file,
        folder::file_type,
    },
    error::{FileError, Result},
};

/// The state of a path at which there is nothing.
pub(crate) const ABSENT: &str = "absent";

/// Joins the state of each path into one fingerprint.
///
/// The paths are part of it, so that a link which has come to lead elsewhere matches nothing that was recorded.
pub(crate) fn fingerprint(states: &[(&CheckedPath, &str)]) -> Fingerprint {
    Fingerprint(states.iter().map(|(path, state)| format!("{state} at {}\0", path.display())).collect())
}

/// The fingerprint of what a write to `path` would replace, which is `entry`.
///
/// Missing parents are left out, or one write into a new folder would make the next one fail.
pub(crate) fn content_fingerprint(
    path: &CheckedPath,
    entry: Option<&Entry<'_>>,
    max_bytes: u64,
) -> Result<Fingerprint> {
    let Some(entry) = entry else { return Ok(fingerprint(&[(path, ABSENT)])) };
    let state = match hash_file(entry, max_bytes) {
        Ok(Some(hash)) => hash.sha256,
        Ok(None) | Err(FileError::TooLarge(_)) => inode_identity(&entry.stat),
        Err(error) => return Err(error),
    };
    Ok(fingerprint(&[(path, &state)]))
}

/// The state of a folder, which changes if any entry below it is removed.
pub(crate) fn tree_state(top: &Entry<'_>) -> Result<String> {
    // The names' hashes are summed, because a folder's entries come in no fixed order.
    let mut sum = 0_u128;
    top.parent.walk_bottom_up(top.name, top.kind(), &mut |_, name, _| {
        let hash = Sha256::digest(name.as_encoded_bytes());
        sum = sum.wrapping_add(hash.first_chunk().copied().map_or(1, u128::from_le_bytes));
        Ok(())
    })?;
    Ok(format!("{} holding {sum:x}", inode_identity(&top.stat)))
}

/// A text that tells one entry from another without reading it, and survives a rename.
///
/// It holds no device number, because those can change at a reboot.
pub(crate) fn inode_identity(stat: &Stat) -> String {
    if file_type(stat).is_dir() {
        format!("directory {}", stat.st_ino)
    } else {
        format!("inode {} of {} bytes from {}.{:09}", stat.st_ino, stat.st_size, stat.st_mtime, stat.st_mtime_nsec)
    }
}
