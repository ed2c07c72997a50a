//! The dashboard and the console's page.
//!
//! Each is served as one HTML document. Its styles and scripts are inlined in place of the lines that link to them, and
//! its Content-Security-Policy allows them by their hashes.

use std::sync::LazyLock;

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http::{StatusCode, header};
use sha2::{Digest, Sha256};

use super::response::{HttpResponse, full_response, with_header};

/// Compiles the named files of the `pages` folder into the program, as pairs of name and content.
macro_rules! embed_files {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../../pages/", $name)))),*] };
}

const STYLES: &[(&str, &str)] = embed_files!("shared.css", "dashboard.css", "console.css");
const SCRIPTS: &[(&str, &str)] =
    embed_files!("shared.js", "overview.js", "tasks.js", "workflows.js", "graph.js", "dashboard.js", "console.js");

pub(super) static DASHBOARD: LazyLock<Page> =
    LazyLock::new(|| Page::from_template(include_str!("../../pages/dashboard.html")));
pub(super) static CONSOLE: LazyLock<Page> =
    LazyLock::new(|| Page::from_template(include_str!("../../pages/console.html")));

/// A complete page, ready to be served.
pub(super) struct Page {
    html: Bytes,
    content_security_policy: String,
}

impl Page {
    fn from_template(template: &str) -> Self {
        let mut html = String::new();
        let mut styles = Vec::new();
        let mut scripts = Vec::new();
        for line in template.lines() {
            if let Some(style) = linked_file(STYLES, line, r#"<link rel="stylesheet" href=""#, r#"">"#) {
                html.extend(["<style>", &style, "</style>\n"]);
                styles.push(csp_hash(&style));
            } else if let Some(script) = linked_file(SCRIPTS, line, r#"<script src=""#, r#""></script>"#) {
                html.extend(["<script>", &script, "</script>\n"]);
                scripts.push(csp_hash(&script));
            } else {
                html.extend([line, "\n"]);
            }
        }

        let content_security_policy = format!(
            "default-src 'none'; script-src {}; style-src {}; connect-src 'self'; img-src 'self' data:; \
             base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
            scripts.join(" "),
            styles.join(" ")
        );
        Self { html: html.into(), content_security_policy }
    }

    pub(super) fn response(&self) -> HttpResponse {
        let response = html_response(StatusCode::OK, self.html.clone(), &self.content_security_policy);
        with_header(response, header::REFERRER_POLICY, "no-referrer")
    }
}

/// Returns whether `path` is where a listener serves its one page.
pub(super) fn is_page_path(path: &str) -> bool {
    matches!(path, "/" | "/index.html")
}

/// Builds the response for an HTML document, which no other page may put in a frame.
pub(super) fn html_response(status: StatusCode, html: impl Into<Bytes>, content_security_policy: &str) -> HttpResponse {
    let response =
        with_header(full_response(status, "text/html; charset=utf-8", html), header::X_FRAME_OPTIONS, "DENY");
    with_header(response, header::CONTENT_SECURITY_POLICY, content_security_policy)
}

/// Returns the entry of a Content-Security-Policy that allows `text` as an inline style or script.
pub(super) fn csp_hash(text: &str) -> String {
    format!("'sha256-{}'", BASE64_STANDARD.encode(Sha256::digest(text)))
}

/// If `line` is `before`, the name of one of `files`, and then `after`, returns the content of that file.
fn linked_file(files: &[(&str, &str)], line: &str, before: &str, after: &str) -> Option<String> {
    let linked_name = line.trim().strip_prefix(before)?.strip_suffix(after)?;
    // A browser hashes the text after it has turned CRLF into LF.
    files.iter().find(|(name, _)| *name == linked_name).map(|(_, text)| text.replace("\r\n", "\n"))
}
