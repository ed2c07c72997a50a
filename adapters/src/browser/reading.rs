//! Reading a page, and waiting until it is worth reading.

use std::{collections::BTreeSet, time::Duration};

use melra_core::operation::browser::{Awaited, ElementState, Target};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};
use uuid::Uuid;

use super::{
    error::{Error, Result},
    events::Tab,
    frames::Frames,
    results::{Captcha, Element, Facts, Page, Reason, Settling},
    targets::{Presence, find, patience},
    turn::{POLL, RETRIES, Turn},
};

const MOST_ELEMENTS: usize = 400;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Limits {
    max_chars: u64,
    max_elements: usize,
}

#[derive(Deserialize)]
struct Reading {
    title: String,
    text: String,
    elements: Vec<Element>,
    captchas: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Pulse {
    mutations: u64,
    still_ms: u64,
}

#[derive(Deserialize)]
struct Excerpt {
    text: String,
    html: String,
}

/// Whether there was more.
fn cut(text: &mut String, max_chars: u64) -> bool {
    let end = text.char_indices().nth(max_chars as usize).map(|(end, _)| end);
    end.map(|end| text.truncate(end)).is_some()
}

/// A selector can test what a field holds, so even whether a target exists could give a secret away.
pub(super) async fn check_secrets(frames: &Frames) -> Result<()> {
    let answers = frames.ask::<bool>("holdsSecret", ()).await.map_err(|error| match error {
        Error::CallTimeout(_) | Error::Script(_) => Error::SecretUnchecked,
        _ => error,
    })?;
    if answers.iter().any(|(_, holds)| *holds) {
        Err(Error::SecretFilled)
    } else if frames.is_partial {
        Err(Error::SecretUnchecked)
    } else if answers.len() <= frames.inner.len() {
        Err(Error::PageChanged)
    } else {
        Ok(())
    }
}

impl Turn<'_> {
    pub(super) async fn read(&self, frames: &Frames) -> Result<Page> {
        let limits = Limits { max_chars: self.operation.max_chars(), max_elements: MOST_ELEMENTS };
        let mut page = Page::at(frames.main.document.url());
        let mut vendors = BTreeSet::new();
        for (frame, reading) in frames.ask::<Reading>("read", &limits).await? {
            let url = (!frame.is_main()).then(|| super::events::shortened(frame.document.url()));
            if frame.is_main() {
                page.title = reading.title;
            } else if !reading.text.is_empty() && !page.text.is_empty() {
                page.text.push_str("\n\n");
            }
            page.text.push_str(&reading.text);
            let numbered = reading.elements.into_iter().zip(page.elements.len()..);
            page.elements.extend(numbered.map(|(element, index)| element.placed(index, url.clone())));
            vendors.extend(reading.captchas);
        }
        page.truncated = cut(&mut page.text, limits.max_chars) || page.elements.len() > MOST_ELEMENTS;
        page.elements.truncate(MOST_ELEMENTS);
        page.captcha = Captcha::of(vendors);
        let unreached = frames.main.document.unreachable_url.as_ref();
        page.load_error = unreached.and_then(|url| self.session.proxy.failure(url)).map(|why| why.to_string());
        Ok(page)
    }

    /// The page once it is still, through whatever navigations come meanwhile.
    pub(super) async fn settle(&self, tab: &Tab) -> Result<(Page, Settling)> {
        let began = Instant::now();
        let settle = self.operation.settle();
        let round = Uuid::new_v4();
        let mut mutations = 0;
        let mut retries = 0..RETRIES;
        let waited_ms = || began.elapsed().as_millis() as u64;
        loop {
            let look = async {
                let frames = self.frames(tab).await?;
                let (pulses, is_loading) =
                    tokio::try_join!(frames.ask::<Pulse>("pulse", round), frames.main.ask::<bool>("isLoading", ()))?;
                mutations += pulses.iter().map(|(_, pulse)| pulse.mutations).sum::<u64>();
                let still_ms =
                    pulses.iter().map(|(_, pulse)| pulse.still_ms).min().filter(|_| !is_loading).unwrap_or(0);
                let to_quiet = settle.quiet_ms.saturating_sub(still_ms);
                let to_limit = settle.timeout_ms.saturating_sub(waited_ms());
                if to_quiet > 0 && to_limit > 0 {
                    sleep(Duration::from_millis(to_quiet.min(to_limit))).await;
                    return Ok(None);
                }
                let reason = if to_quiet == 0 { Reason::QuietWindow } else { Reason::Timeout };
                let settling = Settling::new(waited_ms(), mutations, reason);
                Ok::<_, Error>(Some((self.read(&frames).await?, settling)))
            };
            match look.await {
                Ok(Some(settled)) => return Ok(settled),
                Ok(None) => {}
                // The page closed itself. A browser that is being killed may report the same, so it is asked.
                Err(Error::TabNotFound) => {
                    self.list_tabs().await?;
                    return Ok((
                        Page::at(String::new()),
                        Settling::new(waited_ms(), mutations, Reason::PageUnavailable),
                    ));
                }
                Err(error) if error.is_stale() && retries.next().is_some() => {}
                Err(error) => return Err(error),
            }
        }
    }

    pub(super) async fn inspect(&self, tab: &Tab, target: &Target) -> Result<Facts> {
        let deadline = patience(self);
        let max_chars = self.operation.max_chars();
        loop {
            let frames = self.enter(tab).await?;
            check_secrets(&frames).await?;
            if let Some((frame, _)) = find(&frames, target).await? {
                let Excerpt { mut text, mut html } = frame.ask("excerpt", max_chars).await?;
                let truncated = cut(&mut text, max_chars) | cut(&mut html, max_chars);
                let url = frames.main.document.url();
                let title = frames.main.ask("title", ()).await?;
                return Ok(Facts::Excerpt {
                    url,
                    title,
                    target: target.clone(),
                    text,
                    html,
                    truncated,
                    untrusted_content: true,
                });
            }
            if Instant::now() >= deadline {
                return Err(Error::TargetNotFound(target.clone().into()));
            }
            sleep(2 * POLL).await;
        }
    }

    pub(super) async fn wait(&self, tab: &Tab, awaited: &Awaited) -> Result<()> {
        let deadline = self.deadline();
        self.enter(tab).await?;
        loop {
            match self.holds(tab, awaited).await {
                Ok(true) => return Ok(()),
                Err(error) if !error.is_stale() => return Err(error),
                _ if Instant::now() < deadline => sleep(2 * POLL).await,
                _ => break,
            }
        }
        Err(Error::WaitTimeout(match awaited {
            Awaited::Url { .. } => "the URL does not contain urlContains".into(),
            Awaited::Text { .. } => "the page's text does not contain value".into(),
            Awaited::Element { state, .. } => format!("the target is not {state}"),
        }))
    }

    async fn holds(&self, tab: &Tab, awaited: &Awaited) -> Result<bool> {
        let frames = self.frames(tab).await?;
        Ok(match awaited {
            Awaited::Url { url_contains } => frames.main.document.url().contains(url_contains),
            Awaited::Text { value } => frames.ask::<bool>("says", value).await?.iter().any(|(_, says)| *says),
            Awaited::Element { target, state } => {
                check_secrets(&frames).await?;
                let presence = find(&frames, target).await?.map_or(Presence::Absent, |(_, presence)| presence);
                match state {
                    ElementState::Visible => presence == Presence::Visible,
                    ElementState::Hidden => presence != Presence::Visible,
                    ElementState::Attached => presence != Presence::Absent,
                    ElementState::Detached => presence == Presence::Absent,
                }
            }
        })
    }
}
