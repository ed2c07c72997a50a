//! The policy that is in effect in one process: its rules, and the workspace and machine that they apply to.

use std::{borrow::Cow, path::PathBuf, sync::Arc};

use sha2::{Digest, Sha256};

use super::{grants::Grant, mode::Mode, rules::Rules};
use crate::location::{Host, WorkspaceLocation};

/// The rules in force in one process.
#[derive(Debug, Clone, PartialEq)]
pub struct Policy {
    pub rules: Rules,
    /// Identifies the policy file that the rules came from. See [`Self::digest_of`].
    pub digest: String,
    /// The process's workspace, as an absolute path with links resolved.
    pub workspace: PathBuf,
    /// The machine that the process runs on, if several machines share the store.
    pub host: Option<Host>,
}

impl Policy {
    /// The digest of a policy file's bytes, or of the built-in policy if there is no file.
    pub fn digest_of(file: Option<&[u8]>) -> String {
        match file {
            Some(bytes) => format!("sha256:{}", hex::encode(Sha256::digest(bytes))),
            None => format!("default:{}", crate::VERSION),
        }
    }

    /// The policy of a workspace that has no policy file.
    pub fn built_in(workspace: PathBuf) -> Self {
        Self { rules: Rules::default(), digest: Self::digest_of(None), workspace, host: None }
    }

    /// This policy on `host`, the machine that the store says this process is on.
    pub fn with_host(self: Arc<Self>, host: Option<&Host>) -> Arc<Self> {
        if self.host.as_ref() == host {
            return self;
        }
        Arc::new(Self { host: host.cloned(), ..Self::clone(&self) })
    }

    /// The process's workspace, and on which machine it is.
    pub fn location(&self) -> WorkspaceLocation<'_> {
        WorkspaceLocation { host: self.host.as_ref(), workspace: self.workspace.to_string_lossy() }
    }

    /// This policy as it applies to work that was planned in `mode`. Enforced work stays enforced in any process.
    pub fn for_mode(&self, mode: Mode) -> Cow<'_, Self> {
        // The stricter mode compares as the greater.
        if mode <= self.rules.mode {
            return Cow::Borrowed(self);
        }
        let mut stricter = self.clone();
        stricter.rules.mode = mode;
        // Unsafe-local mode, which this key turns on, cannot be combined with enforced mode.
        stricter.rules.unhinged = false;
        // These approvals were not given in enforced mode, so they do not count in it.
        stricter.rules.remove_advance_approvals();
        Cow::Owned(stricter)
    }

    /// The metered grants, which limit uses or spending, whose usage must be read before an operation with this
    /// capability is evaluated.
    pub fn metered_grants_for<'a>(&'a self, capability: &'a str) -> impl Iterator<Item = &'a Grant> {
        self.rules.capabilities.iter().filter(move |grant| grant.is_metered() && grant.capability.matches(capability))
    }
}
