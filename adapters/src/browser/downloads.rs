//! The `download` action: allows downloads, clicks the target, and stores the file that arrives.

use std::fs::File;

use chromiumoxide::cdp::browser_protocol::{
    browser::{CancelDownloadParams, SetDownloadBehaviorBehavior, SetDownloadBehaviorParams},
    target::CloseTargetParams,
};
use melra_core::operation::browser::Target;

use super::{
    blocking::run_blocking,
    download_state::{DownloadState, deny_downloads},
    error::{Error, Result},
    folders::TemporaryFolder,
    results::ActionDetails,
    session::Session,
    state::{BrowserState, truncate_page_text},
    targets::PageInteraction,
};

/// A guard for the time in which the browser may download. Dropping it cancels the download however far it got, denies
/// further ones, and removes the folder.
struct DownloadGuard<'a> {
    session: &'a Session,
    /// The folder that the browser downloads into.
    folder: TemporaryFolder,
}

impl Drop for DownloadGuard<'_> {
    fn drop(&mut self) {
        let browser = &self.session.browser;
        let context = self.session.own_context();
        let mut download = None;
        self.session.state.send_modify(|state| download = state.download.take());
        let DownloadState { started, spared_popup, .. } = download.unwrap_or_default();

        browser.send_unawaited(deny_downloads(context.clone()));
        if let Some(started) = started {
            browser.send_unawaited(CancelDownloadParams { guid: started.guid, browser_context_id: context });
        }
        if let Some(popup) = spared_popup {
            browser.send_unawaited(CloseTargetParams::new(popup));
        }
    }
}

impl PageInteraction<'_> {
    pub(super) async fn download(&mut self, target: &Target) -> Result<ActionDetails> {
        let action = self.action;
        let session = action.session;

        // Each task has its own folder, because the previous download's may still be being removed.
        let folder = TemporaryFolder::adopt(session.scratch.path().join(format!("download-{}", action.task)));
        let guard = DownloadGuard { session, folder };
        session.state.send_modify(|state| state.download = Some(DownloadState::default()));
        let allow_downloads = SetDownloadBehaviorParams {
            behavior: SetDownloadBehaviorBehavior::AllowAndName,
            download_path: Some(guard.folder.path().to_string_lossy().into()),
            events_enabled: Some(true),
            ..deny_downloads(session.own_context())
        };
        action.browser.call(allow_downloads).await?;

        self.click(target).await?;
        let find_ended_download = |state: &BrowserState| {
            let download = state.download.as_ref()?;
            let outcome = download.outcome?;
            Some((download.started.clone()?, outcome))
        };
        let (download, outcome) =
            action.wait_for_state(action.timeout(), "no download was completed", find_ended_download).await?;
        outcome.map_err(Error::DownloadFailed)?;

        let path = guard.folder.path().join(&download.guid);
        let file = run_blocking(move || Ok(File::open(path)?)).await?;
        let artifact = action.save_artifact(&download.suggested_filename, file).await?;
        Ok(ActionDetails::Downloaded {
            downloaded: true,
            artifact,
            suggested_filename: download.suggested_filename,
            url: truncate_page_text(download.url),
        })
    }
}
