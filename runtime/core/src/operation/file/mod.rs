//! The `file` kind, which reads and changes files and folders.
//!
//! Everything that differs from one action to the next is in `actions.rs`, so a new action changes only that file and
//! the file adapter.

mod actions;
mod encoding;
mod options;
mod patch;
mod path;
mod undo_result;
mod undo_selection;
mod with_options;

pub use actions::{Edit, FileAction, FileFields, FileOp, FileSearch};
pub use encoding::Encoding;
pub use options::FileOptions;
pub use patch::{FilePatch, PatchedFile};
pub use path::normalise_path;
pub use undo_result::{RestoredEntry, UndoResult};
pub use undo_selection::UndoSelection;

pub use crate::compat::operation_file::*;
