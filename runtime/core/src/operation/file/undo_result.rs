//! What the file adapter reports of an undo, and the checks that MELRA derives from that.

use serde::{Deserialize, Serialize};

use crate::{evidence::KernelCheck, names::named};

/// The result of an undo. The request names only a task, so the kernel takes its checks from here.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct UndoResult {
    pub undone: bool,
    /// The paths that the undo restored, or the first of many.
    pub paths: Vec<String>,
    /// What is now at each of `paths`.
    pub types: Vec<RestoredEntry>,
    /// The hash of the file at the last path, if a file's bytes were put back there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sha256: Option<String>,
}

named!(
    /// What an undo left at a path.
    RestoredEntry { Absent = "absent", File = "file", Directory = "directory", Other = "other" }
);

impl UndoResult {
    /// Makes a check for each path, starting with the last, which is the only one that can have a hash.
    pub(super) fn into_kernel_checks(self) -> Vec<KernelCheck> {
        let mut hash_of_last_path = self.sha256;
        let mut checks = Vec::new();
        for (path, entry) in self.paths.into_iter().zip(self.types).rev() {
            let check = match hash_of_last_path.take() {
                Some(sha256) => KernelCheck::FileHash { path, sha256 },
                None => match entry {
                    RestoredEntry::Absent => KernelCheck::FileAbsent { path },
                    RestoredEntry::Directory => KernelCheck::DirectoryExists { path },
                    RestoredEntry::File | RestoredEntry::Other => KernelCheck::FilePresent { path },
                },
            };
            checks.push(check);
        }
        checks
    }
}
