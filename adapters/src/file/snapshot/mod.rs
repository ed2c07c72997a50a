//! Records what is in the workspace and what changes there, for file operations and commands alike.
//!
//! A workspace has one **listing**: the state of each path at the last scan. A **scan** compares the disk with it, and
//! commits the differences to the listing and to the **journal**. A command owns the journal's entries between the
//! scans before and after it. A file operation needs no scan, because it knows its changes and states them in its
//! task's **undo record**. The bytes of files are stored apart from all of these, once each.
//!
//! Everything here blocks, on the disk and on the store. The serialisable types are stored in the `postcard` format,
//! which identifies fields and variants by position, so their order must not change.

pub(super) mod capture;
pub(super) mod command;
mod content_batch;
pub(super) mod contents;
pub(super) mod context;
pub(super) mod coverage;
pub(super) mod git_layout;
pub(super) mod journal;
mod listing;
pub(super) mod named_paths;
pub(super) mod outline;
pub(super) mod path;
pub(super) mod record;
mod released;
pub(super) mod scan;
mod scan_lock;
mod scan_writer;
pub(super) mod state;
pub(super) mod store;
pub(super) mod summary;
mod walk;
