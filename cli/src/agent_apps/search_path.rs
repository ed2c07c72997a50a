//! The `PATH` that setup writes into an agent app's entry for MELRA. An app that was started from a desktop does not
//! have the shell's `PATH`.
//!
//! MELRA's home keeps a marker file for each value that setup wrote, so that a later setup can tell such a value from
//! one that a person wrote.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use sha2::{Digest, Sha256};

use crate::failure::Failure;

/// The folder in the home that holds the markers.
const MARKERS_FOLDER: &str = "saved-paths";

/// Returns this shell's `PATH`, without any folder that an app's settings cannot name because it is not Unicode.
pub(super) fn from_shell() -> Option<String> {
    let shell_path = env::var_os("PATH")?;
    let folders = env::split_paths(&shell_path).filter_map(|folder| folder.into_os_string().into_string().ok());
    let search_path = folders.collect::<Vec<_>>().join(":");
    if search_path.is_empty() { None } else { Some(search_path) }
}

/// Remembers in `home` that setup wrote `search_path` into an entry.
pub(crate) fn record(home: &Path, search_path: &str) -> Result<(), Failure> {
    let marker = marker_path(home, search_path);
    let write_error = |error| Failure::io(marker.display(), error);
    fs::create_dir_all(home.join(MARKERS_FOLDER)).map_err(write_error)?;
    fs::write(&marker, "").map_err(write_error)
}

pub(super) fn is_recorded(home: &Path, search_path: &str) -> bool {
    marker_path(home, search_path).exists()
}

fn marker_path(home: &Path, search_path: &str) -> PathBuf {
    home.join(MARKERS_FOLDER).join(hex::encode(Sha256::digest(search_path)))
}
