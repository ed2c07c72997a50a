//! One rule with its patterns compiled, and whether it matches an operation or a command of a script.

use std::path::Path;

use super::{
    Rule, RuleDecision,
    command_pattern::{CommandPattern, Match, flag_match},
    validation,
};
use crate::{
    input::{Problem, Problems},
    operation::Effect,
    policy::{
        commands::{PathAction, Reach},
        findings::FoundPath,
        hosts::{is_in_domain, parse_domain_entry},
        path_pattern::{PathPattern, PathRoots},
        subject::Subject,
    },
};

/// A rule for the first capability also applies to the second, which would otherwise be a way around it.
const INCLUDED_CAPABILITIES: [(&str, &str); 2] = [("terminal.run", "terminal.shell"), ("file.read", "file.search")];

#[derive(Debug, Clone, PartialEq, Eq)]
pub(in crate::policy) struct CompiledRule {
    pub rule: Rule,
    /// The rule's id, or else its position in its file.
    pub name: String,
    pub path: Option<PathPattern>,
    command: Option<CommandPattern>,
    /// The host in the form in which URLs have it.
    host: Option<String>,
}

impl CompiledRule {
    /// Compiles `rule`. Each problem names its field after `key_prefix`, such as `rules[2].`.
    pub(super) fn new(rule: Rule, name: String, key_prefix: &str) -> Result<Self, Problems> {
        let mut problems = validation::problems(&rule);
        let mut note = |field: &str, reason: String| problems.push(Problem::new(field, reason));

        let path = rule.path.as_deref().map(PathPattern::new).transpose();
        let path = path.inspect_err(|error| note("path", error.to_string())).unwrap_or_default();
        let command = rule.command.as_deref().map(CommandPattern::new).transpose();
        let command = command.inspect_err(|error| note("command", error.to_string())).unwrap_or_default();
        let host = rule.host.as_deref().and_then(parse_domain_entry);
        if rule.host.is_some() && host.is_none() {
            note(
                "host",
                "must be a host like example.com, which covers its subdomains; no scheme, port or path".into(),
            );
        }

        if problems.is_empty() {
            return Ok(Self { rule, name, path, command, host });
        }
        for problem in &mut problems {
            problem.path = format!("{key_prefix}{}", problem.path).trim_end_matches('.').into();
        }
        Err(Problems(problems))
    }

    pub(in crate::policy) fn decision(&self) -> RuleDecision {
        self.rule.decision
    }

    /// Whether a rule that asks or denies matches. One matching path or host is enough.
    pub(in crate::policy) fn restricts(&self, subject: &Subject<'_>, roots: PathRoots<'_>) -> Match {
        if !self.matches_capability(subject.capability) || !self.matches_tool(subject) {
            return Match::No;
        }
        let matches_paths_and_effects = match &self.path {
            Some(pattern) => subject.paths.iter().any(|found| {
                self.matches_any_effect(&subject.effects_on(found))
                    && found.spellings().any(|path| pattern.matches(path, found.is_folder, roots))
            }),
            None => self.matches_any_effect(&subject.effects),
        };
        let matches_hosts = self.host.is_none() || subject.hosts.iter().any(|host| self.matches_host(host));
        let Some(command) = subject.command else {
            return (matches_paths_and_effects && matches_hosts && !self.names_command()).into();
        };

        let part = command.part();
        let maybe_if = |is_possible| if is_possible { Match::Maybe } else { Match::No };
        // The sandbox keeps a command from the path of a rule that names no command, so that need not be guessed at.
        let may_hide_paths =
            self.names_command() && (part.is_opaque || self.path.is_some() && part.names_unknown_path());
        let paths = Match::from(matches_paths_and_effects).max(maybe_if(may_hide_paths));
        let may_hide_hosts = part.call.reach >= Reach::Network && part.call.may_have_other_flags;
        let hosts = Match::from(matches_hosts).max(maybe_if(may_hide_hosts));
        let program = self.command.as_ref().map_or(Match::Yes, |pattern| pattern.restricts(command));
        let flags = match &self.rule.flags {
            Some(_) if part.is_opaque => Match::Maybe,
            Some(flags) => flags.iter().map(|flag| flag_match(flag, &part.call)).max().unwrap_or(Match::No),
            None => Match::Yes,
        };
        program.min(flags).min(paths).min(hosts)
    }

    /// Whether a rule that allows covers the whole subject. Every path and host must match.
    pub(in crate::policy) fn allows(&self, subject: &Subject<'_>, roots: PathRoots<'_>) -> bool {
        if !self.matches_besides_path(subject)
            || !subject.effects.iter().all(|effect| self.matches_any_effect(&[*effect]))
        {
            return false;
        }
        if self.path.is_none() {
            return true;
        }
        // A path says nothing about what else a program does, so alone it covers only the plain file tools.
        let call = subject.command.map(|command| &command.part().call);
        if self.command.is_none()
            && call.is_some_and(|call| call.runs_code || call.is_redefined || call.reach > Reach::Files)
        {
            return false;
        }

        let changes_a_path = subject.paths.iter().any(FoundPath::is_changed);
        let must_match = |found: &&FoundPath| match found.action {
            PathAction::Write | PathAction::Delete | PathAction::Mention => true,
            PathAction::List | PathAction::Read => !changes_a_path,
        };
        let mut paths = subject.paths.iter().filter(must_match).peekable();
        paths.peek().is_some()
            && paths.all(|found| found.is_exact && self.allows_path(&found.resolved, found.is_folder, roots))
    }

    /// Whether a rule that allows names `path` for this use of it by the subject.
    pub(in crate::policy) fn allows_use(
        &self,
        subject: &Subject<'_>,
        found: &FoundPath,
        path: &Path,
        is_folder: bool,
        roots: PathRoots<'_>,
    ) -> bool {
        self.matches_besides_path(subject)
            && self.matches_any_effect(&subject.effects_on(found))
            && self.allows_path(path, is_folder, roots)
    }

    /// Whether the rule admits the subject's program, as `allowedCommands` would.
    pub(in crate::policy) fn admits_program(&self, subject: &Subject<'_>) -> bool {
        self.command
            .as_ref()
            .zip(subject.command)
            .is_some_and(|(pattern, command)| pattern.admits_program(command.part()))
    }

    /// Whether the rule has `command` or `flags`, and so could match what a command that cannot be known hides.
    pub(in crate::policy) fn names_command(&self) -> bool {
        self.command.is_some() || self.rule.flags.is_some()
    }

    /// The rule's path, if the rule applies to `capability` with `effect` whatever the command, host or tool.
    pub(in crate::policy) fn path_for(&self, capability: &str, effect: Effect) -> Option<&PathPattern> {
        let is_narrowed = self.names_command() || self.host.is_some();
        let applies = !is_narrowed && self.matches_capability(capability) && self.matches_any_effect(&[effect]);
        self.path.as_ref().filter(|_| applies)
    }

    /// Whether the rule applies to every request to `host`, whatever makes it.
    pub(in crate::policy) fn covers_whole_host(&self, host: &str) -> bool {
        let Rule { capability, effects, path, .. } = &self.rule;
        let is_narrowed = capability.is_some() || effects.is_some() || path.is_some() || self.names_command();
        !is_narrowed && self.matches_host(host)
    }

    /// A bare name such as `build` must not allow a folder of that name anywhere on the machine.
    fn allows_path(&self, path: &Path, is_folder: bool, roots: PathRoots<'_>) -> bool {
        self.path.as_ref().is_some_and(|pattern| {
            let is_in_reach = path.starts_with(roots.workspace) || !pattern.matches_in_any_folder();
            is_in_reach && pattern.matches(path, is_folder, roots)
        })
    }

    /// Whether the fields other than `path` and `effects` certainly match, for a rule that allows.
    fn matches_besides_path(&self, subject: &Subject<'_>) -> bool {
        let hosts = &subject.hosts;
        let matches_hosts =
            self.host.is_none() || !hosts.is_empty() && hosts.iter().all(|host| self.matches_host(host));
        let matches_command = match subject.command {
            Some(command) => {
                let part = command.part();
                let has_flag = |flags: &Vec<String>| flags.iter().any(|flag| part.call.flags.contains(flag));
                // A word that is not known could name another host.
                let hides_hosts = self.host.is_some() && (part.call.may_have_other_flags || part.call.is_redefined);
                self.command.as_ref().is_none_or(|pattern| pattern.allows(command))
                    && self.rule.flags.as_ref().is_none_or(has_flag)
                    && !hides_hosts
            }
            None => !self.names_command(),
        };
        self.matches_capability(subject.capability) && self.matches_tool(subject) && matches_hosts && matches_command
    }

    fn matches_capability(&self, capability: &str) -> bool {
        let covered_by = INCLUDED_CAPABILITIES.iter().filter(|(_, included)| *included == capability);
        let mut names = [capability].into_iter().chain(covered_by.map(|(wider, _)| *wider));
        self.rule.capability.as_ref().is_none_or(|pattern| names.any(|name| pattern.matches(name)))
    }

    fn matches_any_effect(&self, effects: &[Effect]) -> bool {
        self.rule.effects.as_ref().is_none_or(|listed| effects.iter().any(|effect| listed.contains(effect)))
    }

    fn matches_tool(&self, subject: &Subject<'_>) -> bool {
        self.rule.tool.as_ref().is_none_or(|pattern| subject.tool.is_some_and(|tool| pattern.matches(tool)))
    }

    fn matches_host(&self, host: &str) -> bool {
        self.host.as_ref().is_some_and(|domain| is_in_domain(host, domain))
    }
}
