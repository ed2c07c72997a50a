//! Every file and socket call that is particular to Unix.
//!
//! Descriptors come from std and tokio, which make them close-on-exec.

use std::{
    fs::{self, DirBuilder, File, Metadata, OpenOptions, Permissions, TryLockError},
    io::{self, Write},
    os::{
        fd::AsRawFd,
        unix::{
            fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt, symlink},
            net::SocketAddr,
        },
    },
    path::{Path, PathBuf},
};

use tempfile::TempDir;
pub(crate) use tokio::net::{UnixListener as Listener, UnixStream as Stream};

use crate::error::if_present;

/// Creates a folder, and any missing parent, for the owner alone and so that it survives power loss.
pub(crate) fn create_private_folder(path: &Path) -> io::Result<()> {
    let Some(parent) = path.parent() else { return Ok(()) };
    if path.is_dir() {
        return Ok(());
    }
    create_private_folder(parent)?;
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    sync_path(parent)
}

/// Creates a folder for the owner alone, unless it exists. Its parent is never created, because that may be a home that
/// was removed.
pub(crate) fn create_private_subfolder(path: &Path) -> io::Result<()> {
    match DirBuilder::new().mode(0o700).create(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        result => result,
    }
}

/// Syncs a file, or the names in a folder.
pub(crate) fn sync_path(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// Opens a file to read and write. A missing file is created for the owner alone.
pub(crate) fn open_private(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)
}

/// Creates an empty file for the owner alone, in place of any that is at `path`.
pub(crate) fn create_private(path: &Path) -> io::Result<File> {
    OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(path)
}

/// Makes a private file that holds `bytes` appear at `path`, whole and synced. Only one process may do so at a time.
pub(crate) fn replace_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    let draft_path = path.with_extension("new");
    let mut draft = create_private(&draft_path)?;
    draft.write_all(bytes)?;
    draft.sync_all()?;
    fs::rename(&draft_path, path)?;
    sync_path(folder)
}

pub(crate) fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    file.read_exact_at(buffer, offset)
}

pub(crate) fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    file.write_all_at(bytes, offset)
}

/// Syncs a file's data. If that fails, the file's cached pages are dropped, because Linux would otherwise keep serving
/// the pages that it could not write as if they were on disk.
pub(crate) fn sync_or_drop_cache(file: &File) -> io::Result<()> {
    let synced = file.sync_data();
    #[cfg(target_os = "linux")]
    if synced.is_err() {
        let _ = rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed);
    }
    synced
}

/// Interprets the result of `try_lock`: a lock that somebody else holds gives `false` rather than an error.
pub(crate) fn was_lock_granted(attempt: Result<(), TryLockError>) -> io::Result<bool> {
    match attempt {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// The identity of a file, which differs from that of every other file that exists at the same time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct FileId {
    device: u64,
    inode: u64,
}

impl FileId {
    pub(crate) fn of_file(file: &File) -> io::Result<Self> {
        file.metadata().map(|metadata| Self::from(&metadata))
    }

    #[cfg(target_os = "linux")]
    fn of_path(path: &Path) -> io::Result<Self> {
        use rustix::fs::{AtFlags, CWD, StatxFlags, makedev, statx};
        // Only the inode is asked for. Once a file's times have been read, Linux gives its next write a new timestamp,
        // and the sync of that write then costs a second write.
        let status = statx(CWD, path, AtFlags::empty(), StatxFlags::INO)?;
        Ok(Self { device: makedev(status.stx_dev_major, status.stx_dev_minor), inode: status.stx_ino })
    }

    #[cfg(not(target_os = "linux"))]
    fn of_path(path: &Path) -> io::Result<Self> {
        fs::metadata(path).map(|metadata| Self::from(&metadata))
    }
}

impl From<&Metadata> for FileId {
    fn from(metadata: &Metadata) -> Self {
        Self { device: metadata.dev(), inode: metadata.ino() }
    }
}

/// Returns whether `path` still leads to `file`, rather than to another file or to nothing.
pub(crate) fn path_leads_to(path: &Path, file: FileId) -> io::Result<bool> {
    match FileId::of_path(path) {
        Ok(found) => Ok(found == file),
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(false),
        Err(error) => Err(error),
    }
}

/// Returns whether only the file's owner has any access to it.
pub(crate) fn is_private(metadata: &Metadata) -> bool {
    metadata.mode() & 0o077 == 0
}

pub(crate) fn bytes_on_disk(metadata: &Metadata) -> u64 {
    // This count is in units of 512 bytes, whatever the block size of the file system.
    metadata.blocks().saturating_mul(512)
}

/// Returns the free space on the file system of `folder`, or `None` if the file system does not report it.
pub(crate) fn free_bytes(folder: &Path) -> Option<u64> {
    let disk = rustix::fs::statvfs(folder).ok().filter(|disk| disk.f_blocks > 0)?;
    Some(disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// Listens at `path`, replacing a stale socket. The socket has mode 0600 before it has that name.
pub(crate) fn listen(path: &Path) -> io::Result<Listener> {
    if let Some(folder) = path.parent() {
        fs::set_permissions(folder, Permissions::from_mode(0o700))?;
    }
    let draft = path.with_extension("new");
    if_present(fs::remove_file(&draft))?;
    let listener = Listener::bind(&ShortSocketPath::new(&draft)?.path)?;
    fs::set_permissions(&draft, Permissions::from_mode(0o600))?;
    fs::rename(&draft, path)?;
    Ok(listener)
}

pub(crate) async fn connect(path: &Path) -> io::Result<Stream> {
    let path = path.to_owned();
    let short = tokio::task::spawn_blocking(move || ShortSocketPath::new(&path)).await??;
    Stream::connect(&short.path).await
}

/// A path to a socket that fits the 108 bytes of a socket address. It is valid for as long as this value lives.
struct ShortSocketPath {
    path: PathBuf,
    /// The socket's open folder, if `path` goes through `/proc/self/fd`.
    _descriptor: Option<File>,
    /// A temporary folder with a symbolic link to the socket's folder, if `path` goes through that link.
    _link_folder: Option<TempDir>,
}

impl ShortSocketPath {
    fn new(socket: &Path) -> io::Result<Self> {
        let unchanged = || Self { path: socket.to_owned(), _descriptor: None, _link_folder: None };
        if SocketAddr::from_pathname(socket).is_ok() {
            return Ok(unchanged());
        }
        let Some((folder, name)) = socket.parent().zip(socket.file_name()) else { return Ok(unchanged()) };

        let descriptor = File::open(folder)?;
        let through_proc = PathBuf::from(format!("/proc/self/fd/{}", descriptor.as_raw_fd()));
        if through_proc.is_dir() {
            return Ok(Self { path: through_proc.join(name), _descriptor: Some(descriptor), _link_folder: None });
        }

        let link_folder = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir()?;
        let link = link_folder.path().join("run");
        symlink(folder, &link)?;
        Ok(Self { path: link.join(name), _descriptor: None, _link_folder: Some(link_folder) })
    }
}
