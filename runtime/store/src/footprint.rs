//! Measures how much disk space a store takes.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::{layout::Layout, os};

/// The location of a store and the disk space that it takes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Footprint {
    /// The store's folder or, for PostgreSQL, the database's URL without its secrets.
    pub path: PathBuf,
    /// Whether a store has been created at `path`.
    pub exists: bool,
    /// The space that the store takes on disk.
    pub bytes: u64,
}

/// Measures a home's store without opening it. A file that cannot be read counts as empty.
pub fn footprint(home: &Path) -> Footprint {
    let layout = Layout { home: home.to_owned() };
    let path = layout.store_folder();
    let exists = layout.format_file().exists() || layout.has_data();
    Footprint { exists, bytes: total_bytes_in(&path), path }
}

fn total_bytes_in(folder: &Path) -> u64 {
    let Ok(entries) = fs::read_dir(folder) else { return 0 };
    let mut total = 0;
    for entry in entries.flatten() {
        let Ok(metadata) = entry.metadata() else { continue };
        total += if metadata.is_dir() { total_bytes_in(&entry.path()) } else { os::bytes_on_disk(&metadata) };
    }
    total
}
