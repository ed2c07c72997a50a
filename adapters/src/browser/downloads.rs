//! Downloads, which the browser refuses except during a `download`.

use std::{fs, path::PathBuf};

use chromiumoxide::cdp::browser_protocol::{
    browser::{BrowserContextId, CancelDownloadParams, SetDownloadBehaviorBehavior, SetDownloadBehaviorParams},
    target::{CloseTargetParams, TargetId},
};
use melra_core::operation::browser::Target;
use serde::Deserialize;

use super::{
    error::{Error, Result},
    events::{Scene, shortened},
    link::Incoming,
    results::Facts,
    session::Session,
    targets::Search,
};

const LARGEST: f64 = (1u64 << 30) as f64;

#[derive(Default)]
pub(super) struct Download {
    begun: Option<Begun>,
    ended: Option<Result<(), &'static str>>,
    /// A popup that policy blocks, spared until the download is over.
    pub(super) window: Option<TargetId>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Begun {
    guid: String,
    url: String,
    suggested_filename: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Progress {
    guid: String,
    received_bytes: f64,
    state: String,
}

impl Download {
    pub(super) fn hear(&mut self, event: &Incoming) {
        match (event.method.as_str(), &self.begun) {
            ("Browser.downloadWillBegin", None) => self.begun = event.params(),
            ("Browser.downloadProgress", Some(begun)) => {
                let Some(progress) = event.params::<Progress>().filter(|it| it.guid == begun.guid) else { return };
                self.ended = match progress.state.as_str() {
                    _ if progress.received_bytes > LARGEST => Some(Err("the file is over 1 GiB")),
                    "completed" => Some(Ok(())),
                    "canceled" => Some(Err("the transfer broke off, or its address is not allowed")),
                    _ => None,
                };
            }
            _ => {}
        }
    }
}

pub(super) fn refuse(browser_context_id: Option<BrowserContextId>) -> SetDownloadBehaviorParams {
    SetDownloadBehaviorParams {
        browser_context_id,
        ..SetDownloadBehaviorParams::new(SetDownloadBehaviorBehavior::Deny)
    }
}

/// Dropping it ends the download however far it got, and refuses further ones.
struct Opening<'a> {
    session: &'a Session,
    folder: PathBuf,
}

impl Drop for Opening<'_> {
    fn drop(&mut self) {
        let browser = &self.session.browser;
        let context = self.session.context();
        let mut download = None;
        self.session.scene.send_modify(|scene| download = scene.download.take());
        let Download { begun, window, .. } = download.unwrap_or_default();
        browser.tell(refuse(context.clone()));
        if let Some(begun) = begun {
            browser.tell(CancelDownloadParams { guid: begun.guid, browser_context_id: context });
        }
        if let Some(window) = window {
            browser.tell(CloseTargetParams::new(window));
        }
        let _ = fs::remove_dir_all(&self.folder);
    }
}

impl Search<'_> {
    pub(super) async fn download(&mut self, target: &Target) -> Result<Facts> {
        let turn = self.turn;
        let session = self.turn.session;
        let opening = Opening { session, folder: session.scratch.path().join("downloads") };
        session.scene.send_modify(|scene| scene.download = Some(Download::default()));
        let allow = SetDownloadBehaviorParams {
            behavior: SetDownloadBehaviorBehavior::AllowAndName,
            download_path: Some(opening.folder.to_string_lossy().into()),
            events_enabled: Some(true),
            ..refuse(session.context())
        };
        turn.browser.call(allow).await?;
        self.click(target).await?;
        let outcome = |scene: &Scene| scene.download.as_ref().and_then(|it| it.begun.clone().zip(it.ended));
        let (begun, ended) = turn.observe(turn.timeout(), "no download was completed", outcome).await?;
        ended.map_err(Error::Download)?;
        let artifact = turn.keep(&begun.suggested_filename, fs::File::open(opening.folder.join(&begun.guid))?).await?;
        Ok(Facts::Downloaded {
            downloaded: true,
            artifact,
            suggested_filename: begun.suggested_filename,
            url: shortened(begun.url),
        })
    }
}
