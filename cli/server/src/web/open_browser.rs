//! Shows a page in the person's own web browser.

use std::{io, process::Stdio};

use tokio::process::Command;

/// The system's program for opening a URL.
const OPENER: &str = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
/// The environment variables that the opener, and so the browser, must not inherit.
const SECRET_VARIABLES: [&str; 3] = ["MELRA_PAYLOAD_KEY", "MELRA_HTTP_TOKEN", "MELRA_STORE"];

/// Opens `url`, and returns when the opener exits. Some openers exit only when the browser does.
pub async fn open_browser(url: &str) -> io::Result<()> {
    let mut opener = Command::new(OPENER);
    for name in SECRET_VARIABLES {
        opener.env_remove(name);
    }
    opener.arg(url);
    // An opener's error messages quote the URL, which holds a secret code.
    opener.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    // In a process group of its own, the browser outlives Ctrl-C.
    opener.process_group(0);

    match opener.status().await {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(io::Error::other(format!("{OPENER} ended with {status}"))),
        Err(error) => Err(io::Error::other(format!("{OPENER} could not be started: {error}"))),
    }
}
