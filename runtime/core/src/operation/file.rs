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

use super::{Classification, Effect, FileOptions, Kind, Risk, required};
use crate::{evidence::Predicate, id::TaskId, input::Problem, names::named, refusal::Refusal};

named!(FileAction {
    List = "list",
    Read = "read",
    Stat = "stat",
    Hash = "hash",
    Search = "search",
    Write = "write",
    Edit = "edit",
    Move = "move",
    Delete = "delete",
    Mkdir = "mkdir",
    Undo = "undo",
});

named!(
    #[derive(Default)]
    Encoding {
        #[default]
        Utf8 = "utf8",
        Base64 = "base64",
    }
);

const DEFAULT_MATCHES: u64 = 200;

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = FileOptions::extend_schema)]
pub struct FileFields {
    pub action: FileAction,
    /// file: relative to the workspace
    #[schemars(length(min = 1, max = 4096))]
    pub path: Option<String>,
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
    #[schemars(range(min = 1))]
    pub offset: Option<u64>,
    #[schemars(range(min = 1))]
    pub limit: Option<u64>,
    #[schemars(length(min = 1, max = 1000))]
    pub glob: Option<String>,
    #[schemars(length(min = 1, max = 10_000))]
    pub pattern: Option<String>,
    #[serde(default)]
    pub literal: bool,
    #[serde(default)]
    pub ignore_case: bool,
    #[serde(default)]
    #[schemars(range(max = 10))]
    pub context: u8,
    #[schemars(length(min = 1, max = 100))]
    pub edits: Option<Vec<Edit>>,
    // No pattern, so that a workflow can give a reference to an earlier read. What is no hash matches no file.
    #[schemars(length(min = 1, max = 256))]
    pub expected_sha256: Option<String>,
    pub task_id: Option<TaskId>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Edit {
    #[schemars(length(min = 1))]
    pub old: String,
    pub new: String,
    #[serde(default)]
    pub all: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Search {
    pub path: String,
    pub pattern: String,
    pub literal: bool,
    pub ignore_case: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub glob: Option<String>,
    pub context: u8,
    pub limit: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self", tag = "action", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum FileOp {
    List {
        path: String,
        recursive: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        glob: Option<String>,
    },
    Read {
        path: String,
        encoding: Encoding,
        #[serde(skip_serializing_if = "Option::is_none")]
        offset: Option<u64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        limit: Option<u64>,
    },
    Stat {
        path: String,
    },
    Hash {
        path: String,
    },
    Search(Search),
    Write {
        path: String,
        content: String,
        encoding: Encoding,
        #[serde(skip_serializing_if = "Option::is_none")]
        expected_sha256: Option<String>,
    },
    Edit {
        path: String,
        edits: Vec<Edit>,
        #[serde(skip_serializing_if = "Option::is_none")]
        expected_sha256: Option<String>,
    },
    Move {
        path: String,
        destination: String,
        overwrite: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        expected_sha256: Option<String>,
    },
    Delete {
        path: String,
        recursive: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        expected_sha256: Option<String>,
    },
    Mkdir {
        path: String,
        recursive: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        expected_sha256: Option<String>,
    },
    Undo {
        task_id: TaskId,
        #[serde(skip_serializing_if = "Option::is_none")]
        expected_sha256: Option<String>,
    },
    /// Made by [`Self::with_options`]. Match on [`Self::without_options`] to see what it wraps.
    #[serde(skip)]
    #[non_exhaustive]
    WithOptions {
        operation: Box<FileOp>,
        options: FileOptions,
    },
}

/// The result of an undo, from which the kernel takes its checks.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Undone {
    pub undone: bool,
    pub paths: Vec<String>,
    /// What is now at each path.
    pub types: Vec<Left>,
    /// Of the last path, if a file's bytes were put back there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sha256: Option<String>,
}

named!(Left { Absent = "absent", File = "file", Directory = "directory", Other = "other" });

impl TryFrom<FileFields> for FileOp {
    type Error = Refusal;

    fn try_from(fields: FileFields) -> Result<Self, Refusal> {
        let FileFields { action, encoding, recursive, overwrite, offset, limit, glob, .. } = fields;
        let FileFields { literal, ignore_case, context, .. } = fields;
        let expected_sha256 = fields.expected_sha256.map(|hash| hash.to_ascii_lowercase());
        let bad_path = |why| Refusal::InvalidArguments(Problem::new("operation.path", why).into());
        let path = match (action, fields.path) {
            (FileAction::Undo, Some(_)) => return Err(bad_path("leave it out: an undo takes back a whole task")),
            (FileAction::Undo, None) => String::new(),
            (_, path) => path.ok_or_else(|| bad_path("required"))?,
        };
        let needs = |field, name| required(field, Kind::File, action.name(), name);
        Ok(match action {
            FileAction::List => Self::List { path, recursive, glob },
            FileAction::Read => Self::Read { path, encoding, offset, limit },
            FileAction::Stat => Self::Stat { path },
            FileAction::Hash => Self::Hash { path },
            FileAction::Search => {
                let pattern = needs(fields.pattern, "pattern")?;
                let limit = limit.unwrap_or(DEFAULT_MATCHES);
                Self::Search(Search { path, pattern, literal, ignore_case, glob, context, limit })
            }
            FileAction::Write => {
                Self::Write { path, content: needs(fields.content, "content")?, encoding, expected_sha256 }
            }
            FileAction::Edit => {
                Self::Edit { path, edits: required(fields.edits, Kind::File, action.name(), "edits")?, expected_sha256 }
            }
            FileAction::Move => {
                Self::Move { path, destination: needs(fields.destination, "destination")?, overwrite, expected_sha256 }
            }
            FileAction::Delete => Self::Delete { path, recursive, expected_sha256 },
            FileAction::Mkdir => Self::Mkdir { path, recursive, expected_sha256 },
            FileAction::Undo => {
                Self::Undo { task_id: required(fields.task_id, Kind::File, action.name(), "taskId")?, expected_sha256 }
            }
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
            Self::Search(_) => FileAction::Search,
            Self::Write { .. } => FileAction::Write,
            Self::Edit { .. } => FileAction::Edit,
            Self::Move { .. } => FileAction::Move,
            Self::Delete { .. } => FileAction::Delete,
            Self::Mkdir { .. } => FileAction::Mkdir,
            Self::Undo { .. } => FileAction::Undo,
            Self::WithOptions { operation, .. } => operation.action(),
        }
    }

    /// `None` for an undo, whose paths are those of the task that it undoes.
    pub fn path(&self) -> Option<&str> {
        match self {
            Self::List { path, .. }
            | Self::Read { path, .. }
            | Self::Stat { path }
            | Self::Hash { path }
            | Self::Search(Search { path, .. })
            | Self::Write { path, .. }
            | Self::Edit { path, .. }
            | Self::Move { path, .. }
            | Self::Delete { path, .. }
            | Self::Mkdir { path, .. } => Some(path),
            Self::Undo { .. } => None,
            Self::WithOptions { operation, .. } => operation.path(),
        }
    }

    pub fn destination(&self) -> Option<&str> {
        if let Self::Move { destination, .. } = self { Some(destination) } else { None }
    }

    /// The hash, in lower case, that the file must have for this change to go ahead.
    pub fn expected_sha256(&self) -> Option<&str> {
        match self {
            Self::Write { expected_sha256, .. }
            | Self::Edit { expected_sha256, .. }
            | Self::Move { expected_sha256, .. }
            | Self::Delete { expected_sha256, .. }
            | Self::Mkdir { expected_sha256, .. }
            | Self::Undo { expected_sha256, .. } => expected_sha256.as_deref(),
            Self::List { .. } | Self::Read { .. } | Self::Stat { .. } | Self::Hash { .. } | Self::Search(_) => None,
            Self::WithOptions { operation, .. } => operation.expected_sha256(),
        }
    }

    /// The task that this would undo.
    pub fn undoes(&self) -> Option<TaskId> {
        if let Self::Undo { task_id, .. } = self { Some(*task_id) } else { None }
    }

    /// The bytes that a write puts in its file. Any other operation has none.
    pub fn written_bytes(&self) -> Result<Cow<'_, [u8]>, Refusal> {
        match (self.without_options(), self.options().charset) {
            (Self::Write { content, .. }, Some(charset)) => charset.encode_file(content).ok_or_else(|| {
                let why = format!("has a character that {charset} cannot hold; replace it, or write the file as utf-8");
                Refusal::InvalidArguments(Problem::new("operation.content", why).into())
            }),
            (Self::Write { content, encoding, .. }, None) => encoding.decode(content),
            _ => Ok(Cow::default()),
        }
    }

    /// Refuses content that could never be written.
    pub(crate) fn check_size(&self, max_file_bytes: u64) -> Result<(), Refusal> {
        match self.without_options() {
            Self::Write { .. } if self.written_bytes()?.len() as u64 > max_file_bytes => {
                Err(Refusal::FileTooLarge(max_file_bytes))
            }
            Self::Edit { edits, .. } if edits.iter().any(|edit| edit.new.len() as u64 > max_file_bytes) => {
                Err(Refusal::FileTooLarge(max_file_bytes))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn default_evidence(&self) -> Vec<Predicate> {
        let exists = |path: &String| Predicate::FileExists { path: path.clone() };
        let absent = |path: &String| Predicate::FileAbsent { path: path.clone() };
        match self.without_options() {
            Self::Write { path, .. } | Self::Mkdir { path, .. } => vec![exists(path)],
            Self::Edit { .. } => vec![Predicate::is_true("edited")],
            Self::Undo { .. } => vec![Predicate::is_true("undone")],
            Self::Delete { path, .. } => vec![absent(path)],
            Self::Move { path, destination, .. } => vec![absent(path), exists(destination)],
            _ => Vec::new(),
        }
    }

    pub(super) fn classify(&self, workspace: &Path) -> Classification {
        let capability = format!("file.{}", self.action());
        let effect = self.action().effect();
        let risk = match effect {
            Effect::Read => Risk::Low,
            Effect::Mutate => Risk::Medium,
            Effect::Destructive => Risk::High,
        };
        // An undo's survey gives it the target of the original, if there is one.
        let target = match self {
            Self::Undo { task_id, .. } => format!("task:{task_id}"),
            _ => normalise(self.path().unwrap_or_default(), workspace),
        };
        Classification { capability, target, effect, risk, traits: Vec::new() }
    }
}

impl FileAction {
    pub fn effect(self) -> Effect {
        match self {
            Self::List | Self::Read | Self::Stat | Self::Hash | Self::Search => Effect::Read,
            Self::Write | Self::Edit | Self::Move | Self::Mkdir | Self::Undo => Effect::Mutate,
            Self::Delete => Effect::Destructive,
        }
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
