//! The `PATH` that an entry saves. An app that was started from a desktop does not have the shell's.
//!
//! The home remembers each value that setup wrote, so that a rerun can tell it from one that a person wrote.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use sha2::{Digest, Sha256};

use crate::failure::Failure;

/// This shell's `PATH`, less any folder that an app's settings cannot name because it is not Unicode.
pub(super) fn of_shell() -> Option<String> {
    let path = env::var_os("PATH")?;
    let folders: Vec<_> = env::split_paths(&path).filter_map(|it| it.into_os_string().into_string().ok()).collect();
    Some(folders.join(":")).filter(|path| !path.is_empty())
}

pub(super) fn record(home: &Path, search_path: &str) -> Result<(), Failure> {
    let marker = marker(home, search_path);
    fs::create_dir_all(home.join(MARKERS))
        .and_then(|()| fs::write(&marker, ""))
        .map_err(|error| Failure::io(marker.display(), error))
}

pub(super) fn is_recorded(home: &Path, search_path: &str) -> bool {
    marker(home, search_path).exists()
}

const MARKERS: &str = "saved-paths";

fn marker(home: &Path, search_path: &str) -> PathBuf {
    home.join(MARKERS).join(hex::encode(Sha256::digest(search_path)))
}
