//! Resolves the symbolic links in a path that need not exist yet. The caller supplies the file system.

use std::{
    io,
    path::{Path, PathBuf},
};

/// Looks up where an existing path really is, as [`Path::canonicalize`] does.
pub type Canonicalize = fn(&Path) -> io::Result<PathBuf>;

/// Resolves the links in as much of the absolute `path` as exists. The result is where the file is, or will be created.
pub fn resolve_links(path: &Path, canonicalize: Canonicalize) -> PathBuf {
    if let Ok(real_path) = canonicalize(path) {
        return real_path;
    }
    match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => resolve_links(parent, canonicalize).join(name),
        _ => path.into(),
    }
}

/// Whether `path` is in `folder`, either as it is named or where its links lead.
pub fn is_inside(path: &Path, folder: &Path, canonicalize: Canonicalize) -> bool {
    path.starts_with(folder) || resolve_links(path, canonicalize).starts_with(folder)
}
