//! Where work belongs: a workspace and, in a fleet, the machine that it is on.

use std::{borrow::Cow, fmt};

use serde::{Deserialize, Serialize};

/// One machine of a fleet. A home's own store has none, so it can be moved and its machine renamed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Host {
    pub name: String,
    /// The fleet's store was copied from a home on this machine, so the records that name no host are its own.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub founder: bool,
}

#[derive(Debug, Clone)]
pub struct Place<'a> {
    pub host: Option<&'a Host>,
    pub workspace: Cow<'a, str>,
}

impl Place<'_> {
    /// What its records are filed under. The founder goes on using the names that its home used.
    pub fn name(&self) -> String {
        match self.host.filter(|host| !host.founder) {
            Some(host) => format!("{}:{}", host.name, self.workspace),
            None => self.workspace.to_string(),
        }
    }

    /// Whether work that was planned here belongs to a process at `process`.
    pub fn is(&self, process: &Place<'_>) -> bool {
        self.workspace == process.workspace
            && match (self.host, process.host) {
                (Some(planned), here) => here.is_some_and(|here| here.name == planned.name),
                (None, here) => here.is_none_or(|here| here.founder),
            }
    }
}

impl fmt::Display for Place<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.workspace)?;
        self.host.map_or(Ok(()), |host| write!(out, " on {}", host.name))
    }
}
