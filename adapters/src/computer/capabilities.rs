//! What can be done on this desktop now, found by trying, and what to install or set for the rest.

use melra_core::operation::computer::CoordinateSpace;
use serde::Serialize;

use super::{
    Desktop,
    errand::Errand,
    error::Error,
    ocr::{self, Tesseract},
};
use crate::AdapterContext;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Capabilities {
    /// The default evidence of every desktop action asks for it.
    success: bool,
    platform: &'static str,
    adapter: &'static str,
    available: bool,
    screenshot: bool,
    pointer: bool,
    keyboard: bool,
    scroll: bool,
    inspect: bool,
    elements: bool,
    ocr: bool,
    drag: bool,
    coordinate_spaces: &'static [CoordinateSpace],
    limitations: Vec<String>,
}

pub(super) fn probe(surroundings: &AdapterContext, errand: &Errand) -> Capabilities {
    let platform = if cfg!(target_os = "macos") { "darwin" } else { std::env::consts::OS };
    let nothing = Capabilities { success: true, platform, adapter: "unavailable", ..Capabilities::default() };
    let desktop = match Desktop::open() {
        Ok(desktop) => desktop,
        Err(error) => return Capabilities { limitations: vec![error.reason()], ..nothing },
    };
    let mut limitations = Vec::new();
    let mut works = |check: Result<(), Error>| check.map_err(|error| limitations.push(error.reason())).is_ok();
    let input = works(desktop.check_input());
    let screenshot = works(desktop.check_capture());
    let tree = works(desktop.check_tree(errand));
    let tesseract = Tesseract::find(&surroundings.policy.workspace);
    let ocr = screenshot && works(tesseract.map(drop).ok_or_else(|| Error::Lacks("ocr", ocr::MISSING.into())));
    Capabilities {
        adapter: Desktop::ADAPTER,
        available: true,
        screenshot,
        pointer: input,
        keyboard: input,
        scroll: input,
        inspect: true,
        elements: tree || ocr,
        ocr,
        drag: input,
        coordinate_spaces: CoordinateSpace::ALL,
        limitations,
        ..nothing
    }
}
