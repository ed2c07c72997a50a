//! The `undo` action, which takes back the changes of any selection of tasks.
//!
//! [`change_sets`] gathers those changes. [`plan`] works out, path by path, what to put in place of what is on disk
//! now. The plan becomes the undo's own record, which is why an undo can be undone, and [`restore`] carries that record
//! out.

mod action;
pub(super) mod change_sets;
mod disk_states;
mod everything;
mod git;
mod git_index;
mod git_refs;
mod git_summary;
mod merge;
mod overlaps;
mod plan;
mod preview;
mod restore;
mod result;
pub(super) mod revert;
mod structure;

pub(super) use action::{Undo, perform};
