//! `melra conformance`

mod link;
mod suite;

use melra_core::policy::Mode;
use serde::Serialize;

use crate::{
    args::Global,
    failure::Outcome,
    settings::Settings,
    terminal::{print, print_json, report::Tone, visible, wants_report},
};
use link::{Link, Target};
use suite::{Check, Results};

const CLAIMS: [&str; 4] = ["none", "L1 typed effects", "L2 governed effects", "L3 verified effects"];
const NOT_PROVEN: [&str; 3] = [
    "that the agent has no ungoverned side path, such as its app's own file and shell tools",
    "that the policy is a good one",
    "that adapters other than files are governed as well",
];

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

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    suite: &'static str,
    runner: &'static str,
    target: Target,
    level: u8,
    /// The level that was asked for.
    claimed: u8,
    claim: &'static str,
    passed: usize,
    of: usize,
    checks: Vec<Check>,
    mode: Mode,
    not_proven: [&'static str; 3],
    #[serde(skip_serializing_if = "Option::is_none")]
    uncleaned_probe_file: Option<String>,
}

pub(super) async fn conformance(arguments: Conformance, global: &Global) -> Outcome {
    let settings = Settings::read(global)?;
    let (link, own) = match &arguments.url {
        Some(url) => (Link::dial(url, arguments.token).await?, None),
        None => (Link::spawn(&settings).await?, Some(&settings)),
    };
    let Results { checks, mode, uncleaned } = Box::pin(suite::run(&link, own)).await;
    let target = link.target.clone();
    link.close().await;
    let level = checks.iter().filter(|check| !check.passed).map(|check| check.level - 1).min().unwrap_or(3);
    let report = Report {
        suite: "melra-conformance/1",
        runner: melra_core::VERSION,
        target,
        level,
        claimed: arguments.level,
        claim: CLAIMS[usize::from(level)],
        passed: checks.iter().filter(|check| check.passed).count(),
        of: checks.len(),
        checks,
        mode,
        not_proven: NOT_PROVEN,
        uncleaned_probe_file: uncleaned,
    };
    if wants_report(global) { print(&report.text()) } else { print_json(&report) }?;
    Ok(u8::from(level < arguments.level))
}

impl Report {
    fn text(&self) -> String {
        let Self { claim, passed, of, mode, .. } = self;
        let line = |Check { level, name, passed, detail }: &Check| {
            if *passed {
                format!("{}  L{level}  {name}", Tone::Good.paint("pass"))
            } else {
                format!("{}  L{level}  {name}\n{:10}{}", Tone::Bad.paint("FAIL"), "", visible(detail))
            }
        };
        let mut lines: Vec<_> = self.checks.iter().map(line).collect();
        let tone = if self.level < self.claimed { Tone::Bad } else { Tone::Good };
        lines.push(format!("\nLevel reached: {} ({passed} of {of} checks, {mode} mode)", tone.paint(claim)));
        lines
            .extend(self.uncleaned_probe_file.iter().map(|file| format!("Remove {file} from the server's workspace.")));
        lines.push("This does not prove".into());
        lines.extend(self.not_proven.map(|caveat| format!("  {caveat}")));
        lines.join("\n")
    }
}
