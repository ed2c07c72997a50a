//! Starts a browser, or connects to one that the operator runs.
//!
//! A browser that MELRA starts runs under a guard: a process that kills the browser's process tree if MELRA dies.

use std::{
    collections::BTreeMap,
    env,
    ffi::OsString,
    fs::{self, File, TryLockError},
    os::unix::net::UnixStream,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use chromiumoxide::Connection;
use serde::Deserialize;
use tokio::{io::AsyncReadExt, net::unix::pipe, task::JoinHandle, time::sleep};
use url::Url;

use super::{
    blocking::run_blocking,
    error::{Error, Result, describe_os_error},
    folders::create_private_folder,
    proxy::Proxy,
    transport::Transport,
};
use crate::{
    GuardConfig,
    terminal::{GuardedProcess, GuardedProgram},
};

/// The bypass list that sends every request through the proxy. By default a browser reaches loopback without it.
pub(super) const NO_PROXY_BYPASS: &str = "<-loopback>";

/// The shell script that moves stdin to descriptors 3 and 4, on which the browser takes commands. The browser thus
/// opens no port that a page or a command could reach. The executable and its flags are arguments, and never part of
/// this text.
const PIPE_WRAPPER_SCRIPT: &str = r#"exec "$0" "$@" 3<&0 4<&0 </dev/null >/dev/null"#;

const FLAGS: &[&str] = &[
    "--headless",
    "--remote-debugging-pipe",
    "--no-startup-window",
    "--no-first-run",
    "--no-default-browser-check",
    "--mute-audio",
    "--hide-scrollbars",
    "--disable-gpu",
    "--password-store=basic",
    "--use-mock-keychain",
    // Nothing may go around the proxy.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--disable-quic",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    // Nothing should contact the browser's maker.
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-breakpad",
    "--disable-domain-reliability",
    "--disable-client-side-phishing-detection",
    "--disable-default-apps",
    "--disable-extensions",
    "--disable-component-extensions-with-background-pages",
    "--disable-field-trial-config",
    // These two services have no switch, so they get a port that the browser refuses to use.
    "--gaia-url=http://unused.invalid:1",
    "--gcm-checkin-url=http://unused.invalid:1",
    // Policy decides about popups, and every tab runs at full speed.
    "--disable-popup-blocking",
    "--disable-back-forward-cache",
    "--disable-background-timer-throttling",
    "--disable-backgrounding-occluded-windows",
    "--disable-renderer-backgrounding",
];
const DISABLED_FEATURES: &[&str] = &[
    // These contact the browser's maker.
    "AimEnabled",
    "AimServerEligibilityEnabled",
    "AimServerRequestOnStartupEnabled",
    "AutofillServerCommunication",
    "MediaRouter",
    "NetworkTimeServiceQuerying",
    "OptimizationHints",
    "PreconnectToSearch",
    "Translate",
    // This would try another port than the one that was asked for.
    "HttpsUpgrades",
    // This drops input to a page that has just loaded.
    "PaintHolding",
    // These only cost time in a browser that nobody watches.
    "RenderDocument",
    "WebUIOmniboxAimPopup",
    "WebUIOmniboxPopup",
];
/// The preferences of a new profile: make no connection or request in advance, and keep no password.
const PREFERENCES: &str = r#"{"net":{"network_prediction_options":2},"credentials_enable_service":false}"#;
const INHERITED_VARIABLES: &[&str] = &["PATH", "HOME", "USER", "LANG", "LANGUAGE", "LC_ALL", "TZ", "XDG_RUNTIME_DIR"];
/// How much of the end of the browser's stderr is kept, to say why it did not start.
const STDERR_TAIL_BYTES: usize = 600;
/// A profile that is in use is waited for a little, since its browser may be on its way out.
const PROFILE_LOCK_ATTEMPTS: usize = 100;
const PROFILE_LOCK_RETRY_PAUSE: Duration = Duration::from_millis(50);

/// A browser that MELRA has started.
pub(super) struct BrowserProcess {
    pub(super) guarded: GuardedProcess,
    /// Yields the end of the browser's stderr, once the browser is gone.
    pub(super) stderr_tail: JoinHandle<String>,
}

/// Starts the browser behind `proxy`. Without `kept_profile`, its profile lies in `scratch`, which the guard removes
/// when the browser is gone.
pub(super) async fn start(
    guard: &GuardConfig,
    executable: &Path,
    kept_profile: Option<&Path>,
    scratch: &Path,
    proxy: &Proxy,
) -> Result<(Transport, BrowserProcess)> {
    // The lock file becomes the guard's stdout, so the lock is held for exactly as long as any part of the browser
    // lives.
    let stdout = match kept_profile {
        Some(profile) => lock_profile(profile).await?.into(),
        None => Stdio::null(),
    };
    let profile = kept_profile.map_or_else(|| scratch.join("profile"), PathBuf::from);
    write_preferences_if_missing(&profile).await?;

    let (our_end, browser_end) = UnixStream::pair()?;
    let (stderr_writer, stderr_reader) = pipe::pipe()?;
    let program = GuardedProgram {
        executable: "/bin/sh".into(),
        args: shell_arguments(executable, &profile, proxy),
        cwd: scratch.into(),
        env: environment(scratch),
        scratch: Some(scratch.into()),
        stdin: browser_end.into(),
        stdout,
        stderr: stderr_writer.into_blocking_fd()?.into(),
    };
    let guarded = guard.start_program(program).await.map_err(|error| Error::LaunchFailed(describe_os_error(&error)))?;

    our_end.set_nonblocking(true)?;
    let transport = Transport::pipe(tokio::net::UnixStream::from_std(our_end)?);
    Ok((transport, BrowserProcess { guarded, stderr_tail: tokio::spawn(read_stderr_tail(stderr_reader)) }))
}

/// Returns the arguments for `/bin/sh`: the wrapper script, the browser's executable, and its flags.
fn shell_arguments(executable: &Path, profile: &Path, proxy: &Proxy) -> Vec<String> {
    let mut arguments = vec!["-c".into(), PIPE_WRAPPER_SCRIPT.into(), executable.to_string_lossy().into_owned()];
    arguments.extend(FLAGS.iter().map(|flag| flag.to_string()));
    arguments.push(format!("--disable-features={}", DISABLED_FEATURES.join(",")));
    arguments.push(format!("--user-data-dir={}", profile.display()));
    arguments.push(format!("--proxy-server={}", proxy.url()));
    arguments.push(format!("--proxy-bypass-list={NO_PROXY_BYPASS}"));
    // The browser's own sandbox cannot start as root.
    if rustix::process::geteuid().is_root() {
        arguments.push("--no-sandbox".into());
    }
    arguments
}

/// Returns the browser's environment, in which its temporary, configuration and cache folders are all `scratch`.
fn environment(scratch: &Path) -> BTreeMap<String, OsString> {
    let mut variables = BTreeMap::new();
    for name in INHERITED_VARIABLES {
        if let Some(value) = env::var_os(name) {
            variables.insert(name.to_string(), value);
        }
    }
    for name in ["TMPDIR", "XDG_CONFIG_HOME", "XDG_CACHE_HOME"] {
        variables.insert(name.to_owned(), scratch.into());
    }
    variables
}

async fn write_preferences_if_missing(profile: &Path) -> Result<()> {
    let folder = profile.join("Default");
    run_blocking(move || {
        let file = folder.join("Preferences");
        if !file.exists() {
            create_private_folder(&folder)?;
            fs::write(file, PREFERENCES)?;
        }
        Ok(())
    })
    .await
}

/// Takes the lock that keeps two MELRA processes from sharing a profile. It is held until the returned file is closed.
async fn lock_profile(profile: &Path) -> Result<File> {
    for _ in 0..PROFILE_LOCK_ATTEMPTS {
        let profile = profile.to_owned();
        if let Some(lock) = run_blocking(move || try_lock_profile(&profile)).await? {
            return Ok(lock);
        }
        sleep(PROFILE_LOCK_RETRY_PAUSE).await;
    }
    Err(Error::ProfileInUse)
}

/// Returns `None` if another process holds the lock. This blocks on the file system.
fn try_lock_profile(profile: &Path) -> Result<Option<File>> {
    create_private_folder(profile)?;
    let file = File::create(profile.join("melra.lock"))?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
}

/// Reads `stderr` to its end, and returns the last part of it as one line.
async fn read_stderr_tail(mut stderr: pipe::Receiver) -> String {
    let mut tail = Vec::with_capacity(4096);
    while stderr.read_buf(&mut tail).await.is_ok_and(|read| read > 0) {
        tail.drain(..tail.len().saturating_sub(STDERR_TAIL_BYTES));
    }
    String::from_utf8_lossy(&tail).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Connects to the browser whose debugging port is at `endpoint`, by asking it for the URL of its WebSocket.
pub(super) async fn attach(endpoint: &Url) -> Result<Transport> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct VersionResponse {
        web_socket_debugger_url: String,
    }
    let failed = |problem: &str| {
        Error::AttachFailed(format!("{endpoint} {problem}; start the browser with --remote-debugging-port"))
    };

    let client = crate::http::build_operator_client(endpoint).await.map_err(Error::AttachFailed)?;
    let version_url = format!("{}/json/version", endpoint.as_str().trim_end_matches('/'));
    let response = client.get(version_url).send().await.map_err(|_| failed("does not answer"))?;
    let body = response.bytes().await.unwrap_or_default();
    let version: VersionResponse = serde_json::from_slice(&body).map_err(|_| failed("is not a browser"))?;

    match Connection::connect(version.web_socket_debugger_url).await {
        Ok(socket) => Ok(Transport::WebSocket(Box::new(socket))),
        Err(error) => Err(Error::AttachFailed(error.to_string())),
    }
}
