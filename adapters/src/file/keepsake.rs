//! What is kept of a change so that it can be taken back.
//!
//! Every change puts something, or nothing, at one place, and a move takes it from another. So does an undo, which is
//! why it can be undone in turn. A keepsake is stored as postcard: its fields must keep their order.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    place::Place,
    snapshot::{Mark, Shape, Snapshot},
    workspace::{Purpose, Workspace},
};

/// What sealing and storing add to a keepsake, at most.
const WRAPPING_BYTES: u64 = 64;

#[derive(Serialize, Deserialize)]
pub(super) struct Keepsake {
    pub(super) spot: Spot,
    /// What was at the spot before.
    pub(super) earlier: Snapshot,
    /// How many of the spot's parents the change made.
    pub(super) made: usize,
    /// For a move, where what is now at the spot came from.
    pub(super) origin: Option<Spot>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Spot {
    pub(super) path: String,
    /// How the change left it.
    pub(super) left: Mark,
}

impl Spot {
    pub(super) fn new(place: &Place, left: Mark) -> Self {
        Self { path: place.shown(), left }
    }
}

impl Keepsake {
    /// The path rules under which it is put back.
    pub(super) fn purpose(&self) -> Purpose {
        let holds_a_file = matches!(self.spot.left.shape, Shape::File(_)) || self.earlier.view().bytes().is_some();
        if holds_a_file && self.origin.is_none() { Purpose::Create } else { Purpose::Receive }
    }

    /// `None` unless an undo would be allowed at `places`, and the policy lets this much be kept.
    pub(super) fn encode<'a>(
        &self,
        workspace: &Workspace,
        mut places: impl Iterator<Item = &'a Place>,
    ) -> Option<Arc<[u8]>> {
        let restorable = |place: &Place| place.is_shown_exactly() && workspace.allows(place, self.purpose());
        if workspace.undo.max_age_days == 0 || !places.all(restorable) {
            return None;
        }
        let encoded = postcard::to_stdvec(self).ok()?;
        (encoded.len() as u64 + WRAPPING_BYTES <= workspace.undo.max_bytes).then(|| encoded.into())
    }
}
