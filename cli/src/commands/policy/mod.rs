//! `melra policy test` shows what the policy would decide about a request, and records nothing.

use super::request_source::RequestSource;
use crate::{
    exit_code, failure::CommandResult, session::with_kernel_creating_nothing, settings::Settings, terminal::print_json,
};

pub(crate) const POLICY_EXAMPLE: &str = "Example:\n  melra policy test --request examples/verified-write.json";

// The subcommands of `melra policy`.
#[derive(Debug, Clone, clap::Subcommand)]
pub(crate) enum Policy {
    /// Show what policy would say to a request, without planning it
    #[command(after_help = POLICY_EXAMPLE)]
    Test(RequestSource),
}

pub(crate) async fn policy(settings: &Settings, command: Policy) -> CommandResult {
    let Policy::Test(source) = command;
    let request = source.read()?.request;
    let result = with_kernel_creating_nothing(settings, async |kernel| Ok(kernel.test_policy(request).await?)).await?;
    print_json(&result)?;
    Ok(exit_code::SUCCESS)
}
