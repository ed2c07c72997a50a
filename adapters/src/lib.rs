//! The adapters: the only code in MELRA that performs operations on files, programs, networks and screens.
//!
//! An adapter changes something only in `dispatch`, which needs a `Permit`, and never tries a change twice. It says
//! that nothing happened only when that is certain. Errors that it returns hold no secret.

#[cfg(feature = "browser")]
pub mod browser;
mod compat;
#[cfg(feature = "computer")]
pub mod computer;
mod context;
mod errno;
mod file;
mod folder_listing;
mod http;
mod mcp;
mod memory;
mod replaceable;
mod system;
mod terminal;

pub use context::{AdapterContext, resolve_links};
pub use file::{
    AppCallSurveyor, FileAdapter, FileDiff, HistoryError, LineCounts, Log, LogEntry, LogOptions, Selection,
    SelectionDiff, TaskSelector, WorkspaceHistory,
};
pub use http::HttpAdapter;
pub use mcp::McpAdapter;
pub use memory::MemoryAdapter;
pub use system::SystemAdapter;
pub use terminal::{
    GUARD_SUBCOMMAND, GuardConfig, SandboxGap, TerminalAdapter, can_confine_unasked_commands, guard_main,
    passes_through, sandbox_gaps, sandbox_support,
};

pub use crate::compat::root::*;
