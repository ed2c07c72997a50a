//! The index of a workspace's changes, failures and denials, in the order in which they came to rest.
//!
//! Its keys are `timeline/<workspace>/<time of last change>/<task>`. A read has no entry unless it is known to have
//! failed.

use serde::{Deserialize, Serialize};

use super::{Ending, Phase, Task, records::key::short_hash, session::Session};
use crate::{
    location::WorkspaceLocation,
    operation::{Kind, file::FileAction},
};

/// The key that is stored once the tasks from before the timeline have been entered in it.
pub const BACKFILLED: &str = "timeline-backfilled";

/// The prefix of a workspace's timeline.
pub fn prefix(location: &WorkspaceLocation<'_>) -> String {
    format!("timeline/{:.16}/", short_hash(&location.storage_name()))
}

/// What the timeline says about a task, so that a selection need not read each one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TimelineValue {
    #[serde(flatten)]
    pub session: Option<Session>,
    #[serde(default, rename = "undo", skip_serializing_if = "std::ops::Not::not")]
    pub is_undo: bool,
}

impl TimelineValue {
    pub fn of(task: &Task) -> Self {
        Self { session: task.session(), is_undo: task.is_action(Kind::File, FileAction::Undo) }
    }
}

/// The key of the task's entry, if it has one in its present state.
pub fn entry_key(task: &Task) -> Option<String> {
    let has_entry = match task.phase {
        Phase::Planned | Phase::Held { .. } | Phase::Running(_) | Phase::Verifying(_) => false,
        Phase::Ended { ending: Ending::Verified, .. } | Phase::Judging { .. } => task.is_change(),
        Phase::Ended { .. } if task.ran_with_outcome_not_given() => task.is_change(),
        Phase::Blocked | Phase::Parked { .. } | Phase::Ended { .. } => true,
    };
    has_entry.then(|| format!("{}{}/{}", prefix(&task.location()), task.updated_at.sortable(), task.id))
}
