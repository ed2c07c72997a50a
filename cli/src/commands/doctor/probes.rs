//! The doctor's checks of what this system offers: a browser, a desktop, a sandbox and a store.

use std::path::PathBuf;

use melra_adapters::SandboxGap;
use melra_core::{
    policy::{Policy, SandboxUse},
    refusal::Refusal,
    store::StoreError,
};

use super::{
    checks::edit_policy_command,
    finding::{CheckStatus, Finding},
};
use crate::{
    environment::variable,
    failure::Failure,
    fleet_settings::{KEY_VARIABLE, STORE_VARIABLE},
    session::with_ledger,
    settings::Settings,
};

#[cfg(not(all(feature = "browser", feature = "computer")))]
const INSTALL_FULL_BUILD: &str = "cargo install --locked --path cli  # in MELRA's source, with the default features";

/// What the check of the browser found.
pub(super) struct BrowserProbe {
    pub finding: Finding,
    /// The browser's profile and archives, or the finding that they cannot lie where they do.
    pub private_paths: Result<Vec<PathBuf>, Finding>,
}

#[cfg(feature = "browser")]
pub(super) fn probe_browser(policy: &Policy) -> BrowserProbe {
    use melra_adapters::browser::BrowserSettings;

    use crate::environment::path_variable;

    // The settings are first read without a workspace, so that only the variables themselves can be at fault.
    let settings = match BrowserSettings::from_environment(&Policy::built_in(PathBuf::new())) {
        Ok(settings) => settings,
        Err(error) => {
            let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
            let browser_variables: Vec<_> = names.filter(|name| name.starts_with("MELRA_BROWSER_")).collect();
            let finding = Finding::fail(error, format!("unset {}", browser_variables.join(" ")));
            return BrowserProbe { finding, private_paths: Ok(Vec::new()) };
        }
    };

    let finding = match settings.executable() {
        Ok(program) => Finding::pass(program.display()),
        Err(reason) if variable("MELRA_BROWSER_CDP_ENDPOINT").is_some() => {
            Finding::warn(reason, "unset MELRA_BROWSER_CDP_ENDPOINT")
        }
        Err(reason) => Finding::warn(reason, "export MELRA_BROWSER=/path/to/chromium"),
    };

    let profile = path_variable("MELRA_BROWSER_PROFILE").map(|profile| melra_adapters::resolve_links(&profile));
    let profile_holds_workspace = profile.is_some_and(|profile| policy.workspace.starts_with(profile));
    let private_paths = match BrowserSettings::from_environment(policy) {
        Err(error) if profile_holds_workspace => Err(Finding::fail(error, "unset MELRA_BROWSER_PROFILE")),
        _ => Ok(settings.private_paths()),
    };
    BrowserProbe { finding, private_paths }
}

#[cfg(not(feature = "browser"))]
pub(super) fn probe_browser(_policy: &Policy) -> BrowserProbe {
    let finding = Finding::warn("this build has no browser adapter", INSTALL_FULL_BUILD);
    BrowserProbe { finding, private_paths: Ok(Vec::new()) }
}

#[cfg(feature = "computer")]
pub(super) fn probe_desktop() -> Finding {
    match melra_adapters::computer::desktop_support() {
        Ok(description) => Finding::pass(description),
        Err(reason) => Finding::warn(reason, "export DISPLAY=:0  # the X display that agents may use"),
    }
}

#[cfg(not(feature = "computer"))]
pub(super) fn probe_desktop() -> Finding {
    Finding::warn("this build has no desktop adapter", INSTALL_FULL_BUILD)
}

pub(super) fn probe_sandbox(settings: &Settings, policy: &Policy) -> Finding {
    let fix_if_missing =
        edit_policy_command(settings, "enable Landlock in the kernel, or here set sandbox.use to auto");
    let finding = assess_sandbox(melra_adapters::sandbox_support(), policy.rules.sandbox().r#use, fix_if_missing);
    if finding.status == CheckStatus::Fail {
        return finding;
    }
    melra_adapters::sandbox_gaps(policy).into_iter().fold(finding, add_gap)
}

/// Adds to `finding` one thing that the policy asks for and the sandbox cannot enforce. The first fix is kept.
fn add_gap(finding: Finding, gap: SandboxGap) -> Finding {
    let (problem, fix) = match gap {
        SandboxGap::UnaskedCommands => {
            ("under auto every command asks", "uname -r  # auto needs Linux 6.2 or later, and sandbox.use not off")
        }
        SandboxGap::Loopback => (
            "a command with a local network has no network",
            "uname -r  # loopback needs Linux 6.7 or later, and in a container CAP_SYS_PTRACE",
        ),
        SandboxGap::LoopbackUdp => {
            ("a command with a local network has TCP but no UDP", "uname -r  # UDP needs version 10 of Landlock")
        }
        SandboxGap::DeniedPaths => (
            "denied paths are not kept from commands",
            "unshare --map-root-user --mount true  # this must work, and sandbox.use must not be off",
        ),
    };
    Finding::warn(format!("{}; {problem}", finding.detail), finding.fix.as_deref().unwrap_or(fix))
}

/// Compares the sandbox that the policy asks for with the one that this system has. `support` names the layers of the
/// system's sandbox, joined by `+`, and is `None` if there is no sandbox.
fn assess_sandbox(support: Option<String>, requested: SandboxUse, fix_if_missing: String) -> Finding {
    const UPGRADE_KERNEL: &str = "uname -r  # every layer needs Linux 6.12 or later, with Landlock enabled";
    let Some(layers) = support else {
        return match requested {
            SandboxUse::Required => Finding::fail(Failure::SandboxUnavailable, fix_if_missing),
            _ => Finding::warn("Landlock or seccomp is missing, so commands are not fully confined", UPGRADE_KERNEL),
        };
    };
    if requested == SandboxUse::Off {
        return Finding::pass(format!("turned off; this system has {layers}"));
    }

    let has_layer = |name| layers.split('+').any(|layer| layer == name);
    let mut unconfined_actions = Vec::new();
    if !has_layer("landlock") && !has_layer("seatbelt") {
        unconfined_actions.push("truncating files");
    }
    if !has_layer("signals") {
        unconfined_actions.push("signalling other processes");
    }
    if unconfined_actions.is_empty() {
        return Finding::pass(layers);
    }
    Finding::warn(format!("{layers}; nothing keeps commands from {}", unconfined_actions.join(" or ")), UPGRADE_KERNEL)
}

/// Checks that the store opens and answers. Returns `None` if there is no store and no variable names one or its key.
pub(super) async fn probe_store(settings: &Settings) -> Option<Finding> {
    let variable_name = [STORE_VARIABLE, KEY_VARIABLE].into_iter().find(|name| variable(name).is_some());
    // The check of the data directory reports a home that is not a folder.
    if variable_name.is_none() && !settings.home.join("store").exists() {
        return None;
    }
    // Opening such a store would upgrade it, which a check must not do.
    if variable(STORE_VARIABLE).is_none() && melra_store::needs_upgrade(&settings.home) {
        return Some(Finding::pass("in an older format, to be upgraded on first use"));
    }
    Some(match with_ledger(settings, async |ledger| Ok(ledger.audit_head().await?)).await {
        Ok(Some(_)) => Finding::pass("it opens with this key"),
        Ok(None) => Finding::pass("to be created on first use"),
        Err(failure) => Finding::fail(&failure, store_fix(&failure, variable_name)),
    })
}

/// Returns the command that deals with a store's `failure`. `variable_name` is a variable that names the store or its
/// key.
fn store_fix(failure: &Failure, variable_name: Option<&str>) -> String {
    let store_error = match failure {
        Failure::Refused(Refusal::Store(error)) => Some(error),
        _ => None,
    };
    match (store_error, variable_name) {
        // Process 0 stands for one that this pid namespace cannot see. To `kill`, 0 would mean the caller's own group.
        (Some(StoreError::Unresponsive { pid: 0 }), _) => {
            "ps -eo pid,stat,args | grep '[m]elra'  # where the other process runs; then resume or end it".into()
        }
        (Some(StoreError::Unresponsive { pid }), _) => format!("kill -CONT {pid}  # or end that process"),
        (Some(StoreError::Damaged { .. }), _) => "melra store check  # then restore the store from a backup".into(),
        (Some(StoreError::Newer { .. }), _) => "melra version  # then upgrade melra".into(),
        (_, Some(name)) => format!("unset {name}  # or correct it"),
        (_, None) => "melra doctor  # again, once you have dealt with that error".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::{super::finding::CheckStatus::*, *};

    #[test]
    fn only_a_required_sandbox_that_is_missing_fails() {
        let cases = [
            (None, SandboxUse::Required, Fail),
            (None, SandboxUse::Auto, Warn),
            (Some("landlock-v2+seccomp+sockets+network"), SandboxUse::Required, Warn),
            (Some("landlock+seccomp+sockets+network"), SandboxUse::Auto, Warn),
            (Some("landlock+seccomp+signals+sockets+network"), SandboxUse::Required, Pass),
        ];
        for (support, requested, expected) in cases {
            let finding = assess_sandbox(support.map(Into::into), requested, String::new());
            assert!(finding.status == expected, "{support:?}");
        }
    }
}
