//! The one spelling of a path that policy matches patterns against.

use std::path::{Component, Path, PathBuf};

/// Resolves `.` and `..` in `path` by spelling alone, without looking at the file system.
///
/// The result is relative if it is inside `workspace`, whose root is `.`, and absolute otherwise.
pub fn normalise_path(path: &str, workspace: &Path) -> String {
    let mut absolute = PathBuf::new();
    for component in workspace.join(path).components() {
        match component {
            Component::ParentDir => {
                absolute.pop();
            }
            Component::CurDir => {}
            component => absolute.push(component),
        }
    }

    let shortest = absolute.strip_prefix(workspace).unwrap_or(&absolute).to_string_lossy();
    if shortest.is_empty() { ".".into() } else { shortest.into_owned() }
}
