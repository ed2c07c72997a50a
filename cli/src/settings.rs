//! What the flags, the environment and the policy file say.

use std::{
    env,
    ffi::OsString,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use melra_actors::Kernel;
use melra_core::{
    input::Problem,
    policy::{Mode, Policy, Rules, Source, UNSAFE_LOCAL_WARNING},
};
use melra_server::{Handler, ReplyLimit};

use crate::{args::Global, failure::Failure, terminal::notice};

pub(crate) const REPLY_LIMIT_VARIABLE: &str = "MELRA_MAX_REPLY_CHARS";

/// Where things are. It needs no valid policy, so that commands which only look can report a broken one.
pub(crate) struct Settings {
    /// Absolute, with links resolved as far as it exists.
    pub home: PathBuf,
    pub policy_file: Option<PathBuf>,
    asked: Asked,
}

/// The mode that the flags and the environment ask for.
#[derive(Clone, Copy)]
struct Asked {
    mode: Mode,
    unsafe_local: bool,
}

/// A variable that is set and not blank.
pub(crate) fn variable(name: &str) -> Option<String> {
    raw_variable(name).map(|value| value.to_string_lossy().trim().to_owned())
}

pub(crate) fn is_on(name: &str) -> bool {
    variable(name).is_some_and(|value| ["1", "true", "yes", "on"].contains(&value.to_lowercase().as_str()))
}

/// The MCP tools, as the environment asks for them.
pub(crate) fn tool_handler(kernel: &Kernel) -> Result<Handler, Failure> {
    let limit = reply_limit(&variable(REPLY_LIMIT_VARIABLE).unwrap_or_default())?;
    Ok(Handler::new(kernel.clone(), is_on("MELRA_HARNESS_TOOLS")).with_reply_limit(limit))
}

/// Reads a value of [`REPLY_LIMIT_VARIABLE`]. Blank and 0 mean no limit.
pub(crate) fn reply_limit(text: &str) -> Result<Option<ReplyLimit>, Failure> {
    let invalid = || Failure::VariableInvalid {
        name: REPLY_LIMIT_VARIABLE,
        expected: "a number from 1000 up, or 0 for no limit",
    };
    match text.trim().parse() {
        Ok(0) => Ok(None),
        Ok(characters) => ReplyLimit::new(characters).map(Some).ok_or_else(invalid),
        Err(_) if text.trim().is_empty() => Ok(None),
        Err(_) => Err(invalid()),
    }
}

fn raw_variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.as_encoded_bytes().trim_ascii().is_empty())
}

/// An agent app's settings pass through no shell, so a leading `~` arrives as it was typed.
pub(crate) fn path_variable(name: &str) -> Option<PathBuf> {
    let path = PathBuf::from(raw_variable(name)?);
    let expanded = path.strip_prefix("~").ok().and_then(|rest| Some(env::home_dir()?.join(rest)));
    Some(expanded.unwrap_or(path))
}

/// The name under which this person's decisions are recorded.
pub(crate) fn operator() -> Result<String, Failure> {
    Ok(format!("cli:{}", approver()?))
}

pub(crate) fn approver() -> Result<String, Failure> {
    let name = variable("MELRA_APPROVER").unwrap_or_else(|| "operator".into());
    if name.chars().count() > 64 || !name.chars().all(|letter| letter.is_alphanumeric() || "._@-".contains(letter)) {
        return Err(Failure::VariableInvalid { name: "MELRA_APPROVER", expected: "1 to 64 letters, digits or ._@-" });
    }
    Ok(name)
}

/// What a command that MELRA suggests needs in order to run in `mode`.
pub(crate) fn mode_flag(mode: Mode) -> &'static str {
    if mode == Mode::Enforced { " --mode enforced" } else { "" }
}

/// All of an input, up to the limit of a request.
pub(crate) fn read_bounded(name: &str, input: io::Result<impl Read>) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    let limit = melra_server::LONGEST_LINE;
    input
        .and_then(|input| input.take(limit as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| Failure::io(name, error))?;
    if bytes.len() > limit { Err(Failure::TooLarge(name.into())) } else { Ok(bytes) }
}

impl Settings {
    pub(crate) fn read(global: &Global) -> Result<Self, Failure> {
        let (settings, objection) = Self::read_anyway(global)?;
        objection.map_or(Ok(settings), Err)
    }

    /// Also gives what is wrong with the mode, for `doctor` to report.
    pub(crate) fn read_anyway(global: &Global) -> Result<(Self, Option<Failure>), Failure> {
        let (asked, objection) = asked_mode(global)?;
        let home = path_variable("MELRA_HOME")
            .or_else(|| Some(env::home_dir()?.join(".melra")))
            .ok_or(Failure::HomeUnknown)?;
        let home = melra_adapters::resolved(&absolute(&home)?);
        let named = path_variable("MELRA_POLICY").map(|path| absolute(&path)).transpose()?;
        let mut settings = Self { home, policy_file: named, asked };
        settings.policy_file = settings.policy_file.take().or_else(|| settings.own_policy());
        let by_policy = || {
            settings.policy_file.as_deref().is_some_and(|file| load_policy(file).is_ok_and(|(rules, _)| rules.unhinged))
        };
        if objection.is_none() && (asked.unsafe_local || by_policy()) {
            notice(&format!("melra: WARNING: {UNSAFE_LOCAL_WARNING}"));
        }
        Ok((settings, objection))
    }

    /// The mode as far as it can be told without a valid policy.
    pub(crate) fn asked_mode(&self) -> (Mode, bool) {
        (self.asked.mode, self.asked.unsafe_local)
    }

    /// A link that leads nowhere counts, so that it fails to load rather than being passed over.
    fn own_policy(&self) -> Option<PathBuf> {
        Some(self.home.join("policy.json")).filter(|path| path.symlink_metadata().is_ok())
    }

    /// For commands that report an invalid policy and carry on.
    pub(crate) fn policy_or_error(&self) -> Result<Result<Arc<Policy>, String>, Failure> {
        match self.policy() {
            Err(invalid @ Failure::PolicyInvalid { .. }) => Ok(Err(invalid.to_string())),
            other => other.map(Ok),
        }
    }

    pub(crate) fn policy(&self) -> Result<Arc<Policy>, Failure> {
        let (rules, digest) = self.rules()?;
        let workspace = self.workspace(&rules)?;
        if workspace.starts_with(&self.home) {
            return Err(Failure::WorkspaceInsideHome(self.home.clone()));
        }
        if rules.mode == Mode::Enforced {
            self.check_enforceable(&rules, &workspace)?;
        }
        Ok(Arc::new(Policy { rules, digest, workspace, host: crate::storage::host()? }))
    }

    /// The rules in the mode that applies, and their digest. Nothing is yet checked against the workspace.
    pub(crate) fn rules(&self) -> Result<(Rules, String), Failure> {
        let (mut rules, digest) = match &self.policy_file {
            Some(file) => load_policy(file)?,
            None => (Rules::default(), Policy::digest_of(None)),
        };
        // No variable overrides the home's own word on the mode.
        let own = self.own_policy().filter(|_| !self.uses_own_policy());
        let own_mode = own.map(|own| load_policy(&own)).transpose()?.map(|(own, _)| own.mode);
        rules.mode = rules.mode.max(self.asked.mode).max(own_mode.unwrap_or_default());
        rules.unhinged |= self.asked.unsafe_local;
        Ok((rules, digest))
    }

    pub(crate) fn workspace(&self, rules: &Rules) -> Result<PathBuf, Failure> {
        workspace(rules.workspace_root.as_deref(), !self.uses_own_policy())
    }

    fn uses_own_policy(&self) -> bool {
        let resolved = melra_adapters::resolved;
        self.own_policy().as_deref().map(resolved) == self.policy_file.as_deref().map(resolved)
    }

    /// A command may write anywhere in the workspace, so nothing that must be kept from it can lie there.
    fn check_enforceable(&self, rules: &Rules, workspace: &Path) -> Result<(), Failure> {
        if rules.unhinged {
            return Err(Failure::EnforcedAndUnsafe);
        }
        if self.home.starts_with(workspace) {
            return Err(Failure::HomeInsideWorkspace(self.home.clone()));
        }
        let is_inside = |file| lies_in(file, workspace);
        match rules.credentials.iter().find(|(_, it)| matches!(&it.source, Source::File(file) if is_inside(file))) {
            Some((name, _)) => Err(Failure::SecretInsideWorkspace(name.clone())),
            None => Ok(()),
        }
    }
}

/// Whether `path` is in `folder`, as it is named or where its links lead.
pub(crate) fn lies_in(path: &Path, folder: &Path) -> bool {
    path.starts_with(folder) || melra_adapters::resolved(path).starts_with(folder)
}

/// The workspace, given a policy's `workspaceRoot` and whether that policy may set it rather than only narrow it.
pub(crate) fn workspace(root: Option<&Path>, root_may_set: bool) -> Result<PathBuf, Failure> {
    let base = match (path_variable("MELRA_WORKSPACE"), root) {
        (Some(named), _) => folder(&named)?,
        (None, Some(root)) if root_may_set => return folder(root),
        (None, _) => folder(Path::new("."))?,
    };
    let Some(root) = root else { return Ok(base) };
    let resolved = melra_adapters::resolved(root);
    if resolved.starts_with(&base) {
        return folder(root);
    }
    if !base.starts_with(resolved) {
        notice(&format!(
            "melra: the policy's workspaceRoot can only narrow the workspace, which stays {}",
            base.display()
        ));
    }
    Ok(base)
}

fn folder(path: &Path) -> Result<PathBuf, Failure> {
    let is_folder = |path: PathBuf| if path.is_dir() { Ok(path) } else { Err(io::ErrorKind::NotADirectory.into()) };
    path.canonicalize().and_then(is_folder).map_err(|error| Failure::WorkspaceInvalid { path: path.into(), error })
}

fn absolute(path: &Path) -> Result<PathBuf, Failure> {
    std::path::absolute(path).map_err(|error| Failure::io(path.display(), error))
}

pub(crate) fn load_policy(file: &Path) -> Result<(Rules, String), Failure> {
    let invalid = |problems| Failure::PolicyInvalid { file: file.into(), problems };
    let bytes = read_bounded("cannot be read", File::open(file));
    let bytes = bytes.map_err(|failure| invalid(Problem::new("", failure.to_string()).into()))?;
    let rules = Rules::parse(&bytes, file.parent().unwrap_or(file)).map_err(invalid)?;
    Ok((rules, Policy::digest_of(Some(&bytes))))
}

/// A wrong flag is an error at once. A wrong variable or a contradiction comes back beside the mode.
fn asked_mode(global: &Global) -> Result<(Asked, Option<Failure>), Failure> {
    // Of a global flag given on both sides of the command, clap keeps only the later.
    let is_mode = |word: &OsString| word == "--mode" || word.as_encoded_bytes().starts_with(b"--mode=");
    if env::args_os().take_while(|word| word != "--").filter(is_mode).count() > 1 {
        return Err(Failure::Usage("--mode can be given only once".into()));
    }
    let named = |source, name: Option<String>| {
        name.map_or(Ok(Mode::Developer), |name| name.to_lowercase().parse().map_err(|_| Failure::ModeUnknown(source)))
    };
    let by_variable = named("MELRA_MODE", variable("MELRA_MODE"));
    let mode = named("--mode", global.mode.first().cloned())?.max(by_variable.as_ref().copied().unwrap_or_default());
    if global.unhinged {
        notice("melra: --unhinged is deprecated; use --unsafe-local");
    }
    let unsafe_local = global.unsafe_local || global.unhinged || is_on("MELRA_UNHINGED");
    let contradiction = (unsafe_local && mode == Mode::Enforced).then_some(Failure::EnforcedAndUnsafe);
    Ok((Asked { mode, unsafe_local }, by_variable.err().or(contradiction)))
}
