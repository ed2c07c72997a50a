//! One action's use of the browser, and the checks that come before it.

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

use super::{
    error::{Error, Result},
    events::{Scene, Tab},
    frames::Frames,
    link::Link,
    session::Session,
};
use crate::AdapterContext;

pub(super) const POLL: Duration = Duration::from_millis(25);
/// How long a page that is not stuck may take over a question, however short `timeoutMs` is.
pub(super) const TIME_TO_ANSWER: Duration = Duration::from_secs(3);
/// How often to start again when a document is replaced under a call.
pub(super) const RETRIES: usize = 20;

pub(super) struct Turn<'a> {
    pub(super) session: &'a Session,
    pub(super) browser: Link,
    pub(super) operation: &'a BrowserOp,
    pub(super) task: TaskId,
    pub(super) policy: &'a Policy,
    pub(super) surroundings: &'a AdapterContext,
    pub(super) input: Input,
}

/// Whether the page has been given anything, which outlasts an action that is dropped halfway.
#[derive(Default)]
pub(super) struct Input {
    sent: AtomicBool,
    unanswered: AtomicBool,
}

impl Input {
    pub(super) async fn send<T>(&self, input: impl Future<Output = Result<T>>) -> Result<T> {
        self.sent.store(true, Ordering::SeqCst);
        self.unanswered.store(true, Ordering::SeqCst);
        let answer = input.await;
        self.unanswered.store(matches!(answer, Err(Error::CallTimeout(_))), Ordering::SeqCst);
        answer
    }

    pub(super) fn was_sent(&self) -> bool {
        self.sent.load(Ordering::SeqCst)
    }

    pub(super) fn is_unanswered(&self) -> bool {
        self.unanswered.load(Ordering::SeqCst)
    }
}

impl Error {
    /// Whether asking the tab's present document may go better.
    pub(super) fn is_stale(&self) -> bool {
        matches!(self, Self::Call(_) | Self::PageChanged)
    }
}

impl Turn<'_> {
    pub(super) fn timeout(&self) -> Duration {
        Duration::from_millis(self.operation.timeout_ms)
    }

    pub(super) fn deadline(&self) -> Instant {
        Instant::now() + self.timeout()
    }

    pub(super) fn active(&self) -> Result<Tab> {
        self.session.scene.borrow().active().cloned().ok_or(Error::SessionLost)
    }

    pub(super) fn tab(&self, target: &TargetId) -> Result<Tab> {
        self.session.scene.borrow().tab(target).cloned().ok_or(Error::TabNotFound)
    }

    pub(super) fn page(&self, tab: &Tab) -> Link {
        self.browser.to(&tab.session)
    }

    /// The tab's documents as they are now. A navigation that has begun is waited for.
    pub(super) async fn frames(&self, tab: &Tab) -> Result<Frames> {
        for _ in 0..RETRIES {
            match Frames::of(&self.browser, &self.tab(&tab.target)?).await {
                Err(error) if error.is_stale() => sleep(POLL).await,
                frames => return frames,
            }
        }
        Frames::of(&self.browser, &self.tab(&tab.target)?).await
    }

    /// The same, provided that this is the page which the operation names.
    pub(super) async fn enter(&self, tab: &Tab) -> Result<Frames> {
        let frames = self.frames(tab).await?;
        self.check_url(&frames.main.document.url())?;
        Ok(frames)
    }

    pub(super) fn check_url(&self, url: &str) -> Result<()> {
        let is_elsewhere = self.operation.required_page().is_some_and(|page| http::target(page) != http::target(url));
        if is_elsewhere { Err(Error::NotAtUrl) } else { Ok(()) }
    }

    /// The same again, provided also that an agent could not use the page to approve its own tasks.
    pub(super) async fn enter_for_input(&self, tab: &Tab) -> Result<Frames> {
        let frames = self.enter(tab).await?;
        let answers = frames.ask::<bool>("isApprovalSurface", ()).await.map_err(|error| match error {
            Error::Exited => error,
            _ if error.is_stale() => Error::PageChanged,
            _ => Error::SurfaceUnchecked,
        })?;
        if answers.iter().any(|(_, is_surface)| *is_surface) {
            return Err(Error::ApprovalSurface);
        }
        // Only a frame that answered is searched for a target.
        let inner: Vec<_> = answers.into_iter().skip(1).map(|(frame, _)| frame.clone()).collect();
        Ok(Frames { is_partial: frames.is_partial || inner.len() < frames.inner.len(), inner, ..frames })
    }

    /// Waits until the browser's events make `look` find something.
    pub(super) async fn observe<T>(
        &self,
        patience: Duration,
        what: &str,
        look: impl Fn(&Scene) -> Option<T>,
    ) -> Result<T> {
        let mut scenes = self.session.scene.subscribe();
        let mut found = None;
        let watching = async {
            let is_found = |scene: &Scene| {
                found = look(scene);
                found.is_some()
            };
            drop(scenes.wait_for(is_found).await);
        };
        tokio::select! {
            _ = timeout(patience, watching) => {}
            () = self.browser.closed() => return Err(Error::Exited),
        }
        found.ok_or_else(|| Error::WaitTimeout(what.into()))
    }
}
