//! The `computer` kind, which looks at the desktop's screen and works its pointer and keyboard.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Number, json};

use super::{
    Kind,
    classification::{Classification, Effect, Risk},
    description::{ActionDescription, FieldNames, KindDescription},
    operation_kind::OperationKind,
};
use crate::{input::number, names::named, policy::Policy, refusal::Refusal};

pub use crate::compat::operation_computer::*;

named!(
    /// The actions of the `computer` kind.
    ComputerAction {
        Capabilities = "capabilities",
        Inspect = "inspect",
        Screenshot = "screenshot",
        Click = "click",
        Move = "move",
        Drag = "drag",
        Type = "type",
        Key = "key",
        Scroll = "scroll",
    }
);

named!(
    /// The unit of a coordinate: a fraction of the screen from 0 to 1, or a pixel.
    CoordinateSpace { Normalized = "normalized", Pixel = "pixel" }
);

named!(
    /// The keys that the `key` action may press.
    NamedKey {
        Enter = "ENTER",
        Tab = "TAB",
        Space = "SPACE",
        Backspace = "BACKSPACE",
        Escape = "ESCAPE",
        Left = "LEFT",
        Right = "RIGHT",
        Down = "DOWN",
        Up = "UP",
        Home = "HOME",
        End = "END",
        PageUp = "PAGEUP",
        PageDown = "PAGEDOWN",
        Delete = "DELETE",
    }
);

impl ComputerAction {
    fn describe(self) -> ActionDescription {
        let (effect, fields): (Effect, FieldNames) = match self {
            Self::Capabilities | Self::Inspect | Self::Screenshot => (Effect::Read, &[]),
            Self::Click | Self::Move => (Effect::Mutate, &["x", "y", "target"]),
            Self::Drag => (Effect::Mutate, &["x", "y", "target", "toX", "toY"]),
            Self::Type => (Effect::Mutate, &["text"]),
            Self::Key => (Effect::Mutate, &["key"]),
            Self::Scroll => (Effect::Mutate, &["deltaY"]),
        };
        ActionDescription { name: self.name(), effect, fields }
    }
}

/// Why a computer request is refused at planning.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ComputerRefusal {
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

/// The names of the keys that may be pressed, as a list for an error message.
fn key_names() -> String {
    NamedKey::ALL.iter().map(|key| key.name()).collect::<Vec<_>>().join(", ")
}

// A computer operation as a client sends it. The doc comments on its fields are the terse descriptions that agents see
// in the tool schema; one that starts with a name and a colon is about that kind or action only. A field marked
// `x-uncommon` is accepted, but is left out of the short form of that schema.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ComputerFields {
    pub action: ComputerAction,
    // The unit of `x`, `y`, `toX` and `toY`.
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
    // How far a `scroll` goes.
    /// Positive is down; 100 is one notch of the wheel
    #[schemars(range(min = -2000, max = 2000), extend("x-uncommon" = true))]
    pub delta_y: Option<i32>,
    #[serde(default = "number::<10_000>")]
    #[schemars(range(min = 100, max = 120_000))]
    pub timeout_ms: u64,
}

// An element on the screen, named by its role and name in the accessibility tree.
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
pub enum PointerLocation {
    Element { target: Target },
    Point { x: Number, y: Number },
}

/// A location for the pointer, with the unit of the operation's coordinates.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PointerTarget {
    pub coordinate_space: CoordinateSpace,
    #[serde(flatten)]
    pub place: PointerLocation,
}

/// A computer action together with its arguments.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum ComputerCommand {
    Capabilities,
    Inspect,
    Screenshot,
    Click(PointerTarget),
    Move(PointerTarget),
    Drag {
        #[serde(flatten)]
        from: PointerTarget,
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

/// One command for the desktop, with its time limit.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ComputerOp {
    /// The command to carry out.
    #[serde(flatten)]
    pub act: ComputerCommand,
    pub timeout_ms: u64,
}

impl TryFrom<ComputerFields> for ComputerOp {
    type Error = Refusal;

    fn try_from(fields: ComputerFields) -> Result<Self, Refusal> {
        let command = match fields.action {
            ComputerAction::Click => ComputerCommand::Click(fields.pointer_target()?),
            ComputerAction::Move => ComputerCommand::Move(fields.pointer_target()?),
            ComputerAction::Drag => {
                let from = fields.pointer_target()?;
                let (to_x, to_y) =
                    fields.checked_point(&fields.to_x, &fields.to_y)?.ok_or(ComputerRefusal::NoDestination)?;
                ComputerCommand::Drag { from, to_x, to_y }
            }
            // Ignoring the target would send input somewhere other than where the agent said.
            _ if fields.target.is_some() => return Err(ComputerRefusal::TargetNotPositional.into()),
            ComputerAction::Capabilities => ComputerCommand::Capabilities,
            ComputerAction::Inspect => ComputerCommand::Inspect,
            ComputerAction::Screenshot => ComputerCommand::Screenshot,
            ComputerAction::Type => {
                let text = Kind::Computer.require("type", "text", fields.text)?;
                if text.contains(|character: char| character.is_control() && !matches!(character, '\t' | '\n' | '\r')) {
                    return Err(ComputerRefusal::ControlCharacter.into());
                }
                ComputerCommand::Type { text }
            }
            ComputerAction::Key => ComputerCommand::Key { key: fields.key.ok_or(ComputerRefusal::NoKey)? },
            ComputerAction::Scroll => {
                ComputerCommand::Scroll { delta_y: fields.delta_y.ok_or(ComputerRefusal::NoDistance)? }
            }
        };
        Ok(Self { act: command, timeout_ms: fields.timeout_ms })
    }
}

impl ComputerFields {
    fn coordinate_space_or_default(&self) -> CoordinateSpace {
        self.coordinate_space.unwrap_or(CoordinateSpace::Normalized)
    }

    /// Where the pointer goes: to `target`, or else to `x` and `y`.
    fn pointer_target(&self) -> Result<PointerTarget, ComputerRefusal> {
        let place = match &self.target {
            Some(_) if self.x.is_some() || self.y.is_some() => return Err(ComputerRefusal::TargetAndCoordinates),
            Some(Target { role: None, name: None }) => return Err(ComputerRefusal::EmptyTarget),
            Some(target) => PointerLocation::Element { target: target.clone() },
            None => {
                let (x, y) =
                    self.checked_point(&self.x, &self.y)?.ok_or(ComputerRefusal::NoCoordinates(self.action))?;
                PointerLocation::Point { x, y }
            }
        };
        Ok(PointerTarget { coordinate_space: self.coordinate_space_or_default(), place })
    }

    /// Checks that two coordinates are in range. Returns `None` unless both were given.
    fn checked_point(
        &self,
        x: &Option<Number>,
        y: &Option<Number>,
    ) -> Result<Option<(Number, Number)>, ComputerRefusal> {
        let exceeds_one = [x, y].into_iter().flatten().any(|coordinate| coordinate.as_f64() > Some(1.0));
        if exceeds_one && self.coordinate_space_or_default() == CoordinateSpace::Normalized {
            return Err(ComputerRefusal::OutOfRange);
        }
        Ok(x.clone().zip(y.clone()))
    }
}

impl ComputerCommand {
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

    /// Whether the command sends pointer or keyboard input, and so is a change.
    pub fn is_input(&self) -> bool {
        self.action().describe().effect.is_change()
    }
}

impl PointerTarget {
    /// The target that policy matches, such as `element:button:OK` or `pixel:10,20`.
    fn policy_target(&self) -> String {
        match &self.place {
            PointerLocation::Element { target: Target { role, name } } => {
                format!("element:{}:{}", role.as_deref().unwrap_or("*"), name.as_deref().unwrap_or("*"))
            }
            PointerLocation::Point { x, y } => {
                let x = x.as_f64().unwrap_or_default();
                let y = y.as_f64().unwrap_or_default();
                format!("{}:{x},{y}", self.coordinate_space)
            }
        }
    }
}

impl OperationKind for ComputerOp {
    fn describe() -> KindDescription {
        let actions = ComputerAction::ALL.iter().map(|action| action.describe());
        let example = json!({"kind": "computer", "action": "inspect"});
        KindDescription { common_fields: &["coordinateSpace", "timeoutMs"], ..KindDescription::new(actions, example) }
    }

    fn classify(&self, _policy: &Policy) -> Classification {
        let action = self.act.action();
        let target = match &self.act {
            ComputerCommand::Click(pointer)
            | ComputerCommand::Move(pointer)
            | ComputerCommand::Drag { from: pointer, .. } => pointer.policy_target(),
            _ => "active-desktop".into(),
        };
        let effect = action.describe().effect;
        // Input goes to whatever is on the screen, which policy cannot see.
        let risk = if effect.is_change() { Risk::High } else { Risk::Low };
        Classification { capability: format!("computer.{action}"), target, effect, risk, traits: Vec::new() }
    }
}
