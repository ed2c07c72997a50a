//! `melra policy` edits the policy's rules, and tries the policy out.

mod add;
mod list;
mod outranking;
pub(crate) mod replay;
mod test;

use melra_core::policy::RuleDecision;

use crate::{args::Global, failure::CommandResult, settings::Settings};

pub(crate) const POLICY_EXAMPLE: &str = "Examples:
  melra policy ask 'git push'
  melra policy deny 'git push' --flag --force --flag -f
  melra policy deny --path migrations/ --effects mutate,destructive --reason 'Reviewed by hand' --team
  melra policy test --request examples/verified-write.json";

// The subcommands of `melra policy`.
#[derive(Debug, Clone, clap::Subcommand)]
pub(crate) enum Policy {
    /// Add a rule that lets something run unasked
    #[command(after_help = POLICY_EXAMPLE)]
    Allow(add::NewRule),
    /// Add a rule that always asks first
    #[command(after_help = POLICY_EXAMPLE)]
    Ask(add::NewRule),
    /// Add a rule that refuses something
    #[command(after_help = POLICY_EXAMPLE)]
    Deny(add::NewRule),
    /// Show the rules of the policy file and of the team's file
    List,
    /// Remove a rule
    Remove(list::Remove),
    /// Show what policy would say to a request, without planning it
    #[command(after_help = test::EXAMPLE)]
    Test(test::Test),
    /// Show what hooks would have said to your past sessions of Claude Code and Codex
    #[command(after_help = replay::EXAMPLE)]
    Replay(replay::Replay),
}

pub(crate) async fn policy(settings: &Settings, command: Policy, global: &Global) -> CommandResult {
    match command {
        Policy::Allow(rule) => add::add(settings, RuleDecision::Allow, rule, global),
        Policy::Ask(rule) => add::add(settings, RuleDecision::Ask, rule, global),
        Policy::Deny(rule) => add::add(settings, RuleDecision::Deny, rule, global),
        Policy::List => list::list(settings, global),
        Policy::Remove(arguments) => list::remove(settings, &arguments, global),
        Policy::Test(arguments) => test::test(settings, arguments).await,
        Policy::Replay(arguments) => replay::replay(settings, &arguments, global),
    }
}
