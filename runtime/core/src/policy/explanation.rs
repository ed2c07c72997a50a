//! Says in a sentence why policy asks or denies.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{
    commands::{CommandPart, OutwardAction, Word},
    concerns::Concern,
    effective::Policy,
    reason::Reason,
    review::{Assessment, Review},
    rule::{CompiledRule, Match, Rule, RuleDecision},
    subject::Subject,
};
use crate::{display::shorten, redact::scrub};

/// The most characters of a command or path that a sentence quotes.
const MAX_QUOTED_CHARS: usize = 80;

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
        let tool = subject.tool.filter(|_| rule.rule.tool.is_some());
        let place =
            rule.rule.host.as_deref().or(tool).map(|place| format!(" for {}", quote(place))).unwrap_or_default();
        let rule_reason = rule.rule.reason.as_deref().map(scrub);
        let ending = rule_reason.as_ref().map_or(".".into(), |reason| format!(": {reason}"));
        Self { rule_reason, ..Self::new(&format!("Rule {} {verb} {what}{place}{ending}", rule.name)) }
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
                    "{it} is not wholly known until it runs, so it could be what rule {} is about; spelt out, it would not ask.",
                    rule.name
                )
            }
            Concern::Unparsed(error) => {
                format!(
                    "The script could not be parsed ({}), so nothing is known about it.",
                    shorten(&scrub(error), MAX_QUOTED_CHARS)
                )
            }
            Concern::Secret(Some(secret)) => format!("{it} reads {}, which holds secrets.", path(secret)),
            Concern::Secret(None) => format!("{it} prints a credential."),
            Concern::Outward(action) => format!("{it} {}, which cannot be undone.", describe_outward(*action)),
            Concern::ChangeOutside(outside) if outside.parent() == Some(Path::new("/tmp")) && !self.is_app_call() => {
                format!(
                    "{it} changes {}, which is outside the workspace; a path in $TMPDIR would not ask.",
                    path(outside)
                )
            }
            Concern::ChangeOutside(folder) if *folder == self.policy.workspace => {
                format!("{it} removes the workspace itself.")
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
                format!("{it} could change a repository outside the workspace, which no snapshot covers.")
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
}

impl Policy {
    /// An absolute path as a person would write it: from the workspace, from `~`, or whole.
    pub(super) fn path_as_written(&self, path: &Path) -> String {
        let from_home = self.rules.user_home.as_ref().and_then(|home| path.strip_prefix(home).ok());
        match (path.strip_prefix(&self.workspace), from_home) {
            (Ok(relative), _) if relative != Path::new("") => relative.to_string_lossy().into_owned(),
            (_, Some(from_home)) => format!("~/{}", from_home.to_string_lossy()),
            _ => path.to_string_lossy().into_owned(),
        }
    }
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

pub(super) fn quote(text: &str) -> String {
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
