//! The checks that MELRA makes of a change, whatever evidence the request asks for.

use serde::{Deserialize, Serialize};

use super::{
    item::{Finding, Item},
    predicate::{Predicate, Strength},
};
use crate::{
    adapter::{EntryKind, Observation, Probe},
    id::MemoryId,
    operation::{Operation, memory::Scope},
    redact::{SENSITIVE_FIELD, scrub},
};

/// Something that must be true after a change, which MELRA derives from the operation and checks for itself.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum KernelCheck {
    FileHash {
        path: String,
        sha256: String,
    },
    DirectoryExists {
        path: String,
    },
    FileAbsent {
        path: String,
    },
    /// Something is at `path`, whatever its type. It may be a link that leads nowhere.
    FilePresent {
        path: String,
    },
    MemoryAbsent {
        id: MemoryId,
        scope: Scope,
    },
}

impl KernelCheck {
    /// The checks of `operation` that can be stated before it runs.
    pub fn for_operation(operation: &Operation) -> Vec<Self> {
        operation.as_kind().kernel_checks()
    }

    /// The checks of `operation` that can be stated only once the adapter has said what it did.
    pub fn for_result(operation: &Operation, result: &serde_json::Value) -> Vec<Self> {
        operation.as_kind().kernel_checks_of_result(result)
    }

    /// Returns the form that a readable record may hold, without the hash or any secret in the path.
    pub fn into_redacted(mut self) -> Self {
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

    /// The question that an adapter must answer for this check.
    pub fn probe(&self) -> Probe {
        match self.clone() {
            Self::FileHash { path, .. } => Probe::Sha256 { path },
            Self::MemoryAbsent { id, scope } => Probe::Memory { id, scope },
            Self::DirectoryExists { path } | Self::FileAbsent { path } | Self::FilePresent { path } => {
                Probe::Entry { path }
            }
        }
    }

    /// Makes the item of evidence that reports the adapter's answer to [`Self::probe`].
    pub fn conclude(self, observation: Observation) -> Item {
        match self {
            Self::DirectoryExists { path } => {
                entry_item("directory_exists", path, observation, |kind| kind == EntryKind::Directory)
            }
            Self::FilePresent { path } => {
                entry_item("file_present", path, observation, |kind| kind != EntryKind::Absent)
            }
            Self::FileHash { path, sha256 } => predicate_item(&Predicate::FileHash { path, sha256 }, observation),
            Self::FileAbsent { path } => predicate_item(&Predicate::FileAbsent { path }, observation),
            Self::MemoryAbsent { id, .. } => {
                let finding = match observation {
                    Observation::Contains(is_stored) => {
                        Finding::definite(!is_stored, "it is absent", "it is still there")
                    }
                    // A missing or unexpected answer is reported in the same words as for a file.
                    other => Predicate::FileAbsent { path: String::new() }.conclude(other),
                };
                Item { source: Some(id.to_string()), ..Item::new("memory_absent", Strength::State, finding) }
            }
        }
    }
}

/// Reports whether what is at `path` is of an expected kind.
fn entry_item(item_type: &str, path: String, observation: Observation, is_expected: fn(EntryKind) -> bool) -> Item {
    let source = Some(scrub(&path));
    let finding = match observation {
        Observation::Entry(kind) => Finding::definite(is_expected(kind), "it is there", "it is not there"),
        // A missing or unexpected answer is reported in the same words as for `file_exists`.
        other => Predicate::FileExists { path }.conclude(other),
    };
    Item { source, ..Item::new(item_type, Strength::State, finding) }
}

/// Reports a check that is the same as `predicate`. The hash is hidden, because the request did not declare it.
fn predicate_item(predicate: &Predicate, observation: Observation) -> Item {
    let mut item = predicate.to_item(predicate.conclude(observation));
    if item.digest.is_some() {
        item.digest = Some(SENSITIVE_FIELD.into());
    }
    item
}
