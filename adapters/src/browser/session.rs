//! One browser, from its start to its end.

use std::{path::PathBuf, sync::Arc, time::Duration};

use chromiumoxide::cdp::browser_protocol::{
    browser::{BrowserContextId, CloseParams},
    target::{CreateBrowserContextParams, DisposeBrowserContextParams, GetBrowserContextsParams},
};
use melra_core::policy::{Policy, Popups};
use tempfile::TempDir;
use tokio::{sync::watch, time::timeout};
use tokio_util::task::AbortOnDropHandle;

use super::{
    BrowserSettings,
    archive::Archive,
    cookies::{Cookies, Jar},
    downloads,
    error::{Error, Result},
    events::{self, Scene},
    launch::{self, NO_BYPASS, Process},
    link::Link,
    proxy::Proxy,
};
use crate::Guard;

const TIME_TO_ATTACH: Duration = Duration::from_secs(10);
const TIME_TO_CLOSE: Duration = Duration::from_secs(3);

/// Dropping it ends a browser that MELRA started, and MELRA's pages in one that it did not.
pub(super) struct Session {
    pub(super) browser: Link,
    pub(super) scene: watch::Sender<Scene>,
    pub(super) proxy: Proxy,
    pub(super) scratch: TempDir,
    is_offline: bool,
    jar: Option<Jar>,
    process: Option<Process>,
    _exchange: AbortOnDropHandle<()>,
}

impl Session {
    pub(super) async fn start(
        settings: &BrowserSettings,
        guard: &Guard,
        archive: Option<Arc<Archive>>,
    ) -> Result<Self> {
        let proxy = Proxy::start().await?;
        let scratch = scratch()?;
        let (wire, process) = match &settings.attach {
            Some(attach) => {
                let attached = timeout(TIME_TO_ATTACH, launch::attach(&attach.endpoint)).await;
                (attached.map_err(|_| Error::Attach(format!("{} does not answer", attach.endpoint)))??, None)
            }
            None => {
                let executable = settings.executable().map_err(Error::NotFound)?;
                let profile = settings.profile.as_deref();
                let (wire, process) = launch::start(guard, &executable, profile, scratch.path(), &proxy).await?;
                (wire, Some(process))
            }
        };
        let scene = watch::Sender::new(Scene::default());
        let seen = scene.clone();
        let heard = archive.clone();
        let (browser, _exchange) = Link::open(wire, move |browser, event| match &heard {
            Some(archive) if event.method == "Fetch.requestPaused" && event.session_id.is_none() => {
                archive.hear(browser, event)
            }
            _ => seen.send_modify(|scene| scene.hear(browser, event)),
        });
        let is_offline = archive.as_ref().is_some_and(|archive| archive.is_replay());
        let mut session = Self { browser, scene, proxy, scratch, is_offline, jar: None, process, _exchange };
        match (session.prepare(settings, archive.as_deref()).await, session.process.take()) {
            (Ok(()), process) => Ok(Self { process, ..session }),
            (Err(Error::Exited), Some(Process { guarded, last_words })) => {
                guarded.end(TIME_TO_CLOSE).await;
                Err(Error::Launch(format!("it exited at once. {}", last_words.await.unwrap_or_default())))
            }
            (Err(error), _) => Err(error),
        }
    }

    async fn prepare(&mut self, settings: &BrowserSettings, archive: Option<&Archive>) -> Result<()> {
        if let Some(attach) = &settings.attach {
            let context = self.own_context(attach.context).await?;
            self.scene.send_modify(|scene| scene.context = Some(context));
        }
        self.browser.call(events::attach_to_all()).await?;
        self.browser.call(downloads::refuse(self.context())).await?;
        if let Some(archive) = archive {
            self.browser.call(archive.interception()).await?;
        }
        if let Some(profile) = &settings.profile {
            self.jar = Some(Jar::open(profile.clone(), &self.browser).await);
        }
        Ok(())
    }

    /// A running browser takes a proxy only for a new context, so that is where MELRA's pages live.
    async fn own_context(&self, cookies_from: Option<isize>) -> Result<BrowserContextId> {
        let mut cookies = Cookies::default();
        if let Some(index) = cookies_from {
            let others = self.browser.call(GetBrowserContextsParams::default()).await?.browser_context_ids;
            let contexts: Vec<_> = [None].into_iter().chain(others.into_iter().map(Some)).collect();
            let chosen = usize::try_from(index).map_or(contexts.last(), |index| contexts.get(index));
            cookies = Cookies::of(&self.browser, chosen.ok_or(Error::ContextNotFound(contexts.len()))?.clone()).await?;
        }
        let behind_proxy = CreateBrowserContextParams {
            dispose_on_detach: Some(true),
            proxy_server: Some(self.proxy.url()),
            proxy_bypass_list: Some(NO_BYPASS.into()),
            ..Default::default()
        };
        let context = self.browser.call(behind_proxy).await?.browser_context_id;
        cookies.give(&self.browser, Some(&context)).await;
        Ok(context)
    }

    pub(super) fn context(&self) -> Option<BrowserContextId> {
        self.scene.borrow().context.clone()
    }

    /// Pages go on running between tasks, under the rules of the latest.
    pub(super) fn enforce(&self, policy: &Arc<Policy>) {
        if !self.is_offline {
            self.proxy.enforce(policy);
        }
        let allows_popups = policy.rules.unhinged || policy.rules.popups == Popups::Allow;
        self.scene.send_modify(|scene| scene.allows_popups = allows_popups);
    }

    pub(super) async fn save_cookies(&mut self) {
        if let Some(jar) = &mut self.jar
            && let Err(error) = jar.save(&self.browser.within(TIME_TO_CLOSE)).await
        {
            tracing::debug!("the browser's cookies were not saved: {error}");
        }
    }

    /// Returns once nothing of it can still have an effect.
    pub(super) async fn end(mut self) {
        self.save_cookies().await;
        let browser = self.browser.within(TIME_TO_CLOSE);
        if let Some(context) = self.context() {
            let _ = browser.call(DisposeBrowserContextParams::new(context)).await;
        }
        let Some(Process { guarded, .. }) = self.process else { return };
        // Only a profile that is kept is worth an orderly exit.
        let Some(mut jar) = self.jar.filter(|_| !browser.is_closed()) else { return guarded.end(Duration::ZERO).await };
        browser.tell(CloseParams::default());
        if timeout(TIME_TO_CLOSE, browser.closed()).await.is_ok() {
            let _ = jar.keep_only_sessions().await;
        }
        guarded.end(TIME_TO_CLOSE).await;
    }
}

fn scratch() -> std::io::Result<TempDir> {
    use std::os::unix::fs::PermissionsExt;
    // The browser puts a socket below it, and a socket's whole address has 108 bytes.
    let base = Some(std::env::temp_dir()).filter(|base| base.is_absolute() && base.as_os_str().len() <= 40);
    let mut folder = tempfile::Builder::new();
    folder.prefix("melra-").permissions(std::fs::Permissions::from_mode(0o700));
    folder.tempdir_in(base.unwrap_or_else(|| PathBuf::from("/tmp")))
}
