//! Tells whether a path is on this machine's own disks, where a `stat` never waits for a server or for another program.

use std::path::Path;

/// Whether each folder on the way to `path` is on a local file system, both as the path is spelt and as it resolves.
#[cfg(target_os = "linux")]
pub(super) fn is_on_local_disk(path: &Path) -> bool {
    const ZFS_SUPER_MAGIC: u32 = 0x2fc1_2fc1;
    const LOCAL_TYPES: [u32; 7] = [
        libc::BTRFS_SUPER_MAGIC as u32,
        libc::EXT4_SUPER_MAGIC as u32,
        libc::F2FS_SUPER_MAGIC as u32,
        libc::OVERLAYFS_SUPER_MAGIC as u32,
        libc::TMPFS_MAGIC as u32,
        libc::XFS_SUPER_MAGIC as u32,
        ZFS_SUPER_MAGIC,
    ];

    let resolved = melra_adapters::resolve_links(path);
    let mut existing = path.ancestors().chain(resolved.ancestors()).filter_map(|place| rustix::fs::statfs(place).ok());
    existing.all(|file_system| LOCAL_TYPES.contains(&(file_system.f_type as u32)))
}

#[cfg(not(target_os = "linux"))]
pub(super) fn is_on_local_disk(_path: &Path) -> bool {
    false
}
