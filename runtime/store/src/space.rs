//! Checks for free disk space before a write. Refusing early leaves the files as they are, so reads keep working.

use std::path::Path;

use melra_core::store::StoreError;

use crate::os;

/// The space that commits leave free, for the index and for other programs.
const RESERVE_BYTES: u64 = 4 << 20;

/// Fails unless the file system of `folder` has space for `bytes` and the reserve, or does not report its space.
pub(crate) fn require_free_space(folder: &Path, bytes: u64) -> Result<(), StoreError> {
    let needed = RESERVE_BYTES + bytes;
    match os::free_bytes(folder) {
        Some(free) if free < needed => Err(StoreError::Full {
            detail: format!("{} needs {} KB free and has {} KB", folder.display(), needed >> 10, free >> 10),
        }),
        _ => Ok(()),
    }
}

/// Asks for a second reserve, so that copying data within the store never takes the space that commits need.
pub(crate) fn require_space_for_copy(folder: &Path, bytes: u64) -> Result<(), StoreError> {
    require_free_space(folder, RESERVE_BYTES + bytes)
}
