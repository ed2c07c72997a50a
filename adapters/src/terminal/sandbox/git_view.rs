//! Keeps git working beside hidden files, which it would otherwise fail to add or report as changed.
//!
//! The functions here block on the file system.

use std::{
    collections::BTreeMap,
    env, mem,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use memchr::memmem;
use sha1::{Digest, Sha1};
use sha2::Sha256;

use super::masks::Masks;
use crate::{
    resolve_links,
    terminal::{
        paths,
        repository::{find_git_dir, user_setting},
    },
};

/// A larger file, index or list of patterns is not read to its end.
const MAX_READ_BYTES: u64 = 64 * 1024 * 1024;

/// Uncovers each hidden file of the workspace whose very content is in git's index, and leaves it read-only.
///
/// A command that runs git could print that content with `git show` anyway.
pub(super) fn uncover_tracked_files(masks: &mut Masks, workspace: &Path) {
    let mut indexes = BTreeMap::new();
    for path in mem::take(&mut masks.covered) {
        let index = indexes.entry(checkout_of(&path, workspace).to_owned()).or_insert_with_key(|root| read_index(root));
        let is_tracked = path.starts_with(workspace) && path.is_file() && holds_content_of(index, &path);
        if is_tracked { &mut masks.read_only } else { &mut masks.covered }.insert(path);
    }
}

/// Returns the content of a `core.excludesFile` that ignores the covered paths, besides all that the user's own does.
pub(super) fn excludes(masks: &Masks, workspace: &Path, hidden: &[PathBuf]) -> Option<Vec<u8>> {
    let mut covered = masks.covered.iter().filter(|path| path.starts_with(workspace)).peekable();
    covered.peek()?;

    // The command reads the result, so no hidden file may be copied into it.
    let is_hidden = |file: &PathBuf| hidden.iter().chain(&masks.covered).any(|path| file.starts_with(path));
    let own_file = users_excludes_file().map(|file| resolve_links(&file)).filter(|file| !is_hidden(file));
    let mut patterns = own_file.and_then(|file| paths::read_start(&file, MAX_READ_BYTES).ok()).unwrap_or_default();

    for path in covered {
        let Ok(relative) = path.strip_prefix(checkout_of(path, workspace)) else { continue };
        patterns.extend(b"\n/");
        for byte in relative.as_os_str().as_bytes() {
            match byte {
                b'\n' | b'\r' => patterns.push(b'?'),
                b'*' | b'?' | b'[' | b'\\' | b' ' => patterns.extend([b'\\', *byte]),
                _ => patterns.push(*byte),
            }
        }
    }
    patterns.push(b'\n');
    Some(patterns)
}

fn users_excludes_file() -> Option<PathBuf> {
    match user_setting("core", "excludesfile") {
        Some(path) => paths::expand_home(path).ok().filter(|path| path.is_absolute()),
        None => Some(env::home_dir()?.join(".config/git/ignore")),
    }
}

/// Returns the root of the checkout that holds `path`. Without one, the command may be about to make the workspace one.
fn checkout_of<'a>(path: &'a Path, workspace: &'a Path) -> &'a Path {
    path.ancestors().skip(1).find(|folder| folder.join(".git").exists()).unwrap_or(workspace)
}

fn read_index(checkout: &Path) -> Vec<u8> {
    paths::read_start(&find_git_dir(checkout).join("index"), MAX_READ_BYTES).unwrap_or_default()
}

/// Whether `index` has the id that git gives the content of `file`. To put it there takes knowing the content.
fn holds_content_of(index: &[u8], file: &Path) -> bool {
    if index.is_empty() {
        return false;
    }
    let Ok(content) = paths::read_start(file, MAX_READ_BYTES) else { return false };
    let object = [format!("blob {}\0", content.len()).into_bytes(), content].concat();
    memmem::find(index, &Sha1::digest(&object)).is_some()
        || memmem::find(index, &<Sha256 as sha2::Digest>::digest(&object)).is_some()
}
