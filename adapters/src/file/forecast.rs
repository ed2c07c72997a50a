//! What a change would do, for whoever approves it, and what it would replace, for whoever regrets it.

use std::{borrow::Cow, collections::HashMap};

use melra_core::{
    adapter::{Occasion, Preview, Survey},
    redact::find_markers,
};

use super::{
    diff::Diff,
    error::Result,
    keepsake::{Keepsake, Spot},
    place::Place,
    snapshot::{MOST_BYTES, Mark, Snapshot, View},
    workspace::Workspace,
};

/// How a change would leave one place.
pub(super) struct Fate<'a> {
    pub(super) place: &'a Place,
    pub(super) left: Mark,
    /// What would be written there. Nothing is, where something only arrives by a move.
    pub(super) written: View<'a>,
}

impl<'a> Fate<'a> {
    pub(super) fn emptied(place: &'a Place) -> Self {
        Self { place, left: Mark::default(), written: View::Absent }
    }
}

pub(super) struct Change<'a> {
    /// The place whose content is replaced.
    pub(super) spot: Fate<'a>,
    /// The place that a move starts from.
    pub(super) origin: Option<Fate<'a>>,
    /// Whether what is written comes from the caller, who may have copied it out of a redacted record.
    pub(super) is_authored: bool,
}

impl Change<'_> {
    /// The preview, caution and keepsake of a survey.
    pub(super) fn forecast(self, workspace: &Workspace, occasion: Occasion) -> Result<Survey> {
        let Self { spot, origin, is_authored } = self;
        let earlier = Snapshot::take(spot.place.entry_if_present()?.as_ref());
        let before = earlier.as_ref().map_or(View::Unseen, Snapshot::view);
        let written = spot.written.bytes().unwrap_or_default();
        let caution = is_authored.then(|| introduced_marker(before.bytes().unwrap_or_default(), written)).flatten();
        let diff = (occasion == Occasion::Planning).then(|| diff_of(&spot, origin.as_ref(), before));

        let made = spot.place.missing_parents()?.unwrap_or(0);
        let places = [Some(spot.place), origin.as_ref().map(|origin| origin.place)];
        // An undo could neither recognise a larger file nor keep it.
        let keepsake = earlier.filter(|_| written.len() as u64 <= MOST_BYTES).and_then(|earlier| {
            let origin = origin.map(|origin| Spot::new(origin.place, origin.left));
            let keepsake = Keepsake { spot: Spot::new(spot.place, spot.left), earlier, made, origin };
            keepsake.encode(workspace, places.into_iter().flatten())
        });
        let preview = diff.map(|diff| Preview { diff, undoable: keepsake.is_some() });
        Ok(Survey { preview, caution, keepsake: keepsake.filter(|_| occasion == Occasion::Claim), ..Survey::default() })
    }
}

fn diff_of(spot: &Fate<'_>, origin: Option<&Fate<'_>>, before: View<'_>) -> String {
    let mut diff = Diff::default();
    origin.inspect(|origin| diff.rename(&origin.place.shown(), &spot.place.shown()));
    diff.change(&spot.place.shown(), before, spot.written);
    origin.inspect(|origin| diff.change(&origin.place.shown(), View::Absent, origin.written));
    diff.finish()
}

/// A warning if some marker that MELRA shows in place of real text would be in the file more often than it is.
fn introduced_marker(before: &[u8], after: &[u8]) -> Option<String> {
    let after = without_zero_bytes(after);
    find_markers(&after).next()?;
    let before = without_zero_bytes(before);
    let mut spare = HashMap::<_, usize>::new();
    for marker in find_markers(&before) {
        *spare.entry(marker).or_default() += 1;
    }
    for marker in find_markers(&after) {
        let Some(count @ 1..) = spare.get_mut(marker) else {
            let marker = String::from_utf8_lossy(marker);
            return Some(format!(
                "redaction_marker_introduced: this would write {marker} where the real value may belong"
            ));
        };
        *count -= 1;
    }
    None
}

/// Markers are ASCII, which UTF-16 writes with a zero byte beside each character.
fn without_zero_bytes(text: &[u8]) -> Cow<'_, [u8]> {
    if text.contains(&0) { text.iter().copied().filter(|byte| *byte != 0).collect() } else { text.into() }
}
