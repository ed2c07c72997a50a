//! File operations.

use std::{
    borrow::Cow,
    path::{Component, Path, PathBuf},
};

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Classification, Effect, Kind, Risk, required};
use crate::{evidence::Predicate, id::TaskId, names::named, refusal::Refusal};

named!(FileAction {
    List = "list",
    Read = "read",
    Stat = "stat",
    Hash = "hash",
    Write = "write",
    Move = "move",
    Delete = "delete",
    Mkdir = "mkdir",
});

named!(
    #[derive(Default)]
    Encoding {
        #[default]
        Utf8 = "utf8",
        Base64 = "base64",
    }
);

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
pub struct FileFields {
    pub action: FileAction,
    /// file: relative to the workspace
    #[schemars(length(min = 1, max = 4096))]
    pub path: String,
    #[schemars(length(min = 1, max = 4096))]
    pub destination: Option<String>,
    /// file write: the whole file; http: the body
    pub content: Option<String>,
    #[serde(default)]
    pub encoding: Encoding,
    #[serde(default)]
    pub recursive: bool,
    #[serde(default)]
    pub overwrite: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum FileOp {
    List { path: String, recursive: bool },
    Read { path: String, encoding: Encoding },
    Stat { path: String },
    Hash { path: String },
    Write { path: String, content: String, encoding: Encoding },
    Move { path: String, destination: String, overwrite: bool },
    Delete { path: String, recursive: bool },
    Mkdir { path: String, recursive: bool },
}

impl TryFrom<FileFields> for FileOp {
    type Error = Refusal;

    fn try_from(fields: FileFields) -> Result<Self, Refusal> {
        let FileFields { action, path, destination, content, encoding, recursive, overwrite } = fields;
        let needs = |field, name| required(field, Kind::File, action.name(), name);
        Ok(match action {
            FileAction::List => Self::List { path, recursive },
            FileAction::Read => Self::Read { path, encoding },
            FileAction::Stat => Self::Stat { path },
            FileAction::Hash => Self::Hash { path },
            FileAction::Write => Self::Write { path, content: needs(content, "content")?, encoding },
            FileAction::Move => Self::Move { path, destination: needs(destination, "destination")?, overwrite },
            FileAction::Delete => Self::Delete { path, recursive },
            FileAction::Mkdir => Self::Mkdir { path, recursive },
        })
    }
}

impl FileOp {
    pub fn action(&self) -> FileAction {
        match self {
            Self::List { .. } => FileAction::List,
            Self::Read { .. } => FileAction::Read,
            Self::Stat { .. } => FileAction::Stat,
            Self::Hash { .. } => FileAction::Hash,
            Self::Write { .. } => FileAction::Write,
            Self::Move { .. } => FileAction::Move,
            Self::Delete { .. } => FileAction::Delete,
            Self::Mkdir { .. } => FileAction::Mkdir,
        }
    }

    pub fn path(&self) -> &str {
        let (Self::List { path, .. }
        | Self::Read { path, .. }
        | Self::Stat { path }
        | Self::Hash { path }
        | Self::Write { path, .. }
        | Self::Move { path, .. }
        | Self::Delete { path, .. }
        | Self::Mkdir { path, .. }) = self;
        path
    }

    pub fn destination(&self) -> Option<&str> {
        if let Self::Move { destination, .. } = self { Some(destination) } else { None }
    }

    /// The task that this would undo.
    pub fn undoes(&self) -> Option<TaskId> {
        None
    }

    /// Refuses content that could never be written.
    pub(crate) fn check_size(&self, max_file_bytes: u64) -> Result<(), Refusal> {
        match self {
            Self::Write { content, encoding, .. } if encoding.decode(content)?.len() as u64 > max_file_bytes => {
                Err(Refusal::FileTooLarge(max_file_bytes))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn default_evidence(&self) -> Vec<Predicate> {
        let exists = |path: &String| Predicate::FileExists { path: path.clone() };
        let absent = |path: &String| Predicate::FileAbsent { path: path.clone() };
        match self {
            Self::Write { path, .. } | Self::Mkdir { path, .. } => vec![exists(path)],
            Self::Delete { path, .. } => vec![absent(path)],
            Self::Move { path, destination, .. } => vec![absent(path), exists(destination)],
            _ => Vec::new(),
        }
    }

    pub(super) fn classify(&self, workspace: &Path) -> Classification {
        let (effect, risk) = match self.action() {
            FileAction::List | FileAction::Read | FileAction::Stat | FileAction::Hash => (Effect::Read, Risk::Low),
            FileAction::Write | FileAction::Move | FileAction::Mkdir => (Effect::Mutate, Risk::Medium),
            FileAction::Delete => (Effect::Destructive, Risk::High),
        };
        let (capability, target) = (format!("file.{}", self.action()), normalise(self.path(), workspace));
        Classification { capability, target, effect, risk, traits: Vec::new() }
    }
}

impl Encoding {
    /// The bytes that `content` stands for. Base64 may have whitespace, no padding or the URL-safe alphabet.
    pub fn decode(self, content: &str) -> Result<Cow<'_, [u8]>, Refusal> {
        const ANY_PADDING: GeneralPurpose = GeneralPurpose::new(
            &alphabet::STANDARD,
            GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
        );
        if self == Self::Utf8 {
            return Ok(content.as_bytes().into());
        }
        let standard = content.bytes().filter(|byte| !byte.is_ascii_whitespace()).map(|byte| match byte {
            b'-' => b'+',
            b'_' => b'/',
            other => other,
        });
        ANY_PADDING.decode(standard.collect::<Vec<_>>()).map(Cow::from).map_err(|_| Refusal::InvalidBase64)
    }
}

/// `path` with `.` and `..` worked out by spelling alone: relative if it is inside `workspace`, where the root is
/// `.`, and absolute otherwise.
pub fn normalise(path: &str, workspace: &Path) -> String {
    let mut whole = PathBuf::new();
    for part in workspace.join(path).components() {
        match part {
            Component::ParentDir => drop(whole.pop()),
            Component::CurDir => {}
            part => whole.push(part),
        }
    }
    match whole.strip_prefix(workspace).unwrap_or(&whole).to_string_lossy().as_ref() {
        "" => ".".into(),
        shown => shown.into(),
    }
}
