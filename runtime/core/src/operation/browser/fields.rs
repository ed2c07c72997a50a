//! A browser operation as a client sends it, and how its fields are converted into a command.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::command::{
    BrowserAction, BrowserCommand, Direction, ElementState, Field, Target, TypingOptions, WaitCondition,
};
use crate::{
    input::{default_true, number},
    operation::Kind,
    refusal::Refusal,
};

pub(super) const DEFAULT_SETTLE_QUIET_MS: u64 = 180;
pub(super) const DEFAULT_SETTLE_TIMEOUT_MS: u64 = 1500;
pub(super) const DEFAULT_MAX_CHARS: u64 = 20_000;

/// Why a browser request is refused at planning.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum BrowserRefusal {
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

// A browser operation as a client sends it. The doc comments on its fields are the terse descriptions that agents see
// in the tool schema; one that starts with a name and a colon is about that kind or action only. A field marked
// `x-uncommon` is accepted, but is left out of the short form of that schema.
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
    // `fill_form` types into these inputs in order, and then clicks `target` if there is one.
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
    // The pause between keystrokes.
    /// Between keystrokes
    #[serde(default)]
    #[schemars(range(max = 500), extend("x-uncommon" = true))]
    pub delay_ms: u64,
    #[serde(default = "default_true")]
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
    #[serde(default = "number::<DEFAULT_SETTLE_QUIET_MS>")]
    #[schemars(range(min = 25, max = 2000), extend("x-uncommon" = true))]
    pub settle_quiet_ms: u64,
    #[serde(default = "number::<DEFAULT_SETTLE_TIMEOUT_MS>")]
    #[schemars(range(min = 25, max = 10_000), extend("x-uncommon" = true))]
    pub settle_timeout_ms: u64,
    #[serde(default = "number::<DEFAULT_MAX_CHARS>")]
    #[schemars(range(min = 100, max = 200_000), extend("x-uncommon" = true))]
    pub max_chars: u64,
}

impl BrowserFields {
    /// Refuses a list that belongs to another action. Ignoring it would drop what the caller meant to send.
    pub(super) fn check_lists_are_used(&self) -> Result<(), BrowserRefusal> {
        if self.values.is_some() && self.action != BrowserAction::Select {
            return Err(BrowserRefusal::FieldUnused("values"));
        }
        if self.fields.is_some() && self.action != BrowserAction::FillForm {
            return Err(BrowserRefusal::FieldUnused("fields"));
        }
        if self.file_paths.is_some() && self.action != BrowserAction::Upload {
            return Err(BrowserRefusal::FieldUnused("filePaths"));
        }
        Ok(())
    }

    /// Keeps the fields that the action takes, and refuses if one that it needs is missing.
    pub(super) fn into_command(self) -> Result<BrowserCommand, Refusal> {
        let target = self.target;
        let action_name = self.action.name();
        let typing = TypingOptions { delay_ms: self.delay_ms, clear_first: self.clear_first };

        Ok(match self.action {
            BrowserAction::Navigate => BrowserCommand::Navigate,
            BrowserAction::Back => BrowserCommand::Back,
            BrowserAction::Forward => BrowserCommand::Forward,
            BrowserAction::Reload => BrowserCommand::Reload,
            BrowserAction::Inspect => BrowserCommand::Inspect { target },
            BrowserAction::Wait => BrowserCommand::Wait(if let Some(url_contains) = self.url_contains {
                WaitCondition::Url { url_contains }
            } else if let Some(target) = target {
                WaitCondition::Element { target, state: self.state.unwrap_or(ElementState::Visible) }
            } else {
                WaitCondition::Text { value: self.value.ok_or(BrowserRefusal::NothingAwaited)? }
            }),
            BrowserAction::Click => BrowserCommand::Click { target: target.ok_or(BrowserRefusal::NoTarget)? },
            BrowserAction::Type => BrowserCommand::Type {
                value: Kind::Browser.require(action_name, "value", self.value)?,
                target: target.ok_or(BrowserRefusal::NoTarget)?,
                typing,
            },
            BrowserAction::FillForm => BrowserCommand::FillForm {
                fields: Kind::Browser.require(action_name, "fields", self.fields)?,
                target,
                typing,
            },
            BrowserAction::Select => BrowserCommand::Select {
                values: Kind::Browser.require(action_name, "values", self.values)?,
                target: target.ok_or(BrowserRefusal::NoTarget)?,
            },
            BrowserAction::Press => {
                BrowserCommand::Press { key: Kind::Browser.require(action_name, "key", self.key)?, target }
            }
            BrowserAction::Scroll => {
                let direction = self.direction.unwrap_or(Direction::Down);
                if direction == Direction::IntoView && target.is_none() {
                    return Err(BrowserRefusal::NoTarget.into());
                }
                BrowserCommand::Scroll { direction, pixels: self.pixels, target }
            }
            BrowserAction::Screenshot => BrowserCommand::Screenshot { full_page: self.full_page },
            BrowserAction::Upload => BrowserCommand::Upload {
                file_paths: self.file_paths.ok_or(BrowserRefusal::NoFiles)?,
                target: target.ok_or(BrowserRefusal::NoTarget)?,
            },
            BrowserAction::Download => BrowserCommand::Download { target: target.ok_or(BrowserRefusal::NoTarget)? },
            BrowserAction::Tabs => BrowserCommand::Tabs,
            BrowserAction::TabNew => BrowserCommand::TabNew,
            BrowserAction::TabSwitch => {
                BrowserCommand::TabSwitch { tab_index: self.tab_index.ok_or(BrowserRefusal::NoTab)? }
            }
            BrowserAction::Close => BrowserCommand::Close { tab_index: self.tab_index },
        })
    }
}

/// Whether the other `sent` fields leave `field` without effect.
///
/// A `wait` waits for one thing: a URL if one is given, otherwise an element, and otherwise a text. A `scroll` uses
/// `pixels` only when it goes up or down.
pub(super) fn is_overridden(action: &str, field: &str, sent: &Map<String, Value>) -> bool {
    let has_url = sent.contains_key("urlContains");
    let has_target = sent.contains_key("target");
    match (action.parse(), field) {
        (Ok(BrowserAction::Wait), "target") => has_url,
        (Ok(BrowserAction::Wait), "state") => has_url || !has_target,
        (Ok(BrowserAction::Wait), "value") => has_url || has_target,
        (Ok(BrowserAction::Scroll), "pixels") => {
            sent.get("direction").is_some_and(|direction| direction != "up" && direction != "down")
        }
        _ => false,
    }
}
