//! Starts a browser under a guard, or connects to one that the operator runs.

use std::{
    collections::BTreeMap,
    env,
    fs::{DirBuilder, File, TryLockError},
    os::unix::{fs::DirBuilderExt, net::UnixStream},
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use chromiumoxide::Connection;
use serde::Deserialize;
use tokio::{io::AsyncReadExt, net::unix::pipe, task::JoinHandle, time::sleep};
use url::Url;

use super::{
    error::{Error, Result, os_failure},
    link::Wire,
    proxy::Proxy,
};
use crate::{
    Guard,
    terminal::{ChildProgram, Guarded},
};

/// By default a browser reaches loopback without its proxy.
pub(super) const NO_BYPASS: &str = "<-loopback>";

/// The browser takes commands on descriptors 3 and 4, so it opens no port that a page or a command could reach.
/// The browser and its flags are arguments, and never part of this text.
const ON_PIPE: &str = r#"exec "$0" "$@" 3<&0 4<&0 </dev/null >/dev/null"#;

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
    // Nothing should call home.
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
const FEATURES_OFF: &[&str] = &[
    // They call home.
    "AimEnabled",
    "AimServerEligibilityEnabled",
    "AimServerRequestOnStartupEnabled",
    "AutofillServerCommunication",
    "MediaRouter",
    "NetworkTimeServiceQuerying",
    "OptimizationHints",
    "PreconnectToSearch",
    "Translate",
    // It would try another port than the one that was asked for.
    "HttpsUpgrades",
    // It drops input to a page that has just loaded.
    "PaintHolding",
    // They only cost time where nobody watches.
    "RenderDocument",
    "WebUIOmniboxAimPopup",
    "WebUIOmniboxPopup",
];
/// For a new profile: no connection or request on a guess, and no password kept.
const PREFERENCES: &str = r#"{"net":{"network_prediction_options":2},"credentials_enable_service":false}"#;
const INHERITED: &[&str] = &["PATH", "HOME", "USER", "LANG", "LANGUAGE", "LC_ALL", "TZ", "XDG_RUNTIME_DIR"];
const WORDS_KEPT: usize = 600;

pub(super) struct Process {
    pub(super) guarded: Guarded,
    /// The end of its stderr, once it is gone.
    pub(super) last_words: JoinHandle<String>,
}

pub(super) fn private_folder(path: &Path) -> std::io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// The guard removes `scratch` when the browser is gone.
pub(super) async fn start(
    guard: &Guard,
    executable: &Path,
    profile: Option<&Path>,
    scratch: &Path,
    proxy: &Proxy,
) -> Result<(Wire, Process)> {
    // As the guard's stdout, the lock is held for exactly as long as any part of the browser lives.
    let stdout = match profile {
        Some(profile) => lock(profile).await?.into(),
        None => Stdio::null(),
    };
    let profile = profile.map_or_else(|| scratch.join("profile"), PathBuf::from);
    let preferences = profile.join("Default/Preferences");
    if !preferences.exists() {
        private_folder(&profile.join("Default"))?;
        std::fs::write(preferences, PREFERENCES)?;
    }
    let mut args = vec!["-c".into(), ON_PIPE.into(), executable.to_string_lossy().into_owned()];
    args.extend(FLAGS.iter().map(|flag| flag.to_string()));
    args.push(format!("--disable-features={}", FEATURES_OFF.join(",")));
    args.push(format!("--user-data-dir={}", profile.display()));
    args.extend([format!("--proxy-server={}", proxy.url()), format!("--proxy-bypass-list={NO_BYPASS}")]);
    // Its sandbox cannot start as root.
    args.extend(rustix::process::geteuid().is_root().then(|| "--no-sandbox".into()));
    let mut env: BTreeMap<_, _> =
        INHERITED.iter().filter_map(|name| Some((name.to_string(), env::var_os(name)?))).collect();
    env.extend(["TMPDIR", "XDG_CONFIG_HOME", "XDG_CACHE_HOME"].map(|name| (name.to_owned(), scratch.into())));

    let (ours, theirs) = UnixStream::pair()?;
    let (stderr_end, stderr) = pipe::pipe()?;
    let program = ChildProgram {
        executable: "/bin/sh".into(),
        args,
        cwd: scratch.into(),
        env,
        scratch: Some(scratch.into()),
        stdin: theirs.into(),
        stdout,
        stderr: stderr_end.into_blocking_fd()?.into(),
    };
    let guarded = guard.start(program).await.map_err(|error| Error::Launch(os_failure(&error)))?;
    ours.set_nonblocking(true)?;
    let wire = Wire::pipe(tokio::net::UnixStream::from_std(ours)?);
    Ok((wire, Process { guarded, last_words: tokio::spawn(tail(stderr)) }))
}

/// Waits a little, for a browser that is being ended.
async fn lock(profile: &Path) -> Result<File> {
    private_folder(profile)?;
    let file = File::create(profile.join("melra.lock"))?;
    for _ in 0..100 {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => sleep(Duration::from_millis(50)).await,
            Err(TryLockError::Error(error)) => return Err(error.into()),
        }
    }
    Err(Error::ProfileInUse)
}

async fn tail(mut stderr: pipe::Receiver) -> String {
    let mut kept = Vec::with_capacity(4096);
    while stderr.read_buf(&mut kept).await.is_ok_and(|read| read > 0) {
        kept.drain(..kept.len().saturating_sub(WORDS_KEPT));
    }
    String::from_utf8_lossy(&kept).split_whitespace().collect::<Vec<_>>().join(" ")
}

pub(super) async fn attach(endpoint: &Url) -> Result<Wire> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Version {
        web_socket_debugger_url: String,
    }
    let failed =
        |what: &str| Error::Attach(format!("{endpoint} {what}; start the browser with --remote-debugging-port"));
    let client = crate::http::operators_client(endpoint).await.map_err(Error::Attach)?;
    let asked = client.get(format!("{}/json/version", endpoint.as_str().trim_end_matches('/'))).send().await;
    let body = asked.map_err(|_| failed("does not answer"))?.bytes().await.unwrap_or_default();
    let version: Version = serde_json::from_slice(&body).map_err(|_| failed("is not a browser"))?;
    let socket = Connection::connect(version.web_socket_debugger_url).await;
    Ok(Wire::Socket(Box::new(socket.map_err(|error| Error::Attach(error.to_string()))?)))
}
