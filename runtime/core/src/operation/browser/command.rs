//! The browser's actions, the fields that each takes, and the commands that carry their arguments.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    names::named,
    operation::{
        classification::Effect,
        description::{ActionDescription, FieldNames},
    },
};

named!(
    /// The actions of the `browser` kind.
    BrowserAction {
        Navigate = "navigate",
        Back = "back",
        Forward = "forward",
        Reload = "reload",
        Inspect = "inspect",
        Wait = "wait",
        Click = "click",
        Type = "type",
        FillForm = "fill_form",
        Select = "select",
        Press = "press",
        Scroll = "scroll",
        Screenshot = "screenshot",
        Upload = "upload",
        Download = "download",
        Tabs = "tabs",
        TabNew = "tab_new",
        TabSwitch = "tab_switch",
        Close = "close",
    }
);

named!(
    /// Where a `scroll` goes.
    Direction { Up = "up", Down = "down", Top = "top", Bottom = "bottom", IntoView = "into_view" }
);

named!(
    /// The state of an element that a `wait` waits for.
    ElementState { Visible = "visible", Hidden = "hidden", Attached = "attached", Detached = "detached" }
);

impl BrowserAction {
    pub(super) fn describe(self) -> ActionDescription {
        use Effect::{Mutate, Read};
        let (effect, fields): (Effect, FieldNames) = match self {
            Self::Navigate | Self::Back | Self::Forward | Self::Reload | Self::Tabs | Self::TabNew => (Read, &[]),
            Self::Inspect => (Read, &["target"]),
            Self::Wait => (Read, &["urlContains", "target", "state", "value"]),
            Self::Scroll => (Read, &["direction", "pixels", "target"]),
            Self::Screenshot => (Read, &["fullPage"]),
            Self::TabSwitch => (Read, &["tabIndex"]),
            Self::Click | Self::Download => (Mutate, &["target"]),
            Self::Type => (Mutate, &["target", "value", "delayMs", "clearFirst"]),
            Self::FillForm => (Mutate, &["fields", "target", "delayMs", "clearFirst"]),
            Self::Select => (Mutate, &["target", "values"]),
            Self::Press => (Mutate, &["key", "target"]),
            Self::Upload => (Mutate, &["target", "filePaths"]),
            Self::Close => (Mutate, &["tabIndex"]),
        };
        ActionDescription { name: self.name(), effect, fields }
    }
}

// An element of a page, named by a selector, by its role and name, or by its text.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(description = "")]
pub struct Target {
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 2000))]
    pub selector: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 100))]
    pub role: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 500))]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 2000))]
    pub text: Option<String>,
}

// One input of a form, with the text that `fill_form` types into it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Field {
    pub target: Target,
    #[schemars(length(max = 100_000))]
    pub value: String,
}

/// A browser action together with its arguments.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum BrowserCommand {
    Navigate,
    Back,
    Forward,
    Reload,
    Inspect {
        #[serde(skip_serializing_if = "Option::is_none")]
        target: Option<Target>,
    },
    Wait(WaitCondition),
    Click {
        target: Target,
    },
    Type {
        target: Target,
        value: String,
        #[serde(flatten)]
        typing: TypingOptions,
    },
    FillForm {
        fields: Vec<Field>,
        #[serde(skip_serializing_if = "Option::is_none")]
        target: Option<Target>,
        #[serde(flatten)]
        typing: TypingOptions,
    },
    Select {
        target: Target,
        values: Vec<String>,
    },
    Press {
        key: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        target: Option<Target>,
    },
    Scroll {
        direction: Direction,
        pixels: u64,
        #[serde(skip_serializing_if = "Option::is_none")]
        target: Option<Target>,
    },
    Screenshot {
        full_page: bool,
    },
    Upload {
        target: Target,
        file_paths: Vec<String>,
    },
    Download {
        target: Target,
    },
    Tabs,
    TabNew,
    TabSwitch {
        tab_index: usize,
    },
    Close {
        #[serde(skip_serializing_if = "Option::is_none")]
        tab_index: Option<usize>,
    },
}

/// What a `wait` waits for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub enum WaitCondition {
    Url { url_contains: String },
    Element { target: Target, state: ElementState },
    Text { value: String },
}

/// How text is typed into an element.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TypingOptions {
    /// The pause between keystrokes.
    pub delay_ms: u64,
    pub clear_first: bool,
}

/// How long to wait, after an action, for the page to stop changing.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct SettleOptions {
    /// How long the page must be still before it is read.
    #[serde(rename = "settleQuietMs")]
    pub quiet_ms: u64,
    /// How long to wait for that at most.
    #[serde(rename = "settleTimeoutMs")]
    pub timeout_ms: u64,
}

impl Target {
    /// Whether the target gives nothing to find an element by. A `name` alone is not enough.
    pub(super) fn is_empty(&self) -> bool {
        self.role.is_none() && self.selector.is_none() && self.text.as_ref().is_none_or(|text| text.trim().is_empty())
    }
}

impl BrowserCommand {
    pub(super) fn action(&self) -> BrowserAction {
        match self {
            Self::Navigate => BrowserAction::Navigate,
            Self::Back => BrowserAction::Back,
            Self::Forward => BrowserAction::Forward,
            Self::Reload => BrowserAction::Reload,
            Self::Inspect { .. } => BrowserAction::Inspect,
            Self::Wait(_) => BrowserAction::Wait,
            Self::Click { .. } => BrowserAction::Click,
            Self::Type { .. } => BrowserAction::Type,
            Self::FillForm { .. } => BrowserAction::FillForm,
            Self::Select { .. } => BrowserAction::Select,
            Self::Press { .. } => BrowserAction::Press,
            Self::Scroll { .. } => BrowserAction::Scroll,
            Self::Screenshot { .. } => BrowserAction::Screenshot,
            Self::Upload { .. } => BrowserAction::Upload,
            Self::Download { .. } => BrowserAction::Download,
            Self::Tabs => BrowserAction::Tabs,
            Self::TabNew => BrowserAction::TabNew,
            Self::TabSwitch { .. } => BrowserAction::TabSwitch,
            Self::Close { .. } => BrowserAction::Close,
        }
    }

    /// The element that the command acts on, if it names one.
    pub(super) fn target(&self) -> Option<&Target> {
        match self {
            Self::Click { target }
            | Self::Type { target, .. }
            | Self::Select { target, .. }
            | Self::Upload { target, .. }
            | Self::Download { target }
            | Self::Wait(WaitCondition::Element { target, .. }) => Some(target),
            Self::Inspect { target }
            | Self::FillForm { target, .. }
            | Self::Press { target, .. }
            | Self::Scroll { target, .. } => target.as_ref(),
            _ => None,
        }
    }

    /// Whether the command's target, or the target of any input of its form, is empty.
    pub(super) fn has_empty_target(&self) -> bool {
        if let Self::FillForm { fields, .. } = self
            && fields.iter().any(|field| field.target.is_empty())
        {
            return true;
        }
        self.target().is_some_and(Target::is_empty)
    }
}
