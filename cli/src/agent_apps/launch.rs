//! Decides with which settings an app is to start MELRA: this shell's, or those of the entry that the app already has.
//!
//! An entry is the part of an agent app's configuration file that tells the app how to start MELRA. The home is the
//! folder that holds MELRA's records, and not the user's home folder.

use std::{
    env,
    path::{Path, PathBuf},
};

use melra_core::policy::{Mode, Policy};

use super::{existing_entry::ExistingEntry, hooks::command::HookSettings, search_path};
use crate::{environment::variable, failure::Failure, settings::Settings, setup_error::SetupError};

/// The name of the policy file in a home.
pub(crate) const POLICY_FILE: &str = "policy.json";

/// The program and the settings that an entry starts MELRA with. Every path is absolute, unless it was kept from an
/// existing entry.
#[derive(Default)]
pub(crate) struct LaunchSettings {
    pub command: String,
    pub workspace: String,
    pub home: String,
    /// The policy file. With `None`, the server looks for one in its home.
    pub policy: Option<String>,
    pub is_enforced: bool,
    /// The value of `PATH`.
    pub search_path: Option<String>,
    /// Whether `search_path` is one that a person wrote in the existing entry.
    pub has_custom_search_path: bool,
}

impl LaunchSettings {
    /// Returns the settings that would start this same program as it runs in this shell.
    pub(crate) fn from_shell(settings: &Settings, policy: &Policy) -> Result<Self, Failure> {
        let program = env::current_exe().map_err(|error| Failure::io("finding the melra program", error))?;
        let policy_file = settings.policy_file.clone().unwrap_or_else(|| settings.home.join(POLICY_FILE));
        Ok(Self {
            command: path_to_text(program)?,
            workspace: path_to_text(policy.workspace.clone())?,
            home: path_to_text(settings.home.clone())?,
            policy: Some(path_to_text(policy_file)?),
            is_enforced: policy.rules.mode == Mode::Enforced,
            search_path: search_path::from_shell(),
            has_custom_search_path: false,
        })
    }

    /// Returns whether the home or the policy is given by a placeholder that only the app can fill in.
    pub(crate) fn has_placeholder(&self) -> bool {
        self.policy.iter().chain([&self.home]).any(|path| resolve_entry_path(path).is_none())
    }

    /// Keeps from the `old` entry what this shell does not set, so that running setup again neither loosens the policy
    /// nor leaves the history behind. Returns a note for the person on each setting that differed.
    pub(crate) fn inherit_from(&mut self, old: &ExistingEntry) -> Vec<String> {
        let mut notes = Vec::new();
        if let Some(old_workspace) = &old.workspace
            && *old_workspace != self.workspace
        {
            notes.push(replacement_note("workspace", old_workspace, &self.workspace));
        }
        notes.extend(self.inherit_home(old));
        notes.extend(self.inherit_policy(old));
        notes.extend(self.inherit_search_path(old));
        notes.extend(self.inherit_mode(old));
        notes
    }

    /// Keeps from the `old` hooks what neither this shell nor an existing `entry` sets. Hooks serve every project, so
    /// setting up one more must not loosen the others. Returns a note on each setting that was kept.
    pub(crate) fn inherit_from_hooks(&mut self, old: &HookSettings, entry: &ExistingEntry) -> Vec<String> {
        let mut notes = Vec::new();
        if entry.home.is_none()
            && let Some(old_home) = &old.home
        {
            let own_policy = Path::new(old_home).join(POLICY_FILE).display().to_string();
            let policy = old.policy.clone().unwrap_or(own_policy);
            let as_entry = ExistingEntry { home: old.home.clone(), policy: Some(policy), ..ExistingEntry::default() };
            let shell_choice = (self.home.clone(), self.policy.clone());
            self.inherit_home(&as_entry);
            self.inherit_policy(&as_entry);
            if shell_choice != (self.home.clone(), self.policy.clone()) {
                notes.push(format!("The entry and the hooks keep the earlier hooks' {}.", old.describe_home()));
            }
        }
        if old.is_enforced && !self.is_enforced {
            self.is_enforced = true;
            notes.push(
                "The hooks stay enforced, and so is the entry; to end that, run setup with --remove first.".into(),
            );
        }
        notes
    }

    /// Keeps the old home, unless this shell names another or the old one is gone.
    fn inherit_home(&mut self, old: &ExistingEntry) -> Option<String> {
        let old_home = old.home.as_ref().filter(|old_home| **old_home != self.home)?;
        if variable("MELRA_HOME").is_some() || is_missing_path(old_home) {
            return Some(replacement_note("home", old_home, &self.home));
        }

        self.home = old_home.clone();
        if variable("MELRA_POLICY").is_none() {
            // The policy of this shell's home must not come to govern another home.
            self.policy = resolve_entry_path(old_home).map(|home| home.join(POLICY_FILE).display().to_string());
        }
        Some(format!("The entry keeps its home, {old_home}."))
    }

    /// Keeps the old policy, unless this shell chooses another or the old one is gone.
    fn inherit_policy(&mut self, old: &ExistingEntry) -> Option<String> {
        let old_policy = old.policy.as_ref().filter(|old_policy| Some(*old_policy) != self.policy.as_ref())?;
        let belongs_to_old_home =
            old.home.as_ref().is_some_and(|home| Path::new(home).join(POLICY_FILE) == Path::new(old_policy));
        let is_chosen_by_shell =
            variable("MELRA_POLICY").is_some() || (variable("MELRA_HOME").is_some() && belongs_to_old_home);
        if let Some(policy) = &self.policy
            && (is_chosen_by_shell || is_missing_path(old_policy))
        {
            return Some(replacement_note("policy", old_policy, policy));
        }

        self.policy = Some(old_policy.clone());
        Some(format!("The entry keeps its policy, {old_policy}."))
    }

    /// Keeps the old `PATH` if a person wrote it, and replaces one that setup wrote.
    fn inherit_search_path(&mut self, old: &ExistingEntry) -> Option<String> {
        let old_path = old.search_path.as_ref().filter(|old_path| Some(*old_path) != self.search_path.as_ref())?;
        let old_home = old.home.as_deref().and_then(resolve_entry_path);
        let was_written_by_setup = old_home.is_some_and(|home| search_path::is_recorded(&home, old_path));
        // An entry whose home does not exist usually came with the project, from another machine.
        let is_for_missing_home = old.home.as_ref().is_some_and(|home| *home != self.home && is_missing_path(home));
        if (was_written_by_setup || is_for_missing_home) && self.search_path.is_some() {
            return Some("The entry's PATH is now this shell's.".into());
        }

        self.search_path = Some(old_path.clone());
        self.has_custom_search_path = true;
        Some("The entry keeps its PATH; to save this shell's, remove PATH from it and run this again.".into())
    }

    /// Keeps enforced mode if the old entry has it.
    fn inherit_mode(&mut self, old: &ExistingEntry) -> Option<String> {
        if self.is_enforced || !old.is_enforced {
            return None;
        }
        self.is_enforced = true;
        Some("The entry stays enforced; to end that, remove MELRA_MODE from it.".into())
    }
}

pub(super) fn path_to_text(path: PathBuf) -> Result<String, SetupError> {
    path.into_os_string().into_string().map_err(|path| SetupError::NotUnicode(path.into()))
}

fn replacement_note(setting: &str, old: &str, new: &str) -> String {
    format!("The entry was for the {setting} {old}, and is now for {new}.")
}

/// Returns where a path in an entry leads, with a leading `~` expanded. Returns `None` for a relative path, which may
/// be a placeholder that the app fills in.
pub(crate) fn resolve_entry_path(path: &str) -> Option<PathBuf> {
    let path = Path::new(path);
    if let Ok(rest) = path.strip_prefix("~") {
        return Some(env::home_dir()?.join(rest));
    }
    if path.is_absolute() { Some(path.into()) } else { None }
}

/// Returns whether a path in an entry is known to lead nowhere.
pub(crate) fn is_missing_path(path: &str) -> bool {
    resolve_entry_path(path).is_some_and(|path| !path.exists())
}
