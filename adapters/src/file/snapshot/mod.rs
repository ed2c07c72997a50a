//! Saves what a change replaces, so that an undo can restore it.
//!
//! The serialisable types here are stored as postcard, which writes no names: their fields and variants must keep
//! their order.

pub(super) mod capture;
pub(super) mod path_state;
pub(super) mod restore;
pub(super) mod undo_snapshot;
