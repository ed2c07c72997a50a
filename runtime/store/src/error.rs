//! Turns failures of the disk into errors that name a path.

use std::{fmt::Display, io, path::Path};

use melra_core::store::StoreError;

pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T, StoreError>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T, StoreError> {
        self.map_err(|error| from_io(path, &error))
    }
}

pub(crate) fn from_io(path: &Path, error: &io::Error) -> StoreError {
    use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    let detail = format!("{}: {error}", path.display());
    match error.kind() {
        StorageFull | QuotaExceeded | FileTooLarge => StoreError::Full { detail },
        _ => StoreError::Unavailable { detail },
    }
}

pub(crate) fn damaged(path: &Path, symptom: impl Display) -> StoreError {
    StoreError::Damaged { detail: format!("{}: {symptom}; restore the store from a backup", path.display()) }
}

pub(crate) fn unavailable(detail: impl Display) -> StoreError {
    StoreError::Unavailable { detail: detail.to_string() }
}

/// Makes a missing file an answer instead of an error.
pub(crate) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
