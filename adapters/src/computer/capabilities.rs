//! The `capabilities` action: tries what can be done on this desktop, and says what to install or set for the rest.

use melra_core::operation::computer::CoordinateSpace;
use serde::Serialize;

use super::{
    control::ActionControl,
    desktop::Desktop,
    error::ComputerError,
    ocr::{self, Tesseract},
};
use crate::AdapterContext;

/// The result of `capabilities`. The flags from `screenshot` to `drag` each say whether that feature works now.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Capabilities {
    /// This is always true. The default evidence of every desktop action asks for it.
    success: bool,
    platform: &'static str,
    adapter: &'static str,
    /// Whether a desktop could be opened at all.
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
    /// A sentence of advice for each check that failed.
    limitations: Vec<String>,
}

/// Tries each feature of the desktop, without sending any input.
pub(super) fn probe(context: &AdapterContext, control: &ActionControl) -> Capabilities {
    let platform = if cfg!(target_os = "macos") { "darwin" } else { std::env::consts::OS };
    let no_desktop = Capabilities { success: true, platform, adapter: "unavailable", ..Capabilities::default() };
    let desktop = match Desktop::open() {
        Ok(desktop) => desktop,
        Err(error) => return Capabilities { limitations: vec![error.into_limitation()], ..no_desktop },
    };

    let mut limitations = Vec::new();
    let has_input = record_check(desktop.check_input(), &mut limitations);
    let has_screenshots = record_check(desktop.check_capture(), &mut limitations);
    let has_accessibility = record_check(desktop.check_accessibility(control), &mut limitations);
    let has_tesseract = Tesseract::find(&context.policy.workspace).is_some();
    if has_screenshots && !has_tesseract {
        limitations.push(ocr::INSTALL_ADVICE.into());
    }
    let has_ocr = has_screenshots && has_tesseract;

    Capabilities {
        adapter: Desktop::ADAPTER_NAME,
        available: true,
        screenshot: has_screenshots,
        pointer: has_input,
        keyboard: has_input,
        scroll: has_input,
        inspect: true,
        elements: has_accessibility || has_ocr,
        ocr: has_ocr,
        drag: has_input,
        coordinate_spaces: CoordinateSpace::ALL,
        limitations,
        ..no_desktop
    }
}

/// Returns whether a check passed. If it failed, adds its advice to `limitations`.
fn record_check(check: Result<(), ComputerError>, limitations: &mut Vec<String>) -> bool {
    match check {
        Ok(()) => true,
        Err(error) => {
            limitations.push(error.into_limitation());
            false
        }
    }
}
