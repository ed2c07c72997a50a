//! Why a file operation failed, and whether it is certain that nothing changed.

use melra_core::{
    adapter::{Fault, Observation},
    charset::Charset,
    operation::file::FileAction,
    refusal::Refusal,
    task::undo::Unavailable,
};
use rustix::io::Errno;

use super::near_miss::NearMiss;
use crate::errno::describe;

pub(super) type Result<T, E = FileError> = std::result::Result<T, E>;

/// The storage did not answer, as opposed to saying no.
const UNWELL: &[Errno] = &[Errno::IO, Errno::INTR, Errno::NOTCONN, Errno::STALE, Errno::TIMEDOUT];
const SHORT_OF_RESOURCES: &[Errno] = &[Errno::AGAIN, Errno::BUSY, Errno::MFILE, Errno::NFILE, Errno::NOMEM];

/// Every variant but `Midway` promises that nothing changed.
#[derive(Debug, thiserror::Error)]
pub(super) enum FileError {
    #[error("path_outside_workspace")]
    Outside,
    #[error("path_reserved")]
    Reserved,
    #[error("path_git_metadata")]
    GitMetadata,
    #[error("path_harness_config: this path holds an agent's own settings; ask the user to change them")]
    HarnessConfig,
    #[error("path_changed")]
    PathChanged,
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
    #[error("file_edit_not_encodable: edits[{number}].new has a character that {charset} cannot hold")]
    EditNotEncodable { number: usize, charset: Charset },
    #[error("file_destination_exists: the file is there and overwrite is false; leave overwrite out to replace it")]
    FileExists,
    #[error("file_{0}_requires_regular_file")]
    NotRegular(FileAction),
    #[error("file_write_dangling_symlink")]
    DanglingLink,
    #[error("file_changed_since_plan: read the file again and plan a new change")]
    ChangedSincePlan,
    #[error("file_hash_mismatch: no file with the expectedSha256 is there; read it again")]
    HashMismatch,
    #[error("file_edit_not_found: edits[{0}].old is not in the file; read it again and copy the text exactly")]
    EditNotFound(usize),
    #[error(
        "file_edit_not_found: edits[{0}].old is not in the file{after}; {1}; read it again and copy the text exactly",
        after = if *.0 > 0 { " as the edits before it leave it" } else { "" }
    )]
    EditNearlyFound(usize, NearMiss),
    #[error(
        "file_edit_ambiguous: edits[{number}].old matches more than once, first at lines {} and {}; give more of the \
         text around it, or set all",
        lines[0],
        lines[1]
    )]
    EditAmbiguous { number: usize, lines: [usize; 2] },
    #[error("file_search_pattern_invalid: {0}; give a regex for one line, or set literal for plain text")]
    PatternInvalid(String),
    #[error("file_glob_invalid: {0}")]
    GlobInvalid(String),
    #[error("file_busy: another change of this path has not ended; try again")]
    Busy,
    #[error("undo_conflict:{0}")]
    UndoConflict(String),
    #[error("undo_unavailable: what was kept cannot be read by this version of melra")]
    KeepsakeUnreadable,
    #[error("{0}")]
    Undo(#[from] Unavailable),
    #[error("file_destination_exists: set overwrite to replace it")]
    DestinationExists,
    #[error("file_destination_exists: it is a folder; end the destination with the file's own name")]
    DestinationIsFolder,
    #[error("EISDIR: a path that ends in / names a folder; end it with the file's own name")]
    NamesAFolder,
    #[error("file_move_requires_destination")]
    NoDestination,
    #[error("file_move_same_file: the path and the destination are one file")]
    SameFile,
    #[error("EISDIR: this is a directory; set recursive to delete it")]
    NeedsRecursive,
    #[error("file_tree_too_deep: delete the deepest folders first")]
    TooDeep,
    #[error("operation_kind_mismatch")]
    WrongKind,
    #[error("file_worker_lost")]
    WorkerLost,
    #[error("task_cancelled")]
    Stopped,
    #[error("{0}")]
    Content(Refusal),
    #[error("{}", describe(*.0))]
    Os(#[from] Errno),
    /// The failure came after a change had begun.
    #[error("{0}")]
    Midway(Box<FileError>),
}

impl FileError {
    pub(super) fn midway(self) -> Self {
        if let Self::Midway(_) = self { self } else { Self::Midway(Box::new(self)) }
    }

    /// The failure of a call that changes a folder. Such a call is all or nothing, unless the storage broke under it.
    pub(super) fn of_change(errno: Errno) -> Self {
        if UNWELL.contains(&errno) { Self::Os(errno).midway() } else { Self::Os(errno) }
    }

    pub(super) fn is_absence(&self) -> bool {
        matches!(self, Self::Os(Errno::NOENT | Errno::NOTDIR))
    }
}

impl From<std::io::Error> for FileError {
    fn from(error: std::io::Error) -> Self {
        Self::Os(Errno::from_io_error(&error).unwrap_or(Errno::IO))
    }
}

impl From<FileError> for Fault {
    fn from(error: FileError) -> Self {
        let text = error.to_string();
        match error {
            FileError::Midway(_) => Self::Unknown(text),
            FileError::Stopped => Self::Stopped,
            FileError::WorkerLost | FileError::Busy | FileError::Undo(Unavailable::Store(_)) => Self::Unreachable(text),
            FileError::Os(errno) if UNWELL.contains(&errno) || SHORT_OF_RESOURCES.contains(&errno) => {
                Self::Unreachable(text)
            }
            _ => Self::Refused(text),
        }
    }
}

impl From<FileError> for Observation {
    fn from(error: FileError) -> Self {
        match error {
            FileError::Outside => Self::Unanswerable("evidence_path_outside_workspace".into()),
            FileError::Reserved | FileError::TooLarge(_) => Self::Unanswerable(error.to_string()),
            _ => Self::Silent(error.to_string()),
        }
    }
}
