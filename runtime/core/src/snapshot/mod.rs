//! The rules for workspace snapshots, which let a person see and undo what a task changed.
//!
//! The file adapter takes the snapshots. This module has what the kernel must know of them:
//!
//! | Module | Job |
//! |---|---|
//! | [`recorder`] | The trait through which the kernel has the workspace recorded around a command |
//! | [`summary`] | What a task's result says about the files that it changed |
//! | [`key`] | Where snapshots are stored |
//! | [`content`] | Stores each piece of content once, for as long as something uses it |
//! | [`eviction`] | Keeps all of it within the policy's limits |

#[doc(hidden)]
pub mod content;
#[doc(hidden)]
pub mod eviction;
#[doc(hidden)]
pub mod key;
pub mod recorder;
pub mod summary;
#[doc(hidden)]
pub mod writes;
