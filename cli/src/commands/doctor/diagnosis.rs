//! Runs all of the doctor's checks, and renders their findings as a report.

use std::path::PathBuf;

use melra_core::policy::{Mode, Policy, Rules};
use serde::Serialize;

use super::{
    checks,
    clients::{self, ClientStatus},
    finding::{CheckStatus, Finding},
    hooks::{self, HookStatus},
    probes,
};
use crate::{
    exit_code,
    failure::Failure,
    policy_files::team::TeamRules,
    settings::Settings,
    terminal::{escape_hidden, report::Style},
};

/// The findings of all checks, which is the JSON output of `melra doctor`.
#[derive(Serialize)]
pub(crate) struct Diagnosis {
    product: &'static str,
    version: &'static str,
    /// Whether no check failed.
    ready: bool,
    /// Whether the guardrails are turned off, as `--unsafe-local` does.
    unhinged: bool,
    mode: Mode,
    checks: Vec<Check>,
    clients: Vec<ClientStatus>,
    hooks: Vec<HookStatus>,
}

/// One finding, with the name of the check that made it.
#[derive(Serialize)]
struct Check {
    name: &'static str,
    #[serde(flatten)]
    finding: Finding,
    /// Whether the check is of a feature that most people do not need. Any other warning is more urgent.
    #[serde(skip)]
    is_optional: bool,
}

impl Check {
    fn new(name: &'static str, finding: Finding) -> Self {
        Self { name, finding, is_optional: false }
    }

    fn optional(name: &'static str, finding: Finding) -> Self {
        Self { name, finding, is_optional: true }
    }
}

impl Diagnosis {
    /// Runs every check, whatever is broken. `mode_error` says what is wrong with the requested mode, if anything.
    pub(crate) async fn run_checks(settings: &Settings, mode_error: Option<Failure>) -> Self {
        let (rules, policy_error) = load_rules_or_defaults(settings);
        let (workspace, workspace_error) = find_workspace(settings, &rules);
        let policy_error = policy_error.or_else(|| TeamRules::load(&workspace).err());
        let policy = &Policy { rules, ..Policy::built_in(workspace) };
        let browser = probes::probe_browser(policy);
        let clients = clients::examine_all(&policy.workspace);
        let hooks = hooks::examine_all(&policy.workspace);

        let mut checks = vec![
            Check::new("guardrails", checks::check_guardrails(settings, policy)),
            Check::new("mode", checks::check_mode(settings, policy, mode_error)),
            Check::new("workspace", checks::check_workspace(&policy.workspace, workspace_error)),
            Check::new("data-directory", checks::check_home_permissions(&settings.home)),
            Check::new("data-location", checks::check_home_location(&settings.home, policy)),
            Check::optional("browser", browser.finding),
            Check::optional("computer", probes::probe_desktop()),
            Check::new("policy", checks::check_policy_loads(settings, policy_error)),
        ];
        // A check that does not apply to this installation gives no finding, and is left out.
        let further_findings = [
            ("loopback", checks::check_loopback(settings, policy)),
            ("policy-write", Some(checks::check_policy_is_protected(settings, policy))),
            ("secret-location", checks::check_secret_locations(policy, browser.private_paths)),
            ("socket", checks::check_socket()),
            ("store", probes::probe_store(settings).await),
            ("sandbox", Some(probes::probe_sandbox(settings, policy))),
            ("clients", Some(clients::summarise(&clients))),
            ("hooks", Some(hooks::summarise(&hooks, melra_actors::now()))),
        ];
        for (name, finding) in further_findings {
            if let Some(finding) = finding {
                checks.push(Check::new(name, finding));
            }
        }

        Self {
            product: "MELRA",
            version: melra_core::VERSION,
            ready: checks.iter().all(|check| check.finding.status != CheckStatus::Fail),
            unhinged: policy.rules.unhinged,
            mode: policy.rules.mode,
            checks,
            clients,
            hooks,
        }
    }

    pub(crate) fn exit_code(&self) -> u8 {
        exit_code::success_if(self.ready)
    }

    pub(super) fn render_all_checks(&self) -> String {
        self.render(self.checks.iter())
    }

    /// Renders the report without the checks that passed.
    pub(crate) fn render_problems(&self) -> String {
        self.render(self.checks.iter().filter(|check| check.finding.status != CheckStatus::Pass))
    }

    fn render<'a>(&self, shown_checks: impl Iterator<Item = &'a Check>) -> String {
        let mut lines = Vec::new();
        for Check { name, finding, .. } in shown_checks {
            let status = match finding.status {
                CheckStatus::Pass => Style::Good.paint("pass"),
                CheckStatus::Warn => Style::Attention.paint("warn"),
                CheckStatus::Fail => Style::Bad.paint("FAIL"),
            };
            lines.push(format!("{status}  {name:15}  {}", escape_hidden(&finding.detail)));
            if let Some(fix) = &finding.fix {
                lines.push(format!("{:23}fix: {}", "", escape_hidden(fix)));
            }
        }
        if !lines.is_empty() {
            lines.push(String::new());
        }

        if self.ready {
            lines.push(Style::Good.paint("MELRA is ready."));
        } else {
            lines.push(Style::Bad.paint("MELRA is not ready."));
        }
        lines.extend(self.render_most_urgent_fix());
        lines.join("\n")
    }

    fn render_most_urgent_fix(&self) -> Option<String> {
        // Failures come before warnings, and within each an optional feature comes last.
        let fixable = self.checks.iter().filter(|check| check.finding.fix.is_some());
        let check = fixable.min_by_key(|check| (check.finding.status != CheckStatus::Fail, check.is_optional))?;

        let can_be_skipped = check.finding.status == CheckStatus::Warn && check.is_optional;
        let label = if can_be_skipped { "Optional, for" } else { "First fix" };
        Some(format!("{label} {}: {}", check.name, escape_hidden(check.finding.fix.as_ref()?)))
    }
}

/// Returns the policy's rules or, with the error, the default rules in the mode that was asked for.
fn load_rules_or_defaults(settings: &Settings) -> (Rules, Option<Failure>) {
    match settings.rules() {
        Ok((rules, _digest)) => (rules, None),
        Err(error) => {
            let mut rules = Rules::default();
            rules.mode = settings.requested.mode;
            rules.unhinged = settings.requested.unsafe_local;
            (rules, Some(error))
        }
    }
}

/// Returns the workspace or, with the error, the path that was meant as the workspace.
fn find_workspace(settings: &Settings, rules: &Rules) -> (PathBuf, Option<Failure>) {
    let error = match settings.workspace(rules) {
        Ok(workspace) => return (workspace, None),
        Err(error) => error,
    };
    let intended_path = match &error {
        Failure::WorkspaceInvalid { path, .. } => path.clone(),
        _ => PathBuf::new(),
    };
    (intended_path, Some(error))
}
