//! `melra policy list` shows the rules of the policy file and of the team's file, and `remove` takes one out.

use serde::Serialize;
use serde_json::Value;

use crate::{
    args::Global,
    exit_code,
    failure::{CommandResult, Failure},
    policy_files::edit::{ListedRule, RulesFile},
    settings::Settings,
    terminal::{escape_hidden, notice, print_report_or_json},
};

// The arguments of `melra policy remove`.
#[derive(Debug, Clone, clap::Args)]
pub(crate) struct Remove {
    /// The rule's id or position, as `melra policy list` shows it
    name: String,
    /// Look only in the team's file
    #[arg(long)]
    team: bool,
}

/// The JSON output of `melra policy list`.
#[derive(Serialize)]
struct Listing {
    rules: Vec<ListedRule>,
}

/// The JSON output of `melra policy remove`.
#[derive(Serialize)]
struct Removal {
    removed: bool,
    #[serde(flatten)]
    listed: ListedRule,
}

/// The operator's rules, and then the team's.
pub(super) fn all_rules(settings: &Settings) -> Result<Vec<ListedRule>, Failure> {
    let mut rules = RulesFile::of_operator(settings).list()?;
    match RulesFile::of_team(settings) {
        Ok(file) => rules.extend(file.list()?),
        // The workspace depends on the policy. The operator's rules are still shown, since a bad one may be the cause.
        Err(failure) => notice(&format!("melra: the team's rules are left out: {failure}")),
    }
    Ok(rules)
}

pub(super) fn list(settings: &Settings, global: &Global) -> CommandResult {
    print_report_or_json(global, &Listing { rules: all_rules(settings)? }, render_listing)?;
    Ok(exit_code::SUCCESS)
}

pub(super) fn remove(settings: &Settings, arguments: &Remove, global: &Global) -> CommandResult {
    let name = &arguments.name;
    let mut removed = if arguments.team { None } else { RulesFile::of_operator(settings).remove(name)? };
    if removed.is_none() {
        removed = RulesFile::of_team(settings)?.remove(name)?;
        if removed.is_some() {
            notice("melra: A running server keeps a team's rule until it restarts.");
        }
    }

    let listed = removed.ok_or_else(|| Failure::NoSuchRule(name.clone()))?;
    print_report_or_json(global, &Removal { removed: true, listed }, |Removal { listed, .. }| {
        escape_hidden(&format!("Removed rule {} from {}: {}", listed.name, listed.file, describe_rule(&listed.rule)))
    })?;
    Ok(exit_code::SUCCESS)
}

fn render_listing(listing: &Listing) -> String {
    if listing.rules.is_empty() {
        return "No rules. Add one with, for example: melra policy ask 'git push'".into();
    }
    let width = listing.rules.iter().map(|listed| listed.name.chars().count()).max().unwrap_or(0);
    let mut lines = Vec::new();
    for rules in listing.rules.chunk_by(|one, next| one.file == next.file) {
        lines.push(escape_hidden(&rules[0].file));
        for ListedRule { name, rule, ignored, .. } in rules {
            let note = if *ignored { " (ignored: a team's file cannot allow)" } else { "" };
            lines.push(escape_hidden(&format!("  {name:width$}  {}{note}", describe_rule(rule))));
        }
    }
    lines.join("\n")
}

/// Writes a rule on one line, such as `deny command "git push", flags ["-f"]`.
pub(super) fn describe_rule(rule: &Value) -> String {
    let fields = rule.as_object().into_iter().flatten().filter(|(name, _)| *name != "decision" && *name != "id");
    let fields: Vec<_> = fields.map(|(name, value)| format!("{name} {value}")).collect();
    format!("{} {}", rule["decision"].as_str().unwrap_or("?"), fields.join(", "))
}
