//! Works out the home, the mode, the policy and the workspace from the flags, the environment and the policy file.

use std::{
    env,
    ffi::OsString,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use melra_core::{
    enforced_mode::{self, EnforcedModeError},
    policy::{Mode, Policy, Rules, UNSAFE_LOCAL_WARNING},
};

use crate::{
    agent_apps::launch::POLICY_FILE,
    args::Global,
    environment::{is_on, path_variable, variable},
    failure::Failure,
    fleet_settings,
    policy_files::{read::load_policy, team::TeamRules},
    terminal::notice,
};

/// Where the home and the policy file are, and which mode was asked for.
///
/// These can be read without a valid policy, so that commands which change nothing can report a broken one.
#[derive(Clone)]
pub(crate) struct Settings {
    /// MELRA's home folder, as an absolute path with links resolved as far as it exists.
    pub home: PathBuf,
    pub policy_file: Option<PathBuf>,
    pub requested: RequestedMode,
    /// The workspace, if it is not the one that the environment and the policy give.
    pub chosen_workspace: Option<PathBuf>,
    /// The workspace where neither the environment nor the policy names one. It is the current folder, except in a hook.
    pub start_folder: PathBuf,
}

/// The mode that the flags and the environment ask for. The policy file may make it stricter.
#[derive(Clone, Copy)]
pub(crate) struct RequestedMode {
    pub mode: Mode,
    pub unsafe_local: bool,
}

impl Settings {
    pub(crate) fn read(global: &Global) -> Result<Self, Failure> {
        match Self::read_despite_mode_error(global)? {
            (settings, None) => Ok(settings),
            (_, Some(mode_error)) => Err(mode_error),
        }
    }

    /// Reads the settings, and returns what is wrong with the requested mode beside them, for `doctor` to report.
    ///
    /// It also prints a warning if the guardrails are turned off.
    pub(crate) fn read_despite_mode_error(global: &Global) -> Result<(Self, Option<Failure>), Failure> {
        let (settings, mode_error) = Self::locate(global, None, None)?;
        if mode_error.is_none() && (settings.requested.unsafe_local || settings.policy_file_asks_for_unsafe_local()) {
            notice(&format!("melra: WARNING: {UNSAFE_LOCAL_WARNING}"));
        }
        Ok((settings, mode_error))
    }

    /// Reads the settings of a hook, whose `home` and `policy_file` outrank the environment's. It prints no warning,
    /// because an app may show what a hook prints after every call.
    pub(crate) fn read_for_hook(
        global: &Global,
        home: Option<PathBuf>,
        policy_file: Option<PathBuf>,
    ) -> Result<Self, Failure> {
        let (settings, mode_error) = Self::locate(global, home, policy_file)?;
        mode_error.map_or(Ok(settings), Err)
    }

    fn locate(
        global: &Global,
        home: Option<PathBuf>,
        policy_file: Option<PathBuf>,
    ) -> Result<(Self, Option<Failure>), Failure> {
        let (requested, mode_error) = requested_mode(global)?;
        let home = match home.or_else(|| path_variable("MELRA_HOME")) {
            Some(home) => home,
            None => env::home_dir().ok_or(Failure::HomeUnknown)?.join(".melra"),
        };
        let home = melra_adapters::resolve_links(&absolute(&home)?);
        let policy_file = match policy_file.or_else(|| path_variable("MELRA_POLICY")) {
            Some(file) => Some(absolute(&file)?),
            None => policy_file_in(&home),
        };

        Ok((Self { home, policy_file, requested, chosen_workspace: None, start_folder: ".".into() }, mode_error))
    }

    fn policy_file_asks_for_unsafe_local(&self) -> bool {
        let Some(file) = &self.policy_file else { return false };
        load_policy(file).is_ok_and(|(rules, _)| rules.unhinged)
    }

    /// Like [`Self::policy`], but returns an invalid policy's error as text, for commands that report it and go on.
    pub(crate) fn policy_or_error(&self) -> Result<Result<Arc<Policy>, String>, Failure> {
        match self.policy() {
            Err(invalid @ Failure::PolicyInvalid { .. }) => Ok(Err(invalid.to_string())),
            other => other.map(Ok),
        }
    }

    /// Loads the policy with the team's rules, finds the workspace, and checks that MELRA can work with the two.
    pub(crate) fn policy(&self) -> Result<Arc<Policy>, Failure> {
        let policy = self.operator_policy()?;
        Ok(Arc::new(TeamRules::load(&policy.workspace)?.add_to(policy)?))
    }

    /// Like [`Self::policy`], but without the team's rules.
    pub(crate) fn operator_policy(&self) -> Result<Policy, Failure> {
        let (rules, digest) = self.rules()?;
        self.operator_policy_of(rules, digest)
    }

    /// Like [`Self::operator_policy`], for rules that are loaded already.
    pub(crate) fn operator_policy_of(&self, rules: Rules, digest: String) -> Result<Policy, Failure> {
        let workspace = self.workspace(&rules)?;
        if workspace.starts_with(&self.home) {
            return Err(Failure::WorkspaceInsideHome(self.home.clone()));
        }
        let mut policy = Policy { rules, digest, workspace, host: None };
        // The kernel checks this too. Checking here refuses before a home is created in the workspace.
        enforced_mode::check_startup(&policy, Some(&self.home), Path::canonicalize)?;
        policy.host = fleet_settings::host()?;
        Ok(policy)
    }

    /// Returns the rules in the mode that applies, and their digest. Nothing is yet checked against the workspace.
    pub(crate) fn rules(&self) -> Result<(Rules, String), Failure> {
        let (mut rules, digest) = match &self.policy_file {
            Some(file) => load_policy(file)?,
            None => (Rules::default(), Policy::digest_of(None)),
        };
        self.apply_to(&mut rules);
        rules.mode = rules.mode.max(self.home_policy_mode()?);
        Ok((rules, digest))
    }

    /// Adds to the rules of a file what the flags and the environment say.
    pub(crate) fn apply_to(&self, rules: &mut Rules) {
        rules.mode = rules.mode.max(self.requested.mode);
        rules.unhinged |= self.requested.unsafe_local;
        rules.user_home = env::home_dir().map(|folder| melra_adapters::resolve_links(&folder));
    }

    /// The mode of the home's own policy file, if another is in use. Naming another file must not weaken that mode.
    pub(crate) fn home_policy_mode(&self) -> Result<Mode, Failure> {
        match policy_file_in(&self.home) {
            Some(file) if !self.uses_home_policy_file() => Ok(load_policy(&file)?.0.mode),
            _ => Ok(Mode::Developer),
        }
    }

    /// Where the home's own policy file is, or would be.
    pub(crate) fn home_policy_path(&self) -> PathBuf {
        self.home.join(POLICY_FILE)
    }

    /// The policy file in use, or else the one that would be used if it were created.
    pub(crate) fn policy_file_or_default(&self) -> PathBuf {
        self.policy_file.clone().unwrap_or_else(|| self.home_policy_path())
    }

    pub(crate) fn workspace(&self, rules: &Rules) -> Result<PathBuf, Failure> {
        if let Some(workspace) = &self.chosen_workspace {
            return Ok(workspace.clone());
        }
        // The home's own policy serves every project, so only a policy file that was named may choose the workspace.
        find_workspace(&self.start_folder, rules.workspace_root.as_deref(), !self.uses_home_policy_file())
    }

    /// Whether the policy file in use is the one in the home. This is also true if there is neither.
    pub(crate) fn uses_home_policy_file(&self) -> bool {
        let in_home = policy_file_in(&self.home).as_deref().map(melra_adapters::resolve_links);
        let in_use = self.policy_file.as_deref().map(melra_adapters::resolve_links);
        in_home == in_use
    }
}

/// Returns the home's own policy file, if it has one.
///
/// A link that leads nowhere counts, so that it fails to load instead of being ignored.
fn policy_file_in(home: &Path) -> Option<PathBuf> {
    let file = home.join(POLICY_FILE);
    if file.symlink_metadata().is_ok() { Some(file) } else { None }
}

/// Finds the workspace: `MELRA_WORKSPACE` or else `start_folder`. If the policy's `workspaceRoot` lies inside that
/// folder, it is the workspace instead.
///
/// If `root_overrides_current_folder` is true and the variable is unset, `policy_root` is the workspace wherever it
/// lies.
pub(crate) fn find_workspace(
    start_folder: &Path,
    policy_root: Option<&Path>,
    root_overrides_current_folder: bool,
) -> Result<PathBuf, Failure> {
    let base = match (path_variable("MELRA_WORKSPACE"), policy_root) {
        (Some(named), _) => existing_folder(&named)?,
        (None, Some(root)) if root_overrides_current_folder => return existing_folder(root),
        (None, _) => existing_folder(start_folder)?,
    };
    let Some(root) = policy_root else { return Ok(base) };
    let real_root = melra_adapters::resolve_links(root);
    if real_root.starts_with(&base) {
        return existing_folder(root);
    }
    if !base.starts_with(real_root) {
        notice(&format!(
            "melra: the policy's workspaceRoot can only narrow the workspace, which stays {}",
            base.display()
        ));
    }
    Ok(base)
}

/// Returns `path` with links resolved, or an error if it is not a folder that can be the workspace.
fn existing_folder(path: &Path) -> Result<PathBuf, Failure> {
    let invalid = |error| Failure::WorkspaceInvalid { path: path.into(), error };
    let real_path = path.canonicalize().map_err(invalid)?;
    if !real_path.is_dir() {
        return Err(invalid(io::ErrorKind::NotADirectory.into()));
    }
    Ok(real_path)
}

fn absolute(path: &Path) -> Result<PathBuf, Failure> {
    std::path::absolute(path).map_err(|error| Failure::io(path.display(), error))
}

/// Reads all of `input`, and refuses one that is larger than a request may be. Errors call the input `name`.
pub(crate) fn read_bounded(name: &str, input: io::Result<impl Read>) -> Result<Vec<u8>, Failure> {
    let limit = melra_server::MAX_MESSAGE_BYTES;
    let input = input.map_err(|error| Failure::io(name, error))?;
    let mut bytes = Vec::new();
    input.take(limit as u64 + 1).read_to_end(&mut bytes).map_err(|error| Failure::io(name, error))?;
    if bytes.len() > limit { Err(Failure::TooLarge(name.into())) } else { Ok(bytes) }
}

/// Returns the flag that a command which MELRA suggests needs in order to run in `mode`, with a space before it.
pub(crate) fn mode_flag(mode: Mode) -> &'static str {
    if mode == Mode::Enforced { " --mode enforced" } else { "" }
}

/// Reads the mode from the flags and the environment, and takes the stricter of the two.
///
/// A wrong flag is an error at once. A wrong variable or a contradiction is returned beside the mode.
fn requested_mode(global: &Global) -> Result<(RequestedMode, Option<Failure>), Failure> {
    // The raw arguments are counted, because clap keeps only the later use of a flag that is on both sides of the
    // command.
    let is_mode_flag = |word: &OsString| word == "--mode" || word.as_encoded_bytes().starts_with(b"--mode=");
    if env::args_os().take_while(|word| word != "--").filter(is_mode_flag).count() > 1 {
        return Err(Failure::Usage("--mode can be given only once".into()));
    }

    let mut mode = parse_mode("--mode", global.mode.first().cloned())?;
    let mut mode_error = None;
    match parse_mode("MELRA_MODE", variable("MELRA_MODE")) {
        Ok(from_variable) => mode = mode.max(from_variable),
        Err(error) => mode_error = Some(error),
    }

    if global.unhinged {
        notice("melra: --unhinged is deprecated; use --unsafe-local");
    }
    let unsafe_local = global.unsafe_local || global.unhinged || is_on("MELRA_UNHINGED");
    if mode_error.is_none() && unsafe_local && mode == Mode::Enforced {
        mode_error = Some(EnforcedModeError::UnsafeLocal.into());
    }
    Ok((RequestedMode { mode, unsafe_local }, mode_error))
}

/// Parses the name of a mode, which came from the flag or variable `source`. No name means developer mode.
fn parse_mode(source: &'static str, name: Option<String>) -> Result<Mode, Failure> {
    let Some(name) = name else { return Ok(Mode::Developer) };
    name.to_lowercase().parse().map_err(|_| Failure::ModeUnknown(source))
}
