//! The desktop: its screen, pointer and keyboard.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Number;

use super::{Classification, Effect, Kind, Risk, required};
use crate::{input::number, names::named, refusal::Refusal};

named!(ComputerAction { Capabilities = "capabilities", Inspect = "inspect", Screenshot = "screenshot", Click = "click", Move = "move", Drag = "drag", Type = "type", Key = "key", Scroll = "scroll" });
named!(CoordinateSpace { Normalized = "normalized", Pixel = "pixel" });
named!(NamedKey { Enter = "ENTER", Tab = "TAB", Space = "SPACE", Backspace = "BACKSPACE", Escape = "ESCAPE", Left = "LEFT", Right = "RIGHT", Down = "DOWN", Up = "UP", Home = "HOME", End = "END", PageUp = "PAGEUP", PageDown = "PAGEDOWN", Delete = "DELETE" });

/// Why a request of this kind is refused at planning.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Unfit {
    #[error("computer_{0}_requires_coordinates: give both x and y, or a target")]
    NoCoordinates(ComputerAction),
    #[error("computer_drag_requires_destination: give both toX and toY")]
    NoDestination,
    #[error("computer_normalized_coordinates_out_of_range: keep them within 0 to 1, or set coordinateSpace to pixel")]
    OutOfRange,
    #[error("computer_target_conflicts_with_coordinates: give a target or x and y, not both")]
    TargetAndCoordinates,
    #[error("computer_target_not_positional: only click, move and drag take a target; click or move there first")]
    TargetNotPositional,
    #[error("computer_target_requires_role_or_name: inspect lists the roles and names on the screen")]
    EmptyTarget,
    #[error("computer_key_not_allowed: set key to one of {}", key_names())]
    NoKey,
    #[error("computer_scroll_requires_delta_y: give deltaY, which is positive to scroll down")]
    NoDistance,
    #[error("computer_text_not_typeable: remove the control characters; only tabs and line breaks can be typed")]
    ControlCharacter,
}

fn key_names() -> String {
    NamedKey::ALL.iter().map(|key| key.name()).collect::<Vec<_>>().join(", ")
}

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ComputerFields {
    pub action: ComputerAction,
    /// normalized, the default, runs from 0 to 1 across the screen
    #[schemars(extend("x-uncommon" = true))]
    pub coordinate_space: Option<CoordinateSpace>,
    #[schemars(range(min = 0, max = 100_000), extend("x-uncommon" = true))]
    pub x: Option<Number>,
    #[schemars(range(min = 0, max = 100_000), extend("x-uncommon" = true))]
    pub y: Option<Number>,
    #[schemars(range(min = 0, max = 100_000), extend("x-uncommon" = true))]
    pub to_x: Option<Number>,
    #[schemars(range(min = 0, max = 100_000), extend("x-uncommon" = true))]
    pub to_y: Option<Number>,
    /// click, move, drag: an element from inspect, in place of x and y
    #[schemars(extend("x-uncommon" = true))]
    pub target: Option<Target>,
    #[schemars(length(max = 100_000), extend("x-uncommon" = true))]
    pub text: Option<String>,
    #[schemars(extend("x-uncommon" = true))]
    pub key: Option<NamedKey>,
    /// Positive is down; 100 is one notch of the wheel
    #[schemars(range(min = -2000, max = 2000), extend("x-uncommon" = true))]
    pub delta_y: Option<i32>,
    #[serde(default = "number::<10_000>")]
    #[schemars(range(min = 100, max = 120_000))]
    pub timeout_ms: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Target {
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 100))]
    pub role: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 500))]
    pub name: Option<String>,
}

/// Where the pointer goes. Coordinates stay as they were written, so that `100` does not come back as `100.0`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Place {
    Element { target: Target },
    Point { x: Number, y: Number },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Aim {
    pub coordinate_space: CoordinateSpace,
    #[serde(flatten)]
    pub place: Place,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Act {
    Capabilities,
    Inspect,
    Screenshot,
    Click(Aim),
    Move(Aim),
    Drag {
        #[serde(flatten)]
        from: Aim,
        to_x: Number,
        to_y: Number,
    },
    Type {
        text: String,
    },
    Key {
        key: NamedKey,
    },
    Scroll {
        delta_y: i32,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ComputerOp {
    #[serde(flatten)]
    pub act: Act,
    pub timeout_ms: u64,
}

impl TryFrom<ComputerFields> for ComputerOp {
    type Error = Refusal;

    fn try_from(fields: ComputerFields) -> Result<Self, Refusal> {
        let act = match fields.action {
            ComputerAction::Click => Act::Click(fields.aim()?),
            ComputerAction::Move => Act::Move(fields.aim()?),
            ComputerAction::Drag => {
                let from = fields.aim()?;
                let (to_x, to_y) = fields.point(&fields.to_x, &fields.to_y)?.ok_or(Unfit::NoDestination)?;
                Act::Drag { from, to_x, to_y }
            }
            // Ignoring it would send input somewhere other than where the agent said.
            _ if fields.target.is_some() => return Err(Unfit::TargetNotPositional.into()),
            ComputerAction::Capabilities => Act::Capabilities,
            ComputerAction::Inspect => Act::Inspect,
            ComputerAction::Screenshot => Act::Screenshot,
            ComputerAction::Type => {
                let text = required(fields.text, Kind::Computer, "type", "text")?;
                if text.contains(|it: char| it.is_control() && !matches!(it, '\t' | '\n' | '\r')) {
                    return Err(Unfit::ControlCharacter.into());
                }
                Act::Type { text }
            }
            ComputerAction::Key => Act::Key { key: fields.key.ok_or(Unfit::NoKey)? },
            ComputerAction::Scroll => Act::Scroll { delta_y: fields.delta_y.ok_or(Unfit::NoDistance)? },
        };
        Ok(Self { act, timeout_ms: fields.timeout_ms })
    }
}

impl ComputerFields {
    fn space(&self) -> CoordinateSpace {
        self.coordinate_space.unwrap_or(CoordinateSpace::Normalized)
    }

    fn aim(&self) -> Result<Aim, Unfit> {
        let place = match &self.target {
            Some(_) if self.x.is_some() || self.y.is_some() => return Err(Unfit::TargetAndCoordinates),
            Some(Target { role: None, name: None }) => return Err(Unfit::EmptyTarget),
            Some(target) => Place::Element { target: target.clone() },
            None => {
                let (x, y) = self.point(&self.x, &self.y)?.ok_or(Unfit::NoCoordinates(self.action))?;
                Place::Point { x, y }
            }
        };
        Ok(Aim { coordinate_space: self.space(), place })
    }

    fn point(&self, x: &Option<Number>, y: &Option<Number>) -> Result<Option<(Number, Number)>, Unfit> {
        let beyond_one = [x, y].into_iter().flatten().any(|part| part.as_f64() > Some(1.0));
        if beyond_one && self.space() == CoordinateSpace::Normalized {
            return Err(Unfit::OutOfRange);
        }
        Ok(x.clone().zip(y.clone()))
    }
}

impl Act {
    pub fn action(&self) -> ComputerAction {
        match self {
            Self::Capabilities => ComputerAction::Capabilities,
            Self::Inspect => ComputerAction::Inspect,
            Self::Screenshot => ComputerAction::Screenshot,
            Self::Click(_) => ComputerAction::Click,
            Self::Move(_) => ComputerAction::Move,
            Self::Drag { .. } => ComputerAction::Drag,
            Self::Type { .. } => ComputerAction::Type,
            Self::Key { .. } => ComputerAction::Key,
            Self::Scroll { .. } => ComputerAction::Scroll,
        }
    }

    pub fn is_input(&self) -> bool {
        !matches!(self, Self::Capabilities | Self::Inspect | Self::Screenshot)
    }
}

impl ComputerOp {
    pub(super) fn classify(&self) -> Classification {
        let target = match &self.act {
            Act::Click(aim) | Act::Move(aim) | Act::Drag { from: aim, .. } => match &aim.place {
                Place::Element { target: Target { role, name } } => {
                    format!("element:{}:{}", role.as_deref().unwrap_or("*"), name.as_deref().unwrap_or("*"))
                }
                Place::Point { x, y } => {
                    let [x, y] = [x, y].map(|part| part.as_f64().unwrap_or_default());
                    format!("{}:{x},{y}", aim.coordinate_space)
                }
            },
            _ => "active-desktop".into(),
        };
        let (effect, risk) = if self.act.is_input() { (Effect::Mutate, Risk::High) } else { (Effect::Read, Risk::Low) };
        let capability = format!("computer.{}", self.act.action());
        Classification { capability, target, effect, risk, traits: Vec::new() }
    }
}
