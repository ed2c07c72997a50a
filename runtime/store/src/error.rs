//! Constructors for the store's errors. A failure of the disk becomes an error that names the path.

use std::{fmt::Display, io, path::Path};

use melra_core::store::StoreError;

/// Converts the result of a file operation into the store's result.
pub(crate) trait IoResultExt<T> {
    /// Turns an I/O error into a [`StoreError`] that names `path`.
    fn at_path(self, path: &Path) -> Result<T, StoreError>;
}

impl<T> IoResultExt<T> for io::Result<T> {
    fn at_path(self, path: &Path) -> Result<T, StoreError> {
        self.map_err(|error| from_io(path, &error))
    }
}

/// Reports a lack of disk space as `Full`, and any other I/O error as `Unavailable`.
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

pub(crate) fn index_damaged(path: &Path) -> StoreError {
    StoreError::Damaged { detail: format!("{}: the index is damaged, and is rebuilt from the log", path.display()) }
}

pub(crate) fn unavailable(detail: impl Display) -> StoreError {
    StoreError::Unavailable { detail: detail.to_string() }
}

pub(crate) fn store_closed() -> StoreError {
    unavailable("the store has been closed")
}

pub(crate) fn removed_while_in_use(path: &Path) -> StoreError {
    unavailable(format!(
        "{} was removed or replaced while this process was using it, so nothing more can be recorded or run; restart melra",
        path.display()
    ))
}

/// The error for a `Write::Count` on a key whose value is not eight bytes long.
pub(crate) fn not_a_counter(key: &str) -> StoreError {
    StoreError::Damaged { detail: format!("{key} is counted but holds no counter") }
}

/// Turns "not found" into `None`, and leaves every other error as it is.
pub(crate) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}
