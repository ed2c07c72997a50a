//! The desktop: its screen, pointer and keyboard.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Classification, Effect, Risk};
use crate::{names::named, refusal::Refusal};

named!(ComputerAction { Capabilities = "capabilities" });

/// Why a request of this kind is refused at planning.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Unfit {}

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ComputerFields {
    pub action: ComputerAction,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum ComputerOp {
    Capabilities,
}

impl TryFrom<ComputerFields> for ComputerOp {
    type Error = Refusal;

    fn try_from(_fields: ComputerFields) -> Result<Self, Refusal> {
        Ok(Self::Capabilities)
    }
}

impl ComputerOp {
    pub(super) fn classify(&self) -> Classification {
        Classification {
            capability: String::new(),
            target: String::new(),
            effect: Effect::Read,
            risk: Risk::Low,
            traits: Vec::new(),
        }
    }
}
