//! Where work belongs: a workspace and, if several machines share the store, the machine that the workspace is on.

use std::{borrow::Cow, fmt};

use serde::{Deserialize, Serialize};

/// One machine of a fleet, which is several machines that share one store.
///
/// A store that serves a single machine names no host, so it can be moved, and its machine can be renamed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Host {
    pub name: String,
    /// Whether the fleet's store began as a copy of this machine's own store. If so, the records that name no host are
    /// this machine's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub founder: bool,
}

/// A workspace's path together with its machine, since in a fleet the same path on two machines is two workspaces.
#[derive(Debug, Clone)]
pub struct WorkspaceLocation<'a> {
    pub host: Option<&'a Host>,
    pub workspace: Cow<'a, str>,
}

impl WorkspaceLocation<'_> {
    /// The text from which the store keys of the workspace's records are derived.
    ///
    /// The founder of a fleet leaves its host out, so that it still finds the records from before the fleet.
    pub fn storage_name(&self) -> String {
        match self.host {
            Some(host) if !host.founder => format!("{}:{}", host.name, self.workspace),
            _ => self.workspace.to_string(),
        }
    }

    /// Whether work that was planned at this location belongs to a process at the location `process`.
    pub fn belongs_to(&self, process: &WorkspaceLocation<'_>) -> bool {
        let is_same_machine = match self.host {
            Some(planned_on) => process.host.is_some_and(|host| host.name == planned_on.name),
            None => process.host.is_none_or(|host| host.founder),
        };
        is_same_machine && self.workspace == process.workspace
    }
}

impl fmt::Display for WorkspaceLocation<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.workspace)?;
        if let Some(host) = self.host {
            write!(out, " on {}", host.name)?;
        }
        Ok(())
    }
}
