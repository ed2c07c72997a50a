//! Finding the element that a target means, and waiting until it can take input.

use std::time::Duration;

use chromiumoxide::cdp::browser_protocol::input::{DispatchMouseEventParams, DispatchMouseEventType};
use melra_core::operation::browser::Target;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::time::{Instant, sleep};

use super::{
    error::{Error, Result},
    events::Tab,
    frames::{Frame, Frames},
    turn::{POLL, Turn},
};

/// A wrong target should not cost the whole `timeoutMs`. `wait` is for one that takes longer.
const LONGEST_SEARCH: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Presence {
    Visible,
    Hidden,
    Absent,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Readiness<T> {
    Ready(T),
    Not(String),
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Point {
    pub(super) x: f64,
    pub(super) y: f64,
}

pub(super) fn patience(turn: &Turn<'_>) -> Instant {
    Instant::now() + turn.timeout().min(LONGEST_SEARCH)
}

/// The first frame with a visible hit, or else with any.
pub(super) async fn find<'f>(frames: &'f Frames, target: &Target) -> Result<Option<(&'f Frame, Presence)>> {
    let answers = frames.ask::<Presence>("find", target).await?;
    let first = |wanted| answers.iter().find(|(_, presence)| *presence == wanted).copied();
    Ok(first(Presence::Visible).or_else(|| first(Presence::Hidden)))
}

/// Looks for the targets of one action, all of which must be in the document that it began on.
pub(super) struct Search<'a> {
    pub(super) turn: &'a Turn<'a>,
    pub(super) tab: &'a Tab,
    document: Option<String>,
}

/// The attempts at one target.
struct Attempts<'t> {
    target: &'t Target,
    deadline: Instant,
    /// Why the last one failed, once there has been one.
    failure: Option<Error>,
}

impl<'a> Search<'a> {
    pub(super) fn new(turn: &'a Turn<'a>, tab: &'a Tab) -> Self {
        Self { turn, tab, document: None }
    }

    /// Waits until `function` of page.js says that the target is ready.
    pub(super) async fn ready<T: DeserializeOwned>(
        &mut self,
        target: &Target,
        function: &str,
        argument: impl Serialize,
    ) -> Result<(Frame, T)> {
        let mut attempts = Attempts { target, deadline: patience(self.turn), failure: None };
        loop {
            let (_, frame) = self.next(&mut attempts).await?;
            if let Some(answer) = attempts.judge(frame.ask(function, &argument).await)? {
                return Ok((frame, answer));
            }
        }
    }

    /// Waits until the target is there, in whatever state.
    pub(super) async fn locate(&mut self, target: &Target) -> Result<(Frames, Frame)> {
        self.next(&mut Attempts { target, deadline: patience(self.turn), failure: None }).await
    }

    /// Rests the pointer on the target, and returns where.
    pub(super) async fn hover(&mut self, target: &Target) -> Result<Point> {
        let mut attempts = Attempts { target, deadline: patience(self.turn), failure: None };
        loop {
            let (frames, frame) = self.next(&mut attempts).await?;
            let must_scroll = attempts.failure.is_some();
            if let Some(point) = attempts.judge(self.approach(&frames, &frame, must_scroll).await)? {
                return Ok(point);
            }
        }
    }

    async fn approach(&self, frames: &Frames, frame: &Frame, must_scroll: bool) -> Result<Readiness<Point>> {
        let point = match aim(frames, frame, must_scroll).await? {
            Readiness::Ready(point) => point,
            not => return Ok(not),
        };
        let moved = DispatchMouseEventParams::new(DispatchMouseEventType::MouseMoved, point.x, point.y);
        frames.main.link.call(moved).await?;
        // The browser routes the pointer to another process by the last picture that it drew, which may be out of date.
        let has_arrived = frame.is_main() || frame.ask("isHovered", ()).await?;
        Ok(match aim(frames, frame, false).await? {
            Readiness::Ready(now) if now != point || !has_arrived => Readiness::Not("the target keeps moving".into()),
            readiness => readiness,
        })
    }

    async fn next(&mut self, attempts: &mut Attempts<'_>) -> Result<(Frames, Frame)> {
        loop {
            if let Some(failure) = attempts.failure.take_if(|_| Instant::now() >= attempts.deadline) {
                return Err(failure);
            }
            if attempts.failure.is_some() {
                sleep(POLL).await;
            }
            let frames = self.turn.enter_for_input(self.tab).await?;
            let present = &frames.main.document.loader_id;
            if self.document.get_or_insert_with(|| present.clone()) != present {
                return Err(Error::PageChanged);
            }
            match find(&frames, attempts.target).await.map(|found| found.map(|(frame, _)| frame.clone())) {
                Ok(Some(frame)) => return Ok((frames, frame)),
                Ok(None) => attempts.failure = Some(Error::TargetNotFound(attempts.target.clone().into())),
                Err(error) => return Err(if error.is_stale() { Error::PageChanged } else { error }),
            }
        }
    }
}

impl Attempts<'_> {
    fn judge<T>(&mut self, attempt: Result<Readiness<T>>) -> Result<Option<T>> {
        self.failure = Some(match attempt {
            Ok(Readiness::Ready(answer)) => return Ok(Some(answer)),
            Ok(Readiness::Not(why)) => Error::WaitTimeout(why),
            Err(error) if error.is_stale() => Error::PageChanged,
            Err(error) => return Err(error),
        });
        Ok(None)
    }
}

/// Where the chosen element is in the tab's viewport.
async fn aim<'f>(frames: &'f Frames, mut frame: &'f Frame, must_scroll: bool) -> Result<Readiness<Point>> {
    let mut readiness = frame.ask("aim", must_scroll).await?;
    while let Readiness::Ready(point) = readiness
        && !frame.is_main()
    {
        let parent = frames.parent_of(frame).ok_or(Error::PageChanged)?;
        readiness = parent.ask_owner::<Readiness<Point>>(frame, "through", point).await?;
        frame = parent;
    }
    Ok(readiness)
}
