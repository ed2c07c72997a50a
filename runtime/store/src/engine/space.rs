//! Checks for free disk space before a write.
//!
//! Refusing early keeps reads working on a full disk, and keeps sled off an error path on which `flush` can hang.

use std::path::Path;

use melra_core::store::StoreError;

use crate::os;

/// The space that is kept free for the pages that sled rewrites beside a commit, and for what it writes when it opens.
pub(super) const RESERVE_BYTES: u64 = 4 << 20;

/// Whether the disk had enough space for a write. A lack of space refuses that write, and harms nothing.
#[must_use]
pub(super) enum DiskSpace {
    Enough,
    Lacking(StoreError),
}

/// Fails unless the file system of `folder` has space for `bytes` and the reserve, or does not report its space.
pub(super) fn require_free_space(folder: &Path, bytes: usize) -> Result<(), StoreError> {
    let needed = RESERVE_BYTES + bytes as u64;
    match os::free_bytes(folder) {
        Some(free) if free < needed => Err(StoreError::Full {
            detail: format!("{} needs {} KB free and has {} KB", folder.display(), needed >> 10, free >> 10),
        }),
        _ => Ok(()),
    }
}
