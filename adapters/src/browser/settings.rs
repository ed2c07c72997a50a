//! Reads and checks the `MELRA_BROWSER*` environment variables, and finds the browser's executable.

use std::{
    env,
    ffi::OsString,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use chromiumoxide::detection::{DetectionOptions, default_executable};
use melra_core::policy::{Mode, Policy};
use url::Url;

use crate::{http::destination::DEBUGGER_VARIABLE, resolve_links};

/// Which browser to use and how, as the `MELRA_BROWSER*` variables say.
#[derive(Debug, Clone, Default)]
pub struct BrowserSettings {
    /// The executable that `MELRA_BROWSER` names. Without it, the usual browsers are searched for.
    program: Option<PathBuf>,
    /// The folder of a profile that is kept from one browser to the next.
    pub(super) profile: Option<PathBuf>,
    pub(super) attach: Option<AttachSettings>,
    pub(super) archive: Option<ArchiveMode>,
}

/// How to connect to a browser that the operator runs, instead of starting one.
#[derive(Debug, Clone)]
pub(super) struct AttachSettings {
    pub(super) endpoint: Url,
    /// The index of the browser context whose cookies MELRA's pages start with. The index -1 means the last context.
    pub(super) cookie_context_index: Option<isize>,
}

/// What to do with the HTTP archive (HAR) at a path.
#[derive(Debug, Clone)]
pub(super) enum ArchiveMode {
    Record(PathBuf),
    Replay(PathBuf),
}

/// Why the `MELRA_BROWSER*` variables cannot be used.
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
    /// Reads the environment, and refuses a profile or an archive that lies where `policy` cannot allow it.
    ///
    /// This blocks on the file system, so call it at start-up.
    pub fn from_environment(policy: &Policy) -> Result<Self, BrowserSettingsError> {
        let settings = Self::read_variables()?;
        if let Some(profile) = &settings.profile
            && policy.workspace.starts_with(resolve_links(profile))
        {
            return Err(BrowserSettingsError::WorkspaceInsideProfile(profile.clone()));
        }

        if policy.rules.mode == Mode::Enforced {
            for path in settings.private_paths() {
                if path.starts_with(&policy.workspace) || resolve_links(&path).starts_with(&policy.workspace) {
                    return Err(BrowserSettingsError::SecretInsideWorkspace(path));
                }
            }
        }
        Ok(settings)
    }

    fn read_variables() -> Result<Self, BrowserSettingsError> {
        let profile = read_absolute_path("MELRA_BROWSER_PROFILE", BrowserSettingsError::ProfileRelative)?;
        let archive = read_archive_mode()?;
        let attach = read_attach_settings()?;

        if attach.is_some() {
            if profile.is_some() {
                return Err(BrowserSettingsError::AttachWithProfile);
            }
            match archive {
                Some(ArchiveMode::Record(_)) => return Err(BrowserSettingsError::AttachWithRecord),
                Some(ArchiveMode::Replay(_)) => return Err(BrowserSettingsError::AttachWithReplay),
                None => {}
            }
        }
        Ok(Self { program: env::var_os("MELRA_BROWSER").map(PathBuf::from), profile, attach, archive })
    }

    /// Returns the paths of the profile and the archive, which no other operation may reach.
    pub fn private_paths(&self) -> Vec<PathBuf> {
        let archive = self.archive.iter().map(|(ArchiveMode::Record(path) | ArchiveMode::Replay(path))| path);
        self.profile.iter().chain(archive).cloned().collect()
    }

    /// Returns the browser that would be started, or the reason why none would be. This blocks on the file system.
    pub fn executable(&self) -> Result<PathBuf, String> {
        const ADVICE: &str = "install Chrome, Chromium or Edge (on Debian, `apt install chromium`), \
                              or set MELRA_BROWSER to its executable";
        if let Some(AttachSettings { endpoint, .. }) = &self.attach {
            return Err(format!("attached over CDP to {endpoint}"));
        }
        match &self.program {
            Some(named) => find_named_program(named)
                .ok_or_else(|| format!("MELRA_BROWSER is {named:?}, which is no program; {ADVICE}")),
            None => find_default_browser().ok_or_else(|| format!("no browser was found; {ADVICE}")),
        }
    }
}

/// Reads a variable that holds a path, and fails with `if_relative` unless the path is absolute.
fn read_absolute_path(name: &str, if_relative: BrowserSettingsError) -> Result<Option<PathBuf>, BrowserSettingsError> {
    match env::var_os(name).map(PathBuf::from) {
        Some(path) if path.is_relative() => Err(if_relative),
        path => Ok(path),
    }
}

fn read_archive_mode() -> Result<Option<ArchiveMode>, BrowserSettingsError> {
    let read_path = |name| read_absolute_path(name, BrowserSettingsError::ArchiveRelative(name));
    let record = read_path("MELRA_BROWSER_HAR_PATH")?;
    let replay = read_path("MELRA_BROWSER_HAR_REPLAY")?;
    if record.is_some() && replay.is_some() {
        return Err(BrowserSettingsError::ReplayAndRecord);
    }
    Ok(record.map(ArchiveMode::Record).or(replay.map(ArchiveMode::Replay)))
}

fn read_attach_settings() -> Result<Option<AttachSettings>, BrowserSettingsError> {
    let endpoint = match env::var_os(DEBUGGER_VARIABLE) {
        Some(text) => Some(parse_endpoint(text).ok_or(BrowserSettingsError::EndpointInvalid)?),
        None => None,
    };
    let cookie_context_index = match env::var_os("MELRA_BROWSER_CDP_CONTEXT_INDEX") {
        Some(text) => Some(parse_context_index(text).ok_or(BrowserSettingsError::ContextInvalid)?),
        None => None,
    };
    match endpoint {
        Some(endpoint) => Ok(Some(AttachSettings { endpoint, cookie_context_index })),
        None if cookie_context_index.is_some() => Err(BrowserSettingsError::ContextAlone),
        None => Ok(None),
    }
}

/// Accepts only an http(s) URL without credentials, query or fragment.
fn parse_endpoint(text: OsString) -> Option<Url> {
    let url = Url::parse(text.to_str()?).ok()?;
    let has_credentials = !url.username().is_empty() || url.password().is_some();
    let is_bare = !has_credentials && url.query().is_none() && url.fragment().is_none();
    if is_bare && matches!(url.scheme(), "http" | "https") { Some(url) } else { None }
}

fn parse_context_index(text: OsString) -> Option<isize> {
    text.to_str()?.trim().parse().ok().filter(|index| *index >= -1)
}

/// Looks for a bare name in the absolute folders of `PATH` first. Failing that, `named` is taken as a path.
fn find_named_program(named: &Path) -> Option<PathBuf> {
    let is_bare_name = named.components().count() == 1;
    if is_bare_name && let Some(search_path) = env::var_os("PATH") {
        let folders = env::split_paths(&search_path).filter(|folder| folder.is_absolute());
        if let Some(found) = folders.map(|folder| folder.join(named)).find(|path| is_program(path)) {
            return Some(found);
        }
    }
    std::path::absolute(named).ok().filter(|path| is_program(path))
}

fn find_default_browser() -> Option<PathBuf> {
    let found = default_executable(DetectionOptions::default()).ok()?;
    // chromiumoxide's search ends with the usual places of installation, which on Linux are folders.
    [found.join("chrome"), found].into_iter().find(|path| is_program(path))
}

fn is_program(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0)
}
