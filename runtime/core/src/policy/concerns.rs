//! Finds what keeps one subject from running unasked, apart from the rules that ask or deny.
//!
//! A subject is an operation, or one command of a script.

use std::path::{Path, PathBuf};

use super::{
    commands::{OutwardAction, PathAction, Reach},
    effective::Policy,
    findings::{FoundPath, PathKind},
    path_pattern::PathRoots,
    rule::{CompiledRule, RuleDecision},
    secrets::{HomeCredential, is_secret_file},
    subject::Subject,
};

/// The places outside the workspace that every sandboxed command may write to.
const FREE_PATHS: [&str; 10] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/tty",
    "/dev/stdin",
    "/dev/stdout",
    "/dev/stderr",
    "/dev/fd",
    "/dev/shm",
    "/proc/self/fd",
];

/// Why a person must approve a subject.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Concern<'a> {
    /// A rule asks about it.
    Rule(&'a CompiledRule),
    /// It may be what this rule asks about or denies.
    HiddenCommand(&'a CompiledRule),
    /// The text is the parser's error.
    Unparsed(&'a str),
    /// It reads this secret file or folder, or prints a credential that it does not name.
    Secret(Option<PathBuf>),
    Outward(OutwardAction),
    ChangeOutside(PathBuf),
    /// It writes a git hook or setting.
    RunsLater(PathBuf),
    Network,
    /// It would get the network that a rule allows to another command of its script.
    SharesNetwork,
    NoSandbox,
    NoSnapshot,
    Unrecoverable(PathBuf),
    OuterRepository,
    /// In enforced mode it reads this path outside the workspace, or one that cannot be known.
    ReadOutside(Option<PathBuf>),
    /// In enforced mode or under `auto` it, or its evidence, goes to a host that the policy does not name.
    UnlistedHost,
    /// Its task carries a warning.
    Warning,
    /// It is a change, and the policy asks about every change.
    Change,
}

impl Concern<'_> {
    /// Whether this concern about a wrapper, such as `uv run`, ends with a rule that allows the command inside it.
    pub(super) fn ends_with_rule_for_wrapped(&self) -> bool {
        matches!(self, Self::Change | Self::NoSandbox | Self::NoSnapshot | Self::Network)
    }
}

impl Policy {
    #[doc(hidden)]
    pub fn path_roots(&self) -> PathRoots<'_> {
        PathRoots { workspace: &self.workspace, user_home: self.rules.user_home.as_deref() }
    }

    /// The first rule that allows the whole subject.
    pub(super) fn rule_allowing(&self, subject: &Subject<'_>) -> Option<&CompiledRule> {
        self.rules.rule_set().with_decision(RuleDecision::Allow).find(|rule| rule.allows(subject, self.path_roots()))
    }

    /// Whether the subject changes MELRA or an agent app's settings, or reaches into MELRA's own files.
    pub(super) fn touches_settings(&self, subject: &Subject<'_>) -> bool {
        subject.command.is_some_and(|command| command.part().call.reach == Reach::Settings)
            || subject.paths.iter().any(is_protected)
    }

    /// The secret that the subject reads without a rule that names it.
    pub(super) fn secret_concern(&self, subject: &Subject<'_>) -> Option<Concern<'_>> {
        if !self.rules.protects_secrets() {
            return None;
        }
        let mut secrets = subject.paths.iter().filter_map(|found| Some((found, self.secret_read_through(found)?)));
        if let Some((_, secret)) = secrets.find(|(found, secret)| !self.is_secret_allowed(subject, found, secret)) {
            return Some(Concern::Secret(Some(secret)));
        }
        let prints_secret = subject.command.is_some_and(|command| command.part().call.prints_secret);
        let is_named = || self.rule_allowing(subject).is_some_and(CompiledRule::names_command);
        (prints_secret && !is_named()).then_some(Concern::Secret(None))
    }

    /// The credential or the secret file whose content this use of a path reveals.
    pub(super) fn secret_read_through(&self, found: &FoundPath) -> Option<PathBuf> {
        // An argument such as `config.key` is no path unless there is such a file.
        let is_read = found.action == PathAction::Read || found.action == PathAction::Mention && !found.is_missing;
        if !is_read || found.is_below {
            return None;
        }
        // A folder named `.env` is usually a virtual environment.
        found.spellings().find_map(|path| self.secret_at(path, found.is_folder))
    }

    /// The credential that holds the absolute `path`, or the path itself if it is a secret file.
    pub(super) fn secret_at(&self, path: &Path, is_folder: bool) -> Option<PathBuf> {
        let home = self.rules.user_home.as_deref();
        match HomeCredential::containing(path, home) {
            Some(credential) => Some(home?.join(credential.path)),
            None => (!is_folder && is_secret_file(path)).then(|| path.to_owned()),
        }
    }

    /// Whether a rule allows this very secret. One that would match any file beside it was not written about secrets.
    pub(super) fn is_secret_allowed(&self, subject: &Subject<'_>, found: &FoundPath, secret: &Path) -> bool {
        let same_extension = neighbour_of(secret).with_extension(secret.extension().unwrap_or_default());
        let neighbours = [neighbour_of(secret), same_extension];
        self.rules.rule_set().with_decision(RuleDecision::Allow).any(|rule| {
            let allows = |path| rule.allows_use(subject, found, path, true, self.path_roots());
            allows(secret) && !neighbours.iter().any(|neighbour| !is_secret_file(neighbour) && allows(neighbour))
        })
    }

    /// What the subject changes that even a rule for its command does not cover: a path outside the workspace, or what
    /// git would run later. A path outside that `is_harmless` does not count.
    pub(super) fn path_concern(
        &self,
        subject: &Subject<'_>,
        is_harmless: impl Fn(&FoundPath) -> bool,
    ) -> Option<Concern<'_>> {
        subject.paths.iter().filter(|found| found.is_changed() && !found.is_below).find_map(|found| {
            if self.is_outside_sandbox(found) {
                let is_allowed = is_harmless(found) || self.rule_allowing_outside(subject, found).is_some();
                return (!is_allowed).then(|| Concern::ChangeOutside(found.resolved.clone()));
            }
            let writes_git_dir =
                subject.command.is_some() && found.action == PathAction::Write && is_run_by_git(&found.resolved);
            let runs_later = writes_git_dir || found.kind == PathKind::RunByGit;
            runs_later.then(|| Concern::RunsLater(found.resolved.clone()))
        })
    }

    /// Whether a sandboxed command cannot write to the path.
    pub(super) fn is_outside_sandbox(&self, found: &FoundPath) -> bool {
        let home = self.rules.user_home.as_deref();
        let is_listed = |listed: &PathBuf| match listed.strip_prefix("~") {
            Ok(from_home) => home.is_some_and(|home| found.resolved.starts_with(home.join(from_home))),
            Err(_) => found.spellings().any(|path| path.starts_with(listed)),
        };
        !found.resolved.starts_with(&self.workspace)
            && found.kind != PathKind::Scratch
            && !FREE_PATHS.iter().any(|free| found.spelt.starts_with(free))
            && !self.rules.sandbox().writable.iter().any(is_listed)
    }

    /// The rule that allows a change outside the workspace. A sandbox can open only the whole folder in which a file is
    /// made or deleted, so the rule must cover that folder.
    pub(super) fn rule_allowing_outside(&self, subject: &Subject<'_>, found: &FoundPath) -> Option<&CompiledRule> {
        let neighbour = neighbour_of(&found.resolved);
        self.rules.rule_set().with_decision(RuleDecision::Allow).find(|rule| {
            [&found.resolved, &neighbour]
                .iter()
                .all(|path| rule.allows_use(subject, found, path, false, self.path_roots()))
        })
    }
}

/// Whether this use of a path changes settings, or reaches into MELRA's own files.
pub(super) fn is_protected(found: &FoundPath) -> bool {
    match found.kind {
        PathKind::Settings => found.is_changed(),
        PathKind::Reserved => true,
        PathKind::Ordinary | PathKind::Unrecoverable | PathKind::RunByGit | PathKind::Scratch => false,
    }
}

/// An ordinary file in the same folder. A rule that matches it too is about more than `path`.
fn neighbour_of(path: &Path) -> PathBuf {
    path.with_file_name("README")
}

/// Whether the path is a repository's settings, or lies among its hooks.
fn is_run_by_git(path: &Path) -> bool {
    let mut below_git = path.iter().skip_while(|name| *name != ".git").skip(1);
    below_git.next().is_some_and(|name| name == "hooks" || name == "config")
}
