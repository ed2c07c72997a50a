//! The rules in force: those of the policy file, and those of the workspace's team file.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Rule, RuleDecision, compiled::CompiledRule};
use crate::input::{Author, InputReader, Problem, Problems, parse_operator_document};

// The content of `.melra/rules.json`.
#[derive(Deserialize, JsonSchema)]
struct TeamFile {
    #[serde(default)]
    #[schemars(length(max = 1000))]
    rules: Vec<Rule>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(in crate::policy) struct RuleSet {
    own: Vec<CompiledRule>,
    team: Vec<CompiledRule>,
}

impl RuleSet {
    pub(in crate::policy) fn new(rules: &[Rule]) -> Result<Self, Problems> {
        Ok(Self { own: compile(rules, "")?, team: Vec::new() })
    }

    /// Adds the rules of a team's file to those that are there. A cloned repository is not trusted, so the rules that
    /// allow are checked and then left out.
    pub(in crate::policy) fn add_team_file(&mut self, bytes: &[u8]) -> Result<(), Problems> {
        static READER: InputReader<TeamFile> = InputReader::new(Author::Operator);
        let file = READER.read(parse_operator_document(bytes)?)?;
        let restrictions =
            compile(&file.rules, "team-")?.into_iter().filter(|rule| rule.decision() != RuleDecision::Allow);
        for rule in restrictions {
            if !self.team.iter().any(|known| known.rule == rule.rule) {
                self.team.push(rule);
            }
        }
        Ok(())
    }

    pub(in crate::policy) fn is_empty(&self) -> bool {
        self.own.is_empty() && self.team.is_empty()
    }

    pub(in crate::policy) fn with_decision(&self, decision: RuleDecision) -> impl Iterator<Item = &CompiledRule> {
        self.own.iter().chain(&self.team).filter(move |rule| rule.decision() == decision)
    }

    /// The rules that deny, and then those that ask.
    pub(in crate::policy) fn restrictions(&self) -> impl Iterator<Item = &CompiledRule> {
        self.with_decision(RuleDecision::Deny).chain(self.with_decision(RuleDecision::Ask))
    }

    pub(in crate::policy) fn team_rules(&self) -> impl Iterator<Item = &CompiledRule> {
        self.team.iter()
    }

    pub(in crate::policy) fn remove_allow_rules(&mut self) {
        self.own.retain(|rule| rule.decision() != RuleDecision::Allow);
    }
}

/// Compiles the rules of one file. One without an id is named by `name_prefix` and its position.
fn compile(rules: &[Rule], name_prefix: &str) -> Result<Vec<CompiledRule>, Problems> {
    let mut compiled = Vec::new();
    let mut problems = Vec::new();
    for (index, rule) in rules.iter().enumerate() {
        if rule.id.is_some() && rules.iter().take(index).any(|earlier| earlier.id == rule.id) {
            problems.push(Problem::new(format!("rules[{index}].id"), "an earlier rule has the same id"));
        }
        let name = rule.id.clone().unwrap_or_else(|| format!("{name_prefix}{index}"));
        match CompiledRule::new(rule.clone(), name, &format!("rules[{index}].")) {
            Ok(rule) => compiled.push(rule),
            Err(Problems(found)) => {
                let id_note = rule.id.as_ref().map(|id| format!(" (the rule {id:?})")).unwrap_or_default();
                problems.extend(found.into_iter().map(|problem| Problem::new(problem.path, problem.why + &id_note)));
            }
        }
    }
    if problems.is_empty() { Ok(compiled) } else { Err(Problems(problems)) }
}
