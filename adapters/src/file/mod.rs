//! The file adapter, which reads, searches and changes files in the workspace.
//!
//! A path is first resolved and checked against the workspace's rules ([`paths`]). The result has no links in it, and
//! is then opened through folder handles that follow none ([`disk`]). So either the file that is touched is the one
//! that was checked, or the call fails.
//!
//! | Module | Job |
//! |---|---|
//! | [`adapter`] | Implements `Adapter`. Moves each call to the blocking pool, because everything below it blocks |
//! | [`actions`] | One file for each action, and the tables that choose among them. A new action starts here |
//! | [`evidence`] | Answers the kernel's questions about files, with which it verifies a task |
//! | [`findings`] | Finds what the paths of a file operation or a command really are, for policy |
//! | [`survey`] | Predicts what a change would do: fingerprints, the diff and warnings |
//! | [`undo`] | Takes back the changes of any selection of tasks |
//! | [`history`] | Selects tasks, and shows what they changed |
//! | [`snapshot`] | Records what is in the workspace and what changes there |
//! | [`search`] | Walks a tree as git sees it, and matches lines |
//! | [`text`] | Decodes and edits text in memory |
//! | [`locks`] | Keeps two changes of one path apart |
//! | [`paths`] | Decides where a path leads, and whether an operation may use it |
//! | [`disk`] | Opens, reads and creates files without following links |
//! | [`error`] | Every way in which an operation can fail |

mod actions;
mod adapter;
mod disk;
mod error;
mod evidence;
mod findings;
mod history;
mod locks;
mod paths;
mod search;
mod snapshot;
mod survey;
mod text;
mod undo;

pub use adapter::FileAdapter;
pub(crate) use disk::{folder::Folder, writable_folder::WritableFolder};
pub(crate) use error::FileError;
pub use findings::AppCallSurveyor;
pub(crate) use findings::NamedPathFinder;
pub use history::{
    FileDiff, HistoryError, LineCounts, Log, LogEntry, LogOptions, Selection, SelectionDiff, TaskSelector,
    WorkspaceHistory,
};
pub(crate) use paths::app_settings::{
    locations::{AGENT_SETTINGS, MIXED_FOLDERS, SHARED_FOLDERS},
    protected::user_settings,
};
pub(crate) use search::gitignore::TOOL_FOLDER_MARKERS;
pub(crate) use snapshot::coverage::has_rebuilt_name;
