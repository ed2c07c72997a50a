//! Applies a command's masks, as mounts in a namespace of its own.
//!
//! The command cannot undo them: it has no capability here, Landlock forbids it to mount, and the kernel locks them in
//! any namespace that it makes. Landlock also keeps it from `/proc/<pid>/root` of every process outside.

use std::{
    collections::BTreeSet,
    env,
    ffi::{CStr, CString},
    fs, io,
    os::{
        fd::AsRawFd,
        unix::{
            ffi::OsStrExt,
            fs::{FileTypeExt, MetadataExt},
            process::CommandExt,
        },
    },
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use libc::{c_int, c_long, c_ulong};
use rustix::process::{DumpableBehavior, getegid, geteuid, set_dumpable_behavior};

use super::{check_syscall, new_descriptor};
use crate::terminal::sandbox::masks::{Masks, MountPlan};

/// A device that can be opened, and that refuses every read and write until it is mounted. A search such as `grep -r`
/// opens a file, sees that it is a device, and passes over it in silence.
const REFUSING_DEVICE: &str = "/dev/fuse";
const REFUSING_DEVICE_NUMBER: u64 = libc::makedev(10, 229);
const NULL_DEVICE: &str = "/dev/null";
/// The name of [`MountPlan::spare_folder`] in the command's scratch folder.
const SPARE_FOLDER: &str = ".melra-mounts";

/// Finds out whether this process could give a command mounts of its own, by trying in a child. Blocks briefly.
pub(crate) fn probe_masks() -> bool {
    let mut trial = Command::new("/");
    trial.stdin(Stdio::null());
    #[expect(unsafe_code, reason = "the child takes no lock but the allocator's, which a fork resets, and then exits")]
    unsafe {
        trial.pre_exec(|| {
            // A process that is not dumpable cannot write its own id maps. A guard is dumpable.
            set_dumpable_behavior(DumpableBehavior::Dumpable)?;
            enter_namespace()?;
            cover_file(Path::new(NULL_DEVICE))?;
            cover_folder(Path::new("/dev"))?;
            libc::_exit(0)
        });
    }
    trial.status().is_ok_and(|status| status.success())
}

/// Returns the mounts that `masks` need, if any. Blocks on the file system.
pub(super) fn plan(masks: &Masks, scratch: &Path) -> io::Result<Option<MountPlan>> {
    if masks.is_empty() {
        return Ok(None);
    }
    let spare_folder = scratch.join(SPARE_FOLDER);
    if !masks.pinned.is_empty() {
        fs::create_dir(&spare_folder)?;
    }
    // A folder sorts before what is in it, which could not be reached once the folder is covered.
    let innermost_first = |paths: &BTreeSet<PathBuf>| paths.iter().rev().map(Into::into).collect();
    Ok(Some(MountPlan {
        covered: innermost_first(&masks.covered),
        read_only: masks.read_only.iter().map(Into::into).collect(),
        pinned: innermost_first(&masks.pinned),
        spare_folder: spare_folder.into(),
        binds_root_to_modes: masks.covers_workspace_folder,
    }))
}

/// Moves this process into a new mount namespace, and mounts what `plan` says. The process must have only one thread.
pub(super) fn apply(plan: &MountPlan) -> io::Result<()> {
    let cwd = env::current_dir()?;
    enter_namespace()?;
    if !plan.pinned.is_empty() {
        pin(plan)?;
    }
    for path in plan.read_only.iter().map(Path::new) {
        unless_missing(bind(path, path, libc::MOUNT_ATTR_RDONLY))?;
    }
    for path in plan.covered.iter().map(Path::new) {
        unless_missing(cover(path))?;
    }
    // The working folder still lies beneath any mount that was made on it.
    env::set_current_dir(cwd)
}

fn enter_namespace() -> io::Result<()> {
    if unshare(libc::CLONE_NEWNS).is_err() {
        // An ordinary user may mount only in a user namespace, in which it keeps its own ids.
        let user = geteuid().as_raw();
        let group = getegid().as_raw();
        unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWNS)?;
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
        fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    }
    // Without this, the mounts would appear outside the namespace too.
    mount(c"none", Path::new("/"), libc::MS_REC | libc::MS_SLAVE, c"")
}

/// Makes each pinned path impossible to rename or remove, by mounting something on it.
///
/// The kernel refuses that for a path which has a mount in any view of its file system. So the mounts are made in a
/// second view, which is then covered. In the command's own view they would stop files from moving between folders.
fn pin(plan: &MountPlan) -> io::Result<()> {
    let second_view = Path::new(&plan.spare_folder);
    bind(Path::new("/"), second_view, 0)?;
    for path in &plan.pinned {
        let in_second_view: PathBuf = second_view.iter().chain(Path::new(path).iter().skip(1)).collect();
        unless_missing(cover(&in_second_view))?;
    }
    cover_folder(second_view)
}

fn cover(path: &Path) -> io::Result<()> {
    if path.symlink_metadata()?.is_dir() { cover_folder(path) } else { cover_file(path) }
}

fn cover_folder(folder: &Path) -> io::Result<()> {
    mount(c"tmpfs", folder, libc::MS_RDONLY, c"mode=000")
}

/// Covers a file with a device, because root could read any regular file that stood in for it.
fn cover_file(file: &Path) -> io::Result<()> {
    let is_refusing =
        |device: fs::Metadata| device.file_type().is_char_device() && device.rdev() == REFUSING_DEVICE_NUMBER;
    if fs::symlink_metadata(REFUSING_DEVICE).is_ok_and(is_refusing) {
        bind(Path::new(REFUSING_DEVICE), file, libc::MOUNT_ATTR_RDONLY)
    } else {
        // Nobody can open a device on a mount that forbids devices.
        bind(Path::new(NULL_DEVICE), file, libc::MOUNT_ATTR_RDONLY | libc::MOUNT_ATTR_NODEV)
    }
}

/// A path that has gone since it was found needs no mask.
fn unless_missing(result: io::Result<()>) -> io::Result<()> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other,
    }
}

/// Mounts `source`, with all the mounts below it, on `target`. A link at the end of either path is not followed.
fn bind(source: &Path, target: &Path, attributes: u64) -> io::Result<()> {
    const CWD: c_long = libc::AT_FDCWD as c_long;
    const COPY: c_long = (libc::OPEN_TREE_CLONE as c_int | libc::O_CLOEXEC | libc::AT_SYMLINK_NOFOLLOW) as c_long;
    const WHOLE_TREE: c_long = libc::AT_RECURSIVE as c_long;
    const BY_DESCRIPTOR: c_long = libc::AT_EMPTY_PATH as c_long;
    const FROM_DESCRIPTOR: c_long = libc::MOVE_MOUNT_F_EMPTY_PATH as c_long;
    let source = c_string(source)?;
    let target = c_string(target)?;
    let change = libc::mount_attr { attr_set: attributes, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let no_path = c"".as_ptr();

    #[expect(unsafe_code, reason = "no safe wrappers; every pointer is to a C string or to the kernel's own structure")]
    unsafe {
        let copy = new_descriptor(libc::syscall(libc::SYS_open_tree, CWD, source.as_ptr(), COPY | WHOLE_TREE))?;
        let tree = c_long::from(copy.as_raw_fd());
        let flags = BY_DESCRIPTOR | WHOLE_TREE;
        check_syscall(libc::syscall(libc::SYS_mount_setattr, tree, no_path, flags, &change, size_of_val(&change)))?;
        check_syscall(libc::syscall(libc::SYS_move_mount, tree, no_path, CWD, target.as_ptr(), FROM_DESCRIPTOR))
    }
}

fn mount(file_system: &CStr, target: &Path, flags: c_ulong, options: &CStr) -> io::Result<()> {
    let target = c_string(target)?;
    #[expect(unsafe_code, reason = "no safe wrapper; every pointer is to a C string")]
    let returned = unsafe {
        libc::mount(c"melra".as_ptr(), target.as_ptr(), file_system.as_ptr(), flags, options.as_ptr().cast())
    };
    check_syscall(returned.into())
}

fn unshare(namespaces: c_int) -> io::Result<()> {
    #[expect(unsafe_code, reason = "no safe wrapper; these namespaces leave the table of descriptors as it is")]
    check_syscall(unsafe { libc::unshare(namespaces) }.into())
}

fn c_string(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}
