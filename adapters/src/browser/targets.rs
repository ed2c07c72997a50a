//! Finds the element that an operation's `target` describes, and waits until that element can take input.

use std::time::Duration;

use chromiumoxide::cdp::browser_protocol::input::{DispatchMouseEventParams, DispatchMouseEventType};
use melra_core::operation::browser::Target;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::time::{Instant, sleep};

use super::{
    error::{Error, Result},
    frames::{Frame, Frames},
    running_action::RunningAction,
    state::Tab,
    timeouts::POLL_INTERVAL,
};

/// How long a target is looked for. A wrong target should not cost the whole `timeoutMs`, and the `wait` action exists
/// for one that takes longer to appear.
const MAX_SEARCH_TIME: Duration = Duration::from_secs(5);

/// Whether a frame has an element that matches a target.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Presence {
    Visible,
    Hidden,
    Absent,
}

/// The answer of a function of page.js that depends on the state of the chosen element.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Readiness<T> {
    Ready(T),
    /// Holds the reason, such as "the target is disabled".
    NotReady(String),
}

/// A position in a viewport, in CSS pixels.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Point {
    pub(super) x: f64,
    pub(super) y: f64,
}

/// Returns the time at which a search for a target that starts now is given up.
pub(super) fn search_deadline(action: &RunningAction<'_>) -> Instant {
    Instant::now() + action.timeout().min(MAX_SEARCH_TIME)
}

/// Returns the first frame with a visible match for `target`, or else the first with a hidden one. In that frame, the
/// match becomes the chosen element, which later calls to page.js act on.
pub(super) async fn find_target<'f>(frames: &'f Frames, target: &Target) -> Result<Option<(&'f Frame, Presence)>> {
    let answers = frames.call_script::<Presence>("find", target).await?;
    let first_with = |wanted| answers.iter().find(|(_, presence)| *presence == wanted).copied();
    Ok(first_with(Presence::Visible).or_else(|| first_with(Presence::Hidden)))
}

/// One action's work on the elements of a page. All its targets must be in the document in which it began.
pub(super) struct PageInteraction<'a> {
    pub(super) action: &'a RunningAction<'a>,
    pub(super) tab: &'a Tab,
    /// The loader id of the document in which the first target was looked for.
    first_loader_id: Option<String>,
}

/// The repeated attempts to find one target and to see it ready.
struct TargetSearch<'t> {
    target: &'t Target,
    deadline: Instant,
    /// Why the latest attempt failed. It is reported if the deadline passes.
    last_failure: Option<Error>,
}

impl<'a> PageInteraction<'a> {
    pub(super) fn new(action: &'a RunningAction<'a>, tab: &'a Tab) -> Self {
        Self { action, tab, first_loader_id: None }
    }

    /// Waits until `function` of page.js says that the target is ready. Returns the target's frame and that answer.
    pub(super) async fn wait_until_ready<T: DeserializeOwned>(
        &mut self,
        target: &Target,
        function: &str,
        argument: impl Serialize,
    ) -> Result<(Frame, T)> {
        let mut search = TargetSearch::new(self.action, target);
        loop {
            let (_, frame) = self.find_again(&mut search).await?;
            let attempt = frame.call_script(function, &argument).await;
            if let Some(answer) = search.record_attempt(attempt)? {
                return Ok((frame, answer));
            }
        }
    }

    /// Waits until the target exists, in whatever state, and returns its frame.
    pub(super) async fn wait_until_present(&mut self, target: &Target) -> Result<Frame> {
        let (_, frame) = self.find_again(&mut TargetSearch::new(self.action, target)).await?;
        Ok(frame)
    }

    /// Waits until the pointer rests on the target, and returns its position.
    pub(super) async fn move_pointer_to(&mut self, target: &Target) -> Result<Point> {
        let mut search = TargetSearch::new(self.action, target);
        loop {
            let (frames, frame) = self.find_again(&mut search).await?;
            // After a failure, scrolling the target to the centre may get it out from under whatever covers it.
            let must_scroll = search.last_failure.is_some();
            let attempt = try_move_pointer(&frames, &frame, must_scroll).await;
            if let Some(point) = search.record_attempt(attempt)? {
                return Ok(point);
            }
        }
    }

    /// Polls until the target exists, and returns the tab's frames and the one that holds the target. Past the search's
    /// deadline, it returns the latest failure instead.
    async fn find_again(&mut self, search: &mut TargetSearch<'_>) -> Result<(Frames, Frame)> {
        loop {
            if Instant::now() >= search.deadline
                && let Some(failure) = search.last_failure.take()
            {
                return Err(failure);
            }
            if search.last_failure.is_some() {
                sleep(POLL_INTERVAL).await;
            }

            let frames = self.action.frames_for_input(self.tab).await?;
            let loader_id = &frames.main.document.loader_id;
            let first_loader_id = self.first_loader_id.get_or_insert_with(|| loader_id.clone());
            if first_loader_id != loader_id {
                return Err(Error::PageChanged);
            }

            let found = find_target(&frames, search.target).await.map_err(Error::stale_as_page_changed)?;
            match found.map(|(frame, _)| frame.clone()) {
                Some(frame) => return Ok((frames, frame)),
                None => search.last_failure = Some(Error::TargetNotFound(search.target.clone().into())),
            }
        }
    }
}

impl<'t> TargetSearch<'t> {
    fn new(action: &RunningAction<'_>, target: &'t Target) -> Self {
        Self { target, deadline: search_deadline(action), last_failure: None }
    }

    /// Returns the answer if the target was ready, or `None` if another attempt may succeed.
    fn record_attempt<T>(&mut self, attempt: Result<Readiness<T>>) -> Result<Option<T>> {
        let failure = match attempt {
            Ok(Readiness::Ready(answer)) => return Ok(Some(answer)),
            Ok(Readiness::NotReady(reason)) => Error::WaitTimeout(reason),
            Err(error) if error.may_be_stale_document() => Error::PageChanged,
            Err(error) => return Err(error),
        };
        self.last_failure = Some(failure);
        Ok(None)
    }
}

/// Moves the pointer to the chosen element of `frame`, and checks that the element is still there afterwards.
async fn try_move_pointer(frames: &Frames, frame: &Frame, must_scroll: bool) -> Result<Readiness<Point>> {
    let point = match find_click_point(frames, frame, must_scroll).await? {
        Readiness::Ready(point) => point,
        not_ready => return Ok(not_ready),
    };
    let mouse_move = DispatchMouseEventParams::new(DispatchMouseEventType::MouseMoved, point.x, point.y);
    frames.main.client.call(mouse_move).await?;

    // The browser routes the pointer to another process by the last picture that it drew, which may be out of date.
    let has_reached_frame = frame.is_main() || frame.call_script("isHovered", ()).await?;
    match find_click_point(frames, frame, false).await? {
        Readiness::Ready(new_point) if new_point != point || !has_reached_frame => {
            Ok(Readiness::NotReady("the target keeps moving".into()))
        }
        readiness => Ok(readiness),
    }
}

/// Returns a point in the tab's viewport at which a click reaches the chosen element of `frame`. The point is found in
/// that frame, and then translated through each frame around it.
async fn find_click_point<'f>(frames: &'f Frames, mut frame: &'f Frame, must_scroll: bool) -> Result<Readiness<Point>> {
    let mut readiness = frame.call_script("clickPoint", must_scroll).await?;
    while let Readiness::Ready(point) = readiness
        && !frame.is_main()
    {
        let parent = frames.parent_of(frame).ok_or(Error::PageChanged)?;
        readiness = parent.call_script_with_owner::<Readiness<Point>>(frame, "translatePoint", point).await?;
        frame = parent;
    }
    Ok(readiness)
}
