//! The checks that MELRA makes of a change, whatever evidence the request asks for.

use serde::{Deserialize, Serialize};

use super::{Finding, Item, Predicate, Strength};
use crate::{
    adapter::{EntryKind, Observation, Probe},
    id::MemoryId,
    operation::{Operation, memory::Scope},
    redact::{SENSITIVE_FIELD, scrub},
};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum KernelCheck {
    FileHash { path: String, sha256: String },
    DirectoryExists { path: String },
    FileAbsent { path: String },
    FilePresent { path: String },
    MemoryAbsent { id: MemoryId, scope: Scope },
}

impl KernelCheck {
    /// The checks of `operation` that can be stated before it runs.
    // RENAME: for_operation
    pub fn all_for(operation: &Operation) -> Vec<Self> {
        operation.as_kind().kernel_checks()
    }

    /// The checks of `operation` that can be stated only once the adapter has said what it did.
    // RENAME: for_result
    pub fn of_result(operation: &Operation, result: &serde_json::Value) -> Vec<Self> {
        operation.as_kind().kernel_checks_of_result(result)
    }

    /// The form that a readable record holds.
    pub fn redacted(mut self) -> Self {
        if let Self::FileHash { sha256, .. } = &mut self {
            *sha256 = SENSITIVE_FIELD.into();
        }
        if let Self::FileHash { path, .. }
        | Self::DirectoryExists { path }
        | Self::FileAbsent { path }
        | Self::FilePresent { path } = &mut self
        {
            *path = scrub(path);
        }
        self
    }

    pub fn probe(&self) -> Probe {
        match self.clone() {
            Self::FileHash { path, .. } => Probe::Sha256 { path },
            Self::MemoryAbsent { id, scope } => Probe::Memory { id, scope },
            Self::DirectoryExists { path } | Self::FileAbsent { path } | Self::FilePresent { path } => {
                Probe::Entry { path }
            }
        }
    }

    pub fn conclude(self, observation: Observation) -> Item {
        let entry = |r#type: &str, path: String, wanted: fn(EntryKind) -> bool| {
            let finding = match observation.clone() {
                Observation::Entry(kind) => Finding::of(wanted(kind), "it is there", "it is not there"),
                other => Predicate::FileExists { path: path.clone() }.conclude(other),
            };
            Item { source: Some(scrub(&path)), ..Item::new(r#type, Strength::State, finding) }
        };
        let predicate = match self {
            Self::DirectoryExists { path } => {
                return entry("directory_exists", path, |kind| kind == EntryKind::Directory);
            }
            Self::FilePresent { path } => return entry("file_present", path, |kind| kind != EntryKind::Absent),
            Self::MemoryAbsent { id, .. } => {
                let finding = match observation {
                    Observation::Contains(stored) => Finding::of(!stored, "it is absent", "it is still there"),
                    other => Predicate::FileAbsent { path: String::new() }.conclude(other),
                };
                return Item { source: Some(id.to_string()), ..Item::new("memory_absent", Strength::State, finding) };
            }
            Self::FileHash { path, sha256 } => Predicate::FileHash { path, sha256 },
            Self::FileAbsent { path } => Predicate::FileAbsent { path },
        };
        let item = predicate.item(predicate.conclude(observation));
        Item { digest: item.digest.as_ref().map(|_| SENSITIVE_FIELD.into()), ..item }
    }
}
