//! `melra policy test` shows what the policy would decide about a request or a command line, and records nothing.

use melra_core::{
    operation::{Kind, command_line_fields, terminal::TerminalAction},
    request::Request,
};
use serde_json::{Map, json};

use crate::{
    commands::request_source::RequestSource,
    exit_code,
    failure::{CommandResult, Failure},
    session::with_kernel_creating_nothing,
    settings::Settings,
    terminal::print_json,
};

pub(super) const EXAMPLE: &str = "Examples:\n  melra policy test -- 'make test && git push -f'\n  melra policy test --request examples/verified-write.json";

// The arguments of `melra policy test`.
#[derive(Debug, Clone, clap::Args)]
pub(crate) struct Test {
    #[command(flatten)]
    source: RequestSource,
    /// A command line to judge, as one argument; or a program and its arguments. Nothing is run
    #[arg(value_name = "COMMAND", conflicts_with = "request")]
    words: Vec<String>,
}

pub(super) async fn test(settings: &Settings, arguments: Test) -> CommandResult {
    let request = match arguments.words.split_first() {
        Some((command, args)) => command_request(command, args)?,
        None => arguments.source.read()?.request,
    };
    let result =
        with_kernel_creating_nothing(settings, async |kernel| Ok(kernel.explain_policy(request).await?)).await?;
    print_json(&result)?;
    Ok(exit_code::SUCCESS)
}

/// The request that an agent's `run_command` would make.
fn command_request(command: &str, args: &[String]) -> Result<Request, Failure> {
    let (action, mut operation) = if args.is_empty() {
        command_line_fields(command)
    } else {
        (TerminalAction::Run, Map::from_iter([("command".into(), command.into()), ("args".into(), args.into())]))
    };
    operation.insert("kind".into(), Kind::Terminal.name().into());
    operation.insert("action".into(), action.name().into());
    let evidence = json!([{"type": "exit_code"}]);
    Ok(Request::read(json!({"goal": "melra policy test", "operation": operation, "requiredEvidence": evidence}))?)
}
