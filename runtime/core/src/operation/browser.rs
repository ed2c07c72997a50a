//! Pages in a browser.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Classification, Effect, Risk};
use crate::{names::named, refusal::Refusal};

named!(BrowserAction { Tabs = "tabs" });

/// Why a request of this kind is refused at planning.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Unfit {}

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BrowserFields {
    pub action: BrowserAction,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum BrowserOp {
    Tabs,
}

impl TryFrom<BrowserFields> for BrowserOp {
    type Error = Refusal;

    fn try_from(_fields: BrowserFields) -> Result<Self, Refusal> {
        Ok(Self::Tabs)
    }
}

impl BrowserOp {
    pub(super) fn classify(&self) -> Classification {
        Classification {
            capability: String::new(),
            target: String::new(),
            effect: Effect::Read,
            risk: Risk::Low,
            traits: Vec::new(),
        }
    }

    /// The URL that the network rules judge at planning, if the action has one and is not exempt.
    pub(crate) fn screened_url(&self) -> Option<&str> {
        None
    }

    /// The URL that `navigate` or `tab_new` goes to.
    pub(crate) fn visits(&self) -> Option<&str> {
        None
    }

    /// Whether enforced mode needs it to name its page, and it does not.
    pub(crate) fn lacks_url(&self) -> bool {
        false
    }
}
