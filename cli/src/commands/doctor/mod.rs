//! `melra doctor`

mod checks;
mod clients;
mod probes;

use melra_core::policy::{Mode, Policy, Rules};
use serde::Serialize;

use crate::{
    args::Global,
    failure::{Failure, Outcome},
    settings::Settings,
    terminal::{print, print_json, report::Tone, visible, wants_report},
};
use clients::Client;

#[derive(Debug, Clone, clap::Args)]
pub(crate) struct Doctor {}

#[derive(Serialize)]
pub(super) struct Diagnosis {
    product: &'static str,
    version: &'static str,
    ready: bool,
    unhinged: bool,
    mode: Mode,
    checks: Vec<Check>,
    clients: Vec<Client>,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    #[serde(flatten)]
    finding: Finding,
}

#[derive(Serialize)]
struct Finding {
    status: Health,
    detail: String,
    /// The command that fixes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Health {
    Pass,
    Warn,
    Fail,
}

/// Most people need neither, so any other warning is more urgent.
const OPTIONAL: [&str; 2] = ["browser", "computer"];

pub(super) async fn doctor(_arguments: Doctor, global: &Global) -> Outcome {
    let (settings, objection) = Settings::read_anyway(global)?;
    let diagnosis = Diagnosis::of(&settings, objection).await;
    if wants_report(global) { print(&diagnosis.report(|_| true)) } else { print_json(&diagnosis) }?;
    Ok(diagnosis.exit_code())
}

impl Diagnosis {
    /// `objection` is what is wrong with the mode that was asked for. Whatever is broken, every check runs.
    pub(super) async fn of(settings: &Settings, objection: Option<Failure>) -> Self {
        let (rules, policy_error) = match settings.rules() {
            Ok((rules, _)) => (rules, None),
            Err(error) => {
                let mut rules = Rules::default();
                (rules.mode, rules.unhinged) = settings.asked_mode();
                (rules, Some(error))
            }
        };
        let (workspace, workspace_error) = match settings.workspace(&rules) {
            Ok(workspace) => (workspace, None),
            Err(error) => match &error {
                Failure::WorkspaceInvalid { path, .. } => (path.clone(), Some(error)),
                _ => (Default::default(), Some(error)),
            },
        };
        let policy = &Policy { rules, ..Policy::built_in(workspace) };
        let browser = probes::browser(policy);
        let clients = clients::survey(&policy.workspace);
        let findings = [
            ("guardrails", Some(checks::guardrails(settings, policy))),
            ("mode", Some(checks::mode(settings, policy, objection))),
            ("workspace", Some(checks::workspace(&policy.workspace, workspace_error))),
            ("data-directory", Some(checks::data_directory(&settings.home))),
            ("data-location", Some(checks::data_location(&settings.home, policy))),
            ("browser", Some(browser.finding)),
            ("computer", Some(probes::computer())),
            ("policy", Some(checks::policy(settings, policy_error))),
            ("loopback", checks::loopback(settings, policy)),
            ("policy-write", Some(checks::policy_write(settings, policy))),
            ("secret-location", checks::secret_location(policy, browser.private)),
            ("socket", checks::socket()),
            ("store", probes::store(settings).await),
            ("sandbox", Some(probes::sandbox(settings, policy))),
            ("clients", Some(clients::finding(&clients))),
        ];
        let checks: Vec<_> = findings.into_iter().filter_map(|(name, it)| Some(Check { name, finding: it? })).collect();
        Self {
            product: "MELRA",
            version: melra_core::VERSION,
            ready: checks.iter().all(|check| check.finding.status != Health::Fail),
            unhinged: policy.rules.unhinged,
            mode: policy.rules.mode,
            checks,
            clients,
        }
    }

    pub(super) fn exit_code(&self) -> u8 {
        u8::from(!self.ready)
    }

    /// The report, less the checks that passed.
    pub(super) fn problems(&self) -> String {
        self.report(|health| health != Health::Pass)
    }

    fn report(&self, is_shown: impl Fn(Health) -> bool) -> String {
        let mut lines = Vec::new();
        for Check { name, finding } in self.checks.iter().filter(|check| is_shown(check.finding.status)) {
            let mark = match finding.status {
                Health::Pass => Tone::Good.paint("pass"),
                Health::Warn => Tone::Attention.paint("warn"),
                Health::Fail => Tone::Bad.paint("FAIL"),
            };
            lines.push(format!("{mark}  {name:15}  {}", visible(&finding.detail)));
            lines.extend(finding.next.iter().map(|next| format!("{:23}fix: {}", "", visible(next))));
        }
        lines.extend((!lines.is_empty()).then(String::new));
        lines.push(if self.ready {
            Tone::Good.paint("MELRA is ready.")
        } else {
            Tone::Bad.paint("MELRA is not ready.")
        });
        let fixable = self.checks.iter().filter(|check| check.finding.next.is_some());
        let urgent = fixable.min_by_key(|it| (it.finding.status != Health::Fail, OPTIONAL.contains(&it.name)));
        if let Some(Check { name, finding: Finding { next: Some(next), status, .. } }) = urgent {
            let lead = if *status == Health::Warn && OPTIONAL.contains(name) { "Optional, for" } else { "First fix" };
            lines.push(format!("{lead} {name}: {}", visible(next)));
        }
        lines.join("\n")
    }
}

impl Finding {
    fn pass(detail: impl ToString) -> Self {
        Self { status: Health::Pass, detail: detail.to_string(), next: None }
    }

    fn warn(detail: impl ToString, next: impl ToString) -> Self {
        Self { status: Health::Warn, detail: detail.to_string(), next: Some(next.to_string()) }
    }

    fn fail(detail: impl ToString, next: impl ToString) -> Self {
        Self { status: Health::Fail, ..Self::warn(detail, next) }
    }

    /// What enforced mode refuses to start with, and developer mode only warns of.
    fn by_mode(policy: &Policy, detail: impl ToString, next: impl ToString) -> Self {
        if policy.rules.mode == Mode::Enforced { Self::fail(detail, next) } else { Self::warn(detail, next) }
    }
}
