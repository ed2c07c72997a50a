//! Pages in a browser.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Classification, Effect, Kind, Risk, Trait, http, required};
use crate::{input::number, names::named, refusal::Refusal};

named!(BrowserAction {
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
});
named!(Direction { Up = "up", Down = "down", Top = "top", Bottom = "bottom", IntoView = "into_view" });
named!(ElementState { Visible = "visible", Hidden = "hidden", Attached = "attached", Detached = "detached" });

const QUIET_MS: u64 = 180;
const SETTLE_MS: u64 = 1500;
const MAX_CHARS: u64 = 20_000;

/// Why a request of this kind is refused at planning.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Unfit {
    #[error("browser_field_unused:{0}")]
    FieldUnused(&'static str),
    #[error("browser_action_requires_target")]
    NoTarget,
    #[error("browser_target_requires_role_selector_or_text")]
    EmptyTarget,
    #[error("browser_wait_requires_target_url_contains_or_value")]
    NothingAwaited,
    #[error("browser_upload_requires_file_paths")]
    NoFiles,
    #[error("browser_tab_switch_requires_tab_index")]
    NoTab,
}

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BrowserFields {
    pub action: BrowserAction,
    #[schemars(length(max = 8192))]
    pub url: Option<String>,
    pub target: Option<Target>,
    #[schemars(length(max = 100_000))]
    pub value: Option<String>,
    /// select: each an option's value or label
    #[schemars(length(max = 50), inner(length(max = 2000)), extend("x-uncommon" = true))]
    pub values: Option<Vec<String>>,
    /// fill_form: typed in order, before target is clicked
    #[schemars(length(min = 1, max = 50), extend("x-uncommon" = true))]
    pub fields: Option<Vec<Field>>,
    #[schemars(length(min = 1, max = 20), inner(length(min = 1, max = 4096)), extend("x-uncommon" = true))]
    pub file_paths: Option<Vec<String>>,
    /// press: such as Enter or Control+A
    #[schemars(length(max = 100), extend("x-uncommon" = true))]
    pub key: Option<String>,
    #[schemars(extend("x-uncommon" = true))]
    pub direction: Option<Direction>,
    #[schemars(extend("x-uncommon" = true))]
    pub state: Option<ElementState>,
    #[schemars(length(min = 1, max = 2000), extend("x-uncommon" = true))]
    pub url_contains: Option<String>,
    #[schemars(range(max = 100), extend("x-uncommon" = true))]
    pub tab_index: Option<usize>,
    /// Between keystrokes
    #[serde(default)]
    #[schemars(range(max = 500), extend("x-uncommon" = true))]
    pub delay_ms: u64,
    #[serde(default = "yes")]
    #[schemars(extend("x-uncommon" = true))]
    pub clear_first: bool,
    #[serde(default = "number::<600>")]
    #[schemars(range(min = 1, max = 100_000), extend("x-uncommon" = true))]
    pub pixels: u64,
    #[serde(default)]
    #[schemars(extend("x-uncommon" = true))]
    pub full_page: bool,
    #[serde(default = "number::<30_000>")]
    #[schemars(range(min = 100, max = 120_000))]
    pub timeout_ms: u64,
    /// How long the page must be still before it is read
    #[serde(default = "number::<QUIET_MS>")]
    #[schemars(range(min = 25, max = 2000), extend("x-uncommon" = true))]
    pub settle_quiet_ms: u64,
    #[serde(default = "number::<SETTLE_MS>")]
    #[schemars(range(min = 25, max = 10_000), extend("x-uncommon" = true))]
    pub settle_timeout_ms: u64,
    #[serde(default = "number::<MAX_CHARS>")]
    #[schemars(range(min = 100, max = 200_000), extend("x-uncommon" = true))]
    pub max_chars: u64,
}

fn yes() -> bool {
    true
}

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

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Field {
    pub target: Target,
    #[schemars(length(max = 100_000))]
    pub value: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BrowserOp {
    #[serde(flatten)]
    pub step: Step,
    /// Where `navigate` and `tab_new` go. For the others, the page that they must act on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    pub timeout_ms: u64,
    #[serde(flatten)]
    settle: Option<Settle>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_chars: Option<u64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Step {
    Navigate,
    Back,
    Forward,
    Reload,
    Inspect {
        #[serde(skip_serializing_if = "Option::is_none")]
        target: Option<Target>,
    },
    Wait(Awaited),
    Click {
        target: Target,
    },
    Type {
        target: Target,
        value: String,
        #[serde(flatten)]
        typing: Typing,
    },
    FillForm {
        fields: Vec<Field>,
        #[serde(skip_serializing_if = "Option::is_none")]
        target: Option<Target>,
        #[serde(flatten)]
        typing: Typing,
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

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub enum Awaited {
    Url { url_contains: String },
    Element { target: Target, state: ElementState },
    Text { value: String },
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Typing {
    pub delay_ms: u64,
    pub clear_first: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Settle {
    #[serde(rename = "settleQuietMs")]
    pub quiet_ms: u64,
    #[serde(rename = "settleTimeoutMs")]
    pub timeout_ms: u64,
}

impl TryFrom<BrowserFields> for BrowserOp {
    type Error = Refusal;

    fn try_from(mut fields: BrowserFields) -> Result<Self, Refusal> {
        use BrowserAction::*;
        let action = fields.action;
        let url = fields.url.take();
        // Ignoring one of these would drop what the caller meant to send.
        let lists = [
            ("values", fields.values.is_some(), Select),
            ("fields", fields.fields.is_some(), FillForm),
            ("filePaths", fields.file_paths.is_some(), Upload),
        ];
        if let Some((name, ..)) = lists.into_iter().find(|&(_, given, user)| given && user != action) {
            return Err(Unfit::FieldUnused(name).into());
        }
        if action == Navigate {
            required(url.as_ref(), Kind::Browser, action.name(), "url")?;
        }
        let reads_no_page = matches!(action, Screenshot | Tabs | TabNew | TabSwitch | Close);
        let settle = Settle { quiet_ms: fields.settle_quiet_ms, timeout_ms: fields.settle_timeout_ms };
        let settle = (!reads_no_page && action != Inspect).then_some(settle);
        let max_chars = (!reads_no_page && action != Download).then_some(fields.max_chars);
        let op = Self { url, timeout_ms: fields.timeout_ms, settle, max_chars, step: fields.step()? };
        let typed_into = if let Step::FillForm { fields, .. } = &op.step { fields.as_slice() } else { &[] };
        if typed_into.iter().map(|field| &field.target).chain(op.target()).any(Target::is_empty) {
            return Err(Unfit::EmptyTarget.into());
        }
        Ok(op)
    }
}

impl BrowserFields {
    fn step(self) -> Result<Step, Refusal> {
        use BrowserAction::*;
        let target = self.target;
        let name = self.action.name();
        let typing = Typing { delay_ms: self.delay_ms, clear_first: self.clear_first };
        let needed = |target: Option<Target>| target.ok_or(Unfit::NoTarget);
        Ok(match self.action {
            Navigate => Step::Navigate,
            Back => Step::Back,
            Forward => Step::Forward,
            Reload => Step::Reload,
            Inspect => Step::Inspect { target },
            Wait => Step::Wait(match (self.url_contains, target, self.value) {
                (Some(url_contains), ..) => Awaited::Url { url_contains },
                (_, Some(target), _) => Awaited::Element { target, state: self.state.unwrap_or(ElementState::Visible) },
                (.., Some(value)) => Awaited::Text { value },
                _ => return Err(Unfit::NothingAwaited.into()),
            }),
            Click => Step::Click { target: needed(target)? },
            Type => Step::Type {
                value: required(self.value, Kind::Browser, name, "value")?,
                target: needed(target)?,
                typing,
            },
            FillForm => {
                Step::FillForm { fields: required(self.fields, Kind::Browser, name, "fields")?, target, typing }
            }
            Select => {
                Step::Select { values: required(self.values, Kind::Browser, name, "values")?, target: needed(target)? }
            }
            Press => Step::Press { key: required(self.key, Kind::Browser, name, "key")?, target },
            Scroll if self.direction == Some(Direction::IntoView) && target.is_none() => {
                return Err(Unfit::NoTarget.into());
            }
            Scroll => {
                Step::Scroll { direction: self.direction.unwrap_or(Direction::Down), pixels: self.pixels, target }
            }
            Screenshot => Step::Screenshot { full_page: self.full_page },
            Upload => Step::Upload { file_paths: self.file_paths.ok_or(Unfit::NoFiles)?, target: needed(target)? },
            Download => Step::Download { target: needed(target)? },
            Tabs => Step::Tabs,
            TabNew => Step::TabNew,
            TabSwitch => Step::TabSwitch { tab_index: self.tab_index.ok_or(Unfit::NoTab)? },
            Close => Step::Close { tab_index: self.tab_index },
        })
    }
}

impl Target {
    fn is_empty(&self) -> bool {
        self.role.is_none() && self.selector.is_none() && self.text.as_ref().is_none_or(|text| text.trim().is_empty())
    }
}

impl BrowserOp {
    pub fn action(&self) -> BrowserAction {
        use BrowserAction::*;
        match self.step {
            Step::Navigate => Navigate,
            Step::Back => Back,
            Step::Forward => Forward,
            Step::Reload => Reload,
            Step::Inspect { .. } => Inspect,
            Step::Wait(_) => Wait,
            Step::Click { .. } => Click,
            Step::Type { .. } => Type,
            Step::FillForm { .. } => FillForm,
            Step::Select { .. } => Select,
            Step::Press { .. } => Press,
            Step::Scroll { .. } => Scroll,
            Step::Screenshot { .. } => Screenshot,
            Step::Upload { .. } => Upload,
            Step::Download { .. } => Download,
            Step::Tabs => Tabs,
            Step::TabNew => TabNew,
            Step::TabSwitch { .. } => TabSwitch,
            Step::Close { .. } => Close,
        }
    }

    pub fn settle(&self) -> Settle {
        self.settle.unwrap_or(Settle { quiet_ms: QUIET_MS, timeout_ms: SETTLE_MS })
    }

    pub fn max_chars(&self) -> u64 {
        self.max_chars.unwrap_or(MAX_CHARS)
    }

    /// The page that the action must act on, if it names one.
    pub fn required_page(&self) -> Option<&str> {
        self.url.as_deref().filter(|_| self.visits().is_none())
    }

    fn target(&self) -> Option<&Target> {
        use Step::*;
        match &self.step {
            Click { target } | Type { target, .. } | Select { target, .. } | Upload { target, .. } => Some(target),
            Download { target } | Wait(Awaited::Element { target, .. }) => Some(target),
            Inspect { target } | FillForm { target, .. } | Press { target, .. } | Scroll { target, .. } => {
                target.as_ref()
            }
            _ => None,
        }
    }

    fn is_change(&self) -> bool {
        use BrowserAction::*;
        matches!(self.action(), Click | Type | FillForm | Select | Press | Upload | Download | Close)
    }

    pub(super) fn classify(&self) -> Classification {
        let element = self.target().and_then(|target| target.selector.as_ref().or(target.name.as_ref()));
        let target = match (&self.url, element) {
            (Some(url), _) => http::target(url),
            (None, Some(element)) => format!("element:{element}"),
            (None, None) => "active-page".into(),
        };
        let (effect, risk) = if self.is_change() { (Effect::Mutate, Risk::Medium) } else { (Effect::Read, Risk::Low) };
        Classification {
            capability: format!("browser.{}", self.action()),
            target,
            effect,
            risk,
            traits: vec![Trait::Network],
        }
    }

    /// The URL that the network rules judge at planning, if the action has one and is not exempt.
    pub(crate) fn screened_url(&self) -> Option<&str> {
        self.url.as_deref().filter(|_| !matches!(self.step, Step::Close { .. } | Step::TabSwitch { .. }))
    }

    /// The URL that `navigate` or `tab_new` goes to.
    pub fn visits(&self) -> Option<&str> {
        self.url.as_deref().filter(|_| matches!(self.step, Step::Navigate | Step::TabNew))
    }

    /// Whether enforced mode needs it to name its page, and it does not.
    pub(crate) fn lacks_url(&self) -> bool {
        self.url.is_none() && (self.is_change() || matches!(self.step, Step::TabSwitch { .. }))
    }
}
