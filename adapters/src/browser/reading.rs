//! Reads a page or one element of it, and waits for a page to settle (stop changing) or to reach a wanted state.

use std::{collections::BTreeSet, time::Duration};

use melra_core::operation::browser::{ElementState, Target, WaitCondition};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};
use uuid::Uuid;

use super::{
    error::{Error, Result},
    frames::Frames,
    results::{ActionDetails, Captcha, Element, Page, SettleReason, SettleReport},
    running_action::RunningAction,
    state::{Tab, truncate_page_text},
    targets::{Presence, find_target, search_deadline},
    timeouts::{MAX_STALE_RETRIES, POLL_INTERVAL},
};

/// The most elements that a result lists, over all frames.
const MAX_ELEMENTS: usize = 400;

/// The argument of `read` in page.js.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ReadLimits {
    max_chars: u64,
    max_elements: usize,
}

/// What `read` in page.js returns for one frame.
#[derive(Deserialize)]
struct FrameContent {
    title: String,
    text: String,
    elements: Vec<Element>,
    /// The vendors of the captchas that the frame shows.
    captchas: Vec<String>,
}

/// What `watchMutations` in page.js returns for one frame.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FrameActivity {
    /// The number of changes to the DOM since the previous call.
    mutations: u64,
    /// The time since the latest change.
    still_ms: u64,
}

/// What `excerpt` in page.js returns for one element.
#[derive(Deserialize)]
struct Excerpt {
    text: String,
    html: String,
}

/// The progress of one wait for a page to stop changing.
struct SettleProgress {
    /// Tells this wait from earlier ones, so that page.js starts to count mutations afresh.
    id: Uuid,
    began: Instant,
    mutations: u64,
}

impl SettleProgress {
    fn waited_ms(&self) -> u64 {
        self.began.elapsed().as_millis() as u64
    }

    fn report(&self, reason: SettleReason) -> SettleReport {
        SettleReport::new(self.waited_ms(), self.mutations, reason)
    }
}

/// Cuts `text` down to `max_chars` characters, and returns whether it had more.
fn truncate_chars(text: &mut String, max_chars: u64) -> bool {
    let Some((end, _)) = text.char_indices().nth(max_chars as usize) else { return false };
    text.truncate(end);
    true
}

/// Fails unless every frame says that none of its password fields holds a value. A selector can test what a field
/// holds, so even whether a target exists could give a secret away.
pub(super) async fn check_no_secret_filled(frames: &Frames) -> Result<()> {
    let answers = match frames.call_script::<bool>("holdsSecret", ()).await {
        Ok(answers) => answers,
        Err(Error::CallTimeout(_) | Error::ScriptFailed(_)) => return Err(Error::SecretCheckUnavailable),
        Err(error) => return Err(error),
    };

    // The answers include the main frame's, so a full set is one more than there are inner frames.
    let has_every_frame_answered = answers.len() > frames.inner.len();
    if answers.iter().any(|(_, holds_secret)| *holds_secret) {
        Err(Error::SecretFilled)
    } else if frames.has_unresponsive_frame {
        Err(Error::SecretCheckUnavailable)
    } else if !has_every_frame_answered {
        Err(Error::PageChanged)
    } else {
        Ok(())
    }
}

impl RunningAction<'_> {
    /// Reads the text and the elements of all frames, the main frame first.
    pub(super) async fn read_page(&self, frames: &Frames) -> Result<Page> {
        let limits = ReadLimits { max_chars: self.operation.max_chars(), max_elements: MAX_ELEMENTS };
        let mut page = Page::empty(frames.main.document.url());
        let mut captcha_vendors = BTreeSet::new();

        for (frame, content) in frames.call_script::<FrameContent>("read", &limits).await? {
            let frame_url = if frame.is_main() { None } else { Some(truncate_page_text(frame.document.url())) };
            if frame.is_main() {
                page.title = content.title;
            } else if !content.text.is_empty() && !page.text.is_empty() {
                page.text.push_str("\n\n");
            }
            page.text.push_str(&content.text);
            for element in content.elements {
                let index = page.elements.len();
                page.elements.push(element.with_position(index, frame_url.clone()));
            }
            captcha_vendors.extend(content.captchas);
        }

        let was_text_cut = truncate_chars(&mut page.text, limits.max_chars);
        page.truncated = was_text_cut || page.elements.len() > MAX_ELEMENTS;
        page.elements.truncate(MAX_ELEMENTS);
        page.captcha = Captcha::from_vendors(captcha_vendors);
        if let Some(url) = &frames.main.document.unreachable_url {
            page.load_error = self.session.proxy.last_failure(url).map(|reason| reason.to_string());
        }
        Ok(page)
    }

    /// Waits until the page has stopped changing, through whatever navigations come meanwhile, and then reads it.
    pub(super) async fn settle_and_read(&self, tab: &Tab) -> Result<(Page, SettleReport)> {
        let mut progress = SettleProgress { id: Uuid::new_v4(), began: Instant::now(), mutations: 0 };
        let mut retries = 0;
        loop {
            match self.read_if_settled(tab, &mut progress).await {
                Ok(Some(settled)) => return Ok(settled),
                Ok(None) => {}
                Err(Error::TabNotFound) => {
                    // The page has closed itself, unless the browser is being killed, in which case this call fails.
                    self.list_tabs().await?;
                    return Ok((Page::empty(String::new()), progress.report(SettleReason::PageUnavailable)));
                }
                Err(error) if error.may_be_stale_document() && retries < MAX_STALE_RETRIES => retries += 1,
                Err(error) => return Err(error),
            }
        }
    }

    /// Reads the page if it has been quiet for long enough, or if the time to settle is up. Otherwise this sleeps until
    /// one of the two could be true, and returns `None`.
    async fn read_if_settled(&self, tab: &Tab, progress: &mut SettleProgress) -> Result<Option<(Page, SettleReport)>> {
        let frames = self.current_frames(tab).await?;
        let (activity, is_loading) = tokio::try_join!(
            frames.call_script::<FrameActivity>("watchMutations", progress.id),
            frames.main.call_script::<bool>("isLoading", ())
        )?;
        progress.mutations += activity.iter().map(|(_, frame)| frame.mutations).sum::<u64>();
        // A page has been still only for as long as its busiest frame, and not at all while it loads.
        let shortest_still_ms = activity.iter().map(|(_, frame)| frame.still_ms).min().unwrap_or(0);
        let still_ms = if is_loading { 0 } else { shortest_still_ms };

        let options = self.operation.settle_options();
        let ms_until_quiet = options.quiet_ms.saturating_sub(still_ms);
        let ms_until_timeout = options.timeout_ms.saturating_sub(progress.waited_ms());
        if ms_until_quiet > 0 && ms_until_timeout > 0 {
            sleep(Duration::from_millis(ms_until_quiet.min(ms_until_timeout))).await;
            return Ok(None);
        }

        let reason = if ms_until_quiet == 0 { SettleReason::QuietWindow } else { SettleReason::Timeout };
        let report = progress.report(reason);
        Ok(Some((self.read_page(&frames).await?, report)))
    }

    /// Waits until `target` exists, and reads its text and its HTML.
    pub(super) async fn read_element(&self, tab: &Tab, target: &Target) -> Result<ActionDetails> {
        let deadline = search_deadline(self);
        let max_chars = self.operation.max_chars();
        loop {
            let frames = self.frames_at_required_url(tab).await?;
            check_no_secret_filled(&frames).await?;
            if let Some((frame, _)) = find_target(&frames, target).await? {
                let Excerpt { mut text, mut html } = frame.call_script("excerpt", max_chars).await?;
                let was_text_cut = truncate_chars(&mut text, max_chars);
                let was_html_cut = truncate_chars(&mut html, max_chars);
                return Ok(ActionDetails::Excerpt {
                    url: frames.main.document.url(),
                    title: frames.main.call_script("title", ()).await?,
                    target: target.clone(),
                    text,
                    html,
                    truncated: was_text_cut || was_html_cut,
                    untrusted_content: true,
                });
            }

            if Instant::now() >= deadline {
                return Err(Error::TargetNotFound(target.clone().into()));
            }
            sleep(2 * POLL_INTERVAL).await;
        }
    }

    /// Carries out the `wait` action: polls the page until `awaited` is true of it, or the action's time is up.
    pub(super) async fn wait_until(&self, tab: &Tab, awaited: &WaitCondition) -> Result<()> {
        let deadline = self.deadline();
        self.frames_at_required_url(tab).await?;
        loop {
            match self.is_condition_met(tab, awaited).await {
                Ok(true) => return Ok(()),
                Err(error) if !error.may_be_stale_document() => return Err(error),
                Ok(false) | Err(_) => {}
            }
            if Instant::now() >= deadline {
                break;
            }
            sleep(2 * POLL_INTERVAL).await;
        }

        Err(Error::WaitTimeout(match awaited {
            WaitCondition::Url { .. } => "the URL does not contain urlContains".into(),
            WaitCondition::Text { .. } => "the page's text does not contain value".into(),
            WaitCondition::Element { state, .. } => format!("the target is not {state}"),
        }))
    }

    async fn is_condition_met(&self, tab: &Tab, awaited: &WaitCondition) -> Result<bool> {
        let frames = self.current_frames(tab).await?;
        match awaited {
            WaitCondition::Url { url_contains } => Ok(frames.main.document.url().contains(url_contains)),
            WaitCondition::Text { value } => {
                let answers = frames.call_script::<bool>("containsText", value).await?;
                Ok(answers.iter().any(|(_, contains_text)| *contains_text))
            }
            WaitCondition::Element { target, state } => {
                check_no_secret_filled(&frames).await?;
                let presence = find_target(&frames, target).await?.map_or(Presence::Absent, |(_, presence)| presence);
                Ok(match state {
                    ElementState::Visible => presence == Presence::Visible,
                    ElementState::Hidden => presence != Presence::Visible,
                    ElementState::Attached => presence != Presence::Absent,
                    ElementState::Detached => presence == Presence::Absent,
                })
            }
        }
    }
}
