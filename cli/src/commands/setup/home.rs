//! A new home and its first policy.

use std::{fs::DirBuilder, io, os::unix::fs::DirBuilderExt, path::Path};

use melra_core::policy::{Mode, Rules};
use serde_json::json;

use super::file;
use crate::failure::Failure;

pub(crate) const POLICY_FILE: &str = "policy.json";

/// Creates whichever is missing. A new policy also allows `tools`.
pub(super) fn create(home: &Path, mode: Mode, tools: &[&str]) -> Result<(), Failure> {
    DirBuilder::new().recursive(true).mode(0o700).create(home).map_err(|error| Failure::io(home.display(), error))?;
    let policy = home.join(POLICY_FILE);
    if policy.symlink_metadata().is_ok() {
        return Ok(());
    }
    match file::create(&policy, &first_policy(mode, tools), 0o600) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(Failure::io(policy.display(), error)),
        _ => Ok(()),
    }
}

/// The keys that people change most. Those whose default depends on the mode are left out, so that they follow it.
fn first_policy(mode: Mode, tools: &[&str]) -> String {
    let rules = Rules::default();
    let mut commands: Vec<_> = rules.allowed_commands.iter().map(String::as_str).chain(tools.iter().copied()).collect();
    commands.sort_unstable();
    let policy = json!({
        "version": rules.version,
        "mode": mode,
        "mutations": rules.mutations,
        "allowedCommands": commands,
        "allowedDomains": rules.allowed_domains,
        "deniedTraits": rules.denied_traits,
        "maxFileBytes": rules.max_file_bytes,
    });
    format!("{policy:#}\n")
}
