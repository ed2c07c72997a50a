//! The `hash` action, which gives the size and SHA-256 of a regular file.

use melra_core::operation::file::FileAction;
use serde::Serialize;

use super::context::ActionContext;
use crate::file::{
    disk::content::hash_file,
    error::{FileError, Result},
};

#[derive(Serialize)]
pub(super) struct HashResult {
    path: String,
    size: u64,
    sha256: String,
}

pub(super) fn perform(context: &ActionContext<'_>) -> Result<HashResult> {
    let entry = context.path().entry()?;
    let hash = hash_file(&entry, context.max_file_bytes())?.ok_or(FileError::NotRegularFile(FileAction::Hash))?;
    Ok(HashResult { path: context.path().display(), size: hash.size, sha256: hash.sha256 })
}
