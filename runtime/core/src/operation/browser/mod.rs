//! The `browser` kind, which opens, reads and acts on web pages.

mod command;
mod fields;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{
    Kind,
    classification::{Classification, Effect, Trait},
    description::KindDescription,
    http,
    operation_kind::{OperationKind, PathField},
};
use crate::{policy::Policy, redact::Redactor, refusal::Refusal};
pub use command::{
    BrowserAction, BrowserCommand, Direction, ElementState, Field, SettleOptions, Target, TypingOptions, WaitCondition,
};
pub use fields::{BrowserFields, BrowserRefusal};
use fields::{DEFAULT_MAX_CHARS, DEFAULT_SETTLE_QUIET_MS, DEFAULT_SETTLE_TIMEOUT_MS};

pub use crate::compat::operation_browser::*;

/// One command for the browser, with the settings that all commands share.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BrowserOp {
    /// The command to carry out. Despite its name, this field has nothing to do with a workflow's step.
    #[serde(flatten)]
    pub step: BrowserCommand,
    /// Where `navigate` and `tab_new` go. For the other actions, this is the page that they must act on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    pub timeout_ms: u64,
    /// This is `None` for an action that does not wait for the page to settle, that is, to stop changing.
    #[serde(flatten)]
    settle: Option<SettleOptions>,
    /// This is `None` for an action that returns no text of the page.
    #[serde(skip_serializing_if = "Option::is_none")]
    max_chars: Option<u64>,
}

impl TryFrom<BrowserFields> for BrowserOp {
    type Error = Refusal;

    fn try_from(mut fields: BrowserFields) -> Result<Self, Refusal> {
        use BrowserAction::{Close, Download, Inspect, Navigate, Screenshot, TabNew, TabSwitch, Tabs};

        fields.check_lists_are_used()?;
        let action = fields.action;
        let url = fields.url.take();
        if action == Navigate {
            Kind::Browser.require(action.name(), "url", url.as_ref())?;
        }

        let settle = match action {
            Screenshot | Tabs | TabNew | TabSwitch | Close | Inspect => None,
            _ => Some(SettleOptions { quiet_ms: fields.settle_quiet_ms, timeout_ms: fields.settle_timeout_ms }),
        };
        let max_chars = match action {
            Screenshot | Tabs | TabNew | TabSwitch | Close | Download => None,
            _ => Some(fields.max_chars),
        };
        let timeout_ms = fields.timeout_ms;

        let command = fields.into_command()?;
        if command.has_empty_target() {
            return Err(BrowserRefusal::EmptyTarget.into());
        }
        Ok(Self { step: command, url, timeout_ms, settle, max_chars })
    }
}

impl BrowserOp {
    pub fn action(&self) -> BrowserAction {
        self.step.action()
    }

    /// How long to wait, after the action, for the page to stop changing.
    pub fn settle_options(&self) -> SettleOptions {
        self.settle
            .unwrap_or(SettleOptions { quiet_ms: DEFAULT_SETTLE_QUIET_MS, timeout_ms: DEFAULT_SETTLE_TIMEOUT_MS })
    }

    /// The most characters of the page's text that the result may hold.
    pub fn max_chars(&self) -> u64 {
        self.max_chars.unwrap_or(DEFAULT_MAX_CHARS)
    }

    /// The page that the action must act on, if the operation names one.
    pub fn required_page(&self) -> Option<&str> {
        if self.opens_url() { None } else { self.url.as_deref() }
    }

    /// The URL that `navigate` or `tab_new` goes to.
    pub fn navigation_url(&self) -> Option<&str> {
        if self.opens_url() { self.url.as_deref() } else { None }
    }

    fn opens_url(&self) -> bool {
        matches!(self.step, BrowserCommand::Navigate | BrowserCommand::TabNew)
    }

    fn effect(&self) -> Effect {
        self.action().describe().effect
    }
}

impl OperationKind for BrowserOp {
    fn describe() -> KindDescription {
        let actions = BrowserAction::ALL.iter().map(|action| action.describe());
        let example = json!({"kind": "browser", "action": "navigate", "url": "https://example.com/"});
        KindDescription {
            common_fields: &["url", "timeoutMs", "settleQuietMs", "settleTimeoutMs", "maxChars"],
            unstated_defaults: vec![("direction", json!("down")), ("state", json!("visible"))],
            is_overridden: fields::is_overridden,
            ..KindDescription::new(actions, example)
        }
    }

    fn classify(&self, _policy: &Policy) -> Classification {
        // The target is the most exact thing that the operation names: its URL, else its element, else the open page.
        let element = self.step.target().and_then(|target| target.selector.as_ref().or(target.name.as_ref()));
        let target = if let Some(url) = &self.url {
            http::url_target(url)
        } else if let Some(element) = element {
            format!("element:{element}")
        } else {
            "active-page".into()
        };
        let effect = self.effect();
        Classification {
            capability: format!("browser.{}", self.action()),
            target,
            effect,
            risk: effect.usual_risk(),
            traits: vec![Trait::Network],
        }
    }

    fn path_fields(&self) -> Vec<PathField<'_>> {
        let BrowserCommand::Upload { file_paths, .. } = &self.step else { return Vec::new() };
        file_paths.iter().map(|path| PathField { field: "operation.filePaths", path }).collect()
    }

    /// Closing a tab and switching to one are exempt from the network rules, because neither loads a page.
    fn destination_url(&self) -> Option<&str> {
        match self.step {
            BrowserCommand::Close { .. } | BrowserCommand::TabSwitch { .. } => None,
            _ => self.url.as_deref(),
        }
    }

    /// Only `navigate` and `tab_new` load their `url`. For the other actions it names a page that is already open.
    fn fetched_url(&self) -> Option<&str> {
        self.navigation_url()
    }

    /// A change must name its page, so that the approver knows where it lands. So must a switch to another tab.
    fn lacks_page_url(&self) -> bool {
        let needs_url = self.effect().is_change() || matches!(self.step, BrowserCommand::TabSwitch { .. });
        needs_url && self.url.is_none()
    }

    fn redact_result(&self, result: &Value, redactor: &mut Redactor) -> Value {
        match result {
            Value::Object(page) => redact_page(page, redactor),
            _ => redactor.redact_value(result),
        }
    }
}

/// Hides a page's elements, selected options and dialogs. The redactor masks the page's `text`, and these would give
/// the same content away.
///
/// Only the number of elements is kept, because the elements themselves would be most of a task's record.
fn redact_page(page: &Map<String, Value>, redactor: &mut Redactor) -> Value {
    let mut kept = Map::new();
    for (key, value) in page {
        match (key.as_str(), value) {
            ("elements", Value::Array(elements)) => kept.insert("elementCount".into(), elements.len().into()),
            ("selected", _) => kept.insert(key.clone(), redactor.mask_leaves(value)),
            _ => kept.insert(key.clone(), value.clone()),
        };
    }

    if let Some(Value::Array(dialogs)) = kept.get_mut("dialogs") {
        for dialog in dialogs.iter_mut().filter_map(Value::as_object_mut) {
            for (key, value) in dialog {
                if key != "type" {
                    *value = redactor.mask_leaves(value);
                }
            }
        }
    }
    redactor.redact_object(&kept)
}
