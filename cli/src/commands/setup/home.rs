//! Creates MELRA's home, the folder that holds its records, with a first policy file.

use std::{fs::DirBuilder, io, os::unix::fs::DirBuilderExt, path::Path};

use melra_core::policy::{Mode, Rules};
use serde_json::json;

use crate::{
    agent_apps::{config_file, launch::POLICY_FILE},
    failure::Failure,
};

/// Creates the home and its policy, whichever is missing. A new policy also allows `extra_commands`.
pub(super) fn create(home: &Path, mode: Mode, extra_commands: &[&str]) -> Result<(), Failure> {
    DirBuilder::new().recursive(true).mode(0o700).create(home).map_err(|error| Failure::io(home.display(), error))?;
    let policy_file = home.join(POLICY_FILE);
    if policy_file.symlink_metadata().is_ok() {
        return Ok(());
    }
    match config_file::create_new(&policy_file, &render_first_policy(mode, extra_commands), 0o600) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(Failure::io(policy_file.display(), error)),
        _ => Ok(()),
    }
}

/// Returns the text of a policy with the keys that people change most. Keys whose default depends on the mode are left
/// out, so that they follow the mode.
fn render_first_policy(mode: Mode, extra_commands: &[&str]) -> String {
    let rules = Rules::default();
    let mut commands: Vec<_> =
        rules.allowed_commands.iter().map(String::as_str).chain(extra_commands.iter().copied()).collect();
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
