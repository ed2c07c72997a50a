//! One browser, from its start to its end, with the proxy and the scratch folder that belong to it.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use chromiumoxide::cdp::browser_protocol::{
    browser::{BrowserContextId, CloseParams},
    target::{CreateBrowserContextParams, DisposeBrowserContextParams, GetBrowserContextsParams},
};
use melra_core::policy::{Policy, Popups};
use tokio::{sync::watch, time::timeout};
use tokio_util::task::AbortOnDropHandle;

use super::{
    archive::Archive,
    blocking::run_blocking,
    cookies::{CookieJar, Cookies},
    devtools::DevToolsClient,
    download_state::deny_downloads,
    error::{Error, Result},
    folders::TemporaryFolder,
    launch::{self, BrowserProcess, NO_PROXY_BYPASS},
    proxy::Proxy,
    settings::{AttachSettings, BrowserSettings},
    state::{BrowserState, auto_attach_to_all},
    transport::Transport,
};
use crate::GuardConfig;

/// How long connecting to a browser that the operator runs may take.
const ATTACH_TIMEOUT: Duration = Duration::from_secs(10);
/// How long each part of a browser's orderly exit may take.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(3);

/// Where a session's browser comes from.
pub(super) enum BrowserSource {
    /// MELRA starts this program. Without a profile to keep, the browser gets a temporary one.
    Launch { executable: PathBuf, profile: Option<PathBuf> },
    /// MELRA connects to a browser that the operator runs.
    Attach(AttachSettings),
}

impl BrowserSource {
    /// Fails if a browser would have to be started and none is installed.
    pub(super) async fn find(settings: &BrowserSettings) -> Result<Self> {
        if let Some(attach) = &settings.attach {
            return Ok(Self::Attach(attach.clone()));
        }
        let settings = settings.clone();
        run_blocking(move || {
            let executable = settings.executable().map_err(Error::ExecutableNotFound)?;
            Ok(Self::Launch { executable, profile: settings.profile })
        })
        .await
    }

    /// Starts the browser or connects to it. There is a process only for a browser that MELRA has started.
    async fn connect(
        &self,
        guard: &GuardConfig,
        scratch: &Path,
        proxy: &Proxy,
    ) -> Result<(Transport, Option<BrowserProcess>)> {
        match self {
            Self::Launch { executable, profile } => {
                let (transport, process) = launch::start(guard, executable, profile.as_deref(), scratch, proxy).await?;
                Ok((transport, Some(process)))
            }
            Self::Attach(AttachSettings { endpoint, .. }) => {
                match timeout(ATTACH_TIMEOUT, launch::attach(endpoint)).await {
                    Ok(transport) => Ok((transport?, None)),
                    Err(_) => Err(Error::AttachFailed(format!("{endpoint} does not answer"))),
                }
            }
        }
    }
}

/// A connected browser. Dropping this ends a browser that MELRA started, and closes MELRA's pages in any other.
pub(super) struct Session {
    /// The client for calls to the browser as a whole.
    pub(super) browser: DevToolsClient,
    /// What the browser's events have told so far. An action subscribes to this to wait for an event.
    pub(super) state: watch::Sender<BrowserState>,
    pub(super) proxy: Proxy,
    pub(super) scratch: TemporaryFolder,
    /// Whether pages are served from an archive. The proxy then gets no policy, and so lets nothing through.
    is_replaying: bool,
    /// Saves the cookies of a profile that is kept.
    cookie_jar: Option<CookieJar>,
    /// The browser's process, if MELRA started it.
    process: Option<BrowserProcess>,
    /// The Tokio task that exchanges messages with the browser.
    _connection: AbortOnDropHandle<()>,
}

impl Session {
    pub(super) async fn start(
        source: &BrowserSource,
        guard: &GuardConfig,
        archive: Option<Arc<Archive>>,
    ) -> Result<Self> {
        let proxy = Proxy::start().await?;
        let scratch = TemporaryFolder::create_scratch().await?;
        let (transport, process) = match source.connect(guard, scratch.path(), &proxy).await {
            Ok(connected) => connected,
            Err(error) => {
                scratch.remove().await;
                return Err(error);
            }
        };

        let state = watch::Sender::new(BrowserState::default());
        let (browser, _connection) = open_client(transport, state.clone(), archive.clone());
        let is_replaying = archive.as_ref().is_some_and(|archive| archive.is_replay());
        let mut session = Self { browser, state, proxy, scratch, is_replaying, cookie_jar: None, process, _connection };

        match session.configure(source, archive.as_deref()).await {
            Ok(()) => Ok(session),
            Err(error) => Err(session.end_after_failed_start(error).await),
        }
    }

    /// Prepares a browser that has just connected, before any page is opened.
    async fn configure(&mut self, source: &BrowserSource, archive: Option<&Archive>) -> Result<()> {
        if let BrowserSource::Attach(attach) = source {
            let context = self.create_proxied_context(attach.cookie_context_index).await?;
            self.state.send_modify(|state| state.own_context = Some(context));
        }
        self.browser.call(auto_attach_to_all()).await?;
        self.browser.call(deny_downloads(self.own_context())).await?;
        if let Some(archive) = archive {
            self.browser.call(archive.interception_command()).await?;
        }
        if let BrowserSource::Launch { profile: Some(profile), .. } = source {
            self.cookie_jar = Some(CookieJar::restore(profile.clone(), &self.browser).await);
        }
        Ok(())
    }

    /// Cleans up after a failed start, and returns the error to report. If the browser exited at once, that error
    /// quotes the end of its stderr.
    async fn end_after_failed_start(self, mut error: Error) -> Error {
        if let Some(BrowserProcess { guarded, stderr_tail }) = self.process
            && matches!(error, Error::BrowserExited)
        {
            guarded.shut_down(CLOSE_TIMEOUT).await;
            error = Error::LaunchFailed(format!("it exited at once. {}", stderr_tail.await.unwrap_or_default()));
        }
        self.scratch.remove().await;
        error
    }

    /// Creates the browser context for MELRA's pages in an attached browser, which takes a proxy only for a new
    /// context. The context starts with the cookies of the one at `cookie_context_index`, where -1 is the last.
    async fn create_proxied_context(&self, cookie_context_index: Option<isize>) -> Result<BrowserContextId> {
        let cookies = match cookie_context_index {
            Some(index) => self.cookies_of_context(index).await?,
            None => Cookies::default(),
        };
        let behind_proxy = CreateBrowserContextParams {
            dispose_on_detach: Some(true),
            proxy_server: Some(self.proxy.url()),
            proxy_bypass_list: Some(NO_PROXY_BYPASS.into()),
            ..Default::default()
        };
        let context = self.browser.call(behind_proxy).await?.browser_context_id;
        cookies.set_in(&self.browser, Some(&context)).await;
        Ok(context)
    }

    async fn cookies_of_context(&self, index: isize) -> Result<Cookies> {
        // The default context has no id, and comes first.
        let mut contexts = vec![None];
        let others = self.browser.call(GetBrowserContextsParams::default()).await?.browser_context_ids;
        contexts.extend(others.into_iter().map(Some));

        let chosen = match usize::try_from(index) {
            Ok(index) => contexts.get(index),
            Err(_) => contexts.last(),
        };
        let chosen = chosen.ok_or(Error::ContextNotFound(contexts.len()))?;
        Cookies::fetch(&self.browser, chosen.clone()).await
    }

    /// Returns the context that MELRA's pages live in, or `None` for the browser's default context.
    pub(super) fn own_context(&self) -> Option<BrowserContextId> {
        self.state.borrow().own_context.clone()
    }

    /// Puts the browser under the policy of the next action. Pages go on running between actions, under the latest
    /// policy.
    pub(super) fn apply_policy(&self, policy: &Arc<Policy>) {
        if !self.is_replaying {
            self.proxy.apply_policy(policy);
        }
        // `unhinged` is the unsafe-local mode, in which nothing is confined.
        let allows_popups = policy.rules.unhinged || policy.rules.popups == Popups::Allow;
        self.state.send_modify(|state| state.policy_allows_popups = allows_popups);
    }

    pub(super) async fn save_cookies(&mut self) {
        if let Some(cookie_jar) = &mut self.cookie_jar
            && let Err(error) = cookie_jar.save(&self.browser.with_timeout(CLOSE_TIMEOUT)).await
        {
            tracing::debug!("the browser's cookies were not saved: {error}");
        }
    }

    /// Ends the session, and returns once nothing of it can still have an effect.
    pub(super) async fn end(mut self) {
        self.save_cookies().await;
        let browser = self.browser.with_timeout(CLOSE_TIMEOUT);
        if let Some(context) = self.own_context() {
            // This fails if the browser is gone, and MELRA's pages with it.
            let _ = browser.call(DisposeBrowserContextParams::new(context)).await;
        }

        if let Some(BrowserProcess { guarded, .. }) = self.process {
            match self.cookie_jar {
                // Only a profile that is kept is worth an orderly exit.
                Some(mut cookie_jar) if !browser.is_closed() => {
                    browser.send_unawaited(CloseParams::default());
                    if timeout(CLOSE_TIMEOUT, browser.closed()).await.is_ok() {
                        let _ = cookie_jar.keep_only_session_cookies().await;
                    }
                    guarded.shut_down(CLOSE_TIMEOUT).await;
                }
                _ => guarded.shut_down(Duration::ZERO).await,
            }
        }
        self.scratch.remove().await;
    }
}

/// Opens the client, and routes the browser's events: intercepted requests to the archive, and the rest to `state`.
fn open_client(
    transport: Transport,
    state: watch::Sender<BrowserState>,
    archive: Option<Arc<Archive>>,
) -> (DevToolsClient, AbortOnDropHandle<()>) {
    DevToolsClient::open(transport, move |browser, event| {
        // A request that a page's own session reports as paused is a blocked popup's, and stays paused.
        let is_intercepted_request = event.method == "Fetch.requestPaused" && event.session_id.is_none();
        match &archive {
            Some(archive) if is_intercepted_request => archive.handle_paused_request(browser, event),
            _ => state.send_modify(|state| state.handle_event(browser, event)),
        }
    })
}
