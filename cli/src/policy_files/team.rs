//! The team's rules file, `.melra/rules.json` in the workspace. Only its `ask` and `deny` rules count.

use std::{
    mem,
    path::{Path, PathBuf},
};

use melra_core::{
    input::{Problem, Problems},
    policy::{Policy, Rules},
};

use super::read::{FileLimits, ReadError, invalid, read_file};
use crate::failure::Failure;

/// The file comes with a repository that is not trusted, so it must not be a link to some other file of the person's.
pub(super) const TEAM_FILE_LIMITS: FileLimits = FileLimits { max_mib: 1, may_be_link: false };
const MAX_EARLIER_VERSIONS: usize = 32;

pub(crate) fn team_file_in(workspace: &Path) -> PathBuf {
    workspace.join(".melra/rules.json")
}

/// The versions of the team's file whose rules are in force. Each is valid.
///
/// An agent works in the workspace, so a rule that a process has once seen stays in force until that process ends.
#[derive(Clone, Default)]
pub(crate) struct TeamRules {
    /// The file's last good content, or `None` if there is no file.
    latest: Option<Vec<u8>>,
    /// The earlier versions that have a rule which no later one has.
    earlier: Vec<Vec<u8>>,
}

impl TeamRules {
    pub(crate) fn load(workspace: &Path) -> Result<Self, Failure> {
        let file = team_file_in(workspace);
        let mut team = Self::default();
        team.update(read_file(&file, TEAM_FILE_LIMITS)).map_err(|problems| invalid(&file, problems))?;
        Ok(team)
    }

    /// Takes in what reading the file gave. After an error nothing has changed.
    pub(super) fn update(&mut self, content: Result<Vec<u8>, ReadError>) -> Result<(), Problems> {
        let latest = match content {
            Ok(bytes) => Some(bytes),
            Err(ReadError::Absent(_)) => None,
            Err(error) => return Err(error.into()),
        };
        if latest == self.latest {
            return Ok(());
        }

        let mut rules = Rules::default();
        if let Some(bytes) = &latest {
            rules.add_team_rules(bytes)?;
        }
        let mut earlier = Vec::new();
        for version in self.versions() {
            let mut with_version = rules.clone();
            with_version.add_team_rules(version)?;
            if mem::replace(&mut rules, with_version) != rules {
                earlier.push(version.clone());
            }
        }
        if earlier.len() > MAX_EARLIER_VERSIONS {
            return Err(Problem::new("", "its rules have been replaced too often; restart MELRA").into());
        }
        *self = Self { latest, earlier };
        Ok(())
    }

    /// The versions, newest first.
    fn versions(&self) -> impl Iterator<Item = &Vec<u8>> {
        self.latest.iter().chain(&self.earlier)
    }

    /// Whether a rule is in force that the file no longer has.
    pub(super) fn keeps_removed_rules(&self) -> bool {
        !self.earlier.is_empty()
    }

    /// Adds the team's rules to `policy`, and makes its digest cover them.
    pub(crate) fn add_to(&self, mut policy: Policy) -> Result<Policy, Failure> {
        for version in self.versions() {
            let added = policy.rules.add_team_rules(version);
            added.map_err(|problems| invalid(&team_file_in(&policy.workspace), problems))?;
            policy.digest = Policy::digest_of(Some(&[policy.digest.as_bytes(), b"\n", version].concat()));
        }
        Ok(policy)
    }
}
