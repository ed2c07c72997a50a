//! Performs each desktop action, from connecting to the display to building the result. Everything here blocks.

use melra_core::{
    adapter::{Output, Verdict},
    id::TaskId,
    operation::computer::{
        ComputerAction, ComputerCommand, CoordinateSpace, NamedKey, PointerLocation, PointerTarget, Target,
    },
};
use serde::Serialize;
use serde_json::Number;
use sha2::{Digest, Sha256};

use super::{
    capabilities,
    control::ActionControl,
    desktop::Desktop,
    elements::{self, Element, Point, Rect, WindowSnapshot},
    error::ComputerError,
    ocr::{self, Tesseract},
    screenshot,
};
use crate::AdapterContext;

/// The most elements that the result of `inspect` lists.
const MAX_ELEMENTS_SHOWN: usize = 200;

/// The result of every action but `capabilities` and `screenshot`.
#[derive(Serialize)]
struct ActionResult {
    success: bool,
    action: ComputerAction,
    #[serde(flatten)]
    details: ActionDetails,
}

/// The fields of an [`ActionResult`] that depend on the action.
#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
enum ActionDetails {
    Inspect {
        display_width: i32,
        display_height: i32,
        #[serde(flatten)]
        window: WindowSnapshot,
    },
    /// The details of a click, a move or a drag.
    Pointer {
        x: Number,
        y: Number,
        coordinate_space: CoordinateSpace,
        #[serde(flatten)]
        destination: Option<DragDestination>,
        /// The element that the request's target matched, if it gave one.
        #[serde(skip_serializing_if = "Option::is_none")]
        element: Option<Element>,
    },
    Type {
        characters: usize,
    },
    Key {
        key: NamedKey,
    },
    Scroll {
        delta_y: i32,
    },
}

/// Where a drag ended, as its result shows it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct DragDestination {
    to_x: Number,
    to_y: Number,
}

/// The result of `screenshot`, which describes the PNG file that was saved.
#[derive(Serialize)]
struct ScreenshotResult {
    success: bool,
    captured: bool,
    path: String,
    size: usize,
    sha256: String,
}

/// What the pointer does at the place that the request aims at.
#[derive(Clone, Copy)]
enum Gesture<'a> {
    Click,
    Move,
    Drag { to_x: &'a Number, to_y: &'a Number },
}

/// A connection to the desktop, with all else that one action needs.
struct ActionRunner<'a> {
    desktop: Desktop,
    context: &'a AdapterContext,
    control: &'a ActionControl,
}

/// Performs `action` and returns its result. A screenshot is saved under the id of `task`.
pub(super) fn perform(
    action: &ComputerCommand,
    task: TaskId,
    context: &AdapterContext,
    control: &ActionControl,
) -> Result<Output, ComputerError> {
    let connect = || ActionRunner::connect(action, context, control);
    let details = match action {
        ComputerCommand::Capabilities => return successful_output(&capabilities::probe(context, control)),
        ComputerCommand::Screenshot => return connect()?.take_screenshot(task),
        ComputerCommand::Inspect => connect()?.inspect()?,
        ComputerCommand::Click(aim) => connect()?.use_pointer(aim, Gesture::Click)?,
        ComputerCommand::Move(aim) => connect()?.use_pointer(aim, Gesture::Move)?,
        ComputerCommand::Drag { from, to_x, to_y } => connect()?.use_pointer(from, Gesture::Drag { to_x, to_y })?,
        ComputerCommand::Type { text } => connect()?.type_text(text)?,
        ComputerCommand::Key { key } => connect()?.press_key(*key)?,
        ComputerCommand::Scroll { delta_y } => connect()?.scroll(*delta_y)?,
    };
    successful_output(&ActionResult { success: true, action: action.action(), details })
}

fn successful_output(result: &impl Serialize) -> Result<Output, ComputerError> {
    Output::new(result, Verdict::Succeeded).map_err(ComputerError::display_failed)
}

impl<'a> ActionRunner<'a> {
    /// Opens the desktop, and takes the input lock if `action` sends input.
    fn connect(
        action: &ComputerCommand,
        context: &'a AdapterContext,
        control: &'a ActionControl,
    ) -> Result<Self, ComputerError> {
        let mut desktop = Desktop::open()?;
        // The lock is taken before the screen is read, so that no other task moves a target between finding it and
        // clicking it.
        if action.is_input() {
            desktop.lock_input(&context.home, control)?;
        }
        Ok(Self { desktop, context, control })
    }

    /// Captures the screen, saves it as an artifact of `task`, and attaches the image to the output.
    fn take_screenshot(&self, task: TaskId) -> Result<Output, ComputerError> {
        let png = self.desktop.capture()?.encode_png()?;
        self.control.check_not_stopped()?;
        let path = screenshot::save_artifact(&self.context.home, task, &png)
            .map_err(|error| ComputerError::os("saving the screenshot under MELRA_HOME/artifacts", &error))?;

        let output = successful_output(&ScreenshotResult {
            success: true,
            captured: true,
            path: path.display().to_string(),
            size: png.len(),
            sha256: hex::encode(Sha256::digest(&png)),
        })?;
        Ok(Output { png: Some(png.into()), ..output })
    }

    /// Describes the display and the window in front.
    fn inspect(&self) -> Result<ActionDetails, ComputerError> {
        let screen = self.desktop.screen_rect()?;
        let mut window = self.read_front_window()?;
        if let Some(elements) = &mut window.elements {
            window.truncated |= elements.len() > MAX_ELEMENTS_SHOWN;
            elements.truncate(MAX_ELEMENTS_SHOWN);
        }
        Ok(ActionDetails::Inspect { display_width: screen.width, display_height: screen.height, window })
    }

    /// Reads the window in front. Its elements come from its accessibility tree, or from OCR if it has none.
    fn read_front_window(&self) -> Result<WindowSnapshot, ComputerError> {
        let mut window = self.desktop.inspect_front_window(self.control)?;
        if window.elements.is_none()
            && self.desktop.check_capture().is_ok()
            && let Some(tesseract) = Tesseract::find(&self.context.policy.workspace)
        {
            let screenshot = self.desktop.capture()?;
            let recognised = self.control.block_on(tesseract.recognise(&screenshot))?;
            window.elements = Some(recognised?);
        }
        Ok(window)
    }

    /// Performs `gesture` at the point or element that `aim` names.
    fn use_pointer(&self, aim: &PointerTarget, gesture: Gesture<'_>) -> Result<ActionDetails, ComputerError> {
        let screen = self.desktop.screen_rect()?;
        let coordinate_space = aim.coordinate_space;
        let mut drag_end = None;
        let mut requested_destination = None;
        if let Gesture::Drag { to_x, to_y } = gesture {
            drag_end = Some(to_pixel(screen, coordinate_space, to_x, to_y)?);
            requested_destination = Some(DragDestination { to_x: to_x.clone(), to_y: to_y.clone() });
        }

        // A result repeats coordinates as the request wrote them, and gives an element's place in pixels.
        let start;
        let details = match &aim.place {
            PointerLocation::Point { x, y } => {
                start = to_pixel(screen, coordinate_space, x, y)?;
                let destination = requested_destination;
                ActionDetails::Pointer { x: x.clone(), y: y.clone(), coordinate_space, destination, element: None }
            }
            PointerLocation::Element { target } => {
                let element = self.find_element(target)?;
                start = element.rect.centre();
                ActionDetails::Pointer {
                    x: start.x.into(),
                    y: start.y.into(),
                    coordinate_space: CoordinateSpace::Pixel,
                    destination: drag_end.map(|end| DragDestination { to_x: end.x.into(), to_y: end.y.into() }),
                    element: Some(element),
                }
            }
        };

        let mut device = self.desktop.open_input("pointer", self.control)?;
        match gesture {
            Gesture::Click => device.click(start)?,
            Gesture::Move => device.move_to(start)?,
            Gesture::Drag { .. } => device.drag(start, drag_end.unwrap_or(start))?,
        }
        Ok(details)
    }

    /// Finds the one element of the front window that `target` matches.
    fn find_element(&self, target: &Target) -> Result<Element, ComputerError> {
        let Some(elements) = self.read_front_window()?.elements else {
            let advice = format!("the window has no accessibility tree, and {}; or give x and y", ocr::INSTALL_ADVICE);
            return Err(ComputerError::unavailable("elements", advice));
        };
        elements::find_target(&elements, target).cloned()
    }

    /// Types `text`, unless a password field has the focus. Each kind of line break is typed as one Enter.
    fn type_text(&self, text: &str) -> Result<ActionDetails, ComputerError> {
        if self.desktop.inspect_front_window(self.control)?.secure_input == Some(true) {
            return Err(ComputerError::SecureInputActive);
        }
        let normalised = text.replace("\r\n", "\n").replace('\r', "\n");
        self.desktop.type_text(&normalised, self.control)?;
        Ok(ActionDetails::Type { characters: text.chars().count() })
    }

    fn press_key(&self, key: NamedKey) -> Result<ActionDetails, ComputerError> {
        self.desktop.press_key(key, self.control)?;
        Ok(ActionDetails::Key { key })
    }

    fn scroll(&self, delta_y: i32) -> Result<ActionDetails, ComputerError> {
        self.desktop.open_input("scroll", self.control)?.scroll(delta_y)?;
        Ok(ActionDetails::Scroll { delta_y })
    }
}

/// Converts a request's coordinates to a pixel of `screen`.
///
/// A point off the screen is refused: the display would move it to the edge, and something else would be clicked.
fn to_pixel(screen: Rect, space: CoordinateSpace, x: &Number, y: &Number) -> Result<Point, ComputerError> {
    let convert = |coordinate: &Number, screen_length: i32| {
        let value = coordinate.as_f64().unwrap_or_default();
        match space {
            CoordinateSpace::Normalized => ((value * f64::from(screen_length)).round() as i32).min(screen_length - 1),
            CoordinateSpace::Pixel => value as i32,
        }
    };
    let point = Point { x: convert(x, screen.width), y: convert(y, screen.height) };
    if !screen.contains(point) {
        return Err(ComputerError::OutsideDisplay { width: screen.width, height: screen.height });
    }
    Ok(point)
}
