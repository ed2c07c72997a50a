//! Clicks, keys and choices. Each is sent once, and only after its target is ready.

use std::time::Duration;

use chromiumoxide::{
    Command,
    cdp::browser_protocol::input::{DispatchMouseEventParams, DispatchMouseEventType, InsertTextParams, MouseButton},
};
use futures::future::try_join_all;
use melra_core::operation::browser::{Direction, Target, Typing};
use serde::{Deserialize, Serialize, de::IgnoredAny};
use tokio::time::sleep;

use super::{
    error::{Error, Result},
    keys,
    reading::check_secrets,
    targets::{Point, Search},
};

/// A longer text goes in at once up to this many characters from its end, since each key costs a round trip.
const MOST_KEYSTROKES: usize = 1000;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Focus {
    to_type: bool,
    clear: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Focused {
    is_empty: bool,
    is_picker: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Scroll {
    direction: Direction,
    pixels: u64,
    has_target: bool,
}

impl Search<'_> {
    pub(super) async fn click(&mut self, target: &Target) -> Result<()> {
        let Point { x, y } = self.hover(target).await?;
        let event = |kind, buttons| DispatchMouseEventParams {
            button: Some(MouseButton::Left),
            buttons: Some(buttons),
            click_count: Some(1),
            ..DispatchMouseEventParams::new(kind, x, y)
        };
        self.send(vec![event(DispatchMouseEventType::MousePressed, 1), event(DispatchMouseEventType::MouseReleased, 0)])
            .await
    }

    pub(super) async fn r#type(&mut self, target: &Target, value: &str, typing: Typing) -> Result<()> {
        let (frame, field) =
            self.ready::<Focused>(target, "focus", Focus { to_type: true, clear: typing.clear_first }).await?;
        if field.is_picker && self.turn.input.send(frame.ask("pick", value)).await? {
            return Ok(());
        }
        if typing.clear_first && !field.is_empty {
            self.send(keys::chord("Delete")?).await?;
        }
        let value = value.replace("\r\n", "\n").replace('\r', "\n");
        let last_keys = value.char_indices().nth_back(MOST_KEYSTROKES - 1).filter(|_| typing.delay_ms == 0);
        let (inserted, mut typed) = value.split_at(last_keys.map_or(0, |(start, _)| start));
        if !inserted.is_empty() {
            self.send(vec![InsertTextParams::new(inserted)]).await?;
        }
        while let Some(character) = typed.chars().next() {
            typed = &typed[character.len_utf8()..];
            match keys::stroke(character) {
                Some(events) => self.send(events.into()).await?,
                None => self.send(vec![InsertTextParams::new(character)]).await?,
            }
            if typing.delay_ms > 0 {
                sleep(Duration::from_millis(typing.delay_ms)).await;
            }
            // Enter may have submitted a form, and the rest is not meant for the next page.
            if character == '\n' && !typed.is_empty() {
                frame.chosen().await.map_err(|error| if error.is_stale() { Error::PageChanged } else { error })?;
            }
        }
        Ok(())
    }

    pub(super) async fn press(&mut self, key: &str, target: Option<&Target>) -> Result<()> {
        let events = keys::chord(key)?;
        if let Some(target) = target {
            self.ready::<IgnoredAny>(target, "focus", Focus { to_type: false, clear: false }).await?;
        } else if self.turn.enter_for_input(self.tab).await?.is_partial {
            // The focus may be in the frame that did not answer.
            return Err(Error::SurfaceUnchecked);
        }
        self.send(events).await
    }

    pub(super) async fn select(&mut self, target: &Target, values: &[String]) -> Result<Vec<String>> {
        let (frame, _) = self.ready::<IgnoredAny>(target, "offers", values).await?;
        self.turn.input.send(frame.ask("select", values)).await
    }

    pub(super) async fn scroll(&mut self, direction: Direction, pixels: u64, target: Option<&Target>) -> Result<i64> {
        let frames = self.turn.enter_for_input(self.tab).await?;
        if target.is_some_and(|target| target.selector.is_some()) {
            check_secrets(&frames).await?;
        }
        let frame = match target {
            Some(target) => self.locate(target).await?.1,
            None => frames.main,
        };
        frame.ask("scroll", Scroll { direction, pixels, has_target: target.is_some() }).await
    }

    /// Sends the events together, so that no cancel can leave a key or a button down.
    async fn send<C: Command>(&self, events: Vec<C>) -> Result<()> {
        let page = self.turn.page(self.tab);
        let calls: Vec<_> = events.into_iter().map(|event| page.call_for::<IgnoredAny>(event)).collect();
        match self.turn.input.send(try_join_all(calls)).await {
            // A page that closes itself on this input does not acknowledge it.
            Err(error) if error.is_stale() && self.turn.tab(&self.tab.target).is_err() => Ok(()),
            sent => sent.map(drop),
        }
    }
}
