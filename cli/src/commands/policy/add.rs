//! `melra policy allow`, `ask` and `deny` each add one rule.

use clap::ArgGroup;
use melra_core::{
    operation::Effect,
    pattern::Pattern,
    policy::{Rule, RuleDecision},
    refusal::Refusal,
};
use serde::Serialize;

use super::{list::describe_rule, outranking::find_stricter_rule};
use crate::{
    args::Global,
    exit_code,
    failure::{CommandResult, Failure},
    policy_files::edit::{AddedRule, RulesFile, add_rule},
    settings::Settings,
    terminal::{escape_hidden, notice, print_report_or_json},
};

// The arguments of `melra policy allow`, `ask` and `deny`.
#[derive(Debug, Clone, clap::Args)]
#[command(group(ArgGroup::new("conditions").required(true).multiple(true)))]
pub(crate) struct NewRule {
    /// A program and its subcommands, like 'git push'
    #[arg(group = "conditions")]
    command: Option<String>,
    /// Paths, as a line of .gitignore names them
    #[arg(long, group = "conditions", value_name = "PATTERN")]
    path: Option<String>,
    /// A host, with its subdomains
    #[arg(long, group = "conditions")]
    host: Option<String>,
    /// A tool of another MCP server
    #[arg(long, group = "conditions", value_name = "SERVER/TOOL")]
    tool: Option<String>,
    /// Only this capability, like 'file.*'
    #[arg(long, group = "conditions", value_name = "PATTERN")]
    capability: Option<String>,
    /// Only these of read, mutate and destructive, separated by commas
    #[arg(long, group = "conditions", value_delimiter = ',')]
    effects: Vec<Effect>,
    /// Only a command that has this option; repeat it for several, of which any one matches
    #[arg(long = "flag", group = "conditions", value_name = "OPTION", allow_hyphen_values = true)]
    flags: Vec<String>,
    /// Why, for the agent, the prompt and the receipt
    #[arg(long)]
    reason: Option<String>,
    /// A name for the rule [default: its position]
    #[arg(long)]
    id: Option<String>,
    /// Add it to the workspace's .melra/rules.json, for the team to commit (ask and deny only)
    #[arg(long)]
    team: bool,
}

/// The command's JSON output.
#[derive(Serialize)]
struct Output {
    #[serde(flatten)]
    result: AddedRule,
    /// Why the rule may not have the effect that the person expects.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

impl NewRule {
    fn into_rule(self, decision: RuleDecision) -> Result<Rule, Refusal> {
        let mut rule = Rule::new(decision);
        rule.id = self.id;
        rule.capability = self.capability.map(Pattern);
        rule.effects = (!self.effects.is_empty()).then_some(self.effects);
        rule.path = self.path;
        rule.command = self.command;
        rule.flags = (!self.flags.is_empty()).then_some(self.flags);
        rule.host = self.host;
        rule.tool = self.tool.map(Pattern);
        rule.reason = self.reason;
        Ok(rule.checked()?)
    }
}

pub(super) fn add(settings: &Settings, decision: RuleDecision, arguments: NewRule, global: &Global) -> CommandResult {
    let is_for_team = arguments.team;
    if is_for_team && decision == RuleDecision::Allow {
        let reason = "a team's file can only ask and deny, since a cloned repository is not trusted; leave out --team";
        return Err(Failure::Usage(reason.into()));
    }
    let rule = arguments.into_rule(decision)?;
    let result = if is_for_team { RulesFile::of_team(settings)?.add(&rule)? } else { add_rule(settings, &rule)? };

    // The file may be new.
    let policy_file = settings.policy_file_or_default();
    let settings = Settings { policy_file: policy_file.exists().then(|| policy_file.clone()), ..settings.clone() };
    let mut warnings = Vec::new();
    match settings.policy() {
        Ok(policy) => {
            if let Some(name) = find_stricter_rule(&settings, &policy, &rule) {
                warnings.push(format!("The stricter rule {name} outranks it. `melra policy list` shows that rule."));
            }
            if !is_for_team && melra_adapters::passes_through(&policy_file, &policy.workspace) {
                warnings.push("The file is in the workspace, so a running server must restart to read it.".into());
            }
        }
        Err(failure) => warnings.push(format!("MELRA cannot start here: {failure}")),
    }

    for warning in &warnings {
        notice(&format!("melra: {warning}"));
    }
    print_report_or_json(global, &Output { result, warnings }, render_report)?;
    Ok(exit_code::SUCCESS)
}

fn render_report(output: &Output) -> String {
    let AddedRule { added, listed } = &output.result;
    let (name, file) = (&listed.name, &listed.file);
    let heading =
        if *added { format!("Added rule {name} to {file}") } else { format!("Already rule {name} of {file}") };
    escape_hidden(&format!("{heading}: {}", describe_rule(&listed.rule)))
}
