//! Detects a standing approval that could never cover anything, so that the operator can be told of the mistake.

use std::path::Path;

use super::{
    commands::{self, targets},
    effective::Policy,
    rules::Mutations,
    standing::AutoApproval,
};
use crate::{
    operation::{ActionFields, Effect, Kind, Trait, http, memory::Scope, terminal::TerminalAction},
    pattern::Pattern,
};

/// Why a standing approval could never cover a change. Each text is written for the operator who gave the rule.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Unmatchable {
    #[error("no capability has that name")]
    UnknownCapability,
    #[error("that is a read, which needs no approval")]
    Read,
    #[error("it covers a deletion only if it names the capability in full, like file.delete")]
    Deletion,
    #[error("the policy's mutations is \"deny\"")]
    MutationsDenied,
    #[error("no grant in the policy's capabilities covers it")]
    NotGranted,
    #[error("the policy's deniedTraits has {0}")]
    TraitDenied(Trait),
    /// The rule's target cannot match the form that is described here.
    #[error("the target of that operation is {0}")]
    TargetForm(&'static str),
    #[error("the policy's allowedDomains or allowLocalhost denies that host")]
    HostDenied,
    #[error("shells, user switchers and script hosts never run")]
    NeverAllowed,
    #[error("the policy's allowedCommands does not list that command")]
    NotListed,
    #[error("the target names one program; put its arguments after --")]
    ArgumentsInTarget,
    #[error("the arguments begin with the program's own name; leave that out")]
    ProgramInArguments,
}

/// The name of every capability, such as `file.write`.
pub fn all_capabilities() -> Vec<String> {
    Kind::ALL.iter().flat_map(|kind| kind.capabilities()).collect()
}

/// A capability that a rule's pattern matches.
struct Capability {
    kind: Kind,
    /// The whole name, such as `file.write`.
    name: String,
}

impl Capability {
    /// The part of the name that follows the kind.
    fn action(&self) -> &str {
        self.name.split_once('.').map_or("", |(_, action)| action)
    }

    /// The strongest effect that an operation with this capability can have.
    ///
    /// An HTTP capability names a method rather than an action, and counts as a change, because even an `http.get` is
    /// one if it has a body.
    fn effect(&self) -> Effect {
        ActionFields::find(self.kind, self.action()).map_or(Effect::Mutate, |action| action.effect)
    }

    fn runs_command(&self) -> bool {
        self.kind == Kind::Terminal
            && matches!(self.action().parse(), Ok(TerminalAction::Run | TerminalAction::Shell | TerminalAction::Start))
    }
}

impl Policy {
    /// Checks that `rule` could cover some change that this policy would otherwise ask about.
    ///
    /// If the rule matches several capabilities and fails for all of them, the error is that of the first capability
    /// that is a change.
    pub fn check_matchable(&self, rule: &AutoApproval) -> Result<(), Unmatchable> {
        let mut matched = Vec::new();
        for &kind in Kind::ALL {
            let names = kind.capabilities().into_iter().filter(|name| rule.capability.matches(name));
            matched.extend(names.map(|name| Capability { kind, name }));
        }
        if matched.is_empty() {
            return Err(Unmatchable::UnknownCapability);
        }

        let mut first_reason = None;
        for capability in matched.iter().filter(|capability| capability.effect().is_change()) {
            match self.check_capability(rule, capability) {
                Ok(()) => return Ok(()),
                Err(reason) => first_reason = first_reason.or(Some(reason)),
            }
        }
        Err(first_reason.unwrap_or(Unmatchable::Read))
    }

    /// Checks that `rule` could cover some change that has `capability`.
    fn check_capability(&self, rule: &AutoApproval, capability: &Capability) -> Result<(), Unmatchable> {
        let effect = capability.effect();
        if !rule.effects.contains(&effect) {
            // A rule covers ordinary changes by default, so the effect that it lacks is taken to be `destructive`.
            return Err(Unmatchable::Deletion);
        }
        if self.rules.mutations == Mutations::Deny {
            return Err(Unmatchable::MutationsDenied);
        }
        let grants = &self.rules.capabilities;
        let is_granted =
            grants.iter().any(|grant| grant.capability.matches(&capability.name) && grant.effects.contains(&effect));
        if !grants.is_empty() && !is_granted {
            return Err(Unmatchable::NotGranted);
        }

        if capability.runs_command() {
            return self.check_command(rule);
        }
        if !rule.args_prefix.is_empty() {
            return Err(Unmatchable::TargetForm("no command, so it has no arguments"));
        }
        self.check_target(&rule.target, capability)
    }

    /// Checks that `target` could match the target of some operation that has `capability` and runs no command.
    fn check_target(&self, target: &Pattern, capability: &Capability) -> Result<(), Unmatchable> {
        match capability.kind {
            Kind::Terminal => require_form(may_begin_with(target, &["job:"]), "job:<id>"),
            Kind::File => require_form(may_be_workspace_path(target), "a path inside the workspace"),
            Kind::Browser if may_begin_with(target, &["element:", "active-page"]) => {
                self.check_traits(&[Trait::Network])
            }
            Kind::Http | Kind::Browser => self.check_url_target(target),
            Kind::Computer => {
                let fits = may_begin_with(target, &["element:", "normalized:", "pixel:", "active-desktop"]);
                require_form(fits, "element:<role>:<name>, <normalized or pixel>:<x>,<y> or active-desktop")
            }
            Kind::Memory => {
                let action = capability.action();
                let fits = Scope::ALL.iter().any(|scope| may_begin_with(target, &[&format!("{scope}:{action}:")]));
                require_form(fits, "<scope>:<action>:<key or id>")
            }
            Kind::Mcp => {
                let fits = self.rules.mcp_servers.keys().any(|server| may_begin_with(target, &[&format!("{server}/")]));
                require_form(fits, "<server>/<tool>, for one of the policy's mcpServers")
            }
            // These checks only catch mistakes, so a kind that has none here accepts any target.
            _ => Ok(()),
        }
    }

    /// Checks that `rule` names a command that may run, and that is a change with the rule's arguments.
    fn check_command(&self, rule: &AutoApproval) -> Result<(), Unmatchable> {
        let Some(command) = targets::command_in_rule(&rule.target, &rule.capability) else {
            return require_form(may_begin_with(&rule.target, &[targets::PREFIX]), "command:<name or path>");
        };
        if self.rules.has_shell() && commands::is_shell(command) {
            return Ok(());
        }
        if commands::is_never_allowed(command) {
            return Err(Unmatchable::NeverAllowed);
        }
        if command.contains(' ') && !self.rules.limits_commands() {
            return Err(Unmatchable::ArgumentsInTarget);
        }
        if self.rules.limits_commands() && !self.allows_some_command_of(rule, command) {
            return Err(if command.contains(' ') { Unmatchable::ArgumentsInTarget } else { Unmatchable::NotListed });
        }

        let args = &rule.args_prefix;
        if args.first().is_some_and(|first| first == command) {
            return Err(Unmatchable::ProgramInArguments);
        }
        // What these two programs do depends on a subcommand, which the rule leaves open.
        let has_open_subcommand = args.is_empty() && matches!(commands::program_name(command).as_str(), "git" | "npm");
        if command.contains('*') || has_open_subcommand {
            return Ok(());
        }
        // The rule also covers further arguments, which can make a change of a read, as in `git branch topic`.
        let with_operand = [args.as_slice(), &["operand".to_owned()]].concat();
        if commands::only_reads(command, args) && commands::only_reads(command, &with_operand) {
            return Err(Unmatchable::Read);
        }
        self.check_traits(&commands::traits(command, args))
    }

    /// Whether `allowedCommands` lists a program that `rule` names. `command` is the name or path in the rule's target.
    fn allows_some_command_of(&self, rule: &AutoApproval, command: &str) -> bool {
        self.rules.allowed_commands.iter().any(|entry| {
            let mut entry_targets = vec![targets::name_target(entry)];
            if commands::is_path(entry) {
                entry_targets.extend(targets::file_targets(Path::new(entry), &self.workspace));
            } else if commands::is_path(command) {
                // A listed name may lead to that file through `PATH`.
                return Pattern(commands::program_name(command)).matches(&commands::program_name(entry));
            }
            targets::is_named_by_rule(&rule.target, &rule.capability, &entry_targets)
        })
    }

    /// Checks that `target` could match a URL as targets spell one, at a host that the policy admits.
    fn check_url_target(&self, target: &Pattern) -> Result<(), Unmatchable> {
        const URL_FORM: &str = "a URL with a path and no query, like https://example.com/ or https://example.com/*";
        self.check_traits(&[Trait::Network])?;

        let url = &target.0;
        require_form(may_begin_with(target, &["http://", "https://"]) && !url.contains(['?', '#']), URL_FORM)?;
        if !url.contains('*') {
            require_form(http::url_target(url) == *url, URL_FORM)?;
        }

        let prefix = literal_prefix(target);
        let has_whole_host = prefix.split_once("://").is_some_and(|(_, rest)| rest.contains('/'));
        if has_whole_host && !self.rules.admits_url(prefix) {
            return Err(Unmatchable::HostDenied);
        }
        Ok(())
    }

    fn check_traits(&self, traits: &[Trait]) -> Result<(), Unmatchable> {
        match self.rules.first_denied_trait(traits) {
            Some(denied) => Err(Unmatchable::TraitDenied(denied)),
            None => Ok(()),
        }
    }
}

/// Unless the target `fits`, fails with a description of the `form` that it should have.
fn require_form(fits: bool, form: &'static str) -> Result<(), Unmatchable> {
    if fits { Ok(()) } else { Err(Unmatchable::TargetForm(form)) }
}

/// The text of `pattern` up to its first `*`.
fn literal_prefix(pattern: &Pattern) -> &str {
    pattern.0.split('*').next().unwrap_or_default()
}

/// Whether `pattern` matches some text that begins with one of `starts`.
fn may_begin_with(pattern: &Pattern, starts: &[&str]) -> bool {
    let prefix = literal_prefix(pattern);
    let has_wildcard = pattern.0.contains('*');
    starts.iter().any(|start| prefix.starts_with(start) || (has_wildcard && start.starts_with(prefix)))
}

/// Whether `pattern` could match a file's target, which is its path from the workspace.
///
/// A pattern that looks like the target of a command or a URL is taken for a mistake.
fn may_be_workspace_path(pattern: &Pattern) -> bool {
    let other_starts = ["/", "../", "~/", targets::PREFIX, "http:/", "https:/"];
    !other_starts.iter().any(|start| pattern.0.starts_with(start))
}
