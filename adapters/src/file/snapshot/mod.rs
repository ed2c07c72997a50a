//! Saves what a change replaces, so that an undo can restore it.
//!
//! The serialisable types here are stored in the `postcard` binary format, which identifies fields and variants by
//! position, so their order must not change.

pub(super) mod capture;
pub(super) mod path_state;
pub(super) mod restore;
pub(super) mod undo_snapshot;
