//! What a file has besides its bytes. An atomic replace makes a new file, so each of these is kept or warned of.

use std::{ffi::OsStr, fs::File};

use melra_core::charset::Charset;
use rustix::{
    fs::{Access, AtFlags, Mode, XattrFlags},
    io::Errno,
    process::{getegid, geteuid, getgroups},
};

use super::{error::Result, folder::Folder, place::Entry};

/// The most that Linux allows for a list of attributes' names, and for one value.
const ATTRIBUTE_BYTES: usize = 64 << 10;
const CAPABILITIES: &str = "security.capability";
/// These vouch for the old content, so they must not pass to the new.
const OF_CONTENT: &[&str] = &[CAPABILITIES, "security.ima", "security.evm"];

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum PropertyWarning {
    #[error("file_read_only: the file is read-only, and this replaces it anyway")]
    ReadOnly,
    #[error("file_hard_linked: the file has other hard links, which would keep the old content")]
    HardLinked,
    #[error("file_owner_changes: the file has an owner or group that this user cannot give to its replacement")]
    OwnerChanges,
    #[error("file_privileges_lost: the file would lose its set-id bits or capabilities")]
    PrivilegesLost,
    #[error("file_charset_changes: the file is not UTF-8 and would become so; give its charset to keep that")]
    CharsetChanges,
}

/// What giving a regular file new content would override or lose.
pub(super) fn at_risk(entry: &Entry<'_>) -> Vec<PropertyWarning> {
    let checks = [
        (is_read_only(entry), PropertyWarning::ReadOnly),
        (entry.stat.st_nlink > 1, PropertyWarning::HardLinked),
        (!can_keep_owner(entry), PropertyWarning::OwnerChanges),
        (has_privileges(entry), PropertyWarning::PrivilegesLost),
    ];
    checks.into_iter().filter_map(|(applies, warning)| applies.then_some(warning)).collect()
}

/// Root may write to any file, so the mode counts as well as the system's answer.
pub(super) fn is_read_only(entry: &Entry<'_>) -> bool {
    let nobody_may_write = !Mode::from_raw_mode(entry.stat.st_mode).intersects(Mode::WUSR | Mode::WGRP | Mode::WOTH);
    nobody_may_write || may_write(&entry.folder, entry.name) == Err(Errno::ACCESS)
}

pub(super) fn may_write(folder: &Folder, name: &OsStr) -> Result<(), Errno> {
    rustix::fs::accessat(folder, name, Access::WRITE_OK, AtFlags::empty())
}

fn can_keep_owner(entry: &Entry<'_>) -> bool {
    let group = entry.stat.st_gid;
    let is_in_group = || getgroups().is_ok_and(|groups| groups.iter().any(|own| own.as_raw() == group));
    // A new file may take its folder's group.
    let is_folders_group = || rustix::fs::fstat(&entry.folder).is_ok_and(|folder| folder.st_gid == group);
    let is_owner = geteuid().as_raw() == entry.stat.st_uid;
    geteuid().is_root() || is_owner && (getegid().as_raw() == group || is_in_group() || is_folders_group())
}

fn has_privileges(entry: &Entry<'_>) -> bool {
    let mode = Mode::from_raw_mode(entry.stat.st_mode);
    let has_capabilities = |file: File| rustix::fs::fgetxattr(file, CAPABILITIES, &mut [0_u8; 64]).is_ok();
    mode.intersects(Mode::SUID | Mode::SGID) || entry.open().ok().flatten().is_some_and(has_capabilities)
}

/// Whether writing `text` as UTF-8 would change the charset of a text file.
pub(super) fn changes_charset(before: &[u8], text: &[u8]) -> bool {
    match Charset::of_mark(before) {
        Some(charset) => !charset.is_utf8(),
        None => !text.is_ascii() && str::from_utf8(before).is_err() && !before.contains(&0),
    }
}

/// Gives `new` the extended attributes of `old`, its access control list among them.
pub(super) fn copy_attributes(old: &File, new: &File) -> Result<()> {
    let mut names = Vec::with_capacity(ATTRIBUTE_BYTES);
    match rustix::fs::flistxattr(old, rustix::buffer::spare_capacity(&mut names)) {
        Err(Errno::NOTSUP) => return Ok(()),
        listed => listed?,
    };
    for name in names.split(|byte| *byte == 0).filter(|name| !name.is_empty()) {
        if OF_CONTENT.iter().any(|of_content| of_content.as_bytes() == name) {
            continue;
        }
        let mut value = Vec::with_capacity(ATTRIBUTE_BYTES);
        let copied = rustix::fs::fgetxattr(old, name, rustix::buffer::spare_capacity(&mut value))
            .and_then(|_| rustix::fs::fsetxattr(new, name, &value, XattrFlags::empty()));
        // The system labels a new file itself, and may let nobody change the label.
        let is_label = name.starts_with(b"security.") || name.starts_with(b"com.apple.");
        if !is_label {
            copied?;
        }
    }
    Ok(())
}
