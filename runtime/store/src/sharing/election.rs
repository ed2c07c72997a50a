//! Whoever gets the home's lock holds the store; everyone else connects to that process.

use std::{
    fs::{self, File},
    io::ErrorKind,
    path::Path,
    sync::Arc,
    time::Duration,
};

use melra_core::store::StoreError;
use tokio_util::sync::CancellationToken;

use super::{
    Link, Setting, closed,
    guest::Guest,
    handshake::{self, Role},
    holder::Holder,
};
use crate::{
    error::{At, from_io},
    liveness::was_granted,
    os,
    patience::within,
    request::Fault,
};

const RETRY: Duration = Duration::from_millis(2);

/// The right to open the database. The file names the process that has it.
pub(super) struct HolderLock(File);

impl HolderLock {
    fn try_take(path: &Path) -> Result<Option<Self>, StoreError> {
        let file = os::open_private(path).at(path)?;
        if !was_granted(file.try_lock()).at(path)? {
            return Ok(None);
        }
        // The pid only serves an error message, so failing to write it stops nothing.
        let _ = os::write_at(&file, format!("{:<10}\n", std::process::id()).as_bytes(), 0);
        Ok(Some(Self(file)))
    }

    /// Whether `path` still leads to this lock, and not to that of a new home.
    pub(super) fn is_at(&self, path: &Path) -> bool {
        os::FileId::of(&self.0).and_then(|file| os::is_named(file, path)).unwrap_or(false)
    }

    fn owner(path: &Path) -> u32 {
        fs::read_to_string(path).ok().and_then(|text| text.trim().parse().ok()).unwrap_or(0)
    }
}

impl Drop for HolderLock {
    fn drop(&mut self) {
        // Closing is not enough while a child between fork and exec has the descriptor.
        let _ = self.0.unlock();
    }
}

pub(super) async fn join(setting: &Arc<Setting>, leaving: &CancellationToken) -> Result<Link, StoreError> {
    let path = setting.layout.holder_lock();
    loop {
        let pid = HolderLock::owner(&path);
        let attempt = within(setting.tuning.patience, lock_or_connect(setting));
        match leaving.run_until_cancelled(attempt).await.ok_or_else(closed)?.transpose()? {
            Some(Place::Locked(lock)) => {
                let holder = Holder::start(setting.clone(), lock).await?;
                setting.presence.track_database(&setting.layout)?;
                return Ok(Link::Holder(Arc::new(holder)));
            }
            Some(Place::Connected(guest)) => return Ok(Link::Guest(Arc::new(guest))),
            None if HolderLock::owner(&path) == pid => return Err(StoreError::Unresponsive { pid }),
            // The lock changed hands meanwhile, and its new owner has not had its full time.
            None => {}
        }
    }
}

enum Place {
    Locked(HolderLock),
    Connected(Guest),
}

async fn lock_or_connect(setting: &Setting) -> Result<Place, StoreError> {
    loop {
        setting.presence.require_all()?;
        if let Some(lock) = HolderLock::try_take(&setting.layout.holder_lock())? {
            return Ok(Place::Locked(lock));
        }
        match connect(setting).await {
            Ok(guest) => return Ok(Place::Connected(guest)),
            Err(Fault::Failed(error)) => return Err(error),
            Err(Fault::HolderGone) => tokio::time::sleep(RETRY).await,
        }
    }
}

async fn connect(setting: &Setting) -> Result<Guest, Fault> {
    let socket = setting.layout.socket();
    let mut stream = os::connect(&socket).await.map_err(|error| match error.kind() {
        // The holder is arriving, leaving, or behind with its guests.
        ErrorKind::NotFound | ErrorKind::ConnectionRefused | ErrorKind::ConnectionReset | ErrorKind::WouldBlock => {
            Fault::HolderGone
        }
        _ => from_io(&socket, &error).into(),
    })?;
    let holder = handshake::perform(&mut stream, &setting.key, Role::Guest).await?;
    Ok(Guest::start(stream, holder, setting.tuning.patience))
}
