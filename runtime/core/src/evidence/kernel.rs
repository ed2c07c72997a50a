//! The checks that MELRA makes of a change, whatever evidence the request asks for.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Finding, Item, Predicate, Strength};
use crate::{
    adapter::{EntryKind, Observation, Probe},
    id::MemoryId,
    operation::{
        FileOp, Operation,
        file::{Left, Undone},
        memory::Scope,
    },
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
    pub fn all_for(operation: &Operation) -> Vec<Self> {
        if let Operation::Memory(memory) = operation {
            return memory.deletes().map(|(id, scope)| Self::MemoryAbsent { id, scope }).into_iter().collect();
        }
        let Operation::File(operation) = operation else { return Vec::new() };
        let path = operation.path().unwrap_or_default().to_owned();
        match operation.without_options() {
            FileOp::Write { .. } => {
                let sha256 = hex::encode(Sha256::digest(operation.written_bytes().unwrap_or_default()));
                vec![Self::FileHash { path, sha256 }]
            }
            FileOp::Mkdir { .. } => vec![Self::DirectoryExists { path }],
            FileOp::Move { destination, .. } => {
                vec![Self::FileAbsent { path }, Self::FilePresent { path: destination.clone() }]
            }
            FileOp::Delete { .. } => vec![Self::FileAbsent { path }],
            FileOp::List { .. } | FileOp::Read { .. } | FileOp::Stat { .. } | FileOp::Hash { .. } => Vec::new(),
            FileOp::Search(_) | FileOp::Edit { .. } | FileOp::Undo { .. } | FileOp::WithOptions { .. } => Vec::new(),
        }
    }

    /// The checks that can be stated only once the adapter has said what it did.
    pub fn of_result(operation: &Operation, result: &serde_json::Value) -> Vec<Self> {
        let Operation::File(operation) = operation else { return Vec::new() };
        match operation.without_options() {
            FileOp::Edit { path, .. } => {
                let sha256 = result["sha256"].as_str().unwrap_or_default().into();
                vec![Self::FileHash { path: path.clone(), sha256 }]
            }
            FileOp::Undo { .. } => Undone::deserialize(result).map_or(Vec::new(), Self::of_undo),
            _ => Vec::new(),
        }
    }

    fn of_undo(Undone { paths, types, mut sha256, .. }: Undone) -> Vec<Self> {
        let last_first = paths.into_iter().zip(types).rev().map(|(path, left)| match (left, sha256.take()) {
            (_, Some(sha256)) => Self::FileHash { path, sha256 },
            (Left::Absent, None) => Self::FileAbsent { path },
            (Left::Directory, None) => Self::DirectoryExists { path },
            (Left::File | Left::Other, None) => Self::FilePresent { path },
        });
        last_first.collect()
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
