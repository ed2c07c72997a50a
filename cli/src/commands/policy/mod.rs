//! `melra policy` edits the policy's rules, and tries the policy out.

mod test;

use crate::{failure::CommandResult, settings::Settings};

pub(crate) const POLICY_EXAMPLE: &str = "Example:\n  melra policy test --request examples/verified-write.json";

// The subcommands of `melra policy`.
#[derive(Debug, Clone, clap::Subcommand)]
pub(crate) enum Policy {
    /// Show what policy would say to a request, without planning it
    #[command(after_help = test::EXAMPLE)]
    Test(test::Test),
}

pub(crate) async fn policy(settings: &Settings, command: Policy) -> CommandResult {
    match command {
        Policy::Test(arguments) => test::test(settings, arguments).await,
    }
}
