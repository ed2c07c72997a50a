//! Every call that is particular to Unix. Descriptors come from std and tokio, which make them close-on-exec.

use std::{
    fs::{self, DirBuilder, File, Metadata, OpenOptions, Permissions},
    io,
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
    let Some(parent) = path.parent().filter(|_| !path.is_dir()) else { return Ok(()) };
    create_private_folder(parent)?;
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    sync_path(parent)
}

/// Syncs a file, or the names in a folder.
pub(crate) fn sync_path(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// Opens a file to read and write, creating it for the owner alone.
pub(crate) fn open_private(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)
}

pub(crate) fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    file.read_exact_at(buffer, offset)
}

pub(crate) fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    file.write_all_at(bytes, offset)
}

pub(crate) fn sync_or_forget(file: &File) -> io::Result<()> {
    file.sync_data().inspect_err(|_| forget_cached_pages(file))
}

/// Tells a file from every other that exists at the same time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct FileId {
    device: u64,
    inode: u64,
}

impl FileId {
    pub(crate) fn of(file: &File) -> io::Result<Self> {
        file.metadata().map(|metadata| Self::from(&metadata))
    }

    /// Asks for no times. Once they were asked for, Linux stamps the next write anew, and its sync costs a second write.
    #[cfg(target_os = "linux")]
    fn at(path: &Path) -> io::Result<Self> {
        use rustix::fs::{AtFlags, CWD, StatxFlags, makedev, statx};
        let found = statx(CWD, path, AtFlags::empty(), StatxFlags::INO)?;
        Ok(Self { device: makedev(found.stx_dev_major, found.stx_dev_minor), inode: found.stx_ino })
    }

    #[cfg(not(target_os = "linux"))]
    fn at(path: &Path) -> io::Result<Self> {
        fs::metadata(path).map(|metadata| Self::from(&metadata))
    }
}

impl From<&Metadata> for FileId {
    fn from(metadata: &Metadata) -> Self {
        Self { device: metadata.dev(), inode: metadata.ino() }
    }
}

/// Whether `path` still leads to `file`.
pub(crate) fn is_named(file: FileId, path: &Path) -> io::Result<bool> {
    match FileId::at(path) {
        Ok(found) => Ok(found == file),
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(false),
        Err(error) => Err(error),
    }
}

pub(crate) fn is_private(file: &Metadata) -> bool {
    file.mode() & 0o077 == 0
}

pub(crate) fn bytes_on_disk(file: &Metadata) -> u64 {
    file.blocks().saturating_mul(512)
}

/// `None` where the file system does not say.
pub(crate) fn free_bytes(folder: &Path) -> Option<u64> {
    let disk = rustix::fs::statvfs(folder).ok().filter(|disk| disk.f_blocks > 0)?;
    Some(disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// After a failed sync Linux keeps serving the pages that it could not write, as if they were on disk.
fn forget_cached_pages(_file: &File) {
    #[cfg(target_os = "linux")]
    let _ = rustix::fs::fadvise(_file, 0, None, rustix::fs::Advice::DontNeed);
}

/// Listens at `path`, replacing a stale socket. The socket has mode 0600 before it has that name.
pub(crate) fn listen(path: &Path) -> io::Result<Listener> {
    if let Some(folder) = path.parent() {
        fs::set_permissions(folder, Permissions::from_mode(0o700))?;
    }
    let draft = path.with_extension("new");
    if_present(fs::remove_file(&draft))?;
    let listener = Listener::bind(&ShortPath::to(&draft)?.path)?;
    fs::set_permissions(&draft, Permissions::from_mode(0o600))?;
    fs::rename(&draft, path)?;
    Ok(listener)
}

pub(crate) async fn connect(path: &Path) -> io::Result<Stream> {
    let short = ShortPath::to(path)?;
    Stream::connect(&short.path).await
}

/// A name for a socket that fits the 108 bytes of a socket address, good for as long as this value lives.
struct ShortPath {
    path: PathBuf,
    _descriptor: Option<File>,
    _link: Option<TempDir>,
}

impl ShortPath {
    fn to(socket: &Path) -> io::Result<Self> {
        let (Err(_), Some(folder), Some(name)) =
            (SocketAddr::from_pathname(socket), socket.parent(), socket.file_name())
        else {
            return Ok(Self { path: socket.to_owned(), _descriptor: None, _link: None });
        };
        let descriptor = File::open(folder)?;
        let by_descriptor = PathBuf::from(format!("/proc/self/fd/{}", descriptor.as_raw_fd()));
        if by_descriptor.is_dir() {
            return Ok(Self { path: by_descriptor.join(name), _descriptor: Some(descriptor), _link: None });
        }
        let private = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir()?;
        let link = private.path().join("run");
        symlink(folder, &link)?;
        Ok(Self { path: link.join(name), _descriptor: None, _link: Some(private) })
    }
}
