//! Lists folders for the searches that are made before and after a command.

use std::{
    ffi::OsString,
    fs::{self, FileType},
    io,
    path::Path,
};

use crate::file::{TOOL_FOLDER_MARKERS, has_rebuilt_name};

/// A tool's marker counts only in a folder whose name holds one of these. A command can put a marker anywhere, and would
/// so keep any folder from the next search.
const MARKED_NAME_PARTS: [&str; 3] = ["target", "build", "env"];

/// Returns the name and type of each entry of `folder`. Blocks on the file system.
pub(crate) fn list_folder(folder: &Path) -> io::Result<Vec<(OsString, FileType)>> {
    let entries = fs::read_dir(folder)?.flatten();
    Ok(entries.filter_map(|entry| Some((entry.file_name(), entry.file_type().ok()?))).collect())
}

/// Whether a tool rebuilds `folder`, which is then too large to search each time. Blocks on the file system.
pub(crate) fn is_rebuilt_folder(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default();
    let has_marker = || TOOL_FOLDER_MARKERS.iter().any(|marker| folder.join(marker).exists());
    has_rebuilt_name(name) || MARKED_NAME_PARTS.iter().any(|part| name.to_string_lossy().contains(part)) && has_marker()
}
