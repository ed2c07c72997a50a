//! What must be true before a process may start in enforced mode, the mode in which the agent is not trusted.
//!
//! A sandboxed command may read and write anywhere in the workspace, so neither the store nor a secret may lie there.

use std::path::{Path, PathBuf};

use crate::{
    links::{Canonicalize, is_inside},
    policy::{Mode, Policy, Source},
};

/// Why enforced mode could not keep its promises with this configuration.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum EnforcedModeError {
    #[error("enforced_mode_refuses_unsafe_local: ask for one or the other")]
    UnsafeLocal,
    #[error("enforced_mode_refuses_data_inside_workspace: set MELRA_HOME to a folder outside the workspace, not {}", .0.display())]
    HomeInsideWorkspace(PathBuf),
    /// The file of the credential with this name is in the workspace.
    #[error("enforced_mode_refuses_secret_inside_workspace: move the file of the credential {0} out of the workspace")]
    SecretInsideWorkspace(String),
}

/// Checks that `policy` can be enforced. A policy in developer mode always passes.
///
/// `home` is the folder that holds the store and its key, if the store has one.
pub fn check_startup(
    policy: &Policy,
    home: Option<&Path>,
    canonicalize: Canonicalize,
) -> Result<(), EnforcedModeError> {
    if policy.rules.mode != Mode::Enforced {
        return Ok(());
    }
    // `unhinged` is the policy's key for unsafe-local mode, which turns approvals and confinement off.
    if policy.rules.unhinged {
        return Err(EnforcedModeError::UnsafeLocal);
    }
    if let Some(home) = home
        && is_inside(home, &policy.workspace, canonicalize)
    {
        return Err(EnforcedModeError::HomeInsideWorkspace(home.into()));
    }
    for (name, credential) in &policy.rules.credentials {
        if let Source::File(file) = &credential.source
            && is_inside(file, &policy.workspace, canonicalize)
        {
            return Err(EnforcedModeError::SecretInsideWorkspace(name.clone()));
        }
    }
    Ok(())
}
