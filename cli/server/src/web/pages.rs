//! The pages. Each is one document: its sources are put in place of the lines that name them, and allowed by hash.

use std::sync::LazyLock;

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http::{StatusCode, header};
use sha2::{Digest, Sha256};

use super::reply::{Reply, whole, with};

macro_rules! embedded {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../../pages/", $name)))),*] };
}

const STYLES: &[(&str, &str)] = embedded!("shared.css", "dashboard.css", "console.css");
const SCRIPTS: &[(&str, &str)] =
    embedded!("shared.js", "overview.js", "tasks.js", "workflows.js", "graph.js", "dashboard.js", "console.js");

pub(super) static DASHBOARD: LazyLock<Page> = LazyLock::new(|| Page::of(include_str!("../../pages/dashboard.html")));
pub(super) static CONSOLE: LazyLock<Page> = LazyLock::new(|| Page::of(include_str!("../../pages/console.html")));

pub(super) struct Page {
    html: Bytes,
    policy: String,
}

impl Page {
    fn of(frame: &str) -> Self {
        let mut html = String::new();
        let mut styles = Vec::new();
        let mut scripts = Vec::new();
        for line in frame.lines() {
            if let Some(style) = source(STYLES, line, r#"<link rel="stylesheet" href=""#, r#"">"#) {
                html.extend(["<style>", &style, "</style>\n"]);
                styles.push(hash_source(&style));
            } else if let Some(script) = source(SCRIPTS, line, r#"<script src=""#, r#""></script>"#) {
                html.extend(["<script>", &script, "</script>\n"]);
                scripts.push(hash_source(&script));
            } else {
                html.extend([line, "\n"]);
            }
        }
        let policy = format!(
            "default-src 'none'; script-src {}; style-src {}; connect-src 'self'; img-src 'self' data:; \
             base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
            scripts.join(" "),
            styles.join(" ")
        );
        Self { html: html.into(), policy }
    }

    pub(super) fn reply(&self) -> Reply {
        with(document(StatusCode::OK, self.html.clone(), &self.policy), header::REFERRER_POLICY, "no-referrer")
    }
}

pub(super) fn is_page(path: &str) -> bool {
    matches!(path, "/" | "/index.html")
}

pub(super) fn document(status: StatusCode, html: impl Into<Bytes>, policy: &str) -> Reply {
    let reply = with(whole(status, "text/html; charset=utf-8", html), header::X_FRAME_OPTIONS, "DENY");
    with(reply, header::CONTENT_SECURITY_POLICY, policy)
}

/// What allows an inline style or script in a Content-Security-Policy.
pub(super) fn hash_source(text: &str) -> String {
    format!("'sha256-{}'", BASE64_STANDARD.encode(Sha256::digest(text)))
}

fn source(files: &[(&str, &str)], line: &str, before: &str, after: &str) -> Option<String> {
    let named = line.trim().strip_prefix(before)?.strip_suffix(after)?;
    // A browser hashes the text after it has turned CRLF into LF.
    files.iter().find(|(name, _)| *name == named).map(|(_, text)| text.replace("\r\n", "\n"))
}
