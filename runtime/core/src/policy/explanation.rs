//! Says in a sentence why policy asks or denies, and which rules would stop it asking.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{
    commands::{CommandPart, OutwardAction, Word, is_path},
    concerns::Concern,
    effective::Policy,
    hosts::{host_of, parse_web_url},
    path_pattern::PathPattern,
    reason::Reason,
    review::{Assessment, Review},
    rule::{CompiledRule, Match, Rule, RuleDecision},
    secrets::HomeCredential,
    subject::Subject,
};
use crate::{display::shorten, operation::Kind, pattern::Pattern, redact::scrub};

/// The most characters of a command or path that a sentence quotes.
const MAX_QUOTED_CHARS: usize = 80;
/// A prompt that would need more rules than this offers none.
const MAX_OFFERED_RULES: usize = 5;

/// The words that go with a decision. They quote the agent's text, so whoever prints them must escape them.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Explanation {
    /// One sentence that says why.
    pub why: String,
    /// The rules that together would let such a request run unasked.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub offered_rules: Vec<Rule>,
    /// The `reason` of the rule that decided, as its author wrote it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rule_reason: Option<String>,
}

impl Explanation {
    pub(super) fn new(why: &str) -> Self {
        Self { why: scrub(why), ..Self::default() }
    }

    /// Explains that `rule` matches the subject.
    pub(super) fn of_rule(rule: &CompiledRule, subject: &Subject<'_>) -> Self {
        let verb = match rule.decision() {
            RuleDecision::Allow => "allows",
            RuleDecision::Ask => "always asks about",
            RuleDecision::Deny => "denies",
        };
        let what = match (subject.command, &rule.rule.path) {
            (Some(command), None) => match &rule.rule.flags {
                Some(flags) => format!("{} with {}", name_of(command.part()), flags.join(" or ")),
                None => rule.rule.command.as_deref().map_or_else(|| name_of(command.part()), quote),
            },
            (Some(command), Some(path)) => format!("{}, which touches {}", name_of(command.part()), quote(path)),
            (None, Some(path)) => format!("{} of {}", subject.capability, quote(path)),
            (None, None) => format!("this {}", subject.capability),
        };
        let rule_reason = rule.rule.reason.as_deref().map(scrub);
        let ending = rule_reason.as_ref().map_or(".".into(), |reason| format!(": {reason}"));
        Self { rule_reason, ..Self::new(&format!("Rule {} {verb} {what}{ending}", rule.name)) }
    }

    /// The commands that add the offered rules, as one line.
    pub fn command_to_stop_asking(&self) -> Option<String> {
        let lines: Vec<_> = self.offered_rules.iter().map(Rule::to_command_line).collect();
        (!lines.is_empty()).then(|| lines.join(" && "))
    }
}

impl<'a> Concern<'a> {
    pub(super) fn reason(&self) -> Reason<'a> {
        match self {
            Self::Rule(rule) => Reason::Rule(&rule.name),
            Self::HiddenCommand(_) => Reason::CommandUnknown,
            Self::Unparsed(_) => Reason::ScriptUnparsed,
            Self::Secret(_) => Reason::SecretRead,
            Self::Outward(action) => Reason::Outward(*action),
            Self::ChangeOutside(_) => Reason::ChangeOutsideWorkspace,
            Self::RunsLater(_) => Reason::CodeRunsLater,
            Self::Network | Self::SharesNetwork => Reason::NeedsNetwork,
            Self::NoSandbox => Reason::SandboxMissing,
            Self::NoSnapshot | Self::Unrecoverable(_) | Self::OuterRepository => Reason::NotUndoable,
            Self::ReadOutside(_) => Reason::ReadOutsideWorkspace,
            Self::UnlistedHost => Reason::ReadOfUnlistedHost,
            Self::Warning | Self::Change => Reason::ApprovalRequired,
        }
    }
}

impl Review<'_> {
    /// Explains `concern`, which is about `subject` and is the strictest of the `assessments`.
    pub(super) fn explain(
        &self,
        concern: &Concern<'_>,
        subject: &Subject<'_>,
        assessments: &[Assessment<'_>],
    ) -> Explanation {
        if let Concern::Rule(rule) = concern {
            let mut explanation = Explanation::of_rule(rule, subject);
            let mut denials = self.policy.rules.rule_set().with_decision(RuleDecision::Deny);
            if let Some(denial) =
                denials.find(|denial| denial.restricts(subject, self.policy.path_roots()) == Match::Maybe)
            {
                explanation.why += &scrub(&format!(" (Its words do not rule out what rule {} denies.)", denial.name));
            }
            return explanation;
        }
        let offered_rules = if *concern == Concern::Warning { None } else { self.rules_to_offer(assessments) };
        Explanation {
            offered_rules: offered_rules.unwrap_or_default(),
            ..Explanation::new(&self.sentence(concern, subject))
        }
    }

    pub(super) fn sentence(&self, concern: &Concern<'_>, subject: &Subject<'_>) -> String {
        let it = subject
            .command
            .map_or_else(|| format!("This {}", subject.capability), |command| capitalise(&name_of(command.part())));
        let path = |path: &Path| quote(&self.policy.path_as_written(path));
        match concern {
            Concern::Rule(rule) => Explanation::of_rule(rule, subject).why,
            Concern::HiddenCommand(rule) => {
                format!(
                    "{it} is not known until it runs, so it could be what rule {} is about; spelt out, it would not ask.",
                    rule.name
                )
            }
            Concern::Unparsed(error) => {
                format!(
                    "The script could not be parsed ({}), so nothing is known about it.",
                    shorten(error, MAX_QUOTED_CHARS)
                )
            }
            Concern::Secret(Some(secret)) => format!("{it} reads {}, which holds secrets.", path(secret)),
            Concern::Secret(None) => format!("{it} prints a credential."),
            Concern::Outward(action) => format!("{it} {}, which cannot be undone.", describe_outward(*action)),
            Concern::ChangeOutside(outside) if outside.parent() == Some(Path::new("/tmp")) => {
                format!(
                    "{it} changes {}, which is outside the workspace; a path in $TMPDIR would not ask.",
                    path(outside)
                )
            }
            Concern::ChangeOutside(outside) => {
                format!("{it} changes {}, which is outside the workspace and cannot be undone.", path(outside))
            }
            Concern::RunsLater(file) => {
                format!("{it} changes {}, which git would later run outside the sandbox.", path(file))
            }
            Concern::Network => format!("{it} needs the network, and what it sends cannot be taken back."),
            Concern::SharesNetwork => {
                format!(
                    "{it} would get the network that a rule gives to another command of this script; run alone, it would not ask."
                )
            }
            Concern::NoSandbox => format!("{it} would run without a whole sandbox; melra doctor says what is missing."),
            Concern::NoSnapshot => {
                format!("{it} could not be undone, because there is no whole snapshot of what it may change.")
            }
            Concern::Unrecoverable(lost) => {
                format!("{it} changes {}, which snapshots leave out, so it could not be undone.", path(lost))
            }
            Concern::OuterRepository => {
                format!("{it} changes a repository outside the workspace, which no snapshot covers.")
            }
            Concern::ReadOutside(Some(outside)) => {
                format!("{it} reads {}, which is outside the workspace.", path(outside))
            }
            Concern::ReadOutside(None) => format!("{it} may read a path outside the workspace."),
            Concern::UnlistedHost => {
                format!("{it} contacts a host that the policy does not name, and a URL can carry data out.")
            }
            Concern::Warning => "The task carries a warning, which a person must see.".into(),
            Concern::Change => format!("{it} is a change, and the policy asks about each change."),
        }
    }

    /// The rules that remove every concern, or `None` if some concern is one that no rule removes.
    fn rules_to_offer(&self, assessments: &[Assessment<'_>]) -> Option<Vec<Rule>> {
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
            Concern::Secret(Some(path))
                if HomeCredential::containing(path, policy.rules.user_home.as_deref()).is_some() =>
            {
                None
            }
            Concern::Secret(Some(path)) | Concern::ReadOutside(Some(path)) => {
                let effects = Some(vec![crate::operation::Effect::Read]);
                Some(Rule { path: Some(policy.pattern_for(path)), effects, ..allow })
            }
            Concern::ChangeOutside(path) => {
                // Such a rule would allow nearly every change that the user can make.
                let is_too_wide =
                    |folder: &&Path| policy.rules.user_home.as_ref().is_none_or(|home| home.starts_with(folder));
                let folder = path.parent().filter(|folder| !is_too_wide(folder))?;
                Some(Rule { path: Some(format!("{}/", policy.pattern_for(folder))), ..allow })
            }
            Concern::UnlistedHost => {
                let mut urls = self.request.operation.as_kind().fetched_url().into_iter();
                let url = urls.find(|url| policy.rules.may_reach_unlisted_host(url)).and_then(parse_web_url)?;
                Some(Rule { host: Some(host_of(&url).into()), effects: Some(subject.effects.clone()), ..allow })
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
    /// An absolute path as a person would write it: from the workspace, from `~`, or whole.
    fn path_as_written(&self, path: &Path) -> String {
        let from_home = self.rules.user_home.as_ref().and_then(|home| path.strip_prefix(home).ok());
        match (path.strip_prefix(&self.workspace), from_home) {
            (Ok(relative), _) if relative != Path::new("") => relative.to_string_lossy().into_owned(),
            (_, Some(from_home)) => format!("~/{}", from_home.to_string_lossy()),
            _ => path.to_string_lossy().into_owned(),
        }
    }

    fn pattern_for(&self, path: &Path) -> String {
        PathPattern::text_for(&self.path_as_written(path))
    }
}

fn holds_secret(rule: &Rule) -> bool {
    let line = rule.to_command_line();
    scrub(&line) != line
}

/// Names a command by its program and subcommands. Its other arguments may hold secrets, and a task's record has them.
fn name_of(part: &CommandPart) -> String {
    let Some(program) = part.words.first().and_then(Word::as_literal) else {
        return if part.words.is_empty() && !part.call.runs_code { "a redirection" } else { "a command" }.into();
    };
    let subcommands =
        part.call.operands.iter().take(part.call.subcommand_count).filter(|operand| !operand.may_be_option_value);
    let words: Vec<_> =
        [program].into_iter().chain(subcommands.map_while(|operand| operand.word.as_literal())).collect();
    quote(&words.join(" "))
}

fn capitalise(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

fn quote(text: &str) -> String {
    // A secret that is cut in half would no longer be recognised.
    format!("`{}`", shorten(&scrub(text), MAX_QUOTED_CHARS))
}

fn describe_outward(action: OutwardAction) -> &'static str {
    match action {
        OutwardAction::Push => "pushes to another repository",
        OutwardAction::Publish => "publishes",
        OutwardAction::Deploy => "deploys",
        OutwardAction::Send => "sends data or a change to a server",
        OutwardAction::ServiceChange => "changes another service",
        OutwardAction::SystemChange => "changes this machine beyond the workspace",
        OutwardAction::RunDownload => "runs downloaded code with the network open",
    }
}
