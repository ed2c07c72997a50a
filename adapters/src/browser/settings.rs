//! The `MELRA_BROWSER*` variables.

use std::{
    env,
    ffi::OsString,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use chromiumoxide::detection::{DetectionOptions, default_executable};
use melra_core::policy::{Mode, Policy};
use url::Url;

use crate::{http::destination::DEBUGGER_VARIABLE, resolved};

/// What the `MELRA_BROWSER*` variables say.
#[derive(Debug, Clone, Default)]
pub struct BrowserSettings {
    program: Option<PathBuf>,
    pub(super) profile: Option<PathBuf>,
    pub(super) attach: Option<Attach>,
    pub(super) archive: Option<ArchiveUse>,
}

#[derive(Debug, Clone)]
pub(super) struct Attach {
    pub(super) endpoint: Url,
    /// The context whose cookies MELRA's pages start with. -1 is the last.
    pub(super) context: Option<isize>,
}

#[derive(Debug, Clone)]
pub(super) enum ArchiveUse {
    Record(PathBuf),
    Replay(PathBuf),
}

/// Why they cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum BrowserSettingsError {
    #[error("browser_profile_must_be_absolute: give MELRA_BROWSER_PROFILE a full path")]
    ProfileRelative,
    #[error("browser_har_path_must_be_absolute: give {0} a full path")]
    ArchiveRelative(&'static str),
    #[error("browser_har_replay_cannot_record: unset MELRA_BROWSER_HAR_PATH or MELRA_BROWSER_HAR_REPLAY")]
    ReplayAndRecord,
    #[error(
        "browser_cdp_endpoint_invalid: MELRA_BROWSER_CDP_ENDPOINT must be an http(s) URL with no credentials, query or fragment"
    )]
    EndpointInvalid,
    #[error("browser_cdp_context_index_invalid: MELRA_BROWSER_CDP_CONTEXT_INDEX must be a whole number from -1 up")]
    ContextInvalid,
    #[error("browser_cdp_context_requires_endpoint: set MELRA_BROWSER_CDP_ENDPOINT too")]
    ContextAlone,
    #[error("browser_cdp_cannot_use_profile: unset MELRA_BROWSER_PROFILE or MELRA_BROWSER_CDP_ENDPOINT")]
    AttachWithProfile,
    #[error("browser_cdp_cannot_start_har_recording: unset MELRA_BROWSER_HAR_PATH or MELRA_BROWSER_CDP_ENDPOINT")]
    AttachWithRecord,
    #[error("browser_cdp_cannot_replay_har: unset MELRA_BROWSER_HAR_REPLAY or MELRA_BROWSER_CDP_ENDPOINT")]
    AttachWithReplay,
    #[error("workspace_inside_browser_profile: move the workspace out of {}", .0.display())]
    WorkspaceInsideProfile(PathBuf),
    #[error("enforced_mode_refuses_secret_inside_workspace: move {} out of the workspace", .0.display())]
    SecretInsideWorkspace(PathBuf),
}

impl BrowserSettings {
    /// Reads the environment, and refuses a profile or an archive that lies where this policy cannot have it.
    pub fn from_environment(policy: &Policy) -> Result<Self, BrowserSettingsError> {
        let settings = Self::read()?;
        if let Some(profile) = settings.profile.as_ref().filter(|it| policy.workspace.starts_with(resolved(it))) {
            return Err(BrowserSettingsError::WorkspaceInsideProfile(profile.clone()));
        }
        let is_inside =
            |path: &PathBuf| path.starts_with(&policy.workspace) || resolved(path).starts_with(&policy.workspace);
        match settings.private_paths().into_iter().find(is_inside) {
            Some(path) if policy.rules.mode == Mode::Enforced => Err(BrowserSettingsError::SecretInsideWorkspace(path)),
            _ => Ok(settings),
        }
    }

    fn read() -> Result<Self, BrowserSettingsError> {
        use BrowserSettingsError::*;
        let absolute = |name, relative| match env::var_os(name).map(PathBuf::from) {
            Some(path) if path.is_relative() => Err(relative),
            path => Ok(path),
        };
        let profile = absolute("MELRA_BROWSER_PROFILE", ProfileRelative)?;
        let [record, replay] =
            ["MELRA_BROWSER_HAR_PATH", "MELRA_BROWSER_HAR_REPLAY"].map(|name| absolute(name, ArchiveRelative(name)));
        let archive = match (record?, replay?) {
            (Some(_), Some(_)) => return Err(ReplayAndRecord),
            (record, replay) => record.map(ArchiveUse::Record).or(replay.map(ArchiveUse::Replay)),
        };
        let endpoint = env::var_os(DEBUGGER_VARIABLE).map(|text| endpoint(text).ok_or(EndpointInvalid)).transpose()?;
        let index = |text: OsString| text.to_str()?.trim().parse::<isize>().ok().filter(|index| *index >= -1);
        let context = env::var_os("MELRA_BROWSER_CDP_CONTEXT_INDEX");
        let context = context.map(|text| index(text).ok_or(ContextInvalid)).transpose()?;
        let attach = match (endpoint, &archive) {
            (None, _) if context.is_some() => return Err(ContextAlone),
            (None, _) => None,
            (Some(_), _) if profile.is_some() => return Err(AttachWithProfile),
            (Some(_), Some(ArchiveUse::Record(_))) => return Err(AttachWithRecord),
            (Some(_), Some(ArchiveUse::Replay(_))) => return Err(AttachWithReplay),
            (Some(endpoint), None) => Some(Attach { endpoint, context }),
        };
        Ok(Self { program: env::var_os("MELRA_BROWSER").map(PathBuf::from), profile, attach, archive })
    }

    /// The profile and the archives, which no other operation may reach.
    pub fn private_paths(&self) -> Vec<PathBuf> {
        let archive = self.archive.iter().map(|(ArchiveUse::Record(path) | ArchiveUse::Replay(path))| path);
        self.profile.iter().chain(archive).cloned().collect()
    }

    /// For `melra doctor`: the browser that would be started, or why none would be.
    pub fn executable(&self) -> Result<PathBuf, String> {
        const ADVICE: &str = "install Chrome, Chromium or Edge (on Debian, `apt install chromium`), \
                              or set MELRA_BROWSER to its executable";
        if let Some(Attach { endpoint, .. }) = &self.attach {
            return Err(format!("attached over CDP to {endpoint}"));
        }
        let Some(named) = &self.program else {
            let found = default_executable(DetectionOptions::default()).ok();
            // The search ends with the usual places, which on Linux are folders.
            let found = found.into_iter().flat_map(|path| [path.join("chrome"), path]).find(|path| is_program(path));
            return found.ok_or_else(|| format!("no browser was found; {ADVICE}"));
        };
        let search = env::var_os("PATH").filter(|_| named.components().count() == 1).unwrap_or_default();
        let on_path = env::split_paths(&search).filter(|folder| folder.is_absolute()).map(|folder| folder.join(named));
        let found = on_path.chain(std::path::absolute(named)).find(|path| is_program(path));
        found.ok_or_else(|| format!("MELRA_BROWSER is {named:?}, which is no program; {ADVICE}"))
    }
}

fn endpoint(text: OsString) -> Option<Url> {
    let url = Url::parse(text.to_str()?).ok()?;
    let is_bare = url.username().is_empty() && url.password().or(url.query()).or(url.fragment()).is_none();
    (is_bare && matches!(url.scheme(), "http" | "https")).then_some(url)
}

fn is_program(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0)
}
