//! The parts from which each action builds its survey, a read-only inspection of what a change would do.

pub(super) mod diff;
pub(super) mod fingerprint;
pub(super) mod prediction;
mod undo_record;
pub(super) mod warnings;
