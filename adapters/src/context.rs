//! The policy and the reserved paths that every adapter of one process works under.

use std::{
    borrow::Cow,
    path::{Path, PathBuf},
    sync::Arc,
};

use melra_core::policy::{Mode, Policy, Source};

/// What an adapter is given at construction: the policy, and the paths that operations must not reach.
#[derive(Debug, Clone)]
pub struct AdapterContext {
    pub policy: Arc<Policy>,
    /// MELRA's home folder, as an absolute path with links resolved.
    pub home: PathBuf,
    /// The absolute path of the file that the policy came from, with links left as they are.
    pub policy_file: Option<PathBuf>,
    /// Further paths that operations must not reach, such as the browser's profile and archives.
    pub private: Vec<PathBuf>,
}

impl AdapterContext {
    /// Returns this context for a task that runs in `mode`, which may be stricter than the process's.
    pub(crate) fn for_mode(&self, mode: Mode) -> Self {
        match self.policy.for_mode(mode) {
            Cow::Borrowed(_) => self.clone(),
            Cow::Owned(policy) => Self { policy: Arc::new(policy), ..self.clone() },
        }
    }

    /// Returns this context with `policy`, or `None` if it has that very policy already.
    pub(crate) fn with_other_policy(&self, policy: &Arc<Policy>) -> Option<Self> {
        (!Arc::ptr_eq(&self.policy, policy)).then(|| Self { policy: policy.clone(), ..self.clone() })
    }

    /// Returns the paths that no operation may reach, each both as it was named and with links resolved.
    ///
    /// This blocks on the file system.
    pub(crate) fn reserved_paths(&self) -> Vec<PathBuf> {
        let secrets = self.policy.rules.credentials.values().filter_map(|credential| match &credential.source {
            Source::File(path) => Some(path),
            Source::Env(_) => None,
        });
        let named = [&self.home].into_iter().chain(&self.policy_file).chain(&self.private).chain(secrets);
        let mut paths: Vec<_> = named.flat_map(|path| [path.clone(), resolve_links(path)]).collect();
        paths.dedup();
        paths
    }
}

/// Resolves the links in as much of the absolute `path` as exists. The result is where the file is, or will be created.
///
/// This blocks on the file system.
pub fn resolve_links(path: &Path) -> PathBuf {
    melra_core::links::resolve_links(path, Path::canonicalize)
}
