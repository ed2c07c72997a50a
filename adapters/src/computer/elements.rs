//! What is on the screen, and which one thing a target means.

use melra_core::operation::computer::Target;
use serde::Serialize;

use super::error::Error;

const LEAST_CONFIDENCE_TO_TARGET: f64 = 0.7;
const MOST_CANDIDATES_SHOWN: usize = 8;
const LONGEST_NAME: usize = 500;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Point {
    pub x: i32,
    pub y: i32,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub(super) struct Area {
    pub x: i32,
    pub y: i32,
    pub width: i32,
    pub height: i32,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub(super) struct Element {
    pub role: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(flatten)]
    pub area: Area,
    /// Only OCR has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confidence: Option<f64>,
}

/// The window in front, as far as it can be observed.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Scene {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub application: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window_title: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secure_input: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub elements: Option<Vec<Element>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
}

impl Area {
    pub(super) fn centre(self) -> Point {
        Point { x: self.x.saturating_add(self.width / 2), y: self.y.saturating_add(self.height / 2) }
    }

    pub(super) fn contains(self, Point { x, y }: Point) -> bool {
        (self.x..self.x.saturating_add(self.width)).contains(&x)
            && (self.y..self.y.saturating_add(self.height)).contains(&y)
    }
}

/// Text from another program, cut to what a target can hold. `None` if it is blank.
pub(super) fn label(text: &str) -> Option<String> {
    Some(text.trim().chars().take(LONGEST_NAME).collect()).filter(|name: &String| !name.is_empty())
}

pub(super) fn find<'a>(elements: &'a [Element], target: &Target) -> Result<&'a Element, Error> {
    // AT-SPI has called a button by both names.
    let role = target.role.as_ref().map(|role| role.to_lowercase());
    let role = role.as_deref().map(|role| if role == "push button" { "button" } else { role });
    let mut matches: Vec<_> = elements.iter().filter(|it| role.is_none_or(|role| role == it.role)).collect();
    if let Some(wanted) = &target.name {
        let folded = wanted.to_lowercase();
        // The lowest is the closest.
        let distance = |element: &Element| match element.name.as_ref().map(|name| (name, name.to_lowercase()))? {
            (name, _) if name == wanted => Some(0),
            (_, name) if name == folded => Some(1),
            (_, name) => name.contains(&folded).then_some(2),
        };
        let closest = matches.iter().filter_map(|element| distance(element)).min();
        matches.retain(|element| closest.is_some() && distance(element) == closest);
    }
    match matches[..] {
        [] if role.is_some_and(|role| role != "text") && elements.iter().any(|it| it.confidence.is_some()) => {
            Err(Error::TargetNotFound("the screen was read by OCR, which knows no role but text; give only a name"))
        }
        [] => Err(Error::TargetNotFound("no visible element matches; inspect lists those that there are")),
        [only] => match only.confidence {
            Some(confidence) if confidence < LEAST_CONFIDENCE_TO_TARGET => Err(Error::Unsure(confidence)),
            _ => Ok(only),
        },
        _ => {
            let shown: Vec<_> = matches.iter().take(MOST_CANDIDATES_SHOWN).map(|it| it.candidate()).collect();
            Err(Error::TargetAmbiguous { count: matches.len(), candidates: shown.join("; ") })
        }
    }
}

impl Element {
    fn candidate(&self) -> String {
        let name = self.name.iter().flat_map(|name| name.chars()).take(60);
        let Point { x, y } = self.area.centre();
        format!("{} {:?} at pixel {x},{y}", self.role, name.collect::<String>())
    }
}
