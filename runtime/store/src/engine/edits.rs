//! Changes to sled's raw keys, the form in which commits are journaled and applied.

use std::collections::BTreeMap;

use sled::IVec;

/// Raw keys with their new values. `None` deletes the key.
pub(super) type Edits = BTreeMap<Vec<u8>, Option<IVec>>;

/// One borrowed entry of [`Edits`].
pub(super) type Edit<'a> = (&'a Vec<u8>, &'a Option<IVec>);

pub(super) fn edit_bytes((key, value): Edit) -> usize {
    key.len() + value.as_ref().map_or(0, |value| value.len())
}

pub(super) fn total_bytes(edits: &Edits) -> usize {
    edits.iter().map(edit_bytes).sum()
}
