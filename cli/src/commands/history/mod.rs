//! The commands that show and take back what agents did in the workspace: `log`, `show`, `diff` and `undo`.

pub(crate) mod diff;
pub(crate) mod log;
mod selection;
pub(crate) mod show;
pub(crate) mod undo;
mod undo_prompt;
mod undo_report;
pub(crate) mod workspace;
