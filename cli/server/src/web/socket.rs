//! Creates a Unix socket that only this user can reach, without harming whatever else is at its path.

use std::{
    fs::{self, Metadata},
    io::{self, ErrorKind},
    os::unix::fs::{FileTypeExt, MetadataExt},
    path::{Path, PathBuf},
};

use rustix::{
    fs::Mode,
    process::{geteuid, umask},
};
use tokio::net::{UnixListener, UnixStream};

use super::error::WebError;

/// A listening socket with mode 0600. Dropping it removes its file.
pub(super) struct PrivateSocket {
    pub listener: UnixListener,
    pub path: PathBuf,
    /// The file's metadata right after binding, by which it is recognised later.
    created: Metadata,
}

impl PrivateSocket {
    pub(super) async fn bind(path: &Path) -> Result<Self, WebError> {
        remove_if_stale(path).await?;

        // `bind` takes no mode. The umask gives the file mode 0600 from the start, so nobody else can connect even
        // briefly.
        let previous_umask = umask(Mode::from_raw_mode(0o177));
        let bound = UnixListener::bind(path);
        umask(previous_umask);
        let listener = bound.map_err(|error| match error.kind() {
            ErrorKind::AddrInUse => WebError::SocketInUse(path.into()),
            _ => path_unusable(path, error),
        })?;

        let created = path.symlink_metadata().map_err(|error| path_unusable(path, error))?;
        let socket = Self { listener, path: path.into(), created };
        // Some file systems ignore the umask, or give the file another owner.
        let is_private = is_own_socket(&socket.created) && socket.created.mode() & 0o077 == 0;
        if is_private { Ok(socket) } else { Err(WebError::SocketModeTooWide(path.into())) }
    }
}

impl Drop for PrivateSocket {
    fn drop(&mut self) {
        let identity = |file: &Metadata| (file.dev(), file.ino());
        // Someone may have removed the file and started another server at its path.
        if self.path.symlink_metadata().is_ok_and(|present| identity(&present) == identity(&self.created)) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// Removes a socket of this user's that nothing listens on. Anything else at `path` is an error.
async fn remove_if_stale(path: &Path) -> Result<(), WebError> {
    match path.symlink_metadata() {
        Ok(found) if is_own_socket(&found) => {}
        Ok(_) => return Err(WebError::SocketPathExists(path.into())),
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        Err(error) => return Err(path_unusable(path, error)),
    }
    match UnixStream::connect(path).await {
        Ok(_) => Err(WebError::SocketInUse(path.into())),
        Err(error) if error.kind() == ErrorKind::ConnectionRefused => {
            fs::remove_file(path).map_err(|error| path_unusable(path, error))
        }
        Err(error) => Err(path_unusable(path, error)),
    }
}

fn is_own_socket(file: &Metadata) -> bool {
    file.file_type().is_socket() && file.uid() == geteuid().as_raw()
}

fn path_unusable(path: &Path, error: io::Error) -> WebError {
    WebError::SocketPathUnusable { path: path.into(), error }
}
