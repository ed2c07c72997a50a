//! Notices that the home which a process opened has been removed, or that another has taken its place.
//!
//! Open files outlive their names. Without this check a process would go on committing to files that no other process
//! can see, and both would dispatch the same change.

use std::{
    fs::File,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use melra_core::store::StoreError;
use tokio_util::sync::CancellationToken;

use crate::{
    error::{At, if_present, unavailable},
    layout::Layout,
    os::{self, FileId},
};

/// A file that keeps its name for as long as the home is in use.
struct TrackedFile {
    path: PathBuf,
    id: FileId,
    /// While the file is open, the system cannot give its number to a new one.
    _file: File,
}

impl TrackedFile {
    /// `None` if there is no such file.
    fn open(path: &Path) -> Result<Option<Self>, StoreError> {
        let Some(file) = if_present(File::open(path)).at(path)? else { return Ok(None) };
        Ok(Some(Self { path: path.into(), id: FileId::of(&file).at(path)?, _file: file }))
    }
}

pub(crate) struct Presence {
    /// Cancelled once a file is found gone. That is for good, even if the file comes back.
    pub(crate) gone: CancellationToken,
    error: OnceLock<StoreError>,
    format: TrackedFile,
    process: TrackedFile,
    /// A new home has these only once its first holder has opened the database.
    database: OnceLock<Vec<TrackedFile>>,
}

impl Presence {
    /// `process_file` is the one whose lock shows that this process is alive.
    pub(crate) fn track(layout: &Layout, process_file: &Path) -> Result<Self, StoreError> {
        let open = |path: &Path| TrackedFile::open(path)?.ok_or_else(|| removed(path));
        Ok(Self {
            gone: CancellationToken::new(),
            error: OnceLock::new(),
            format: open(&layout.format())?,
            process: open(process_file)?,
            database: OnceLock::new(),
        })
    }

    /// To be called whenever the database is known to be open. Only the first call does anything.
    pub(crate) fn track_database(&self, layout: &Layout) -> Result<(), StoreError> {
        if self.database.get().is_some() {
            return Ok(());
        }
        let mut files = Vec::new();
        for path in layout.journals().into_iter().chain([layout.witness()]) {
            files.push(TrackedFile::open(&path)?.ok_or_else(|| self.record_removal(&path))?);
        }
        self.database.get_or_init(|| files);
        Ok(())
    }

    /// Checks one file, which is enough to notice that the home or its `store` folder is gone.
    pub(crate) fn require_store(&self) -> Result<(), StoreError> {
        match self.error.get() {
            Some(error) => Err(error.clone()),
            None => self.require(&self.format),
        }
    }

    pub(crate) fn require_all(&self) -> Result<(), StoreError> {
        self.require_store()?;
        self.require(&self.process)?;
        self.database.get().into_iter().flatten().try_for_each(|file| self.require(file))
    }

    fn require(&self, file: &TrackedFile) -> Result<(), StoreError> {
        if os::is_named(file.id, &file.path).at(&file.path)? { Ok(()) } else { Err(self.record_removal(&file.path)) }
    }

    fn record_removal(&self, path: &Path) -> StoreError {
        let error = self.error.get_or_init(|| removed(path)).clone();
        self.gone.cancel();
        error
    }
}

pub(crate) fn removed(path: &Path) -> StoreError {
    unavailable(format!(
        "{} was removed or replaced while this process was using it, so nothing more can be recorded or run; restart melra",
        path.display()
    ))
}
