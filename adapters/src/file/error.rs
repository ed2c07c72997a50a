//! Why a file operation failed, and whether it is certain that nothing changed.

use melra_core::{
    adapter::{DispatchHandle, Fault, Observation},
    charset::Charset,
    id::TaskId,
    operation::file::FileAction,
    refusal::Refusal,
    snapshot::recorder::NotUndoable,
    store::StoreError,
    task::{TaskError, undo::UndoUnavailable},
};
use rustix::io::Errno;

use crate::errno::describe;

pub(crate) type Result<T, E = FileError> = std::result::Result<T, E>;

/// The errors with which storage fails to answer, as opposed to saying no.
const STORAGE_FAILURES: &[Errno] = &[Errno::IO, Errno::INTR, Errno::NOTCONN, Errno::STALE, Errno::TIMEDOUT];
/// The errors that may go away by themselves, because the system is short of something.
const RESOURCE_SHORTAGES: &[Errno] = &[Errno::AGAIN, Errno::BUSY, Errno::MFILE, Errno::NFILE, Errno::NOMEM];

/// A failure of a file operation. Every variant but [`Self::AfterChangeBegan`] promises that nothing changed.
#[derive(Debug, thiserror::Error)]
pub(crate) enum FileError {
    #[error("path_outside_workspace")]
    OutsideWorkspace,
    /// The path belongs to MELRA itself: its home, its policy or a credential.
    #[error("path_reserved")]
    Reserved,
    #[error("path_git_metadata")]
    GitMetadata,
    #[error("path_harness_config: this path holds an agent's own settings; ask the user to change them")]
    AppSettings,
    /// The path no longer leads to what was checked, for instance because a folder on the way became a link.
    #[error("path_changed")]
    PathChanged,
    /// This variant and the next three hold the limit, in bytes.
    #[error("file_size_limit_exceeded: the file is over the policy's maxFileBytes of {0}")]
    TooLarge(u64),
    #[error(
        "file_size_limit_exceeded: the file is over the policy's maxFileBytes of {0}; read a range with offset and limit"
    )]
    TooLargeToRead(u64),
    #[error("file_size_limit_exceeded: the line at offset is over the policy's maxFileBytes of {0}; search it instead")]
    LineTooLarge(u64),
    #[error(
        "file_image_too_large: a model takes an image of up to {0} bytes; make a smaller copy, or use encoding base64"
    )]
    ImageTooLarge(u64),
    #[error("file_not_utf8: give its charset, such as latin1 or shift_jis, or read it with encoding base64")]
    NotUtf8,
    #[error("file_charset_mismatch: the file is not plain {0} text; give another charset, or use encoding base64")]
    NotInCharset(Charset),
    #[error(
        "file_charset_required: the file is not plain UTF-8 text, so edits[{0}] could damage it; give its charset, \
         such as latin1, shift_jis or utf-16le, or utf-8 to edit its bytes as they are"
    )]
    CharsetNeeded(usize),
    #[error("file_edit_not_encodable: edits[{index}].new has a character that {charset} cannot hold")]
    EditNotEncodable { index: usize, charset: Charset },
    #[error("file_destination_exists: the file is there and overwrite is false; leave overwrite out to replace it")]
    FileExists,
    #[error("file_{0}_requires_regular_file")]
    NotRegularFile(FileAction),
    #[error("file_write_dangling_symlink")]
    DanglingLink,
    #[error("file_changed_since_plan: read the file again and plan a new change")]
    ChangedSincePlan,
    #[error("file_hash_mismatch: no file with the expectedSha256 is there; read it again")]
    HashMismatch,
    #[error("file_edit_not_found: edits[{0}].old is not in the file; read it again and copy the text exactly")]
    EditNotFound(usize),
    /// The edit at this index matches nowhere, but some text is like it. The string says how that text differs.
    #[error(
        "file_edit_not_found: edits[{0}].old is not in the file{after}; {1}; read it again and copy the text exactly",
        after = if *.0 > 0 { " as the edits before it leave it" } else { "" }
    )]
    EditNearlyFound(usize, String),
    #[error(
        "file_edit_ambiguous: edits[{index}].old matches more than once, first at lines {} and {}; give more of the \
         text around it, or set all",
        lines[0],
        lines[1]
    )]
    EditAmbiguous { index: usize, lines: [usize; 2] },
    #[error("file_search_pattern_invalid: {0}; give a regex for one line, or set literal for plain text")]
    PatternInvalid(String),
    #[error("file_glob_invalid: {0}")]
    GlobInvalid(String),
    #[error("file_busy: another change of this path has not ended; try again")]
    Busy,
    /// This path has changed since the task that is being undone.
    #[error("{}", TaskError::UndoConflict(.0))]
    UndoConflict(String),
    #[error("undo_unavailable: what was kept cannot be read by this version of melra")]
    UndoRecordUnreadable,
    #[error("{0}")]
    UndoUnavailable(#[from] UndoUnavailable),
    /// The text says why.
    #[error("undo_unavailable: {0}")]
    NothingToUndo(String),
    #[error("undo_unavailable: a background job owns no change; use melra undo --since with --everything")]
    UndoOfJob,
    #[error("undo_unavailable: task {0} is still running; wait for it, or cancel it")]
    UndoOfRunningTask(TaskId),
    #[error("{0}; run this there")]
    OtherWorkspace(Refusal),
    #[error("session_not_found: no session of this workspace starts with {0}; melra log lists them")]
    SessionNotFound(String),
    #[error("session_ambiguous: several sessions start with {0}; give more of the id")]
    SessionAmbiguous(String),
    #[error("session_not_found: no agent has changed anything in this workspace")]
    NoChangingSession,
    #[error(
        "turn_not_found: no change in this workspace belongs to a turn, which only an agent app's hooks can name; \
         use --session last"
    )]
    NoChangingTurn,
    /// No whole snapshot can be made.
    #[error("{0}")]
    Snapshot(#[from] NotUndoable),
    #[error("{0}")]
    Store(#[from] StoreError),
    #[error("file_destination_exists: set overwrite to replace it")]
    DestinationExists,
    #[error("file_destination_exists: it is a folder; end the destination with the file's own name")]
    DestinationIsFolder,
    #[error("EISDIR: a path that ends in / names a folder; end it with the file's own name")]
    TrailingSlash,
    #[error("file_move_requires_destination")]
    NoDestination,
    #[error("file_move_same_file: the path and the destination are one file")]
    SameFile,
    #[error("EISDIR: this is a directory; set recursive to delete it")]
    NeedsRecursive,
    #[error("file_tree_too_deep: delete the deepest folders first")]
    TooDeep,
    /// The adapter was given an operation that this function does not handle.
    #[error("operation_kind_mismatch")]
    WrongKind,
    /// The blocking thread panicked, or the runtime is shutting down.
    #[error("file_worker_lost")]
    WorkerLost,
    #[error("task_cancelled")]
    Stopped,
    /// The content of a write cannot be decoded, or is too large.
    #[error("{0}")]
    InvalidContent(Refusal),
    #[error("{}", describe(*.0))]
    Os(#[from] Errno),
    /// The failure came after a change had begun, so its outcome is unknown.
    #[error("{0}")]
    AfterChangeBegan(Box<FileError>),
}

impl FileError {
    /// Marks this failure as one that came after something had changed on disk.
    pub(crate) fn after_change_began(self) -> Self {
        match self {
            Self::AfterChangeBegan(_) => self,
            _ => Self::AfterChangeBegan(Box::new(self)),
        }
    }

    /// The error for a system call that changes a folder. Such a call is all or nothing, unless the storage broke
    /// under it.
    pub(crate) fn from_folder_change(errno: Errno) -> Self {
        if STORAGE_FAILURES.contains(&errno) { Self::Os(errno).after_change_began() } else { Self::Os(errno) }
    }

    /// Whether the error only says that nothing is at the path.
    pub(crate) fn is_not_found(&self) -> bool {
        matches!(self, Self::Os(Errno::NOENT | Errno::NOTDIR))
    }

    /// Whether the error says that what was at the path is no longer there, though a link or the like may be.
    pub(crate) fn is_gone(&self) -> bool {
        self.is_not_found() || matches!(self, Self::PathChanged)
    }
}

/// Fails with [`FileError::Stopped`] once the task is cancelled or out of time.
pub(crate) fn check_not_stopped(handle: &DispatchHandle) -> Result<()> {
    if handle.is_stopped() { Err(FileError::Stopped) } else { Ok(()) }
}

/// Fails with [`FileError::TooLarge`] if `size` is over the limit.
pub(crate) fn check_size(size: u64, max_bytes: u64) -> Result<()> {
    if size > max_bytes { Err(FileError::TooLarge(max_bytes)) } else { Ok(()) }
}

/// Turns a "not found" error into `None`, and keeps every other error.
pub(crate) fn none_if_not_found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Ok(found) => Ok(Some(found)),
        Err(error) if error.is_not_found() => Ok(None),
        Err(error) => Err(error),
    }
}

impl From<std::io::Error> for FileError {
    fn from(error: std::io::Error) -> Self {
        Self::Os(Errno::from_io_error(&error).unwrap_or(Errno::IO))
    }
}

/// Tells the kernel whether the outcome is unknown, the failure may pass (`Unreachable`), or it is final (`Refused`).
impl From<FileError> for Fault {
    fn from(error: FileError) -> Self {
        let text = error.to_string();
        match error {
            FileError::AfterChangeBegan(_) => Self::Unknown(text),
            FileError::Stopped => Self::Stopped,
            FileError::WorkerLost | FileError::Busy | FileError::Store(_) => Self::Unreachable(text),
            FileError::Os(errno) if STORAGE_FAILURES.contains(&errno) || RESOURCE_SHORTAGES.contains(&errno) => {
                Self::Unreachable(text)
            }
            _ => Self::Refused(text),
        }
    }
}

/// Answers a check of evidence that ended in an error. Either MELRA may not read the file (`Unanswerable`), or it
/// failed to (`Silent`).
impl From<FileError> for Observation {
    fn from(error: FileError) -> Self {
        match error {
            FileError::OutsideWorkspace => Self::outside_workspace(),
            FileError::Reserved | FileError::TooLarge(_) => Self::Unanswerable(error.to_string()),
            _ => Self::Silent(error.to_string()),
        }
    }
}
