//! Follows the edits of the policy's files, for a running kernel.
//!
//! Each file has its own last good content, so a mistake in one does not hold up an edit of another.

use std::{
    path::Path,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use melra_actors::{LoadedPolicy, PolicyNotices, PolicySource};
use melra_core::{
    display::shorten,
    enforced_mode,
    input::Problem,
    policy::{Mode, Policy},
};

use super::{
    live_edit::{self, LiveEdit},
    read::{POLICY_FILE_LIMITS, ReadError, invalid, parse_policy},
    server_notices::NoticeFile,
    team::{TEAM_FILE_LIMITS, TeamRules, team_file_in},
    watched_file::WatchedFile,
};
use crate::{failure::Failure, settings::Settings, terminal::notice};

/// The most characters of a file's problems that a notice repeats, since every reply carries it.
const MAX_PROBLEM_CHARS: usize = 400;

/// The [`PolicySource`] of the `melra` program.
pub(crate) struct PolicyFollower(Mutex<State>);

struct State {
    settings: Settings,
    policy_file: WatchedFile,
    /// The home's own policy file, if another is in use. Only its mode counts.
    home_file: Option<WatchedFile>,
    team_file: WatchedFile,
    /// Whether the policy file was in the workspace at the start.
    started_in_workspace: bool,
    /// The last good policy, without the team's rules.
    operator_policy: Policy,
    /// The strictest mode that the home's own policy file has had, if another is in use.
    home_mode: Mode,
    team: TeamRules,
    problems: FileProblems,
    /// The edit of the policy file that waits for a restart, as a sentence.
    held_back: Option<String>,
    loaded: Arc<LoadedPolicy>,
    notice_file: NoticeFile,
}

/// What is wrong with each file now.
#[derive(Default)]
struct FileProblems {
    policy: Option<Failure>,
    home: Option<Failure>,
    team: Option<Failure>,
}

impl PolicyFollower {
    /// Loads the policy as [`Settings::policy`] does, and fails as that does.
    pub(crate) fn start(settings: &Settings) -> Result<Arc<Self>, Failure> {
        let operator_policy = settings.operator_policy()?;
        let workspace = &operator_policy.workspace;
        let team = TeamRules::load(workspace)?;
        let policy = Arc::new(team.add_to(operator_policy.clone())?);

        let path = settings.policy_file_or_default();
        let home_path = settings.home_policy_path();
        Ok(Arc::new(Self(Mutex::new(State {
            settings: settings.clone(),
            started_in_workspace: melra_adapters::passes_through(&path, workspace),
            home_file: (!settings.uses_home_policy_file()).then(|| WatchedFile::new(home_path, POLICY_FILE_LIMITS)),
            policy_file: WatchedFile::new(path, POLICY_FILE_LIMITS),
            team_file: WatchedFile::new(team_file_in(workspace), TEAM_FILE_LIMITS),
            home_mode: settings.home_policy_mode()?,
            operator_policy,
            team,
            problems: FileProblems::default(),
            held_back: None,
            loaded: Arc::new(LoadedPolicy { policy, notices: PolicyNotices::default() }),
            notice_file: NoticeFile::default(),
        }))))
    }

    /// The policy as it was last loaded.
    pub(crate) fn policy(&self) -> Arc<Policy> {
        self.state().loaded.policy.clone()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl PolicySource for PolicyFollower {
    fn load(&self) -> Arc<LoadedPolicy> {
        let mut state = self.state();
        state.follow_edits();
        state.loaded.clone()
    }

    fn is_surely_unchanged(&self) -> bool {
        let Ok(state) = self.0.try_lock() else { return false };
        let mut files = [&state.policy_file, &state.team_file].into_iter().chain(&state.home_file);
        files.all(WatchedFile::is_surely_unchanged)
    }
}

impl State {
    fn follow_edits(&mut self) {
        let mut has_changed = false;
        if let Some(content) = self.home_file.as_mut().and_then(WatchedFile::read_if_changed) {
            self.problems.home = self.take_home_file(content).err();
            has_changed = true;
        }
        if let Some(content) = self.policy_file.read_if_changed() {
            self.problems.policy = self.take_policy_file(content).err();
            has_changed = true;
        }
        if let Some(content) = self.team_file.read_if_changed() {
            let updated = self.team.update(content);
            self.problems.team = updated.err().map(|problems| invalid(self.team_file.path(), problems));
            has_changed = true;
        }
        if has_changed {
            self.publish();
        }
    }

    fn take_home_file(&mut self, content: Result<Vec<u8>, ReadError>) -> Result<(), Failure> {
        let path = self.settings.home_policy_path();
        let mode = match content {
            Ok(bytes) => parse_policy(&path, &bytes)?.mode,
            Err(ReadError::Absent(_)) => Mode::Developer,
            Err(error) => return Err(invalid(&path, error)),
        };
        if mode > self.operator_policy.rules.mode {
            let mut stricter = self.operator_policy.clone();
            stricter.rules.mode = mode;
            self.adopt(stricter, &path)?;
        }
        self.home_mode = self.home_mode.max(mode);
        Ok(())
    }

    fn take_policy_file(&mut self, content: Result<Vec<u8>, ReadError>) -> Result<(), Failure> {
        let path = self.policy_file.path().to_owned();
        let has_had_no_file = self.operator_policy.digest == Policy::digest_of(None);
        let bytes = match content {
            Ok(bytes) => bytes,
            Err(ReadError::Absent(_)) if has_had_no_file => {
                self.held_back = None;
                return Ok(());
            }
            Err(error) => return Err(invalid(&path, error)),
        };
        let mut rules = parse_policy(&path, &bytes)?;
        let digest = Policy::digest_of(Some(&bytes));

        if self.is_within_reach_of_agent(&path) {
            let is_edited = digest != self.operator_policy.digest;
            self.held_back = is_edited.then(|| {
                format!("{} is read only at the start, because an agent could have changed it", path.display())
            });
            return Ok(());
        }

        self.settings.apply_to(&mut rules);
        rules.mode = rules.mode.max(self.home_mode);
        let LiveEdit { policy, held_back } = live_edit::apply(&self.operator_policy, rules, digest);
        self.adopt(policy, &path)?;
        self.held_back = (!held_back.is_empty())
            .then(|| format!("{}: the change to {} applies after a restart", path.display(), held_back.join(", ")));
        Ok(())
    }

    fn is_within_reach_of_agent(&self, path: &Path) -> bool {
        // Operations are kept from the whole home, but from a link's target only if the link was there at the start.
        let is_new_link = self.settings.policy_file.is_none() && path.is_symlink();
        self.started_in_workspace
            || is_new_link
            || melra_adapters::passes_through(path, &self.operator_policy.workspace)
    }

    /// Makes `policy`, which came from `file`, the last good one, unless MELRA would refuse to start with it.
    fn adopt(&mut self, policy: Policy, file: &Path) -> Result<(), Failure> {
        let refused = |reason: String| invalid(file, Problem::new("", reason));
        enforced_mode::check_startup(&policy, Some(&self.settings.home), Path::canonicalize)
            .map_err(|error| refused(error.to_string()))?;
        #[cfg(feature = "browser")]
        melra_adapters::browser::BrowserSettings::from_environment(&policy)
            .map_err(|error| refused(error.to_string()))?;
        self.operator_policy = policy;
        Ok(())
    }

    fn publish(&mut self) {
        let policy = match self.team.add_to(self.operator_policy.clone()) {
            Ok(policy) => Arc::new(policy),
            Err(failure) => {
                self.problems.team = Some(failure);
                self.loaded.policy.clone()
            }
        };
        let notices = self.notices();
        if notices != self.loaded.notices {
            for text in notices.policy_error.iter().chain(&notices.policy_needs_restart) {
                notice(&format!("melra: {text}"));
            }
            self.notice_file.write(&self.settings.home, &policy.workspace, &notices);
        }
        self.loaded = Arc::new(LoadedPolicy { policy, notices });
    }

    fn notices(&self) -> PolicyNotices {
        let FileProblems { policy, home, team } = &self.problems;
        let mut errors = Vec::new();
        for failure in [policy, home, team].into_iter().flatten() {
            errors.push(shorten(&failure.to_string(), MAX_PROBLEM_CHARS));
        }

        let mut waiting: Vec<_> = self.held_back.iter().cloned().collect();
        if self.team.keeps_removed_rules() {
            waiting.push(format!("{}: rules that were removed apply until a restart", self.team_file.path().display()));
        }
        PolicyNotices {
            policy_error: (!errors.is_empty())
                .then(|| format!("{}. The last good policy stays in force.", errors.join("; "))),
            policy_needs_restart: (!waiting.is_empty()).then(|| waiting.join("; ")),
        }
    }
}
