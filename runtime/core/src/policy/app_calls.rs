//! What policy says differently about a call that an agent app runs itself.
//!
//! Such a call has no sandbox, so its text is all that can be judged. It is the app's shell that runs it, so the limits
//! of MELRA's own shell do not apply.

use std::path::Path;

use super::{
    commands::{self, CommandPart, PathAction, Word},
    concerns::Concern,
    denials::Denial,
    effective::Policy,
    findings::{FoundPath, PathKind},
    mode::Mode,
    review::{Assessment, Review},
    rule::{CompiledRule, Match, RuleDecision},
    subject::{ScriptPart, Subject},
};
use crate::operation::{Effect, Operation};

/// The system's temporary folders, with their links resolved.
const TEMPORARY_FOLDERS: [&str; 4] = ["/tmp", "/var/tmp", "/private/tmp", "/private/var/tmp"];

impl<'a> Review<'a> {
    pub(super) fn is_app_call(&self) -> bool {
        self.facts.findings.is_some_and(|findings| findings.is_run_by_app)
    }

    /// Whether the request is an app's call of another MCP server's tool, which only `tool` rules decide.
    pub(super) fn is_apps_mcp_call(&self) -> bool {
        self.is_app_call() && matches!(self.request.operation, Operation::Mcp(_))
    }

    /// The first `tool` rule with `decision` that matches the subject.
    pub(super) fn tool_rule(&self, decision: RuleDecision, subject: &Subject<'_>) -> Option<&'a CompiledRule> {
        let mut rules = self.policy.rules.rule_set().with_decision(decision);
        rules.find(|rule| rule.rule.tool.is_some() && rule.restricts(subject, self.policy.path_roots()) == Match::Yes)
    }

    pub(super) fn assess_apps_mcp_call(&self, subject: &Subject<'_>) -> Assessment<'a> {
        if let Some(rule) = self.tool_rule(RuleDecision::Ask, subject) {
            return Assessment::MustAsk(Concern::Rule(rule));
        }
        self.tool_rule(RuleDecision::Allow, subject).map_or(Assessment::LeftToApp, Assessment::Allowed)
    }

    /// Denies a program that a policy with `allowedCommands` does not list. A shell is judged by what it would run.
    pub(super) fn denial_of_apps_program(&self, subject: &Subject<'_>) -> Option<Denial<'a>> {
        let command = subject.command?;
        let part = command.part();
        let allowed = self.policy.rules.listed_commands()?;
        if !part.is_opaque && (part.is_builtin || part.words.is_empty()) {
            return None;
        }
        let program = part.words.first().and_then(Word::as_literal).filter(|_| !part.is_opaque);
        let is_admitted = program.is_some_and(|program| {
            commands::is_shell(program)
                || commands::is_allowed(program, allowed)
                || self.is_admitted_by_rule(command.index())
        });
        (!is_admitted).then(|| Denial::of_unlisted_program(program))
    }

    /// Only enforced mode asks about a read for where it goes. A plain download is ordinary work for an app.
    pub(super) fn concern_about_apps_read(&self, subject: &Subject<'_>) -> Option<Concern<'a>> {
        if self.policy.rules.mode != Mode::Enforced {
            return None;
        }
        let outside = subject.paths.iter().find(|found| self.policy.is_outside_sandbox(found));
        let read_outside = outside.map(|found| Concern::ReadOutside(Some(found.resolved.clone())));
        read_outside.or_else(|| self.policy.concern_about_hosts(self.request))
    }

    /// Whether the subject only makes `found` or adds to that folder, which destroys nothing wherever that is.
    pub(super) fn only_adds_to(&self, subject: &Subject<'_>, found: &FoundPath) -> bool {
        let Some(command) = subject.command.filter(|_| self.is_app_call()) else { return false };
        let call = &command.part().call;
        // A program that is given the temporary folder as its destination, as in `tar x -C /tmp`, puts files into it.
        let fills_temporary_folder = TEMPORARY_FOLDERS.iter().any(|folder| found.resolved == Path::new(folder))
            && !matches!(call.program.as_deref(), Some("chmod" | "chown" | "chgrp"));
        let overwrites_no_file = found.is_missing || found.is_folder || !found.is_exact;
        found.action == PathAction::Write && (call.only_adds && overwrites_no_file || fills_temporary_folder)
    }

    /// The concern about an app's command that deletes or moves the workspace's own folder. No hook could then record it.
    pub(super) fn removal_of_workspace(&self, subject: &Subject<'_>) -> Option<Concern<'a>> {
        let program = subject.command.filter(|_| self.is_app_call())?.part().call.program.as_deref();
        let workspace = &self.policy.workspace;
        let is_removed =
            |found: &FoundPath| found.action == PathAction::Delete && found.resolved == *workspace && !found.is_below;
        (matches!(program, Some("rm" | "mv")) && subject.paths.iter().any(is_removed))
            .then(|| Concern::ChangeOutside(workspace.clone()))
    }

    /// The secret that the subject reads. No sandbox hides a folder of credentials from an app's call, so the public
    /// keys in one can be told from the rest.
    pub(super) fn secret_concern(&self, subject: &Subject<'_>) -> Option<Concern<'a>> {
        let concern = self.policy.secret_concern(subject)?;
        if !self.is_app_call() {
            return Some(concern);
        }
        let is_public = |path: &Path| path.extension().is_some_and(|extension| extension == "pub");
        let mut without_public_keys = subject.clone();
        without_public_keys.paths.retain(|found| !is_public(&found.resolved));
        self.policy.secret_concern(&without_public_keys)
    }

    /// What `auto` says to an app's change that no rule matches, and that stays within the workspace and scratch paths.
    pub(super) fn assess_apps_change(&self, subject: &Subject<'_>) -> Assessment<'a> {
        let Some(command) = subject.command else {
            let is_scratch = subject.paths.iter().all(|found| found.kind == PathKind::Scratch);
            return if is_scratch { Assessment::LeftToApp } else { self.allow_if_undoable(subject) };
        };
        match command.part().call.unconfined_outward_action() {
            Some(action) => Assessment::Unapproved(Concern::Outward(action)),
            None if self.is_concealed_script(command) => {
                Assessment::Unapproved(Concern::Unparsed("the shell gets it from another command"))
            }
            None => self.allow_if_undoable(subject),
        }
    }

    /// Whether the command is shell code that is piped to a shell or decoded, so that its text shows nothing of it.
    /// Other code that is not known is everyday work, as `eval "$(pyenv init -)"` is.
    fn is_concealed_script(&self, command: ScriptPart<'_>) -> bool {
        let part = command.part();
        if !part.is_opaque || part.text != Word::unknown().text {
            return false;
        }
        let reads_input = |shell: &CommandPart| shell.call.code_source.as_ref().is_some_and(|code| code.file.is_none());
        let decodes = |part: &CommandPart| matches!(part.call.program.as_deref(), Some("base64" | "base32" | "xxd"));
        command.wrappers().next().is_some_and(reads_input)
            || self.analysis.is_some_and(|analysis| analysis.parts.iter().any(decodes))
    }
}

impl Policy {
    /// Whether a rule denies every command this change of the absolute `path`. An app's command is not kept from it,
    /// so the change can only be reported.
    #[doc(hidden)]
    pub fn denies_change_of(&self, path: &Path, is_folder: bool, is_deleted: bool) -> bool {
        let effects: &[Effect] = if is_deleted { &[Effect::Mutate, Effect::Destructive] } else { &[Effect::Mutate] };
        let rules = self.rules.rule_set().with_decision(RuleDecision::Deny).filter(|_| !self.rules.unhinged);
        let mut patterns =
            rules.flat_map(|rule| effects.iter().filter_map(|effect| rule.path_for("terminal.shell", *effect)));
        patterns.any(|pattern| pattern.matches(path, is_folder, self.path_roots()))
    }
}
