//! Chooses the rules that a prompt offers, which would stop it asking.

use std::path::Path;

use super::{
    commands::{CommandPart, OutwardAction, Word, is_path},
    concerns::Concern,
    effective::Policy,
    hosts::{host_of, parse_web_url},
    path_pattern::PathPattern,
    review::{Assessment, Review},
    rule::{Rule, RuleDecision},
    secrets::HOME_CREDENTIALS,
    subject::Subject,
};
use crate::{
    operation::{Effect, Kind},
    pattern::Pattern,
    redact::scrub,
};

/// A prompt that would need more rules than this offers none.
const MAX_OFFERED_RULES: usize = 5;

impl Review<'_> {
    /// The rules that remove every concern, or `None` if some concern is one that no rule removes.
    pub(super) fn rules_to_offer(&self, assessments: &[Assessment<'_>]) -> Option<Vec<Rule>> {
        let mut offered = Vec::new();
        for (subject, assessment) in self.subjects.iter().zip(assessments) {
            let Some(concern) = assessment.concern() else { continue };
            // The rule for a wrapped command covers its wrapper.
            let is_covered_wrapper = subject.command.is_some_and(|command| command.part().only_starts_others());
            if is_covered_wrapper && concern.ends_with_rule_for_wrapped() {
                continue;
            }
            // A rule that quotes a secret must not be stored, and with the secret hidden it would match nothing.
            let rule = self.rule_for(concern, subject)?.checked().ok().filter(|rule| !holds_secret(rule))?;
            if !offered.contains(&rule) {
                offered.push(rule);
            }
        }
        (offered.len() <= MAX_OFFERED_RULES).then_some(offered)
    }

    /// The narrowest useful rule that removes one concern.
    fn rule_for(&self, concern: &Concern<'_>, subject: &Subject<'_>) -> Option<Rule> {
        let policy = self.policy;
        let allow = Rule::new(RuleDecision::Allow);
        match concern {
            Concern::Rule(_)
            | Concern::HiddenCommand(_)
            | Concern::Unparsed(_)
            | Concern::RunsLater(_)
            | Concern::Warning => None,
            // A misled agent asks for just this, and one answer must not hand it every key for good.
            Concern::Secret(None) => None,
            Concern::Secret(Some(path)) | Concern::ReadOutside(Some(path)) if policy.may_reach_credential(path) => None,
            Concern::Secret(Some(path)) | Concern::ReadOutside(Some(path)) => {
                let effects = Some(vec![Effect::Read]);
                Some(Rule { path: Some(policy.pattern_for(path)), effects, ..allow })
            }
            Concern::ChangeOutside(path) if *path == policy.workspace => None,
            Concern::ChangeOutside(path) => {
                let folder = path.parent().filter(|folder| !policy.may_reach_credential(folder))?;
                Some(Rule { path: Some(format!("{}/", policy.pattern_for(folder))), ..allow })
            }
            // A rule for all of `rm` would end this check for every other file too.
            Concern::Unrecoverable(_) if let Some(command) = subject.command => {
                let path = Some(self.pattern_for_file_change(subject)?);
                Some(Rule { path, ..self.rule_for_command(command.part(), subject)? })
            }
            Concern::UnlistedHost => {
                let mut urls = self.request.operation.as_kind().fetched_url().into_iter();
                let url = urls.find(|url| policy.rules.may_reach_unlisted_host(url)).and_then(parse_web_url)?;
                Some(Rule { host: Some(host_of(&url).into()), effects: Some(subject.effects.clone()), ..allow })
            }
            // A rule for `sudo` would cover every command that it starts.
            Concern::Outward(OutwardAction::SystemChange)
                if subject.command.is_some_and(|command| self.starts_others(command.index())) =>
            {
                None
            }
            Concern::Outward(_)
                if let Some(command) = subject.command
                    && let guessed = &command.part().call.guessed
                    && (guessed.has_outward_task || guessed.outward.is_some()) =>
            {
                self.rule_for_guess(command.part(), subject)
            }
            _ => match subject.command {
                Some(command) => self.rule_for_command(command.part(), subject),
                None => self.rule_for_operation(subject),
            },
        }
    }

    fn rule_for_command(&self, part: &CommandPart, subject: &Subject<'_>) -> Option<Rule> {
        let allow = Rule::new(RuleDecision::Allow);
        if part.is_opaque || part.call.is_redefined {
            return None;
        }
        if (part.is_builtin || part.words.is_empty()) && !part.call.runs_code {
            let written = subject.paths.iter().find(|found| found.is_changed() && found.is_exact)?;
            return Some(Rule { path: Some(self.policy.pattern_for(&written.resolved)), ..allow });
        }

        let spelling = part.words.first().and_then(Word::as_literal)?;
        let program =
            if is_path(spelling) && !part.names_system_program() { spelling } else { part.call.program.as_ref()? };
        let mut words = vec![program];
        for subcommand in part.call.operands.iter().take(part.call.subcommand_count) {
            words.push(subcommand.word.as_literal().filter(|_| !subcommand.may_be_option_value)?);
        }
        let mut rule = Rule { command: Some(words.join(" ")), ..allow };
        // A rule for a client such as `curl` would otherwise allow every destination.
        if let [host] = subject.hosts.as_slice()
            && !part.call.may_have_other_flags
        {
            rule.host = Some(host.clone());
        }
        Some(rule)
    }

    fn starts_others(&self, part: usize) -> bool {
        self.analysis.is_some_and(|analysis| analysis.wrapped_by(part).next().is_some())
    }

    /// What only a name suggests, as in `npm run deploy`, is allowed for that name and for no other.
    fn rule_for_guess(&self, part: &CommandPart, subject: &Subject<'_>) -> Option<Rule> {
        let mut rule = self.rule_for_command(part, subject)?;
        let names = part.call.operands.iter().skip(part.call.subcommand_count);
        let names = names.map(|name| {
            name.word.as_literal().filter(|word| !name.may_be_option_value && !word.contains([' ', '*', '\n']))
        });
        let names: Vec<_> = names.collect::<Option<_>>()?;
        let is_named_by_path = part.words.first().and_then(Word::as_literal).is_some_and(is_path);
        if names.is_empty() && !is_named_by_path {
            return None;
        }
        rule.command = rule.command.map(|command| [&[command.as_str()], &names[..]].concat().join(" "));
        Some(rule)
    }

    fn rule_for_operation(&self, subject: &Subject<'_>) -> Option<Rule> {
        let mut rule = Rule::new(RuleDecision::Allow);
        if let Some(tool) = subject.tool {
            return (!tool.contains('*')).then(|| Rule { tool: Some(Pattern(tool.into())), ..rule });
        }
        rule.capability = Some(Pattern(subject.capability.into()));
        rule.host = subject.hosts.first().cloned();
        match self.request.operation.kind() {
            Kind::File if !subject.paths.is_empty() => rule.path = Some(self.pattern_for_file_change(subject)?),
            Kind::Browser | Kind::Http if rule.host.is_none() => return None,
            _ => {}
        }
        Some(rule)
    }

    /// The folder that holds all of a file change's paths, or its one path if that is in the workspace's root.
    fn pattern_for_file_change(&self, subject: &Subject<'_>) -> Option<String> {
        let workspace = &self.policy.workspace;
        let first = &subject.paths.first()?.resolved;
        let holds_all = |place: &&Path| subject.paths.iter().all(|found| found.resolved.starts_with(place));
        let mut folders =
            first.ancestors().skip(1).take_while(|folder| folder.starts_with(workspace) && folder != workspace);
        match folders.find(holds_all) {
            Some(folder) => Some(format!("{}/", self.policy.pattern_for(folder))),
            None => holds_all(&first.as_path()).then(|| self.policy.pattern_for(first)),
        }
    }
}

impl Policy {
    /// Whether `path` is a credential in the user's home, lies in one or holds one. A home that is not known may be
    /// anywhere.
    fn may_reach_credential(&self, path: &Path) -> bool {
        let Some(home) = &self.rules.user_home else { return !path.starts_with(&self.workspace) };
        let mut credentials = HOME_CREDENTIALS.iter().map(|credential| home.join(credential.path));
        credentials.any(|credential| credential.starts_with(path) || path.starts_with(credential))
    }

    fn pattern_for(&self, path: &Path) -> String {
        PathPattern::text_for(&self.path_as_written(path))
    }
}

fn holds_secret(rule: &Rule) -> bool {
    let line = rule.to_command_line();
    scrub(&line) != line
}
