//! Notices that the home folder which a process opened has been removed, or that another has taken its place.
//!
//! Open files outlive their names. Without this check a process would go on committing to files that no other process
//! can see, and two processes could dispatch the same change.

use std::{
    fs::File,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use melra_core::store::StoreError;
use tokio_util::sync::CancellationToken;

use crate::{
    error::{IoResultExt, if_present, removed_while_in_use},
    layout::Layout,
    os::{self, FileId},
};

/// A file or folder that must keep its path for as long as the home is in use.
struct TrackedFile {
    path: PathBuf,
    id: FileId,
    /// While the file is open, the system cannot give its inode number to a new file.
    _file: File,
}

impl TrackedFile {
    /// Returns `None` if there is no file at `path`.
    fn open(path: &Path) -> Result<Option<Self>, StoreError> {
        let Some(file) = if_present(File::open(path)).at_path(path)? else { return Ok(None) };
        Ok(Some(Self { path: path.into(), id: FileId::of_file(&file).at_path(path)?, _file: file }))
    }
}

/// Remembers which files a process opened in its home, and checks that their paths still lead to them.
pub(crate) struct RemovalDetector {
    /// This token is cancelled once a file is found to be gone. That is final, even if the file comes back.
    pub(crate) detected: CancellationToken,
    /// The error for the first file that was found to be gone. Every later check returns it.
    error: OnceLock<StoreError>,
    store_folder: TrackedFile,
    liveness_file: TrackedFile,
    /// A home has this folder only once some process has opened its database.
    log_folder: OnceLock<TrackedFile>,
}

impl RemovalDetector {
    /// Starts to track the store's folder and `liveness_file`, whose lock shows that this process is alive.
    pub(crate) fn new(layout: &Layout, liveness_file: &Path) -> Result<Self, StoreError> {
        let track = |path: &Path| TrackedFile::open(path)?.ok_or_else(|| removed_while_in_use(path));
        Ok(Self {
            detected: CancellationToken::new(),
            error: OnceLock::new(),
            store_folder: track(&layout.store_folder())?,
            liveness_file: track(liveness_file)?,
            log_folder: OnceLock::new(),
        })
    }

    /// Starts to track the log's folder. Call this whenever the database is known to be open: only the first call does
    /// anything.
    pub(crate) fn track_log_folder(&self, layout: &Layout) -> Result<(), StoreError> {
        if self.log_folder.get().is_none() {
            let path = layout.log_folder();
            let folder = TrackedFile::open(&path)?.ok_or_else(|| self.record_removal(&path))?;
            // The folder that was just opened must be in the store that this process has been using.
            self.check_file(&self.store_folder)?;
            self.log_folder.get_or_init(|| folder);
        }
        Ok(())
    }

    /// Fails if any tracked file has been removed or replaced.
    pub(crate) fn check_all_files(&self) -> Result<(), StoreError> {
        if let Some(error) = self.error.get() {
            return Err(error.clone());
        }
        // The path of the log's folder leads through the store's, so checking the first is enough.
        self.check_file(self.log_folder.get().unwrap_or(&self.store_folder))?;
        self.check_file(&self.liveness_file)
    }

    fn check_file(&self, file: &TrackedFile) -> Result<(), StoreError> {
        if !os::path_leads_to(&file.path, file.id).at_path(&file.path)? {
            return Err(self.record_removal(&file.path));
        }
        Ok(())
    }

    fn record_removal(&self, path: &Path) -> StoreError {
        let error = self.error.get_or_init(|| removed_while_in_use(path)).clone();
        self.detected.cancel();
        error
    }
}
