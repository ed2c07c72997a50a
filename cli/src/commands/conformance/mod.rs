//! `melra conformance` checks, as an ordinary MCP client, that a server governs tool calls as MELRA should.

mod assertions;
mod client;
mod suite;

use melra_core::policy::Mode;
use serde::Serialize;

use self::{
    client::{ServerClient, Target},
    suite::{Check, SuiteResults},
};
use crate::{
    args::Global,
    exit_code,
    failure::CommandResult,
    settings::Settings,
    terminal::{escape_hidden, print_report_or_json, report::Style},
};

const HIGHEST_LEVEL: u8 = 3;
/// The name of each conformance level, from 0 up.
const LEVEL_NAMES: [&str; 4] = ["none", "L1 typed effects", "L2 governed effects", "L3 verified effects"];
/// What even a full pass does not prove. Every report says so.
const NOT_PROVEN: [&str; 3] = [
    "that the agent has no ungoverned side path, such as its app's own file and shell tools",
    "that the policy is a good one",
    "that adapters other than files are governed as well",
];

// The arguments of `melra conformance`.
#[derive(Debug, Clone, clap::Args)]
pub(crate) struct Conformance {
    /// A server that is already running [default: start this binary's own]
    #[arg(long)]
    url: Option<String>,
    /// That server's token [default: the URL's ?token=]
    #[arg(long, requires = "url", allow_hyphen_values = true)]
    token: Option<String>,
    /// The level to reach for exit code 0: 1 typed, 2 governed, 3 verified
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..=3))]
    level: u8,
}

/// The command's JSON output.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ConformanceReport {
    suite: &'static str,
    /// The version of the `melra` that ran the suite.
    runner: &'static str,
    target: Target,
    /// The highest level up to which every check passed.
    level: u8,
    #[serde(rename = "claimed")]
    required_level: u8,
    #[serde(rename = "claim")]
    level_name: &'static str,
    passed: usize,
    #[serde(rename = "of")]
    total: usize,
    checks: Vec<Check>,
    mode: Mode,
    not_proven: [&'static str; 3],
    #[serde(skip_serializing_if = "Option::is_none")]
    uncleaned_probe_file: Option<String>,
}

pub(crate) async fn conformance(arguments: Conformance, global: &Global) -> CommandResult {
    let settings = Settings::read(global)?;
    let client = match &arguments.url {
        Some(url) => ServerClient::connect_to_url(url, arguments.token).await?,
        None => ServerClient::spawn_own_server(&settings).await?,
    };
    // The suite can approve as the operator only for a server that it started, whose home it shares.
    let operator_settings = if arguments.url.is_none() { Some(&settings) } else { None };
    let SuiteResults { checks, mode, uncleaned_probe_file } = Box::pin(suite::run(&client, operator_settings)).await;
    let target = client.target.clone();
    client.close().await;

    let lowest_failed_level = checks.iter().filter(|check| !check.passed).map(|check| check.level).min();
    let level = lowest_failed_level.map_or(HIGHEST_LEVEL, |failed_level| failed_level - 1);
    let report = ConformanceReport {
        suite: "melra-conformance/1",
        runner: melra_core::VERSION,
        target,
        level,
        required_level: arguments.level,
        level_name: LEVEL_NAMES[usize::from(level)],
        passed: checks.iter().filter(|check| check.passed).count(),
        total: checks.len(),
        checks,
        mode,
        not_proven: NOT_PROVEN,
        uncleaned_probe_file,
    };
    print_report_or_json(global, &report, render_report)?;
    Ok(exit_code::success_if(level >= arguments.level))
}

fn render_report(report: &ConformanceReport) -> String {
    let ConformanceReport { level_name, passed, total, mode, .. } = report;
    let mut lines: Vec<_> = report.checks.iter().map(render_check).collect();

    let style = if report.level < report.required_level { Style::Bad } else { Style::Good };
    lines.push(format!("\nLevel reached: {} ({passed} of {total} checks, {mode} mode)", style.paint(level_name)));
    if let Some(file) = &report.uncleaned_probe_file {
        lines.push(format!("Remove {file} from the server's workspace."));
    }

    lines.push("This does not prove".into());
    lines.extend(report.not_proven.map(|caveat| format!("  {caveat}")));
    lines.join("\n")
}

fn render_check(check: &Check) -> String {
    let Check { level, name, detail, .. } = check;
    if check.passed {
        format!("{}  L{level}  {name}", Style::Good.paint("pass"))
    } else {
        format!("{}  L{level}  {name}\n{:10}{}", Style::Bad.paint("FAIL"), "", escape_hidden(detail))
    }
}
