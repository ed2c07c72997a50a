//! The nine actions, from connecting to the result. They block.

use melra_core::{
    adapter::{Output, Verdict},
    id::TaskId,
    operation::computer::{Act, Aim, ComputerAction, CoordinateSpace, NamedKey, Place},
};
use serde::Serialize;
use serde_json::Number;
use sha2::{Digest, Sha256};

use super::{
    Desktop, capabilities,
    elements::{self, Area, Element, Point, Scene},
    errand::Errand,
    error::Error,
    hands::Hands,
    ocr::{self, Tesseract},
    picture,
};
use crate::AdapterContext;

const MOST_ELEMENTS_SHOWN: usize = 200;

#[derive(Serialize)]
struct Done {
    success: bool,
    action: ComputerAction,
    #[serde(flatten)]
    detail: Detail,
}

#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
enum Detail {
    Seen {
        display_width: i32,
        display_height: i32,
        #[serde(flatten)]
        scene: Scene,
    },
    Pointed {
        x: Number,
        y: Number,
        coordinate_space: CoordinateSpace,
        #[serde(flatten)]
        destination: Option<Destination>,
        #[serde(skip_serializing_if = "Option::is_none")]
        element: Option<Element>,
    },
    Typed {
        characters: usize,
    },
    Pressed {
        key: NamedKey,
    },
    Scrolled {
        delta_y: i32,
    },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Destination {
    to_x: Number,
    to_y: Number,
}

#[derive(Serialize)]
struct Captured {
    success: bool,
    captured: bool,
    path: String,
    size: usize,
    sha256: String,
}

struct Visit<'a> {
    desktop: Desktop,
    surroundings: &'a AdapterContext,
    errand: &'a Errand,
}

pub(super) fn perform(
    act: &Act,
    task: TaskId,
    surroundings: &AdapterContext,
    errand: &Errand,
) -> Result<Output, Error> {
    let visit = || {
        let mut desktop = Desktop::open()?;
        // Taken before any look, so that no other task moves a target between finding it and clicking it.
        if act.is_input() {
            desktop.take_turn(&surroundings.home, errand)?;
        }
        Ok::<_, Error>(Visit { desktop, surroundings, errand })
    };
    let detail = match act {
        Act::Capabilities => return output(&capabilities::probe(surroundings, errand)),
        Act::Screenshot => return visit()?.screenshot(task),
        Act::Inspect => visit()?.inspect()?,
        Act::Click(aim) => visit()?.point(aim, None, |hands, at, _| hands.click(at))?,
        Act::Move(aim) => visit()?.point(aim, None, |hands, at, _| hands.move_to(at))?,
        Act::Drag { from, to_x, to_y } => {
            visit()?.point(from, Some((to_x, to_y)), |hands, at, to| hands.drag(at, to))?
        }
        Act::Type { text } => visit()?.r#type(text)?,
        Act::Key { key } => visit()?.desktop.press(*key, errand).map(|()| Detail::Pressed { key: *key })?,
        Act::Scroll { delta_y } => visit()?.scroll(*delta_y)?,
    };
    output(&Done { success: true, action: act.action(), detail })
}

fn output(result: &impl Serialize) -> Result<Output, Error> {
    Output::new(result, Verdict::Succeeded).map_err(Error::failed)
}

impl Visit<'_> {
    fn screenshot(&self, task: TaskId) -> Result<Output, Error> {
        let png = self.desktop.capture()?.png()?;
        self.errand.check()?;
        let path = picture::keep(&self.surroundings.home, task, &png)
            .map_err(|error| Error::os("saving the screenshot under MELRA_HOME/artifacts", &error))?;
        let path = path.display().to_string();
        let sha256 = hex::encode(Sha256::digest(&png));
        let result = output(&Captured { success: true, captured: true, path, size: png.len(), sha256 })?;
        Ok(Output { png: Some(png.into()), ..result })
    }

    fn inspect(&self) -> Result<Detail, Error> {
        let screen = self.desktop.screen()?;
        let mut scene = self.look()?;
        if let Some(elements) = &mut scene.elements {
            scene.truncated |= elements.len() > MOST_ELEMENTS_SHOWN;
            elements.truncate(MOST_ELEMENTS_SHOWN);
        }
        Ok(Detail::Seen { display_width: screen.width, display_height: screen.height, scene })
    }

    /// Elements come from the accessibility tree, else from OCR.
    fn look(&self) -> Result<Scene, Error> {
        let mut scene = self.desktop.scene(self.errand)?;
        if scene.elements.is_none()
            && self.desktop.check_capture().is_ok()
            && let Some(tesseract) = Tesseract::find(&self.surroundings.policy.workspace)
        {
            scene.elements = Some(self.errand.block_on(tesseract.read(&self.desktop.capture()?))??);
        }
        Ok(scene)
    }

    /// `gesture` is given where to start and where to end.
    fn point(
        &self,
        aim: &Aim,
        destination: Option<(&Number, &Number)>,
        gesture: impl FnOnce(&mut Hands<'_>, Point, Point) -> Result<(), Error>,
    ) -> Result<Detail, Error> {
        let screen = self.desktop.screen()?;
        let coordinate_space = aim.coordinate_space;
        let end = destination.map(|(x, y)| pixel(screen, coordinate_space, x, y)).transpose()?;
        let (start, detail) = match &aim.place {
            Place::Point { x, y } => {
                let destination = destination.map(|(x, y)| Destination { to_x: x.clone(), to_y: y.clone() });
                let detail =
                    Detail::Pointed { x: x.clone(), y: y.clone(), coordinate_space, destination, element: None };
                (pixel(screen, coordinate_space, x, y)?, detail)
            }
            Place::Element { target } => {
                let elements = self.look()?.elements.ok_or_else(|| {
                    let why = format!("the window has no accessibility tree, and {}; or give x and y", ocr::MISSING);
                    Error::Lacks("elements", why)
                })?;
                let element = elements::find(&elements, target)?.clone();
                let centre = element.area.centre();
                let detail = Detail::Pointed {
                    x: centre.x.into(),
                    y: centre.y.into(),
                    coordinate_space: CoordinateSpace::Pixel,
                    destination: end.map(|end| Destination { to_x: end.x.into(), to_y: end.y.into() }),
                    element: Some(element),
                };
                (centre, detail)
            }
        };
        gesture(&mut self.desktop.hands("pointer", self.errand)?, start, end.unwrap_or(start))?;
        Ok(detail)
    }

    fn r#type(&self, text: &str) -> Result<Detail, Error> {
        if self.desktop.scene(self.errand)?.secure_input == Some(true) {
            return Err(Error::SecureInput);
        }
        self.desktop.type_text(&text.replace("\r\n", "\n").replace('\r', "\n"), self.errand)?;
        Ok(Detail::Typed { characters: text.chars().count() })
    }

    fn scroll(&self, delta_y: i32) -> Result<Detail, Error> {
        self.desktop.hands("scroll", self.errand)?.scroll(delta_y)?;
        Ok(Detail::Scrolled { delta_y })
    }
}

/// A point off the screen is refused: the display would move it to the edge, and something else would be clicked.
fn pixel(screen: Area, space: CoordinateSpace, x: &Number, y: &Number) -> Result<Point, Error> {
    let along = |coordinate: &Number, length: i32| match (space, coordinate.as_f64().unwrap_or_default()) {
        (CoordinateSpace::Normalized, share) => ((share * f64::from(length)).round() as i32).min(length - 1),
        (CoordinateSpace::Pixel, pixels) => pixels as i32,
    };
    let point = Point { x: along(x, screen.width), y: along(y, screen.height) };
    if screen.contains(point) { Ok(point) } else { Err(Error::OffScreen(screen.width, screen.height)) }
}
