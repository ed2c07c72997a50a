//! The context of the one action that is using the browser, and the checks that come before it touches a page.
//!
//! The actions themselves are further methods of [`RunningAction`], in the files beside this one.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use chromiumoxide::cdp::browser_protocol::target::TargetId;
use melra_core::{
    id::TaskId,
    operation::{BrowserOp, http},
    policy::Policy,
};
use tokio::time::{Instant, sleep, timeout};
use url::Url;

use super::{
    devtools::DevToolsClient,
    error::{Error, Result},
    frames::Frames,
    session::Session,
    state::{BrowserState, Tab},
    timeouts::{MAX_STALE_RETRIES, PAGE_RESPONSE_TIMEOUT, POLL_INTERVAL},
};
use crate::AdapterContext;

/// One browser operation while it runs, with all that it may use.
pub(super) struct RunningAction<'a> {
    pub(super) session: &'a Session,
    /// The session's client, with this action's timeout on each call.
    pub(super) browser: DevToolsClient,
    pub(super) operation: &'a BrowserOp,
    pub(super) task: TaskId,
    /// The policy under the task's mode.
    pub(super) policy: &'a Policy,
    pub(super) context: &'a AdapterContext,
    pub(super) input: InputTracker,
    /// The page for which policy allowed the action without asking. A page may move on by itself, so the action must
    /// still find that origin.
    pub(super) judged_page: Option<String>,
}

/// Records whether a page has been given input. The record survives when the action's future is dropped halfway.
#[derive(Default)]
pub(super) struct InputTracker {
    was_sent: AtomicBool,
    is_unacknowledged: AtomicBool,
}

impl InputTracker {
    /// Runs a call that gives a page input. The input counts as sent from before the call starts.
    pub(super) async fn track<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        self.was_sent.store(true, Ordering::SeqCst);
        self.is_unacknowledged.store(true, Ordering::SeqCst);
        let answer = call.await;
        self.is_unacknowledged.store(matches!(answer, Err(Error::CallTimeout(_))), Ordering::SeqCst);
        answer
    }

    pub(super) fn was_sent(&self) -> bool {
        self.was_sent.load(Ordering::SeqCst)
    }

    /// Returns whether the latest input timed out or was dropped, in which case the page may yet act on it.
    pub(super) fn is_unacknowledged(&self) -> bool {
        self.is_unacknowledged.load(Ordering::SeqCst)
    }
}

impl<'a> RunningAction<'a> {
    pub(super) fn new(
        session: &'a Session,
        operation: &'a BrowserOp,
        task: TaskId,
        policy: &'a Policy,
        context: &'a AdapterContext,
    ) -> Self {
        let call_timeout = Duration::from_millis(operation.timeout_ms).max(PAGE_RESPONSE_TIMEOUT);
        let browser = session.browser.with_timeout(call_timeout);
        Self { session, browser, operation, task, policy, context, input: InputTracker::default(), judged_page: None }
    }

    /// Returns the operation's `timeoutMs`, which applies to each of its waits.
    pub(super) fn timeout(&self) -> Duration {
        Duration::from_millis(self.operation.timeout_ms)
    }

    /// Returns the end of a wait that starts now.
    pub(super) fn deadline(&self) -> Instant {
        Instant::now() + self.timeout()
    }

    pub(super) fn active_tab(&self) -> Result<Tab> {
        self.session.state.borrow().active_tab().cloned().ok_or(Error::SessionLost)
    }

    pub(super) async fn active_page_url(&self) -> Result<String> {
        self.tab_url(&self.active_tab()?).await
    }

    /// Returns a tab as it is now. A [`Tab`] is a copy, which later events do not update.
    pub(super) fn current_tab(&self, target: &TargetId) -> Result<Tab> {
        self.session.state.borrow().tab(target).cloned().ok_or(Error::TabNotFound)
    }

    /// Returns the client for calls to a tab's page.
    pub(super) fn client_for(&self, tab: &Tab) -> DevToolsClient {
        self.browser.for_session(&tab.session)
    }

    /// Returns the tab's frames as they are now. If a navigation has begun, this waits for the new document.
    pub(super) async fn current_frames(&self, tab: &Tab) -> Result<Frames> {
        for _ in 0..MAX_STALE_RETRIES {
            match Frames::load(&self.browser, &self.current_tab(&tab.target)?).await {
                Err(error) if error.may_be_stale_document() => sleep(POLL_INTERVAL).await,
                frames => return frames,
            }
        }
        Frames::load(&self.browser, &self.current_tab(&tab.target)?).await
    }

    /// Returns the tab's frames, provided that the tab is at the URL that the operation requires, if it names one.
    pub(super) async fn frames_at_required_url(&self, tab: &Tab) -> Result<Frames> {
        let frames = self.current_frames(tab).await?;
        self.check_required_url(&frames.main.document.url())?;
        Ok(frames)
    }

    pub(super) fn check_required_url(&self, url: &str) -> Result<()> {
        let origin = |url| Url::parse(url).ok().map(|url| url.origin().ascii_serialization());
        match self.operation.required_page() {
            None if self.judged_page.as_deref().is_some_and(|judged| origin(judged) != origin(url)) => {
                Err(Error::NotAtUrl)
            }
            Some(required) if http::url_target(required) != http::url_target(url) => Err(Error::NotAtUrl),
            _ => Ok(()),
        }
    }

    /// Returns the frames that may be given input. Besides checking the URL, this refuses a page that marks itself as
    /// an approval surface, on which an agent could approve its own tasks.
    pub(super) async fn frames_for_input(&self, tab: &Tab) -> Result<Frames> {
        let frames = self.frames_at_required_url(tab).await?;
        let answers = match frames.call_script::<bool>("isApprovalSurface", ()).await {
            Ok(answers) => answers,
            Err(Error::BrowserExited) => return Err(Error::BrowserExited),
            Err(error) if error.may_be_stale_document() => return Err(Error::PageChanged),
            Err(_) => return Err(Error::SurfaceCheckUnavailable),
        };
        if answers.iter().any(|(_, is_surface)| *is_surface) {
            return Err(Error::ApprovalSurface);
        }

        // Only a frame that answered is searched for a target. The first answer is the main frame's.
        let inner: Vec<_> = answers.into_iter().skip(1).map(|(frame, _)| frame.clone()).collect();
        let has_unresponsive_frame = frames.has_unresponsive_frame || inner.len() < frames.inner.len();
        Ok(Frames { main: frames.main, inner, has_unresponsive_frame })
    }

    /// Waits until the browser's events make `find` return something. After `limit`, it fails with `timeout_detail`.
    pub(super) async fn wait_for_state<T>(
        &self,
        limit: Duration,
        timeout_detail: &str,
        find: impl Fn(&BrowserState) -> Option<T>,
    ) -> Result<T> {
        let mut states = self.session.state.subscribe();
        let finding = async {
            loop {
                if let Some(found) = find(&states.borrow_and_update()) {
                    return Some(found);
                }
                states.changed().await.ok()?;
            }
        };
        let found = tokio::select! {
            found = timeout(limit, finding) => found.ok().flatten(),
            () = self.browser.closed() => return Err(Error::BrowserExited),
        };
        found.ok_or_else(|| Error::WaitTimeout(timeout_detail.into()))
    }
}
