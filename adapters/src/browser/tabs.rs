//! Opens, switches, closes and lists the browser's tabs.

use chromiumoxide::cdp::browser_protocol::{
    page::BringToFrontParams,
    target::{CloseTargetParams, CreateTargetParams, GetTargetInfoParams},
};
use futures::future::join_all;
use serde::{Deserialize, de::IgnoredAny};

use super::{
    error::{Error, Result},
    frames::{Document, Frames},
    navigation::BLANK_URL,
    results::ListedTab,
    running_action::RunningAction,
    state::{BrowserState, MAX_TABS, Tab, truncate_page_text},
    timeouts::PAGE_RESPONSE_TIMEOUT,
};

impl RunningAction<'_> {
    pub(super) fn tab_at(&self, index: usize) -> Result<Tab> {
        self.session.state.borrow().tabs.get(index).cloned().ok_or(Error::TabNotFound)
    }

    /// Returns the active tab. If there is none, or it is stuck or has crashed, a new tab takes its place.
    pub(super) async fn responsive_tab(&self) -> Result<Tab> {
        if let Ok(tab) = self.active_tab() {
            if self.is_responsive(&tab).await {
                return Ok(tab);
            }
            self.close_tab(&tab).await?;
        }
        self.open_blank_tab().await
    }

    /// Returns whether the tab's page answers a call in time.
    pub(super) async fn is_responsive(&self, tab: &Tab) -> bool {
        let page = self.client_for(tab).with_timeout(PAGE_RESPONSE_TIMEOUT);
        !tab.has_crashed && Document::fetch_main(&page).await.is_ok()
    }

    /// Opens an empty tab, and makes it the active one.
    async fn open_blank_tab(&self) -> Result<Tab> {
        if self.session.state.borrow().tabs.len() >= MAX_TABS {
            return Err(Error::TooManyTabs);
        }
        // The session's client has a longer timeout than the action's. A browser that has only just started is slow,
        // which should not count against the page.
        let browser = &self.session.browser;

        let create =
            CreateTargetParams { browser_context_id: self.session.own_context(), ..CreateTargetParams::new(BLANK_URL) };
        self.session.state.send_modify(|state| state.is_opening_tab = true);
        let target = browser.call(create).await?.target_id;
        let find_tab = |state: &BrowserState| state.tab(&target).cloned();
        let tab = self.wait_for_state(PAGE_RESPONSE_TIMEOUT, "the tab did not open", find_tab).await?;
        self.session.state.send_modify(|state| {
            state.is_opening_tab = false;
            state.active = Some(target);
        });

        // The tab is ready once it answers.
        Document::fetch_main(&browser.for_session(&tab.session)).await?;
        Ok(tab)
    }

    /// Opens a tab, loads `url` in it if there is one, and returns its index. A failed load leaves the tabs as they
    /// were.
    pub(super) async fn open_tab(&self, url: Option<&str>) -> Result<usize> {
        let previous = self.active_tab().ok();
        let tab = self.open_blank_tab().await?;
        if let Some(url) = url
            && let Err(error) = self.navigate(&tab, url).await
        {
            self.close_tab(&tab).await?;
            self.session.state.send_modify(|state| state.active = previous.map(|tab| tab.target));
            return Err(error);
        }
        self.session.state.borrow().tabs.iter().position(|open| open.target == tab.target).ok_or(Error::TabNotFound)
    }

    /// Makes a tab the active one, and returns its URL. Refuses a page on which MELRA's tasks can be approved.
    pub(super) async fn switch_to_tab(&self, tab: &Tab) -> Result<String> {
        let frames = match self.frames_for_input(tab).await {
            Ok(frames) => frames,
            Err(Error::CallTimeout(_)) => return Err(Error::SurfaceCheckUnavailable),
            Err(error) => return Err(error),
        };
        self.client_for(tab).call(BringToFrontParams::default()).await?;
        self.session.state.send_modify(|state| state.active = Some(tab.target.clone()));
        Ok(frames.main.document.url())
    }

    /// Closes a tab, even one that is stuck, and returns once its page is gone.
    pub(super) async fn close_tab(&self, tab: &Tab) -> Result<()> {
        self.session.browser.call_as::<IgnoredAny>(CloseTargetParams::new(tab.target.clone())).await?;
        let is_gone = |state: &BrowserState| match state.tab(&tab.target) {
            Some(_) => None,
            None => Some(()),
        };
        self.wait_for_state(5 * PAGE_RESPONSE_TIMEOUT, "the tab did not close", is_gone).await
    }

    /// Returns a tab's URL. It asks the browser, so that a page that is stuck need not answer.
    pub(super) async fn tab_url(&self, tab: &Tab) -> Result<String> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Answer {
            target_info: TargetInfo,
        }
        #[derive(Deserialize)]
        struct TargetInfo {
            url: String,
        }
        let answer: Answer = self.browser.call_as(GetTargetInfoParams { target_id: Some(tab.target.clone()) }).await?;
        Ok(truncate_page_text(answer.target_info.url))
    }

    pub(super) async fn list_tabs(&self) -> Result<Vec<ListedTab>> {
        let tabs = self.session.state.borrow().tabs.clone();
        let active = self.active_tab().ok().map(|tab| tab.target);
        let mut descriptions = Vec::new();
        for (index, tab) in tabs.iter().enumerate() {
            descriptions.push(self.describe_tab(index, tab, active.as_ref() == Some(&tab.target)));
        }
        let listed = join_all(descriptions).await;

        // A description never fails, and there may be no tabs, so only this call shows that the browser is still there.
        self.browser.call_as::<IgnoredAny>(GetTargetInfoParams::default()).await?;
        Ok(listed)
    }

    async fn describe_tab(&self, index: usize, tab: &Tab, active: bool) -> ListedTab {
        let title = self.tab_title(tab).await.ok();
        ListedTab { index, url: self.tab_url(tab).await.unwrap_or_default(), title, active }
    }

    async fn tab_title(&self, tab: &Tab) -> Result<String> {
        // Frames in other processes have no part in the title, and might be stuck.
        let without_remote_frames = Tab { remote_frames: Vec::new(), ..tab.clone() };
        let frames = Frames::load(&self.browser.with_timeout(PAGE_RESPONSE_TIMEOUT), &without_remote_frames).await?;
        frames.main.call_script("title", ()).await
    }
}
