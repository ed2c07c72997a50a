//! How an app is to start MELRA, and what of that an older entry decides.

use std::{
    env,
    path::{Path, PathBuf},
};

use melra_core::policy::{Mode, Policy};

use super::{entry::Existing, error::SetupError, home::POLICY_FILE, search_path};
use crate::{
    failure::Failure,
    settings::{Settings, variable},
};

/// Every path is absolute, unless an older entry wrote it otherwise.
pub(super) struct Launch {
    pub command: String,
    pub workspace: String,
    pub home: String,
    /// `None` leaves the server to look in its home.
    pub policy: Option<String>,
    pub enforced: bool,
    pub search_path: Option<String>,
    /// Whether `search_path` is one that a person wrote in the older entry.
    pub has_custom_search_path: bool,
}

impl Launch {
    pub(super) fn of_shell(settings: &Settings, policy: &Policy) -> Result<Self, Failure> {
        let text = |path: PathBuf| path.into_os_string().into_string().map_err(|it| SetupError::NotUnicode(it.into()));
        Ok(Self {
            command: text(env::current_exe().map_err(|error| Failure::io("finding the melra program", error))?)?,
            workspace: text(policy.workspace.clone())?,
            home: text(settings.home.clone())?,
            policy: Some(text(settings.policy_file.clone().unwrap_or_else(|| settings.home.join(POLICY_FILE)))?),
            enforced: policy.rules.mode == Mode::Enforced,
            search_path: search_path::of_shell(),
            has_custom_search_path: false,
        })
    }

    /// Keeps from an older entry what this shell does not set, so that a rerun neither loosens the policy nor leaves
    /// the history behind. Returns what the person should know.
    pub(super) fn inherit(&mut self, old: &Existing) -> Vec<String> {
        let workspace = old.workspace.as_ref().filter(|old| **old != self.workspace);
        let workspace = workspace.map(|old| replaced("workspace", old, &self.workspace));
        let home = self.inherit_home(old);
        let policy = self.inherit_policy(old);
        let search_path = self.inherit_search_path(old);
        let mode = self.inherit_mode(old);
        [workspace, home, policy, search_path, mode].into_iter().flatten().collect()
    }

    fn inherit_home(&mut self, old: &Existing) -> Option<String> {
        let old_home = old.home.as_ref().filter(|old| **old != self.home)?;
        if variable("MELRA_HOME").is_some() || is_gone(old_home) {
            return Some(replaced("home", old_home, &self.home));
        }
        self.home = old_home.clone();
        if variable("MELRA_POLICY").is_none() {
            // The shell's home's policy must not come to govern another home.
            self.policy = local_path(old_home).map(|home| home.join(POLICY_FILE).display().to_string());
        }
        Some(format!("The entry keeps its home, {old_home}."))
    }

    fn inherit_policy(&mut self, old: &Existing) -> Option<String> {
        let old_policy = old.policy.as_ref().filter(|old| Some(*old) != self.policy.as_ref())?;
        let was_in_old_home =
            old.home.as_ref().is_some_and(|it| Path::new(it).join(POLICY_FILE) == Path::new(old_policy));
        let is_named = variable("MELRA_POLICY").is_some() || (variable("MELRA_HOME").is_some() && was_in_old_home);
        if let Some(policy) = &self.policy
            && (is_named || is_gone(old_policy))
        {
            return Some(replaced("policy", old_policy, policy));
        }
        self.policy = Some(old_policy.clone());
        Some(format!("The entry keeps its policy, {old_policy}."))
    }

    fn inherit_search_path(&mut self, old: &Existing) -> Option<String> {
        let old_path = old.search_path.as_ref().filter(|old| Some(*old) != self.search_path.as_ref())?;
        let old_home = old.home.as_deref().and_then(local_path);
        let is_recorded = old_home.is_some_and(|home| search_path::is_recorded(&home, old_path));
        // Such an entry usually came with the project, from another machine.
        let is_for_missing_home = old.home.as_ref().is_some_and(|home| *home != self.home && is_gone(home));
        if (is_recorded || is_for_missing_home) && self.search_path.is_some() {
            return Some("The entry's PATH is now this shell's.".into());
        }
        self.search_path = Some(old_path.clone());
        self.has_custom_search_path = true;
        Some("The entry keeps its PATH; to save this shell's, remove PATH from it and run this again.".into())
    }

    fn inherit_mode(&mut self, old: &Existing) -> Option<String> {
        if self.enforced || !old.enforced {
            return None;
        }
        self.enforced = true;
        Some("The entry stays enforced; to end that, remove MELRA_MODE from it.".into())
    }
}

fn replaced(what: &str, old: &str, new: &str) -> String {
    format!("The entry was for the {what} {old}, and is now for {new}.")
}

/// Where a path in an entry leads. `None` for what may be a placeholder that the app fills in.
pub(super) fn local_path(path: &str) -> Option<PathBuf> {
    match Path::new(path).strip_prefix("~") {
        Ok(rest) => Some(env::home_dir()?.join(rest)),
        Err(_) => Some(PathBuf::from(path)).filter(|path| path.is_absolute()),
    }
}

pub(crate) fn is_gone(path: &str) -> bool {
    local_path(path).is_some_and(|path| !path.exists())
}
