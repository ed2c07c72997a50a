//! The file that a command was found to be, as a plan records it.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{adapter::Fingerprint, operation::Operation, request::Plan};

/// The terminal adapter reports it as the state of its survey of a change.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Executable {
    /// Absolute. It may be a link, as a virtual environment's `python` is.
    pub path: String,
    /// Where it leads, if it lies in the workspace or leads through it, so that an agent could change that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub destination: Option<String>,
}

impl Executable {
    /// The file that a planned command runs. `None` for a read, and for a program that was not found at planning.
    pub fn of_plan(plan: &Plan) -> Option<Self> {
        match plan.request.operation {
            Operation::Terminal(_) => Self::from_state(plan.surveyed.as_ref()?),
            _ => None,
        }
    }

    pub fn from_state(state: &Fingerprint) -> Option<Self> {
        serde_json::from_str(&state.0).ok()
    }

    pub fn to_state(&self) -> Fingerprint {
        Fingerprint(serde_json::json!(self).to_string())
    }

    pub fn is_project_tool(&self) -> bool {
        self.destination.is_some()
    }
}

impl fmt::Display for Executable {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:?}", self.path)?;
        match &self.destination {
            Some(destination) if *destination != self.path => write!(out, ", which leads to {destination:?}"),
            _ => Ok(()),
        }
    }
}
