//! Carries cookies from one browser, or context, to the next.

use std::{fs, io::Write, path::PathBuf};

use chromiumoxide::{
    Method,
    cdp::browser_protocol::{browser::BrowserContextId, storage::GetCookiesParams},
    types::MethodId,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::{error::Result, link::Link};

/// Each is passed on as the browser gave it, with whatever attributes its version knows.
#[derive(Default, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Cookies {
    cookies: Vec<Value>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SetCookies<'a> {
    cookies: &'a [Value],
    #[serde(skip_serializing_if = "Option::is_none")]
    browser_context_id: Option<&'a BrowserContextId>,
}

impl Method for SetCookies<'_> {
    fn identifier(&self) -> MethodId {
        "Storage.setCookies".into()
    }
}

impl Cookies {
    pub(super) async fn of(browser: &Link, browser_context_id: Option<BrowserContextId>) -> Result<Self> {
        browser.call_for(GetCookiesParams { browser_context_id }).await
    }

    pub(super) async fn give(&self, browser: &Link, browser_context_id: Option<&BrowserContextId>) {
        let set = |cookies| browser.call_for::<serde::de::IgnoredAny>(SetCookies { cookies, browser_context_id });
        // The browser refuses a whole list for one cookie that it dislikes.
        if set(&self.cookies).await.is_err() {
            for cookie in self.cookies.chunks(1) {
                let _ = set(cookie).await;
            }
        }
    }
}

/// A profile's cookies as of the last action. The browser saves its own only twice a minute, and never those of a
/// session, so a login would not survive a kill.
pub(super) struct Jar {
    profile: PathBuf,
    saved: Cookies,
}

const FILE: &str = "melra-cookies.json";

impl Jar {
    pub(super) async fn open(profile: PathBuf, browser: &Link) -> Self {
        let saved = fs::read(profile.join(FILE)).ok().and_then(|bytes| serde_json::from_slice::<Cookies>(&bytes).ok());
        if let Some(saved) = &saved {
            saved.give(browser, None).await;
        }
        Self { profile, saved: saved.unwrap_or_default() }
    }

    pub(super) async fn save(&mut self, browser: &Link) -> Result<()> {
        let cookies = Cookies::of(browser, None).await?;
        self.write(cookies).await
    }

    /// For when the browser has saved the others itself, and may be used without MELRA before the next start.
    pub(super) async fn keep_only_sessions(&mut self) -> Result<()> {
        let cookies = self.saved.cookies.iter().filter(|cookie| cookie["session"] == true).cloned().collect();
        self.write(Cookies { cookies }).await
    }

    async fn write(&mut self, cookies: Cookies) -> Result<()> {
        if cookies == self.saved {
            return Ok(());
        }
        let profile = self.profile.clone();
        let bytes = serde_json::to_vec(&cookies).unwrap_or_default();
        super::blocking(move || {
            let mut staged = NamedTempFile::new_in(&profile)?;
            staged.write_all(&bytes)?;
            staged.as_file().sync_data()?;
            staged.persist(profile.join(FILE)).map_err(|failed| failed.error)?;
            Ok(())
        })
        .await?;
        self.saved = cookies;
        Ok(())
    }
}
