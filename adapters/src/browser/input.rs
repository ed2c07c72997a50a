//! Gives a page input: clicks, keys, choices and scrolling. Each is sent once, and only after its target is ready.

use std::time::Duration;

use chromiumoxide::{
    Command,
    cdp::browser_protocol::input::{DispatchMouseEventParams, DispatchMouseEventType, InsertTextParams, MouseButton},
};
use futures::future::try_join_all;
use melra_core::operation::browser::{Direction, Target, TypingOptions};
use serde::{Deserialize, Serialize, de::IgnoredAny};
use tokio::time::sleep;

use super::{
    error::{Error, Result},
    frames::Frame,
    keys,
    reading::check_no_secret_filled,
    targets::{PageInteraction, Point},
};

/// Only this many characters at the end of a text are typed as keys, since each key costs a round trip. Whatever comes
/// before them is inserted at once.
const MAX_KEYSTROKES: usize = 1000;

/// The argument of `focus` in page.js.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct FocusOptions {
    /// Whether the element must take text.
    to_type: bool,
    /// Whether to select the field's content, rather than put the caret at its end.
    clear: bool,
}

/// What `focus` in page.js says of the element that it has focused.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FocusedField {
    is_empty: bool,
    /// Whether the element is a date, colour or similar input, whose value is better set than typed.
    is_picker: bool,
}

/// The argument of `scroll` in page.js.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ScrollOptions {
    direction: Direction,
    pixels: u64,
    has_target: bool,
}

impl PageInteraction<'_> {
    pub(super) async fn click(&mut self, target: &Target) -> Result<()> {
        let Point { x, y } = self.move_pointer_to(target).await?;
        let event = |kind, buttons| DispatchMouseEventParams {
            button: Some(MouseButton::Left),
            buttons: Some(buttons),
            click_count: Some(1),
            ..DispatchMouseEventParams::new(kind, x, y)
        };
        // The number is the mask of the buttons that are down after the event, in which 1 is the left button.
        let press = event(DispatchMouseEventType::MousePressed, 1);
        let release = event(DispatchMouseEventType::MouseReleased, 0);
        self.send_events(vec![press, release]).await
    }

    pub(super) async fn type_text(&mut self, target: &Target, text: &str, typing: TypingOptions) -> Result<()> {
        let options = FocusOptions { to_type: true, clear: typing.clear_first };
        let (frame, field) = self.wait_until_ready::<FocusedField>(target, "focus", options).await?;
        if field.is_picker {
            let was_set: bool = self.action.input.track(frame.call_script("setPickerValue", text)).await?;
            if was_set {
                return Ok(());
            }
        }
        if typing.clear_first && !field.is_empty {
            self.send_events(keys::chord_events("Delete")?).await?;
        }

        // A caller who asks for a delay between keys gets every character as a key.
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let first_key = match text.char_indices().nth_back(MAX_KEYSTROKES - 1) {
            Some((start, _)) if typing.delay_ms == 0 => start,
            _ => 0,
        };
        let (inserted, typed) = text.split_at(first_key);
        if !inserted.is_empty() {
            self.send_events(vec![InsertTextParams::new(inserted)]).await?;
        }
        self.type_keys(&frame, typed, typing).await
    }

    /// Types `text` key by key into the element of `frame` that has the focus.
    async fn type_keys(&self, frame: &Frame, text: &str, typing: TypingOptions) -> Result<()> {
        let mut characters = text.chars().peekable();
        while let Some(character) = characters.next() {
            match keys::character_events(character) {
                Some(events) => self.send_events(events.into()).await?,
                None => self.send_events(vec![InsertTextParams::new(character)]).await?,
            }
            if typing.delay_ms > 0 {
                sleep(Duration::from_millis(typing.delay_ms)).await;
            }

            // Enter may have submitted a form, and the rest of the text is not meant for the next page.
            if character == '\n' && characters.peek().is_some() {
                frame.chosen_element().await.map_err(Error::stale_as_page_changed)?;
            }
        }
        Ok(())
    }

    /// Presses a key or a chord on `target`, or without one on whatever has the focus.
    pub(super) async fn press(&mut self, key: &str, target: Option<&Target>) -> Result<()> {
        let events = keys::chord_events(key)?;
        if let Some(target) = target {
            self.wait_until_ready::<IgnoredAny>(target, "focus", FocusOptions { to_type: false, clear: false }).await?;
        } else if self.action.frames_for_input(self.tab).await?.has_unresponsive_frame {
            // The focus may be in the frame that did not answer, which could be a page that approves MELRA's tasks.
            return Err(Error::SurfaceCheckUnavailable);
        }
        self.send_events(events).await
    }

    /// Chooses options of a `<select>`, and returns the values that are then selected.
    pub(super) async fn select(&mut self, target: &Target, values: &[String]) -> Result<Vec<String>> {
        let (frame, _) = self.wait_until_ready::<IgnoredAny>(target, "offersOptions", values).await?;
        self.action.input.track(frame.call_script("select", values)).await
    }

    /// Scrolls the page, or the pane that holds `target`, and returns the new vertical position.
    pub(super) async fn scroll(&mut self, direction: Direction, pixels: u64, target: Option<&Target>) -> Result<i64> {
        let frames = self.action.frames_for_input(self.tab).await?;
        // Scrolling needs no approval, and whether a selector matches could give away what a password field holds.
        if target.is_some_and(|target| target.selector.is_some()) {
            check_no_secret_filled(&frames).await?;
        }
        let frame = match target {
            Some(target) => self.wait_until_present(target).await?,
            None => frames.main,
        };
        frame.call_script("scroll", ScrollOptions { direction, pixels, has_target: target.is_some() }).await
    }

    /// Sends the events together, so that no cancel can leave a key or a button down.
    async fn send_events<C: Command>(&self, events: Vec<C>) -> Result<()> {
        let page = self.action.client_for(self.tab);
        let calls: Vec<_> = events.into_iter().map(|event| page.call_as::<IgnoredAny>(event)).collect();
        match self.action.input.track(try_join_all(calls)).await {
            // A page that closes itself on this input does not acknowledge it.
            Err(error) if error.may_be_stale_document() && self.action.current_tab(&self.tab.target).is_err() => Ok(()),
            Err(error) => Err(error),
            Ok(_) => Ok(()),
        }
    }
}
