//! What every adapter of one process is bounded by.

use std::{
    borrow::Cow,
    path::{Path, PathBuf},
    sync::Arc,
};

use melra_core::policy::{Mode, Policy, Source};

#[derive(Debug, Clone)]
pub struct AdapterContext {
    pub policy: Arc<Policy>,
    /// `MELRA_HOME`: absolute, with links resolved.
    pub home: PathBuf,
    /// The file that the policy came from: absolute, as it was named.
    pub policy_file: Option<PathBuf>,
    /// The browser's profile and archives.
    pub private: Vec<PathBuf>,
}

impl AdapterContext {
    /// These surroundings for a task whose mode may be stricter than the process's.
    pub(crate) fn under(&self, mode: Mode) -> Self {
        match self.policy.under(mode) {
            Cow::Borrowed(_) => self.clone(),
            Cow::Owned(policy) => Self { policy: Arc::new(policy), ..self.clone() },
        }
    }

    /// What no operation may reach, each as it was named and also with links resolved.
    pub(crate) fn reserved_paths(&self) -> Vec<PathBuf> {
        let secrets = self.policy.rules.credentials.values().filter_map(|credential| match &credential.source {
            Source::File(path) => Some(path),
            Source::Env(_) => None,
        });
        let named = [&self.home].into_iter().chain(&self.policy_file).chain(&self.private).chain(secrets);
        let mut paths: Vec<_> = named.flat_map(|path| [path.clone(), resolved(path)]).collect();
        paths.dedup();
        paths
    }
}

/// An absolute `path` with links resolved as far as it exists, which is where it will be once it is made.
pub fn resolved(path: &Path) -> PathBuf {
    let below_parent = || Some(resolved(path.parent()?).join(path.file_name()?));
    path.canonicalize().ok().or_else(below_parent).unwrap_or_else(|| path.into())
}
