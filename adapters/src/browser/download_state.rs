//! Follows a download through the browser's events. The browser denies downloads except during a `download` action.

use chromiumoxide::cdp::browser_protocol::{
    browser::{BrowserContextId, SetDownloadBehaviorBehavior, SetDownloadBehaviorParams},
    target::TargetId,
};
use serde::Deserialize;

use super::transport::IncomingMessage;

/// One GiB, as a float because the browser reports progress as one.
const MAX_DOWNLOAD_BYTES: f64 = (1u64 << 30) as f64;

/// How far the download that an action waits for has got. Only the first download that begins is followed.
#[derive(Default)]
pub(super) struct DownloadState {
    pub(super) started: Option<StartedDownload>,
    /// How the download ended, once it has. An error is the reason to report.
    pub(super) outcome: Option<Result<(), &'static str>>,
    /// A popup that policy would block. It stays open until the download is over, since the file may come through it.
    pub(super) spared_popup: Option<TargetId>,
}

/// The parameters of the event `Browser.downloadWillBegin`.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct StartedDownload {
    /// The download's id, which is also the name of its file.
    pub(super) guid: String,
    pub(super) url: String,
    pub(super) suggested_filename: String,
}

/// The parameters of the event `Browser.downloadProgress`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ProgressEvent {
    guid: String,
    received_bytes: f64,
    state: String,
}

impl DownloadState {
    pub(super) fn handle_event(&mut self, event: &IncomingMessage) {
        match event.method.as_str() {
            "Browser.downloadWillBegin" if self.started.is_none() => self.started = event.params(),
            "Browser.downloadProgress" => {
                if let Some(started) = &self.started
                    && let Some(progress) = event.params::<ProgressEvent>()
                    && progress.guid == started.guid
                {
                    self.outcome = progress.outcome();
                }
            }
            _ => {}
        }
    }
}

impl ProgressEvent {
    /// Returns `None` while the download is still running.
    fn outcome(&self) -> Option<Result<(), &'static str>> {
        if self.received_bytes > MAX_DOWNLOAD_BYTES {
            return Some(Err("the file is over 1 GiB"));
        }
        match self.state.as_str() {
            "completed" => Some(Ok(())),
            "canceled" => Some(Err("the transfer broke off, or its address is not allowed")),
            _ => None,
        }
    }
}

/// Returns the command that makes a browser context deny all downloads.
pub(super) fn deny_downloads(browser_context_id: Option<BrowserContextId>) -> SetDownloadBehaviorParams {
    SetDownloadBehaviorParams {
        browser_context_id,
        ..SetDownloadBehaviorParams::new(SetDownloadBehaviorBehavior::Deny)
    }
}
