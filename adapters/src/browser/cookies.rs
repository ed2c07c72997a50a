//! Carries cookies from one browser to the next, or from one browser context to another.

use std::{fs, io::Write, path::PathBuf};

use chromiumoxide::{
    Method,
    cdp::browser_protocol::{browser::BrowserContextId, storage::GetCookiesParams},
    types::MethodId,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::{blocking::run_blocking, devtools::DevToolsClient, error::Result};

/// The cookies of one browser context. Each is passed on as the browser gave it, with whatever attributes its version
/// knows.
#[derive(Default, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Cookies {
    cookies: Vec<Value>,
}

/// The command `Storage.setCookies`. chromiumoxide's own type would drop the attributes that it does not know.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SetCookiesCommand<'a> {
    cookies: &'a [Value],
    #[serde(skip_serializing_if = "Option::is_none")]
    browser_context_id: Option<&'a BrowserContextId>,
}

impl Method for SetCookiesCommand<'_> {
    fn identifier(&self) -> MethodId {
        "Storage.setCookies".into()
    }
}

impl Cookies {
    pub(super) async fn fetch(browser: &DevToolsClient, browser_context_id: Option<BrowserContextId>) -> Result<Self> {
        browser.call_as(GetCookiesParams { browser_context_id }).await
    }

    /// Sets these cookies in a browser context, and skips any that the browser refuses.
    pub(super) async fn set_in(&self, browser: &DevToolsClient, browser_context_id: Option<&BrowserContextId>) {
        let set = |cookies| browser.call_as::<serde::de::IgnoredAny>(SetCookiesCommand { cookies, browser_context_id });
        // The browser refuses a whole list over one bad cookie, so they are then set one by one.
        if set(&self.cookies).await.is_err() {
            for cookie in self.cookies.chunks(1) {
                let _ = set(cookie).await;
            }
        }
    }
}

/// A file in a kept profile with its cookies as of the last action. The browser saves its own only twice a minute, and
/// never saves session cookies, so without this file a login would not survive a kill.
pub(super) struct CookieJar {
    profile: PathBuf,
    /// What the file holds.
    saved: Cookies,
}

const JAR_FILE_NAME: &str = "melra-cookies.json";

impl CookieJar {
    /// Opens the jar of `profile`, and gives the browser the cookies in it. A missing or damaged file counts as empty.
    pub(super) async fn restore(profile: PathBuf, browser: &DevToolsClient) -> Self {
        let path = profile.join(JAR_FILE_NAME);
        let bytes = run_blocking(move || Ok(fs::read(path)?)).await.unwrap_or_default();
        let saved = serde_json::from_slice::<Cookies>(&bytes).ok();
        if let Some(saved) = &saved {
            saved.set_in(browser, None).await;
        }
        Self { profile, saved: saved.unwrap_or_default() }
    }

    pub(super) async fn save(&mut self, browser: &DevToolsClient) -> Result<()> {
        let cookies = Cookies::fetch(browser, None).await?;
        self.write(cookies).await
    }

    /// Drops all but the session cookies. After an orderly exit the browser has saved the others itself, and the
    /// profile may be used without MELRA before the next start.
    pub(super) async fn keep_only_session_cookies(&mut self) -> Result<()> {
        let cookies = self.saved.cookies.iter().filter(|cookie| cookie["session"] == true).cloned().collect();
        self.write(Cookies { cookies }).await
    }

    /// Replaces the file, unless the cookies are unchanged.
    async fn write(&mut self, cookies: Cookies) -> Result<()> {
        if cookies == self.saved {
            return Ok(());
        }
        let profile = self.profile.clone();
        let bytes = serde_json::to_vec(&cookies).unwrap_or_default();
        run_blocking(move || {
            let mut staged = NamedTempFile::new_in(&profile)?;
            staged.write_all(&bytes)?;
            staged.as_file().sync_data()?;
            staged.persist(profile.join(JAR_FILE_NAME)).map_err(|failed| failed.error)?;
            Ok(())
        })
        .await?;
        self.saved = cookies;
        Ok(())
    }
}
