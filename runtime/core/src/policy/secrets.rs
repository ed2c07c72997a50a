//! Which files hold secrets.

use std::path::Path;

/// Whether the file's own name shows that it holds a secret, wherever it lies.
pub fn is_secret_file(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name == ".env")
}
