//! Showing a page in the person's own browser.

use std::{io, process::Stdio};

use tokio::process::Command;

const OPENER: &str = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
const WITHHELD: [&str; 3] = ["MELRA_PAYLOAD_KEY", "MELRA_HTTP_TOKEN", "MELRA_STORE"];

/// Returns when the opener exits, which some do only when the browser does.
pub async fn open_browser(url: &str) -> io::Result<()> {
    let mut opener = Command::new(OPENER);
    for name in WITHHELD {
        opener.env_remove(name);
    }
    // An opener's complaints quote the URL, which holds a code. In a group of its own, the browser outlives Ctrl-C.
    opener.arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
    match opener.status().await {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(io::Error::other(format!("{OPENER} ended with {status}"))),
        Err(error) => Err(io::Error::other(format!("{OPENER} could not be started: {error}"))),
    }
}
