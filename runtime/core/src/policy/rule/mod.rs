//! The entries of a policy's `rules`, each of which allows, asks about or denies what it matches.
//!
//! A [`Rule`] is an entry as it is written. `compiled` checks one and matches it, and `set` holds those in force.

mod command_pattern;
mod compiled;
mod set;
mod validation;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{input::Problems, names::named, operation::Effect, pattern::Pattern, task::summary::shell_word};
pub(super) use {command_pattern::Match, compiled::CompiledRule, set::RuleSet};

named!(
    /// What a rule does with an operation that it matches. The stricter compares as the greater.
    RuleDecision { Allow = "allow", Ask = "ask", Deny = "deny" }
);

// One entry of `rules`. It matches an operation if all the fields that it has do.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Rule {
    pub decision: RuleDecision,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 200))]
    pub id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 200))]
    pub capability: Option<Pattern>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 3))]
    pub effects: Option<Vec<Effect>>,
    /// A line of .gitignore; {a,b} and ~/ work too
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4096))]
    pub path: Option<String>,
    /// A program and its subcommands, like "git push"
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 512))]
    pub command: Option<String>,
    /// Options, of which the command must have one
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 100), inner(length(min = 1, max = 200)))]
    pub flags: Option<Vec<String>>,
    /// A host, with its subdomains
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 255))]
    pub host: Option<String>,
    /// <server>/<tool> of another MCP server
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 400))]
    pub tool: Option<Pattern>,
    /// Shown to the agent and the person
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1000))]
    pub reason: Option<String>,
}

impl Rule {
    /// A rule that matches nothing yet. It is valid once one of the fields that match is set.
    pub fn new(decision: RuleDecision) -> Self {
        Self {
            decision,
            id: None,
            capability: None,
            effects: None,
            path: None,
            command: None,
            flags: None,
            host: None,
            tool: None,
            reason: None,
        }
    }

    /// The rule for a command such as `git push`. If that has options, a call must have them all.
    pub fn for_command(decision: RuleDecision, command: &str) -> Result<Self, Problems> {
        Self { command: Some(command.into()), ..Self::new(decision) }.checked()
    }

    pub fn for_path(decision: RuleDecision, pattern: &str) -> Result<Self, Problems> {
        Self { path: Some(pattern.into()), ..Self::new(decision) }.checked()
    }

    /// Returns the rule, unless it has a bad pattern or could never match.
    pub fn checked(self) -> Result<Self, Problems> {
        CompiledRule::new(self, String::new(), "").map(|compiled| compiled.rule)
    }

    /// The `melra policy` command that adds this rule.
    pub fn to_command_line(&self) -> String {
        let mut line = format!("melra policy {}", self.decision);
        if let Some(command) = &self.command {
            line += &format!(" {}", shell_word(command));
        }
        let effects = self.effects.iter().flatten().map(|effect| effect.name()).collect::<Vec<_>>().join(",");
        let options = [
            ("capability", self.capability.as_ref().map(|pattern| &pattern.0)),
            ("effects", self.effects.as_ref().map(|_| &effects)),
            ("path", self.path.as_ref()),
            ("host", self.host.as_ref()),
            ("tool", self.tool.as_ref().map(|pattern| &pattern.0)),
        ];
        for (name, value) in options {
            if let Some(value) = value {
                line += &format!(" --{name} {}", shell_word(value));
            }
        }
        for flag in self.flags.iter().flatten() {
            line += &format!(" --flag={}", shell_word(flag));
        }
        line
    }
}
