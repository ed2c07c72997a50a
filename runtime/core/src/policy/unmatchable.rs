//! Why a standing approval would never spare a question.

use std::path::Path;

use super::{
    Mutations, Policy,
    commands::{self, targets},
    standing::AutoApproval,
};
use crate::{
    operation::{ActionFields, Effect, Kind, Trait, http, http::Method, memory::Scope},
    pattern::Pattern,
};

const DESTRUCTIVE: [&str; 3] = ["file.delete", "memory.delete", "memory.clear"];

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

/// The name of every capability.
pub fn capabilities() -> Vec<String> {
    let of_kind = |kind: &Kind| match kind {
        Kind::Http => Method::ALL.iter().map(|method| format!("http.{}", method.name().to_lowercase())).collect(),
        _ => kind.actions().iter().map(|action| format!("{kind}.{action}")).collect::<Vec<_>>(),
    };
    Kind::ALL.iter().flat_map(of_kind).collect()
}

impl Policy {
    /// Checks that `rule` could cover some change that this policy would otherwise ask about.
    pub fn check_matchable(&self, rule: &AutoApproval) -> Result<(), Unmatchable> {
        let mut named = capabilities();
        named.retain(|capability| rule.capability.matches(capability));
        if named.is_empty() {
            return Err(Unmatchable::UnknownCapability);
        }
        let mut first_reason = None;
        for capability in named.iter().filter(|capability| !is_read(capability)) {
            match self.check_capability(rule, capability) {
                Ok(()) => return Ok(()),
                Err(reason) => first_reason = first_reason.or(Some(reason)),
            }
        }
        Err(first_reason.unwrap_or(Unmatchable::Read))
    }

    fn check_capability(&self, rule: &AutoApproval, capability: &str) -> Result<(), Unmatchable> {
        let effect = if DESTRUCTIVE.contains(&capability) { Effect::Destructive } else { Effect::Mutate };
        if !rule.effects.contains(&effect) {
            return Err(Unmatchable::Deletion);
        }
        if self.rules.mutations == Mutations::Deny {
            return Err(Unmatchable::MutationsDenied);
        }
        let grants = &self.rules.capabilities;
        let is_granted = grants.iter().any(|it| it.capability.matches(capability) && it.effects.contains(&effect));
        if !grants.is_empty() && !is_granted {
            return Err(Unmatchable::NotGranted);
        }
        let target = &rule.target;
        match capability.split_once('.').unwrap_or_default() {
            ("terminal", "run" | "start") => self.check_command(rule),
            _ if !rule.args_prefix.is_empty() => Err(Unmatchable::TargetForm("no command, so it has no arguments")),
            ("terminal", _) => check_form(may_begin(target, &["job:"]), "job:<id>"),
            ("file", _) => check_form(is_in_workspace(target), "a path inside the workspace"),
            ("browser", _) if may_begin(target, &["element:", "active-page"]) => self.check_traits(&[Trait::Network]),
            ("http" | "browser", _) => self.check_url(target),
            ("computer", _) => {
                let fits = may_begin(target, &["element:", "normalized:", "pixel:", "active-desktop"]);
                check_form(fits, "element:<role>:<name>, <normalized or pixel>:<x>,<y> or active-desktop")
            }
            ("memory", action) => {
                let fits = Scope::ALL.iter().any(|scope| may_begin(target, &[&format!("{scope}:{action}:")]));
                check_form(fits, "<scope>:<action>:<key or id>")
            }
            ("mcp", _) => {
                let fits = self.rules.mcp_servers.keys().any(|server| may_begin(target, &[&format!("{server}/")]));
                check_form(fits, "<server>/<tool>, for one of the policy's mcpServers")
            }
            _ => Ok(()),
        }
    }

    fn check_command(&self, rule: &AutoApproval) -> Result<(), Unmatchable> {
        let Some(command) = targets::command_in(&rule.target, &rule.capability) else {
            return check_form(may_begin(&rule.target, &[targets::PREFIX]), "command:<name or path>");
        };
        if commands::is_never_allowed(command) {
            return Err(Unmatchable::NeverAllowed);
        }
        if !self.lists_a_command_for(rule, command) {
            return Err(if command.contains(' ') { Unmatchable::ArgumentsInTarget } else { Unmatchable::NotListed });
        }
        let args = &rule.args_prefix;
        if args.first().is_some_and(|first| first == command) {
            return Err(Unmatchable::ProgramInArguments);
        }
        // What these two do depends on their subcommand.
        let is_open = args.is_empty() && matches!(commands::name(command).as_str(), "git" | "npm");
        if command.contains('*') || is_open {
            return Ok(());
        }
        // `git branch` is a read, and `git branch topic` is not.
        let with_operand = [args.as_slice(), &["operand".to_owned()]].concat();
        if commands::only_reads(command, args) && commands::only_reads(command, &with_operand) {
            return Err(Unmatchable::Read);
        }
        self.check_traits(&commands::traits(command, args))
    }

    fn lists_a_command_for(&self, rule: &AutoApproval, command: &str) -> bool {
        self.rules.allowed_commands.iter().any(|entry| {
            let mut own = vec![targets::of_name(entry)];
            if commands::is_path(entry) {
                own.extend(targets::of_file(Path::new(entry), &self.workspace));
            } else if commands::is_path(command) {
                // A listed name may lead to that file through `PATH`.
                return Pattern(commands::name(command)).matches(&commands::name(entry));
            }
            targets::is_named(&rule.target, &rule.capability, &own)
        })
    }

    fn check_url(&self, target: &Pattern) -> Result<(), Unmatchable> {
        const FORM: &str = "a URL with a path and no query, like https://example.com/ or https://example.com/*";
        self.check_traits(&[Trait::Network])?;
        let url = &target.0;
        check_form(may_begin(target, &["http://", "https://"]) && !url.contains(['?', '#']), FORM)?;
        if !url.contains('*') {
            check_form(http::target(url) == *url, FORM)?;
        }
        let fixed = fixed_start(target);
        let host_is_whole = fixed.split_once("://").is_some_and(|(_, rest)| rest.contains('/'));
        if host_is_whole && !self.rules.admits_url(fixed) { Err(Unmatchable::HostDenied) } else { Ok(()) }
    }

    fn check_traits(&self, traits: &[Trait]) -> Result<(), Unmatchable> {
        match traits.iter().find(|it| self.rules.denied_traits.contains(it)) {
            Some(denied) => Err(Unmatchable::TraitDenied(*denied)),
            None => Ok(()),
        }
    }
}

/// No HTTP method is always a read, because an `http.get` with a body is a change.
fn is_read(capability: &str) -> bool {
    let (kind, action) = capability.split_once('.').unwrap_or_default();
    kind.parse().ok().and_then(|kind| ActionFields::of(kind, action)).is_some_and(|action| action.only_reads)
}

fn check_form(fits: bool, form: &'static str) -> Result<(), Unmatchable> {
    if fits { Ok(()) } else { Err(Unmatchable::TargetForm(form)) }
}

/// What comes before the first `*`.
fn fixed_start(pattern: &Pattern) -> &str {
    pattern.0.split('*').next().unwrap_or_default()
}

/// Whether the pattern matches some text that begins with one of `starts`.
fn may_begin(pattern: &Pattern, starts: &[&str]) -> bool {
    let fixed = fixed_start(pattern);
    starts.iter().any(|start| fixed.starts_with(start) || pattern.0.contains('*') && start.starts_with(fixed))
}

/// A file's target is its path from the workspace. The targets of other kinds are taken for mistakes.
fn is_in_workspace(pattern: &Pattern) -> bool {
    let elsewhere = ["/", "../", "~/", targets::PREFIX, "http:/", "https:/"];
    !elsewhere.iter().any(|start| pattern.0.starts_with(start))
}
