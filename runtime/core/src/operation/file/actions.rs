//! The file actions: the fields that each takes, and its classification, evidence and redaction.

use std::{borrow::Cow, path::Path};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{
    encoding::Encoding, options::FileOptions, patch::FilePatch, path::normalise_path, undo_result::UndoResult,
    undo_selection::UndoSelection,
};
use crate::{
    evidence::{KernelCheck, Predicate},
    id::TaskId,
    input::Problem,
    names::named,
    operation::{
        Kind,
        classification::{Classification, Effect},
        description::{ActionDescription, FieldNames, KindDescription},
        operation_kind::{ApprovalScope, OperationKind, PathField},
    },
    policy::{Policy, Rules},
    redact::Redactor,
    refusal::Refusal,
};

/// The most matches that a search returns unless it gives a `limit`.
const DEFAULT_SEARCH_LIMIT: u64 = 200;

named!(
    /// The actions of the `file` kind.
    FileAction {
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
    }
);

impl FileAction {
    pub fn effect(self) -> Effect {
        self.describe().effect
    }

    /// Gives the action's effect and fields. The fields include those that only ask for what the action does anyway,
    /// such as `recursive` for a search, so that a request which spells them out is not refused.
    pub(super) fn describe(self) -> ActionDescription {
        use Effect::{Destructive, Mutate, Read};
        let (effect, fields): (Effect, FieldNames) = match self {
            Self::List => (Read, &["path", "recursive", "glob"]),
            Self::Read => (Read, &["path", "encoding", "charset", "offset", "limit"]),
            Self::Stat | Self::Hash => (Read, &["path"]),
            Self::Search => (
                Read,
                &["path", "pattern", "literal", "ignoreCase", "glob", "context", "limit", "charset", "recursive"],
            ),
            Self::Write => {
                (Mutate, &["path", "content", "encoding", "charset", "overwrite", "expectedSha256", "recursive"])
            }
            Self::Edit => (Mutate, &["path", "edits", "charset", "expectedSha256", "literal", "overwrite"]),
            Self::Move => (Mutate, &["path", "destination", "overwrite", "expectedSha256", "recursive"]),
            Self::Delete => (Destructive, &["path", "recursive", "expectedSha256"]),
            Self::Mkdir => (Mutate, &["path", "recursive", "expectedSha256"]),
            Self::Undo => (Mutate, &["taskId", "expectedSha256"]),
        };
        ActionDescription { name: self.name(), effect, fields }
    }
}

// A file operation as a client sends it. The doc comments on its fields are the terse descriptions that agents see in
// the tool schema; one that starts with a name and a colon is about that kind or action only.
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
    // The hash that the file must have for a change to go ahead. The schema does not demand hex digits, so that a
    // workflow can put a reference to an earlier read here. A text that is no hash matches no file.
    #[schemars(length(min = 1, max = 256))]
    pub expected_sha256: Option<String>,
    pub task_id: Option<TaskId>,
}

// A replacement of the text `old` by `new`. Unless `all` is set, `old` must occur exactly once.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Edit {
    #[schemars(length(min = 1))]
    pub old: String,
    pub new: String,
    #[serde(default)]
    pub all: bool,
}

/// A search for `pattern` in the file at `path`, or in the files below it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FileSearch {
    pub path: String,
    pub pattern: String,
    /// Whether `pattern` is plain text and not a regular expression.
    pub literal: bool,
    pub ignore_case: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub glob: Option<String>,
    /// How many lines to show on each side of a match.
    pub context: u8,
    /// The most matches to return.
    pub limit: u64,
}

/// A file action together with its arguments.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
// `remote = "Self"` makes serde derive plain functions, which the trait impls in `with_options.rs` wrap.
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
    Search(FileSearch),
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
    /// An undo that names more than a task.
    UndoSelection(UndoSelection),
    /// An agent app's own change of files, where no other variant describes it.
    #[doc(hidden)]
    Patch(FilePatch),
    /// An operation that [`Self::with_options`] has wrapped. Match on [`Self::without_options`] to see what it wraps.
    #[serde(skip)]
    #[non_exhaustive]
    WithOptions {
        operation: Box<FileOp>,
        options: FileOptions,
    },
}

impl TryFrom<FileFields> for FileOp {
    type Error = Refusal;

    fn try_from(fields: FileFields) -> Result<Self, Refusal> {
        let FileFields { action, encoding, recursive, overwrite, offset, limit, glob, .. } = fields;
        let expected_sha256 = fields.expected_sha256.map(|hash| hash.to_ascii_lowercase());
        let path = require_path(action, fields.path)?;

        Ok(match action {
            FileAction::List => Self::List { path, recursive, glob },
            FileAction::Read => Self::Read { path, encoding, offset, limit },
            FileAction::Stat => Self::Stat { path },
            FileAction::Hash => Self::Hash { path },
            FileAction::Search => Self::Search(FileSearch {
                path,
                pattern: Kind::File.require(action.name(), "pattern", fields.pattern)?,
                literal: fields.literal,
                ignore_case: fields.ignore_case,
                glob,
                context: fields.context,
                limit: limit.unwrap_or(DEFAULT_SEARCH_LIMIT),
            }),
            FileAction::Write => {
                let content = Kind::File.require(action.name(), "content", fields.content)?;
                Self::Write { path, content, encoding, expected_sha256 }
            }
            FileAction::Edit => {
                let edits = Kind::File.require(action.name(), "edits", fields.edits)?;
                Self::Edit { path, edits, expected_sha256 }
            }
            FileAction::Move => {
                let destination = Kind::File.require(action.name(), "destination", fields.destination)?;
                Self::Move { path, destination, overwrite, expected_sha256 }
            }
            FileAction::Delete => Self::Delete { path, recursive, expected_sha256 },
            FileAction::Mkdir => Self::Mkdir { path, recursive, expected_sha256 },
            FileAction::Undo => {
                let task_id = Kind::File.require(action.name(), "taskId", fields.task_id)?;
                Self::Undo { task_id, expected_sha256 }
            }
        })
    }
}

/// Unwraps the path that every action needs. An undo must not have one, and gets an empty text.
fn require_path(action: FileAction, path: Option<String>) -> Result<String, Refusal> {
    let refusal = |reason| Refusal::InvalidArguments(Problem::new("operation.path", reason).into());
    if action != FileAction::Undo {
        return path.ok_or_else(|| refusal("required"));
    }
    match path {
        Some(_) => Err(refusal("leave it out: an undo takes back a whole task")),
        None => Ok(String::new()),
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
            Self::Undo { .. } | Self::UndoSelection(_) => FileAction::Undo,
            Self::Patch(patch) => patch.action(),
            Self::WithOptions { operation, .. } => operation.action(),
        }
    }

    /// The path that the operation acts on. An undo has none: its paths are those of the task that it undoes.
    pub fn path(&self) -> Option<&str> {
        match self {
            Self::List { path, .. }
            | Self::Read { path, .. }
            | Self::Stat { path }
            | Self::Hash { path }
            | Self::Search(FileSearch { path, .. })
            | Self::Write { path, .. }
            | Self::Edit { path, .. }
            | Self::Move { path, .. }
            | Self::Delete { path, .. }
            | Self::Mkdir { path, .. } => Some(path),
            Self::Undo { .. } | Self::UndoSelection(_) => None,
            Self::Patch(patch) => patch.files.first().map(|file| file.path.as_str()),
            Self::WithOptions { operation, .. } => operation.path(),
        }
    }

    /// The path that a move goes to.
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
            Self::UndoSelection(_) | Self::Patch(_) => None,
            Self::WithOptions { operation, .. } => operation.expected_sha256(),
        }
    }

    /// The task that an undo takes back.
    pub fn task_to_undo(&self) -> Option<TaskId> {
        if let Self::Undo { task_id, .. } = self { Some(*task_id) } else { None }
    }

    /// What an undo of either form takes back.
    pub fn undo_selection(&self) -> Option<UndoSelection> {
        match self {
            Self::Undo { task_id, .. } => Some(UndoSelection::of_tasks(vec![*task_id])),
            Self::UndoSelection(selection) => Some(selection.clone()),
            _ => None,
        }
    }

    /// The bytes that a write puts in its file. Any other operation has none.
    pub fn written_bytes(&self) -> Result<Cow<'_, [u8]>, Refusal> {
        let Self::Write { content, encoding, .. } = self.without_options() else { return Ok(Cow::default()) };
        let Some(charset) = self.options().charset else { return encoding.decode(content) };
        charset.encode_file(content).ok_or_else(|| {
            let reason = format!("has a character that {charset} cannot hold; replace it, or write the file as utf-8");
            Refusal::InvalidArguments(Problem::new("operation.content", reason).into())
        })
    }
}

impl OperationKind for FileOp {
    fn describe() -> KindDescription {
        let actions = FileAction::ALL.iter().map(|action| action.describe());
        let example = json!({"kind": "file", "action": "write", "path": "notes.md", "content": "Done.\n"});
        KindDescription {
            unstated_defaults: vec![("overwrite", json!(false))],
            ..KindDescription::new(actions, example)
        }
    }

    fn classify(&self, policy: &Policy) -> Classification {
        let capability = format!("file.{}", self.action());
        let effect = self.action().effect();
        let target = match self {
            // Once the file adapter has looked up the task to undo, that task's own target replaces this one.
            Self::Undo { task_id, .. } => format!("task:{task_id}"),
            Self::UndoSelection(selection) => selection.describe(),
            _ => normalise_path(self.path().unwrap_or_default(), &policy.workspace),
        };
        Classification { capability, target, effect, risk: effect.usual_risk(), traits: Vec::new() }
    }

    /// Refuses content that cannot be encoded, or that is over the policy's `maxFileBytes`.
    fn check_at_planning(&self, rules: &Rules) -> Result<(), Refusal> {
        let max_file_bytes = rules.max_file_bytes;
        let is_too_large = match self.without_options() {
            Self::Write { .. } => self.written_bytes()?.len() as u64 > max_file_bytes,
            Self::Edit { edits, .. } => edits.iter().any(|edit| edit.new.len() as u64 > max_file_bytes),
            _ => false,
        };
        if is_too_large { Err(Refusal::FileTooLarge(max_file_bytes)) } else { Ok(()) }
    }

    fn path_fields(&self) -> Vec<PathField<'_>> {
        let path = self.path().map(|path| PathField { field: "operation.path", path });
        let destination = self.destination().map(|path| PathField { field: "operation.destination", path });
        path.into_iter().chain(destination).collect()
    }

    /// A move changes its destination too, so a grant must cover both paths.
    fn extra_target(&self, workspace: &Path) -> Option<String> {
        self.destination().map(|destination| normalise_path(destination, workspace))
    }

    /// An approval prompt can offer to approve similar changes from now on. Those are the changes in the file's folder,
    /// or only to the file itself if its folder is the workspace's root. Nothing is offered for an undo.
    fn offered_approval_scope(&self, target: &str) -> Option<ApprovalScope> {
        if self.action() == FileAction::Undo {
            return None;
        }
        Some(match target.rsplit_once('/') {
            Some((folder, _)) => ApprovalScope::for_target(format!("{folder}/*")),
            None => ApprovalScope::for_target(target),
        })
    }

    fn touches_files(&self) -> bool {
        true
    }

    fn default_evidence(&self) -> Vec<Predicate> {
        let exists = |path: &String| Predicate::FileExists { path: path.clone() };
        let absent = |path: &String| Predicate::FileAbsent { path: path.clone() };
        match self.without_options() {
            Self::Write { path, .. } | Self::Mkdir { path, .. } => vec![exists(path)],
            Self::Edit { .. } => vec![Predicate::result_is_true("edited")],
            Self::Undo { .. } | Self::UndoSelection(_) => vec![Predicate::result_is_true("undone")],
            Self::Delete { path, .. } => vec![absent(path)],
            Self::Move { path, destination, .. } => vec![absent(path), exists(destination)],
            _ => Vec::new(),
        }
    }

    fn kernel_checks(&self) -> Vec<KernelCheck> {
        let path = self.path().unwrap_or_default().to_owned();
        match self.without_options() {
            Self::Write { .. } => {
                let sha256 = hex::encode(Sha256::digest(self.written_bytes().unwrap_or_default()));
                vec![KernelCheck::FileHash { path, sha256 }]
            }
            Self::Mkdir { .. } => vec![KernelCheck::DirectoryExists { path }],
            Self::Move { destination, .. } => {
                vec![KernelCheck::FileAbsent { path }, KernelCheck::FilePresent { path: destination.clone() }]
            }
            Self::Delete { .. } => vec![KernelCheck::FileAbsent { path }],
            // The checks of these two are made by `kernel_checks_of_result`.
            Self::Edit { .. } | Self::Undo { .. } | Self::UndoSelection(_) => Vec::new(),
            Self::List { .. } | Self::Read { .. } | Self::Stat { .. } | Self::Hash { .. } => Vec::new(),
            Self::Search(_) | Self::Patch(_) | Self::WithOptions { .. } => Vec::new(),
        }
    }

    /// The hash of a write would only be hidden, so its content is not hashed.
    fn redacted_kernel_checks(&self) -> Vec<KernelCheck> {
        let checks = match self.without_options() {
            Self::Write { path, .. } => vec![KernelCheck::FileHash { path: path.clone(), sha256: String::new() }],
            _ => self.kernel_checks(),
        };
        checks.into_iter().map(KernelCheck::into_redacted).collect()
    }

    /// Only the adapter knows the hash of an edited file and the paths that an undo restored. MELRA reads the files
    /// again to confirm what the adapter reported.
    fn kernel_checks_of_result(&self, result: &Value) -> Vec<KernelCheck> {
        match self.without_options() {
            Self::Edit { path, .. } => {
                let sha256 = result["sha256"].as_str().unwrap_or_default().into();
                vec![KernelCheck::FileHash { path: path.clone(), sha256 }]
            }
            Self::Undo { .. } | Self::UndoSelection(_) => {
                UndoResult::deserialize(result).map_or(Vec::new(), UndoResult::into_kernel_checks)
            }
            _ => Vec::new(),
        }
    }

    /// The hash of a short file gives its content away, so it is kept only where the hash was asked for.
    fn redact_result(&self, result: &Value, redactor: &mut Redactor) -> Value {
        let mut redacted = redactor.redact_value(result);
        if !matches!(self, Self::Hash { .. })
            && let Some(hash) = redacted.get_mut("sha256")
        {
            *hash = redactor.sensitive_field_marker();
        }
        redacted
    }
}
