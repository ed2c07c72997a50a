//! `melra policy test` shows what the policy would decide about a request, and records nothing.

use crate::{
    commands::request_source::RequestSource, exit_code, failure::CommandResult, session::with_kernel_creating_nothing,
    settings::Settings, terminal::print_json,
};

pub(super) const EXAMPLE: &str = "Example:\n  melra policy test --request examples/verified-write.json";

// The arguments of `melra policy test`.
#[derive(Debug, Clone, clap::Args)]
pub(crate) struct Test {
    #[command(flatten)]
    source: RequestSource,
}

pub(super) async fn test(settings: &Settings, arguments: Test) -> CommandResult {
    let request = arguments.source.read()?.request;
    let result = with_kernel_creating_nothing(settings, async |kernel| Ok(kernel.test_policy(request).await?)).await?;
    print_json(&result)?;
    Ok(exit_code::SUCCESS)
}
