//! What this system offers: a browser, a desktop, a sandbox and a store.

use std::path::PathBuf;

use melra_core::policy::{Policy, SandboxUse};

use super::{Finding, checks};
use crate::{
    failure::Failure,
    settings::{Settings, variable},
    storage::{KEY_VARIABLE, STORE_VARIABLE, Storage},
};

#[cfg(not(all(feature = "browser", feature = "computer")))]
const FULL_BUILD: &str = "cargo install --locked --path cli  # in MELRA's source, with the default features";

pub(super) struct Browser {
    pub finding: Finding,
    /// Its profile and archives, or why they cannot lie where they do.
    pub private: Result<Vec<PathBuf>, Finding>,
}

#[cfg(feature = "browser")]
pub(super) fn browser(policy: &Policy) -> Browser {
    use melra_adapters::browser::BrowserSettings;

    use crate::settings::{path_variable, variable};

    // Without a workspace, only the variables themselves can be at fault.
    let settings = match BrowserSettings::from_environment(&Policy::built_in(PathBuf::new())) {
        Ok(settings) => settings,
        Err(error) => {
            let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
            let set: Vec<_> = names.filter(|name| name.starts_with("MELRA_BROWSER_")).collect();
            return Browser {
                finding: Finding::fail(error, format!("unset {}", set.join(" "))),
                private: Ok(Vec::new()),
            };
        }
    };
    let finding = match settings.executable() {
        Ok(program) => Finding::pass(program.display()),
        Err(why) if variable("MELRA_BROWSER_CDP_ENDPOINT").is_some() => {
            Finding::warn(why, "unset MELRA_BROWSER_CDP_ENDPOINT")
        }
        Err(why) => Finding::warn(why, "export MELRA_BROWSER=/path/to/chromium"),
    };
    let profile = path_variable("MELRA_BROWSER_PROFILE").map(|profile| melra_adapters::resolved(&profile));
    let private = match BrowserSettings::from_environment(policy) {
        Err(error) if profile.is_some_and(|profile| policy.workspace.starts_with(profile)) => {
            Err(Finding::fail(error, "unset MELRA_BROWSER_PROFILE"))
        }
        _ => Ok(settings.private_paths()),
    };
    Browser { finding, private }
}

#[cfg(not(feature = "browser"))]
pub(super) fn browser(_policy: &Policy) -> Browser {
    Browser { finding: Finding::warn("this build has no browser adapter", FULL_BUILD), private: Ok(Vec::new()) }
}

#[cfg(feature = "computer")]
pub(super) fn computer() -> Finding {
    let next = "export DISPLAY=:0  # the X display that agents may use";
    melra_adapters::computer::desktop_support().map_or_else(|why| Finding::warn(why, next), Finding::pass)
}

#[cfg(not(feature = "computer"))]
pub(super) fn computer() -> Finding {
    Finding::warn("this build has no desktop adapter", FULL_BUILD)
}

pub(super) fn sandbox(settings: &Settings, policy: &Policy) -> Finding {
    let opt_out = checks::edit_policy(settings, "enable Landlock in the kernel, or here set sandbox.use to auto");
    judge_sandbox(melra_adapters::sandbox_support(), policy.rules.sandbox().r#use, opt_out)
}

/// `support` names the layers that this system has, joined by `+`.
fn judge_sandbox(support: Option<String>, wanted: SandboxUse, opt_out: String) -> Finding {
    const UPGRADE: &str = "uname -r  # every layer needs Linux 6.12 or later, with Landlock enabled";
    let Some(layers) = support else {
        return match wanted {
            SandboxUse::Required => Finding::fail(Failure::SandboxUnavailable, opt_out),
            _ => Finding::warn("Landlock or seccomp is missing, so commands are not fully confined", UPGRADE),
        };
    };
    let has = |layer| layers.split('+').any(|it| it == layer);
    let gaps =
        [(has("landlock") || has("seatbelt"), "truncating files"), (has("signals"), "signalling other processes")];
    let gaps: Vec<_> = gaps.into_iter().filter_map(|(held, gap)| (!held).then_some(gap)).collect();
    match wanted {
        SandboxUse::Off => Finding::pass(format!("turned off; this system has {layers}")),
        _ if gaps.is_empty() => Finding::pass(layers),
        _ => Finding::warn(format!("{layers}; nothing keeps commands from {}", gaps.join(" or ")), UPGRADE),
    }
}

/// Only where a variable names the store or its key, since nothing else can be mistyped.
pub(super) async fn store(settings: &Settings) -> Option<Finding> {
    let named = [STORE_VARIABLE, KEY_VARIABLE].into_iter().find(|name| variable(name).is_some())?;
    Some(match Storage::visit(settings).await {
        Ok(Some(storage)) => {
            storage.close().await;
            Finding::pass("it opens with this key")
        }
        Ok(None) => Finding::pass("to be created on first use"),
        Err(failure) => Finding::fail(failure, format!("unset {named}  # or correct it")),
    })
}

#[cfg(test)]
mod tests {
    use super::{super::Health::*, *};

    #[test]
    fn only_a_required_sandbox_that_is_missing_fails() {
        let cases = [
            (None, SandboxUse::Required, Fail),
            (None, SandboxUse::Auto, Warn),
            (Some("landlock-v2+seccomp+sockets+network"), SandboxUse::Required, Warn),
            (Some("landlock+seccomp+sockets+network"), SandboxUse::Auto, Warn),
            (Some("landlock+seccomp+signals+sockets+network"), SandboxUse::Required, Pass),
        ];
        for (support, wanted, health) in cases {
            assert!(judge_sandbox(support.map(Into::into), wanted, String::new()).status == health, "{support:?}");
        }
    }
}
