//! Loads pages in a tab: by URL, or through the tab's history.

use chromiumoxide::cdp::browser_protocol::page::{
    GetNavigationHistoryParams, NavigateParams, NavigateToHistoryEntryParams, ReloadParams, StopLoadingParams,
};
use serde::Deserialize;
use tokio::time::{Instant, sleep};

use super::{
    devtools::DevToolsClient,
    error::{Error, Result},
    frames::{Document, Frames},
    running_action::RunningAction,
    state::{BrowserState, Tab},
    timeouts::{PAGE_RESPONSE_TIMEOUT, POLL_INTERVAL},
};

/// The URL at which every new tab starts.
pub(super) const BLANK_URL: &str = "about:blank";
/// The browser's errors which mean that the server did answer, with an error status and no page of its own.
const ERRORS_WITH_RESPONSE: [&str; 2] = ["net::ERR_HTTP_RESPONSE_CODE_FAILURE", "net::ERR_INVALID_AUTH_CREDENTIALS"];

/// A move through a tab's history. Each value is the number of entries to move by.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum HistoryMove {
    Back = -1,
    Reload = 0,
    Forward = 1,
}

/// What came of a [`HistoryMove`].
pub(super) struct HistoryOutcome {
    /// False if the history has no entry to move to.
    pub(super) moved: bool,
    /// The HTTP status of the page that was loaded, if it has one.
    pub(super) status: Option<u16>,
}

/// The answer to `Page.getNavigationHistory`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct History {
    current_index: usize,
    entries: Vec<HistoryEntry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct HistoryEntry {
    id: i64,
    url: String,
    /// How the tab came to this entry, such as `link` or `form_submit`.
    transition_type: String,
}

/// Stops a load that fails or is given up, since its tab would answer nothing until the load had ended.
struct StopLoadingOnDrop(Option<DevToolsClient>);

impl StopLoadingOnDrop {
    fn new(page: DevToolsClient) -> Self {
        Self(Some(page))
    }

    /// Lets the page go on loading.
    fn disarm(mut self) {
        self.0 = None;
    }
}

impl Drop for StopLoadingOnDrop {
    fn drop(&mut self) {
        if let Some(page) = &self.0 {
            page.send_unawaited(StopLoadingParams::default());
        }
    }
}

impl RunningAction<'_> {
    /// Loads `url`, and returns the page's HTTP status once its DOM is loaded.
    pub(super) async fn navigate(&self, tab: &Tab, url: &str) -> Result<Option<u16>> {
        let url = self.policy.rules.check_url(url)?;
        let deadline = self.deadline();
        let page = self.client_for(tab);
        let stop_loading = StopLoadingOnDrop::new(page.clone());
        let count_before = self.current_tab(&tab.target)?.navigation_count;

        let answer = page.with_timeout(self.timeout()).call(NavigateParams::new(url)).await?;
        let failure = answer.error_text.filter(|text| !ERRORS_WITH_RESPONSE.contains(&text.as_str()));
        // A move to a fragment of the same document has no loader.
        let loads_document = answer.loader_id.is_some();
        // An aborted load, such as that of a download, leaves the page as it was.
        let was_aborted = failure.as_deref() == Some("net::ERR_ABORTED");
        if loads_document && !was_aborted {
            self.wait_for_navigation(tab, count_before).await?;
        }
        if let Some(failure) = failure {
            return Err(self.explain_failed_load(&Document::fetch_main(&page).await?, failure));
        }

        let status = if loads_document { self.wait_for_dom(tab, deadline).await? } else { None };
        stop_loading.disarm();
        Ok(status)
    }

    /// Returns the error for a load that the browser reports as `failure`. If the proxy made no connection, it knows
    /// the reason better than the browser does, also after a redirect.
    fn explain_failed_load(&self, document: &Document, failure: String) -> Error {
        // The browser gives only a name, such as `net::ERR_SOCKS_CONNECTION_FAILED`, and the proxy speaks SOCKS.
        if failure.contains("SOCKS")
            && let Some(url) = &document.unreachable_url
            && let Some(reason) = self.session.proxy.last_failure(url)
        {
            return Error::ConnectionFailed(reason);
        }
        Error::NavigationFailed(failure)
    }

    /// Waits until the tab has navigated more than `count_before` times, or has closed.
    async fn wait_for_navigation(&self, tab: &Tab, count_before: u64) -> Result<()> {
        let has_navigated = |state: &BrowserState| match state.tab(&tab.target) {
            Some(tab) if tab.navigation_count <= count_before => None,
            _ => Some(()),
        };
        self.wait_for_state(self.timeout().max(PAGE_RESPONSE_TIMEOUT), "the page did not load", has_navigated).await
    }

    /// Waits until the DOM of the tab's page is loaded, and returns the page's HTTP status.
    async fn wait_for_dom(&self, tab: &Tab, deadline: Instant) -> Result<Option<u16>> {
        loop {
            let Frames { main, .. } = self.current_frames(tab).await?;
            match tokio::try_join!(main.call_script::<bool>("isLoading", ()), main.call_script("status", ())) {
                Ok((is_loading, status)) if !is_loading => return Ok(status),
                Err(error) if !error.may_be_stale_document() => return Err(error),
                _ => {}
            }

            if Instant::now() >= deadline {
                return Err(Error::WaitTimeout("the page did not load".into()));
            }
            sleep(POLL_INTERVAL / 5).await;
        }
    }

    /// Goes back or forward by one entry, or reloads. The blank page that a tab starts with does not count as an entry.
    pub(super) async fn move_in_history(&self, tab: &Tab, direction: HistoryMove) -> Result<HistoryOutcome> {
        // The frames are not needed. This call checks that the tab is at the URL that the operation requires.
        self.frames_at_required_url(tab).await?;
        let page = self.client_for(tab);
        let deadline = self.deadline();

        let History { current_index, entries } = page.call_as(GetNavigationHistoryParams::default()).await?;
        let entry = current_index.checked_add_signed(direction as isize).and_then(|index| entries.get(index));
        let Some(entry) = entry.filter(|entry| entry.url != BLANK_URL) else {
            return Ok(HistoryOutcome { moved: false, status: None });
        };
        if direction == HistoryMove::Reload && entry.transition_type == "form_submit" {
            // The browser's own reload would submit the form again, although a reload needs no approval. So the URL is
            // loaded afresh, without its fragment. Given the fragment, the browser would only scroll.
            let without_fragment = entry.url.split('#').next().unwrap_or_default();
            return Ok(HistoryOutcome { moved: true, status: self.navigate(tab, without_fragment).await? });
        }

        let count_before = self.current_tab(&tab.target)?.navigation_count;
        let stop_loading = StopLoadingOnDrop::new(page.clone());
        if direction == HistoryMove::Reload {
            page.call(ReloadParams::default()).await?;
        } else {
            page.call(NavigateToHistoryEntryParams::new(entry.id)).await?;
        }
        self.wait_for_navigation(tab, count_before).await?;
        let status = self.wait_for_dom(tab, deadline).await?;
        stop_loading.disarm();

        if let Some(url) = Document::fetch_main(&page).await?.unreachable_url
            && let Some(reason) = self.session.proxy.last_failure(&url)
        {
            return Err(Error::ConnectionFailed(reason));
        }
        Ok(HistoryOutcome { moved: true, status })
    }
}
