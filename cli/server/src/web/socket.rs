//! A Unix socket that only this user can reach, made without harming whatever is at its path.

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

use super::WebError;

/// Its file goes when it does.
pub(super) struct Socket {
    pub listener: UnixListener,
    pub path: PathBuf,
    created: Metadata,
}

impl Socket {
    pub(super) async fn bind(path: &Path) -> Result<Self, WebError> {
        clear_if_stale(path).await?;
        let usual = umask(Mode::from_raw_mode(0o177));
        let bound = UnixListener::bind(path);
        umask(usual);
        let listener = bound.map_err(|error| match error.kind() {
            ErrorKind::AddrInUse => WebError::SocketInUse(path.into()),
            _ => unusable(path, error),
        })?;
        let created = path.symlink_metadata().map_err(|error| unusable(path, error))?;
        let socket = Self { listener, path: path.into(), created };
        // Some file systems have their own idea of modes and owners.
        let is_private = is_own_socket(&socket.created) && socket.created.mode() & 0o077 == 0;
        if is_private { Ok(socket) } else { Err(WebError::SocketModeTooWide(path.into())) }
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        let identity = |file: &Metadata| (file.dev(), file.ino());
        // Someone may have removed it and started another server there.
        if self.path.symlink_metadata().is_ok_and(|now| identity(&now) == identity(&self.created)) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

async fn clear_if_stale(path: &Path) -> Result<(), WebError> {
    match path.symlink_metadata() {
        Ok(found) if is_own_socket(&found) => {}
        Ok(_) => return Err(WebError::SocketPathExists(path.into())),
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        Err(error) => return Err(unusable(path, error)),
    }
    match UnixStream::connect(path).await {
        Ok(_) => Err(WebError::SocketInUse(path.into())),
        Err(error) if error.kind() == ErrorKind::ConnectionRefused => {
            fs::remove_file(path).map_err(|error| unusable(path, error))
        }
        Err(error) => Err(unusable(path, error)),
    }
}

fn is_own_socket(file: &Metadata) -> bool {
    file.file_type().is_socket() && file.uid() == geteuid().as_raw()
}

fn unusable(path: &Path, error: io::Error) -> WebError {
    WebError::SocketPathUnusable { path: path.into(), error }
}
