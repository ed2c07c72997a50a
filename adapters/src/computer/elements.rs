//! Describes what is on the screen, and finds the one element that a request's target means.

use melra_core::operation::computer::Target;
use serde::Serialize;

use super::error::ComputerError;

/// An element that OCR is less sure of than this cannot be a target.
const MIN_TARGET_CONFIDENCE: f64 = 0.7;
/// How many matches the error for an ambiguous target lists.
const MAX_CANDIDATES_SHOWN: usize = 8;
/// How much of each match's name that error shows.
const MAX_CANDIDATE_NAME_CHARS: usize = 60;
/// The longest name that a request's target can hold.
const MAX_NAME_CHARS: usize = 500;

/// A pixel of the screen, counted from its top left corner.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Point {
    pub x: i32,
    pub y: i32,
}

/// A rectangle on the screen, in pixels. `x` and `y` give its top left corner.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub(super) struct Rect {
    pub x: i32,
    pub y: i32,
    pub width: i32,
    pub height: i32,
}

/// A control or a piece of text that a request can aim at.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub(super) struct Element {
    pub role: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(flatten)]
    pub rect: Rect,
    /// How sure OCR is of the name, from 0 to 1. An element from an accessibility tree has no confidence.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confidence: Option<f64>,
}

/// What is known about the window in front. A field is `None` if it could not be observed.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct WindowSnapshot {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub application: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window_title: Option<String>,
    /// Whether a password field has the focus.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secure_input: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub elements: Option<Vec<Element>>,
    /// Whether the window may have more elements than are listed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
}

/// How closely an element's name matches the name in a target. The closest comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum NameMatch {
    Exact,
    IgnoringCase,
    Substring,
}

impl Rect {
    pub(super) fn centre(self) -> Point {
        Point { x: self.x.saturating_add(self.width / 2), y: self.y.saturating_add(self.height / 2) }
    }

    pub(super) fn contains(self, point: Point) -> bool {
        let columns = self.x..self.x.saturating_add(self.width);
        let rows = self.y..self.y.saturating_add(self.height);
        columns.contains(&point.x) && rows.contains(&point.y)
    }
}

/// Trims text from another program, and cuts it to the length that a target can hold. Returns `None` if it is blank.
pub(super) fn to_label(text: &str) -> Option<String> {
    let label: String = text.trim().chars().take(MAX_NAME_CHARS).collect();
    if label.is_empty() { None } else { Some(label) }
}

/// Finds the element that has the target's role and the closest name. Fails unless there is exactly one.
pub(super) fn find_target<'a>(elements: &'a [Element], target: &Target) -> Result<&'a Element, ComputerError> {
    let lowercase_role = target.role.as_ref().map(|role| role.to_lowercase());
    // AT-SPI has called a button by both names.
    let role = lowercase_role.as_deref().map(|role| if role == "push button" { "button" } else { role });

    let mut matches: Vec<_> = elements.iter().filter(|element| role.is_none_or(|role| role == element.role)).collect();
    if let Some(name) = &target.name {
        keep_closest_names(&mut matches, name);
    }

    match matches[..] {
        [] => {
            let asks_for_a_control = role.is_some_and(|role| role != "text");
            let was_read_by_ocr = elements.iter().any(|element| element.confidence.is_some());
            Err(ComputerError::TargetNotFound(if asks_for_a_control && was_read_by_ocr {
                "the screen was read by OCR, which knows no role but text; give only a name"
            } else {
                "no visible element matches; inspect lists those that there are"
            }))
        }
        [element] => match element.confidence {
            Some(confidence) if confidence < MIN_TARGET_CONFIDENCE => Err(ComputerError::ConfidenceTooLow(confidence)),
            _ => Ok(element),
        },
        _ => {
            let shown: Vec<_> = matches.iter().take(MAX_CANDIDATES_SHOWN).map(|element| element.describe()).collect();
            Err(ComputerError::TargetAmbiguous { count: matches.len(), candidates: shown.join("; ") })
        }
    }
}

/// Keeps only the elements whose names match `wanted`, and match it as closely as any does.
fn keep_closest_names(elements: &mut Vec<&Element>, wanted: &str) {
    let lowercase_wanted = wanted.to_lowercase();
    let name_match = |element: &Element| {
        let name = element.name.as_ref()?;
        let lowercase_name = name.to_lowercase();
        if name == wanted {
            Some(NameMatch::Exact)
        } else if lowercase_name == lowercase_wanted {
            Some(NameMatch::IgnoringCase)
        } else if lowercase_name.contains(&lowercase_wanted) {
            Some(NameMatch::Substring)
        } else {
            None
        }
    };
    let closest = elements.iter().filter_map(|element| name_match(element)).min();
    elements.retain(|element| closest.is_some() && name_match(element) == closest);
}

impl Element {
    /// Describes the element for the error that lists the matches of an ambiguous target.
    fn describe(&self) -> String {
        let name: String = self.name.as_deref().unwrap_or_default().chars().take(MAX_CANDIDATE_NAME_CHARS).collect();
        let Point { x, y } = self.rect.centre();
        format!("{} {name:?} at pixel {x},{y}", self.role)
    }
}
