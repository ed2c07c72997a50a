//! What a file has besides its bytes: an owner, a mode and extended attributes.
//!
//! Replacing a file atomically makes a new file, so each of these is either copied to it or warned of.

use std::{
    ffi::OsStr,
    fs::File,
    os::{fd::AsFd, unix::fs::fchown},
};

use rustix::{
    buffer::spare_capacity,
    fs::{Access, AtFlags, Mode, RawMode, Stat, XattrFlags},
    io::Errno,
    process::{getegid, geteuid, getgroups},
};
use serde::{Deserialize, Serialize};

use super::{checked_path::Entry, folder::Folder};
use crate::file::error::Result;

const SET_ID_BITS: u32 = 0o6000;
/// The most that Linux allows for a list of attributes' names, and for one value.
const MAX_ATTRIBUTE_BYTES: usize = 64 << 10;
/// A buffer of this size holds the value of [`CAPABILITY_ATTRIBUTE`].
const MAX_CAPABILITY_BYTES: usize = 64;
const CAPABILITY_ATTRIBUTE: &str = "security.capability";
/// The extended attributes that vouch for the old content, and so must not pass to the new.
const CONTENT_BOUND_ATTRIBUTES: &[&str] = &[CAPABILITY_ATTRIBUTE, "security.ima", "security.evm"];

/// Who owns an entry, and who may use it. This is stored in snapshots, so the fields must keep their order.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct OwnerAndMode {
    /// The permission, set-id and sticky bits.
    mode: u32,
    pub(crate) owner: u32,
    pub(crate) group: u32,
}

impl OwnerAndMode {
    pub(crate) fn from_stat(stat: &Stat) -> Self {
        Self { mode: mode_bits(stat.st_mode), owner: stat.st_uid, group: stat.st_gid }
    }

    /// The permission, set-id and sticky bits.
    pub(crate) fn mode(self) -> u32 {
        self.mode
    }

    /// The read, write and execute bits of the mode.
    pub(crate) fn permissions(self) -> u32 {
        self.mode & 0o777
    }

    /// Drops the set-id and sticky bits, which were granted to the old content.
    pub(crate) fn for_new_content(self) -> Self {
        Self { mode: self.permissions(), ..self }
    }

    /// Gives `file` this mode, and this owner and group as far as the user may.
    pub(crate) fn apply_to(self, file: &impl AsFd) -> Result<()> {
        let mut mode = self.mode;
        if fchown(file, Some(self.owner), Some(self.group)).is_err() {
            // Only root may give a file away, and others may choose only among their own groups.
            let _ = fchown(file, None, Some(self.group));
            // With another owner, the set-id bits would grant that owner's rights.
            mode &= !SET_ID_BITS;
        }
        Ok(rustix::fs::fchmod(file, Mode::from_raw_mode(mode as RawMode))?)
    }
}

/// Strips the file type from a mode. This is generic because a mode's width differs between systems.
fn mode_bits(mode: impl Into<u32>) -> u32 {
    mode.into() & 0o7777
}

/// Whether the entry is not meant to be written. Root may write to any file, so the mode counts as well as the
/// system's answer.
pub(crate) fn is_read_only(entry: &Entry<'_>) -> bool {
    let nobody_may_write = !Mode::from_raw_mode(entry.stat.st_mode).intersects(Mode::WUSR | Mode::WGRP | Mode::WOTH);
    nobody_may_write || check_write_access(&entry.parent, entry.name) == Err(Errno::ACCESS)
}

/// Asks the system whether this user may write to `name` in `folder`.
pub(crate) fn check_write_access(folder: &Folder, name: &OsStr) -> Result<(), Errno> {
    rustix::fs::accessat(folder, name, Access::WRITE_OK, AtFlags::empty())
}

/// Whether this user could give a replacement the same owner and group as `entry`.
pub(crate) fn can_keep_owner(entry: &Entry<'_>) -> bool {
    if geteuid().is_root() {
        return true;
    }
    if geteuid().as_raw() != entry.stat.st_uid {
        return false;
    }
    let group = entry.stat.st_gid;
    let is_member = || getgroups().is_ok_and(|groups| groups.iter().any(|own| own.as_raw() == group));
    // A new file may take its folder's group.
    let is_parents_group = || rustix::fs::fstat(&entry.parent).is_ok_and(|parent| parent.st_gid == group);
    getegid().as_raw() == group || is_member() || is_parents_group()
}

/// Whether the file has set-id bits or Linux capabilities.
pub(crate) fn has_privileges(entry: &Entry<'_>) -> bool {
    if Mode::from_raw_mode(entry.stat.st_mode).intersects(Mode::SUID | Mode::SGID) {
        return true;
    }
    let Ok(Some(file)) = entry.open() else { return false };
    rustix::fs::fgetxattr(file, CAPABILITY_ATTRIBUTE, &mut [0_u8; MAX_CAPABILITY_BYTES]).is_ok()
}

/// Gives `new` the extended attributes of `old`, its access control list among them.
pub(super) fn copy_extended_attributes(old: &File, new: &File) -> Result<()> {
    let mut names = Vec::with_capacity(MAX_ATTRIBUTE_BYTES);
    match rustix::fs::flistxattr(old, spare_capacity(&mut names)) {
        Ok(_) => {}
        Err(Errno::NOTSUP) => return Ok(()),
        Err(errno) => return Err(errno.into()),
    }

    for name in names.split(|byte| *byte == 0).filter(|name| !name.is_empty()) {
        if CONTENT_BOUND_ATTRIBUTES.iter().any(|bound| bound.as_bytes() == name) {
            continue;
        }
        let mut value = Vec::with_capacity(MAX_ATTRIBUTE_BYTES);
        let copied = rustix::fs::fgetxattr(old, name, spare_capacity(&mut value))
            .and_then(|_| rustix::fs::fsetxattr(new, name, &value, XattrFlags::empty()));
        // The system labels a new file itself, and may let nobody change the label.
        let is_label = name.starts_with(b"security.") || name.starts_with(b"com.apple.");
        if !is_label {
            copied?;
        }
    }
    Ok(())
}
