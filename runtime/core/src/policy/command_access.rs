//! What policy lets one command reach, which its sandbox then enforces.

use std::path::PathBuf;

use super::{
    commands::{CommandPart, PathAction, Reach, WordForm},
    decision::{Decision, Outcome},
    effective::Policy,
    findings::SurveyFindings,
    path_pattern::PathPattern,
    reason::Reason,
    rule::RuleDecision,
    rules::{Mutations, SandboxNetwork},
    secrets::{HOME_CREDENTIALS, HomeCredential},
    subject::Subject,
};
use crate::operation::{Classification, Effect, OperationKind, TerminalOp, Trait};

/// The programs that change a file by putting another in its place, which takes the right to change its folder.
const REPLACING_PROGRAMS: [&str; 5] = ["sed", "perl", "mv", "ln", "install"];

/// The limits of one command.
#[derive(Debug, Clone, PartialEq, Eq)]
#[doc(hidden)]
pub struct CommandAccess {
    /// Whether the command is a read, which may write nothing but its temporary folder.
    pub only_reads: bool,
    /// Whether the command is a script, whose paths policy has judged.
    pub is_script: bool,
    /// Whether a program of the system comes before one of the same name in the workspace. A rule that lets a program
    /// go online must not do so for a file that an agent gave that name.
    pub prefers_system_programs: bool,
    pub network: NetworkAccess,
    /// Whether the command was allowed only because it is confined. It must not start without the whole sandbox, and
    /// it is kept from what git or an agent app would run later.
    pub relies_on_sandbox: bool,
    /// The credentials that the command cannot read, as paths from the user's home.
    pub hidden_credentials: Vec<&'static str>,
    /// Whether the command cannot read the secret files in the workspace either.
    pub hides_workspace_secrets: bool,
    /// What rules keep the command from reading or changing.
    pub hidden_paths: Vec<PathPattern>,
    /// What rules keep the command from changing.
    pub unchangeable_paths: Vec<PathPattern>,
    /// What rules keep the command only from deleting. No sandbox can do that, so it is checked afterwards.
    pub undeletable_paths: Vec<PathPattern>,
    /// Whether the command may write to a git directory outside the workspace, which nothing could undo.
    pub opens_outer_repository: bool,
    /// The absolute paths outside the workspace that the command was approved to change. They need not exist.
    /// The folder of a path that is deleted or replaced is among them.
    pub approved_paths: Vec<PathBuf>,
    /// The programs that the command line names, whose download caches must exist.
    pub programs: Vec<String>,
}

/// Which network sockets a command may use.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
#[doc(hidden)]
pub enum NetworkAccess {
    None,
    /// It may listen on loopback and connect to loopback.
    Local,
    Open,
}

/// On whose word a task runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[doc(hidden)]
pub enum Authorization {
    /// A person approved this very task, or unsafe-local mode lifts every limit.
    Person,
    /// A rule or a standing approval covers it.
    Advance,
    /// It is a change that `auto` allows, because it is confined.
    Automatic,
    /// It is a read, which needs no approval.
    Read,
}

impl Authorization {
    /// The authorization of a task that runs on `decision`.
    pub fn of(decision: &Decision) -> Self {
        match (decision.outcome, decision.typed_reason()) {
            (Outcome::Confirm, _) | (_, Reason::UnsafeLocal) => Self::Person,
            (_, Reason::Rule(_) | Reason::StandingApproval(_)) => Self::Advance,
            (_, Reason::ReadOnly) => Self::Read,
            _ => Self::Automatic,
        }
    }
}

/// A command that is about to start, split up as it was for its decision.
struct StartingCommand<'a> {
    policy: &'a Policy,
    operation: &'a TerminalOp,
    classification: &'a Classification,
    parts: &'a [CommandPart],
    subjects: Vec<Subject<'a>>,
    authorization: Authorization,
}

/// The name of the abstract Unix socket that a MELRA process holds while `port` on loopback is its own. On Linux, a
/// command whose network is local cannot connect to a port that is marked in this way.
#[doc(hidden)]
pub fn own_port_marker(port: u16) -> String {
    format!("melra/port/{port}")
}

impl Policy {
    /// The limits of the command that `operation` starts. `findings` are those of a survey that was just made.
    #[doc(hidden)]
    pub fn command_access(
        &self,
        operation: &TerminalOp,
        authorization: Authorization,
        findings: Option<&SurveyFindings>,
    ) -> CommandAccess {
        let classification = operation.classify(self);
        let analysis = operation.analysis().unwrap_or_default();
        let cwd = operation.invocation().and_then(|invocation| invocation.cwd.as_deref());
        let subjects = self.subjects_of_command(&classification.capability, &analysis, cwd, findings);
        let command = StartingCommand {
            policy: self,
            operation,
            classification: &classification,
            parts: &analysis.parts,
            subjects,
            authorization,
        };

        let is_confined = findings.is_some_and(|findings| findings.is_confined);
        let only_reads = !classification.effect.is_change();
        let mut unchangeable_paths = command.restricted_paths(Effect::Mutate);
        unchangeable_paths.retain(|_| !only_reads);
        let mut undeletable_paths = command.restricted_paths(Effect::Destructive);
        undeletable_paths.retain(|pattern| !only_reads && !unchangeable_paths.contains(pattern));
        CommandAccess {
            only_reads,
            is_script: operation.script().is_some(),
            prefers_system_programs: command.prefers_system_programs(),
            network: command.network(),
            relies_on_sandbox: match authorization {
                Authorization::Automatic => true,
                Authorization::Advance => command.is_auto() && is_confined && !only_reads,
                Authorization::Person | Authorization::Read => false,
            },
            hidden_credentials: command.hidden_credentials(),
            hides_workspace_secrets: command.hides_workspace_secrets(),
            hidden_paths: command.restricted_paths(Effect::Read),
            unchangeable_paths,
            undeletable_paths,
            opens_outer_repository: !only_reads && command.opens_outer_repository(),
            approved_paths: command.approved_paths(),
            programs: analysis.parts.iter().filter_map(|part| part.call.program.clone()).collect(),
        }
    }
}

impl StartingCommand<'_> {
    fn is_auto(&self) -> bool {
        self.policy.rules.mutations == Mutations::Auto
    }

    fn needs_network(&self) -> bool {
        self.parts.iter().any(|part| part.call.reach >= Reach::Network) || self.operation.asks_for_network()
    }

    fn prefers_system_programs(&self) -> bool {
        let needs_virtual_environment =
            |part: &CommandPart| matches!(part.call.program.as_deref(), Some("python" | "pip")) && !part.is_passive();
        let is_allowed_by_rule = || self.subjects.iter().any(|subject| self.policy.rule_allowing(subject).is_some());
        self.authorization == Authorization::Advance
            && self.needs_network()
            && (self.is_auto() || is_allowed_by_rule())
            && !self.parts.iter().any(needs_virtual_environment)
    }

    fn opens_outer_repository(&self) -> bool {
        match self.authorization {
            // A rule for another command of the script says nothing about the repository.
            Authorization::Advance if self.is_auto() => self.parts.iter().any(CommandPart::changes_repository),
            Authorization::Advance | Authorization::Person => self.parts.iter().any(CommandPart::is_git),
            Authorization::Automatic | Authorization::Read => false,
        }
    }

    fn network(&self) -> NetworkAccess {
        let rules = &self.policy.rules;
        let usual = match rules.sandbox().network {
            SandboxNetwork::Open => NetworkAccess::Open,
            SandboxNetwork::Local => NetworkAccess::Local,
            SandboxNetwork::Declared => NetworkAccess::None,
        };
        let has_trait = self.classification.traits.contains(&Trait::Network);
        let needs_network = self.needs_network();
        match self.authorization {
            Authorization::Read if self.operation.script().is_some() || self.parts.len() > 1 => NetworkAccess::None,
            Authorization::Automatic => usual.min(NetworkAccess::Local),
            Authorization::Read if self.is_auto() => usual.min(NetworkAccess::Local),
            Authorization::Advance if self.is_auto() && !needs_network => usual.min(NetworkAccess::Local),
            _ if has_trait || self.is_auto() && needs_network => NetworkAccess::Open,
            _ => usual,
        }
    }

    fn hidden_credentials(&self) -> Vec<&'static str> {
        if !self.policy.rules.protects_secrets() || self.authorization == Authorization::Person {
            return Vec::new();
        }
        let hidden = HOME_CREDENTIALS.iter().filter(|credential| !self.may_use(**credential));
        hidden.map(|credential| credential.path).collect()
    }

    /// Whether a command that nobody approved by itself keeps a credential.
    ///
    /// It does if a rule names the credential. It also does if it was allowed in advance to go online with a program
    /// that signs in with it, and nothing else in its script could read it.
    fn may_use(&self, credential: HomeCredential) -> bool {
        let policy = self.policy;
        let Some(path) = policy.rules.user_home.as_ref().map(|home| home.join(credential.path)) else { return false };
        let is_named_by_rule = self.subjects.iter().any(|subject| {
            let mut reads =
                subject.paths.iter().filter(|found| policy.secret_read_through(found).as_ref() == Some(&path));
            reads.any(|found| policy.is_secret_allowed(subject, found, &path))
        });
        if is_named_by_rule {
            return true;
        }

        let is_its_program = |part: &CommandPart| {
            let uses_it = part.call.program.as_deref().is_some_and(|program| credential.is_used_by(program));
            uses_it && part.names_system_program() && !part.call.is_redefined
        };
        let needs_it =
            |part: &CommandPart| is_its_program(part) && (part.call.reach >= Reach::Network || part.call.prints_secret);
        let cannot_reveal_it = |(part, subject): (&CommandPart, &Subject<'_>)| {
            let stays_inside = subject.paths.iter().all(|found| !policy.is_outside_sandbox(found));
            (is_its_program(part) || part.is_passive()) && stays_inside && !part.names_unknown_path()
        };
        self.authorization == Authorization::Advance
            && self.parts.iter().any(needs_it)
            && self.parts.iter().zip(&self.subjects).all(cannot_reveal_it)
    }

    /// A search or a copy may meet a secret that it does not name. A program may load the workspace's `.env`, so
    /// secrets are hidden only from a script that runs no code.
    fn hides_workspace_secrets(&self) -> bool {
        let mut paths = self.parts.iter().flat_map(|part| &part.call.paths);
        // The shell's options, such as `dotglob`, can make a glob match more than policy found.
        let reads_unnamed_files = paths
            .any(|used| used.action == PathAction::Read && (used.is_recursive || used.path.form != WordForm::Literal));
        let names_allowed_secret = || {
            self.subjects
                .iter()
                .flat_map(|subject| &subject.paths)
                .any(|found| self.policy.secret_read_through(found).is_some())
        };
        self.policy.rules.protects_secrets()
            && self.authorization != Authorization::Person
            && reads_unnamed_files
            && self.parts.iter().all(CommandPart::is_passive)
            && !names_allowed_secret()
    }

    /// The paths of the rules that keep any command from having `effect` on them. A rule that asks does so
    /// until a person has approved the command, or else any program would be a way around it.
    fn restricted_paths(&self, effect: Effect) -> Vec<PathPattern> {
        if self.policy.rules.unhinged {
            return Vec::new();
        }
        let rules = self.policy.rules.rule_set().restrictions();
        let binding =
            rules.filter(|rule| rule.decision() == RuleDecision::Deny || self.authorization != Authorization::Person);
        let capability = &self.classification.capability;
        binding.filter_map(|rule| rule.path_for(capability, effect)).cloned().collect()
    }

    /// A path that only leads outside through a link is left out, because the link may have changed since the prompt.
    fn approved_paths(&self) -> Vec<PathBuf> {
        let policy = self.policy;
        let mut approved = Vec::new();
        for (part, subject) in self.parts.iter().zip(&self.subjects).filter(|_| self.is_auto()) {
            let replaces_files = part.call.program.as_deref().is_some_and(|name| REPLACING_PROGRAMS.contains(&name));
            for found in subject.paths.iter().filter(|found| found.is_changed() && policy.is_outside_sandbox(found)) {
                let is_approved = self.authorization == Authorization::Person
                    || policy.rule_allowing_outside(subject, found).is_some();
                if is_approved && !found.spelt.starts_with(&policy.workspace) {
                    let changes_folder = replaces_files || found.action == PathAction::Delete;
                    let folder = found.spelt.parent().filter(|_| changes_folder);
                    approved.extend(folder.map(PathBuf::from));
                    approved.push(found.spelt.clone());
                }
            }
        }
        approved
    }
}
