//! Moving between pages and tabs.

use chromiumoxide::cdp::browser_protocol::{
    page::{
        BringToFrontParams, GetNavigationHistoryParams, NavigateParams, NavigateToHistoryEntryParams, ReloadParams,
        StopLoadingParams,
    },
    target::{CloseTargetParams, CreateTargetParams, GetTargetInfoParams},
};
use futures::future::join_all;
use serde::Deserialize;
use tokio::time::{Instant, sleep};

use super::{
    error::{Error, Result},
    events::{MOST_TABS, Scene, Tab},
    frames::{Document, Frames},
    link::Link,
    results::Listed,
    turn::{POLL, TIME_TO_ANSWER, Turn},
};

const BLANK: &str = "about:blank";
/// The server did answer, with an error status and no page of its own.
const ANSWERED: [&str; 2] = ["net::ERR_HTTP_RESPONSE_CODE_FAILURE", "net::ERR_INVALID_AUTH_CREDENTIALS"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct History {
    current_index: usize,
    entries: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    id: i64,
    url: String,
    transition_type: String,
}

/// Stops a load that is given up, since its tab would answer nothing until it ended.
struct Loading(Option<Link>);

impl Drop for Loading {
    fn drop(&mut self) {
        self.0.iter().for_each(|page| page.tell(StopLoadingParams::default()));
    }
}

impl Turn<'_> {
    /// The active tab, or a new one in place of one that is stuck or has crashed.
    pub(super) async fn usable_tab(&self) -> Result<Tab> {
        match self.active() {
            Ok(tab) if self.answers(&tab).await => Ok(tab),
            Ok(stuck) => {
                self.close(&stuck).await?;
                self.open().await
            }
            Err(_) => self.open().await,
        }
    }

    pub(super) async fn answers(&self, tab: &Tab) -> bool {
        !tab.has_crashed && Document::main(&self.page(tab).within(TIME_TO_ANSWER)).await.is_ok()
    }

    async fn open(&self) -> Result<Tab> {
        if self.session.scene.borrow().tabs.len() >= MOST_TABS {
            return Err(Error::TooManyTabs);
        }
        let blank = CreateTargetParams { browser_context_id: self.session.context(), ..CreateTargetParams::new(BLANK) };
        self.session.scene.send_modify(|scene| scene.is_opening = true);
        // A browser that has only just started is slow, which is no fault of the page's.
        let target = self.session.browser.call(blank).await?.target_id;
        let tab = self.observe(TIME_TO_ANSWER, "the tab did not open", |scene| scene.tab(&target).cloned()).await?;
        self.session.scene.send_modify(|scene| (scene.is_opening, scene.active) = (false, Some(target)));
        Document::main(&self.session.browser.to(&tab.session)).await?;
        Ok(tab)
    }

    /// Returns the status of the page, once its DOM is loaded.
    pub(super) async fn navigate(&self, tab: &Tab, url: &str) -> Result<Option<u16>> {
        let url = self.policy.rules.check_url(url)?;
        let deadline = self.deadline();
        let mut loading = Loading(Some(self.page(tab)));
        let before = self.tab(&tab.target)?.navigations;
        let answer = self.page(tab).within(self.timeout()).call(NavigateParams::new(url)).await?;
        let failure = answer.error_text.filter(|text| !ANSWERED.contains(&text.as_str()));
        // An aborted load, as of a download, leaves the page as it was.
        if failure.as_deref() != Some("net::ERR_ABORTED") && answer.loader_id.is_some() {
            self.committed(tab, before).await?;
        }
        let status = match failure {
            Some(failure) => Err(self.unreached(&Document::main(&self.page(tab)).await?, failure)),
            None if answer.loader_id.is_none() => Ok(None),
            None => self.loaded(tab, deadline).await,
        };
        loading.0.take_if(|_| status.is_ok());
        status
    }

    /// The proxy knows why better than the browser does, also after a redirect.
    fn unreached(&self, document: &Document, failure: String) -> Error {
        let known = document.unreachable_url.as_ref().filter(|_| failure.contains("SOCKS"));
        known.and_then(|url| self.session.proxy.failure(url)).map_or(Error::Navigation(failure), Error::Connection)
    }

    async fn committed(&self, tab: &Tab, before: u64) -> Result<()> {
        let has_moved = |scene: &Scene| scene.tab(&tab.target).is_none_or(|tab| tab.navigations > before).then_some(());
        self.observe(self.timeout().max(TIME_TO_ANSWER), "the page did not load", has_moved).await
    }

    async fn loaded(&self, tab: &Tab, deadline: Instant) -> Result<Option<u16>> {
        loop {
            let Frames { main, .. } = self.frames(tab).await?;
            match tokio::try_join!(main.ask::<bool>("isLoading", ()), main.ask("status", ())) {
                Ok((false, status)) => return Ok(status),
                Err(error) if !error.is_stale() => return Err(error),
                _ if Instant::now() >= deadline => return Err(Error::WaitTimeout("the page did not load".into())),
                _ => sleep(POLL / 5).await,
            }
        }
    }

    /// Goes `step` entries through the history, where 0 reloads. `None` if there is no such entry.
    pub(super) async fn travel(&self, tab: &Tab, step: isize) -> Result<Option<Option<u16>>> {
        self.enter(tab).await?;
        let page = self.page(tab);
        let deadline = self.deadline();
        let History { current_index, entries } = page.call_for(GetNavigationHistoryParams::default()).await?;
        let entry = current_index.checked_add_signed(step).and_then(|index| entries.get(index));
        let Some(entry) = entry.filter(|entry| entry.url != BLANK) else { return Ok(None) };
        if step == 0 && entry.transition_type == "form_submit" {
            // The browser's own reload would submit the form again, and a reload needs no approval.
            return self.navigate(tab, entry.url.split('#').next().unwrap_or_default()).await.map(Some);
        }
        let before = self.tab(&tab.target)?.navigations;
        let mut loading = Loading(Some(page.clone()));
        if step == 0 {
            page.call(ReloadParams::default()).await?;
        } else {
            page.call(NavigateToHistoryEntryParams::new(entry.id)).await?;
        }
        self.committed(tab, before).await?;
        let status = self.loaded(tab, deadline).await?;
        loading.0 = None;
        let unreached = Document::main(&page).await?.unreachable_url;
        unreached
            .and_then(|url| self.session.proxy.failure(&url))
            .map_or(Ok(Some(status)), |why| Err(Error::Connection(why)))
    }

    /// Returns its index. A failed load leaves the tabs as they were.
    pub(super) async fn new_tab(&self, url: Option<&str>) -> Result<usize> {
        let earlier = self.active().ok();
        let tab = self.open().await?;
        if let Some(url) = url
            && let Err(error) = self.navigate(&tab, url).await
        {
            self.close(&tab).await?;
            self.session.scene.send_modify(|scene| scene.active = earlier.map(|tab| tab.target));
            return Err(error);
        }
        self.session.scene.borrow().tabs.iter().position(|it| it.target == tab.target).ok_or(Error::TabNotFound)
    }

    pub(super) fn tab_at(&self, index: usize) -> Result<Tab> {
        self.session.scene.borrow().tabs.get(index).cloned().ok_or(Error::TabNotFound)
    }

    pub(super) async fn switch(&self, tab: &Tab) -> Result<String> {
        let frames = self.enter_for_input(tab).await.map_err(|error| match error {
            Error::CallTimeout(_) => Error::SurfaceUnchecked,
            _ => error,
        })?;
        self.page(tab).call(BringToFrontParams::default()).await?;
        self.session.scene.send_modify(|scene| scene.active = Some(tab.target.clone()));
        Ok(frames.main.document.url())
    }

    /// Returns once the page is gone, even one that is stuck.
    pub(super) async fn close(&self, tab: &Tab) -> Result<()> {
        let closing =
            self.session.browser.call_for::<serde::de::IgnoredAny>(CloseTargetParams::new(tab.target.clone()));
        closing.await?;
        let is_gone = |scene: &Scene| scene.tab(&tab.target).is_none().then_some(());
        self.observe(5 * TIME_TO_ANSWER, "the tab did not close", is_gone).await
    }

    /// As the browser knows it, so that a page that is stuck need not answer.
    pub(super) async fn url_of(&self, tab: &Tab) -> Result<String> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Answer {
            target_info: Located,
        }
        #[derive(Deserialize)]
        struct Located {
            url: String,
        }
        let answer: Answer = self.browser.call_for(GetTargetInfoParams { target_id: Some(tab.target.clone()) }).await?;
        Ok(super::events::shortened(answer.target_info.url))
    }

    pub(super) async fn list_tabs(&self) -> Result<Vec<Listed>> {
        let tabs = self.session.scene.borrow().tabs.clone();
        let active = self.active().ok().map(|tab| tab.target);
        let mut describing = Vec::new();
        for (index, tab) in tabs.iter().enumerate() {
            describing.push(self.describe(index, tab, active.as_ref() == Some(&tab.target)));
        }
        let listed = join_all(describing).await;
        // With no tab to ask about, this alone shows that the browser is there.
        self.browser.call_for::<serde::de::IgnoredAny>(GetTargetInfoParams::default()).await?;
        Ok(listed)
    }

    async fn describe(&self, index: usize, tab: &Tab, active: bool) -> Listed {
        let title = async {
            let alone = Tab { remote_frames: Vec::new(), ..tab.clone() };
            Frames::of(&self.browser.within(TIME_TO_ANSWER), &alone).await?.main.ask("title", ()).await
        };
        let title = title.await.ok();
        Listed { index, url: self.url_of(tab).await.unwrap_or_default(), title, active }
    }
}
