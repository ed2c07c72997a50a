//! Creates MELRA's home, the folder that holds its records, with a first policy file.

use std::{fs::DirBuilder, io, os::unix::fs::DirBuilderExt, path::Path};

use melra_core::policy::{Mode, Mutations, Rules};
use serde_json::json;

use crate::{
    agent_apps::{config_file, launch::POLICY_FILE},
    failure::Failure,
};

/// What the person has chosen for a new policy.
pub(super) struct FirstPolicy<'a> {
    pub mode: Mode,
    pub mutations: Mutations,
    /// The programs to allow besides the usual ones.
    pub extra_commands: &'a [&'a str],
}

/// Creates the home and its policy, whichever is missing.
pub(super) fn create(home: &Path, policy: &FirstPolicy<'_>) -> Result<(), Failure> {
    DirBuilder::new().recursive(true).mode(0o700).create(home).map_err(|error| Failure::io(home.display(), error))?;
    let policy_file = home.join(POLICY_FILE);
    if policy_file.symlink_metadata().is_ok() {
        return Ok(());
    }
    match config_file::create_new(&policy_file, &policy.render(), 0o600) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(Failure::io(policy_file.display(), error)),
        _ => Ok(()),
    }
}

/// Returns the text of the policy that setup creates with `auto`.
pub(crate) fn first_auto_policy(mode: Mode) -> String {
    FirstPolicy { mode, mutations: Mutations::Auto, extra_commands: &[] }.render()
}

impl FirstPolicy<'_> {
    /// Returns the text of a policy with the keys that people change most. Keys whose default depends on the mode are
    /// left out, so that they follow the mode.
    fn render(&self) -> String {
        let rules = Rules::default();
        let mut policy = json!({
            "version": rules.version,
            "mode": self.mode,
            "mutations": self.mutations,
            "secrets": "protect",
            "allowedDomains": rules.allowed_domains,
            "deniedTraits": rules.denied_traits,
            "maxFileBytes": rules.max_file_bytes,
        });
        // Under `auto`, a list that is spelt out would keep every other program from running.
        if self.mutations != Mutations::Auto {
            let mut commands: Vec<_> = rules.allowed_commands.iter().map(String::as_str).collect();
            commands.extend(self.extra_commands);
            commands.sort_unstable();
            policy["allowedCommands"] = json!(commands);
        }
        format!("{policy:#}\n")
    }
}
