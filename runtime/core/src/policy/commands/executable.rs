//! The file that a command was found to be, as a plan records it.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{adapter::Fingerprint, operation::Operation, request::Plan};

/// The file that a command runs. The terminal adapter finds the file when it surveys (inspects) a command that is a
/// change, and reports it as the survey's state.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Executable {
    /// The absolute path at which the program was found. It may be a link, as a virtual environment's `python` is.
    pub path: String,
    /// The file that `path` leads to. It is set only if `path`, a link on the way or the file itself is in the
    /// workspace, where an agent could change it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub destination: Option<String>,
}

impl Executable {
    /// The file that a planned command runs. This is `None` for a read, and for a program that was not found at
    /// planning.
    pub fn of_plan(plan: &Plan) -> Option<Self> {
        match plan.request.operation {
            Operation::Terminal(_) => Self::from_state(plan.surveyed.as_ref()?),
            _ => None,
        }
    }

    /// Reads an executable back from a survey's state.
    pub fn from_state(state: &Fingerprint) -> Option<Self> {
        serde_json::from_str(&state.0).ok()
    }

    /// Writes the executable as a survey's state.
    pub fn to_state(&self) -> Fingerprint {
        Fingerprint(serde_json::json!(self).to_string())
    }

    /// Whether the program is reached through the workspace, so that an agent could have put it there.
    pub fn is_project_tool(&self) -> bool {
        self.destination.is_some()
    }
}

impl fmt::Display for Executable {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?}", self.path)?;
        match &self.destination {
            Some(destination) if *destination != self.path => write!(formatter, ", which leads to {destination:?}"),
            _ => Ok(()),
        }
    }
}
