//! What a change would do, for whoever approves it, and what it would replace, for whoever regrets it.

use std::{borrow::Cow, collections::HashMap};

use melra_core::{
    adapter::{Preview, Survey, SurveyPurpose},
    redact::find_markers,
};

use super::{
    diff::Diff,
    error::Result,
    keepsake::{Keepsake, Spot},
    place::{Entry, Place},
    properties::{PropertyWarning, at_risk, changes_charset, is_read_only},
    snapshot::{MOST_BYTES, Mark, Snapshot, View},
    text::as_utf8,
    workspace::Workspace,
};
use melra_core::operation::{FileOp, file::Encoding};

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
    /// The write or edit that the content comes from. Its caller may have copied that out of a redacted record.
    pub(super) author: Option<&'a FileOp>,
}

impl Change<'_> {
    /// The preview, caution and keepsake of a survey.
    pub(super) fn forecast(self, workspace: &Workspace, purpose: SurveyPurpose) -> Result<Survey> {
        let Self { spot, origin, author } = self;
        let replaced = spot.place.entry_if_present()?;
        let earlier = Snapshot::take(replaced.as_ref());
        let before = earlier.as_ref().map_or(View::Unseen, Snapshot::view);
        let written = spot.written.bytes().unwrap_or_default();
        let charset = author.and_then(|author| author.options().charset);
        let old_text = before.bytes().map(|bytes| as_utf8(bytes, charset));
        let new_text = spot.written.bytes().map(|bytes| as_utf8(bytes, charset));
        let diff = (purpose == SurveyPurpose::Planning).then(|| {
            let before = old_text.as_deref().map_or(before, View::File);
            diff_of(spot.place, before, new_text.as_deref().map_or(spot.written, View::File), origin.as_ref())
        });

        let mut cautions = Vec::new();
        if author.is_some() {
            let old_text = old_text.as_deref();
            let new_text = new_text.as_deref();
            cautions.extend(introduced_marker(old_text.unwrap_or_default(), new_text.unwrap_or_default()));
        }
        if let Some(file) = replaced.filter(|entry| entry.kind().is_file()) {
            let warnings = match author {
                Some(author) => new_content_warnings(author, &file, before.bytes().unwrap_or_default(), written),
                None if origin.is_some() && is_read_only(&file) => vec![PropertyWarning::ReadOnly],
                None => Vec::new(),
            };
            cautions.extend(warnings.iter().map(PropertyWarning::to_string));
        }
        let caution = (!cautions.is_empty()).then(|| cautions.join("; "));

        let made = spot.place.missing_parents()?.unwrap_or(0);
        let places = [Some(spot.place), origin.as_ref().map(|origin| origin.place)];
        // An undo could neither recognise a larger file nor keep it.
        let keepsake = earlier.filter(|_| written.len() as u64 <= MOST_BYTES).and_then(|earlier| {
            let origin = origin.map(|origin| Spot::new(origin.place, origin.left));
            let keepsake = Keepsake { spot: Spot::new(spot.place, spot.left), earlier, made, origin };
            keepsake.encode(workspace, places.into_iter().flatten())
        });
        let preview = diff.map(|diff| Preview { diff, undoable: keepsake.is_some() });
        Ok(Survey {
            preview,
            caution,
            keepsake: keepsake.filter(|_| purpose == SurveyPurpose::Claim),
            ..Survey::default()
        })
    }
}

fn new_content_warnings(author: &FileOp, file: &Entry<'_>, before: &[u8], written: &[u8]) -> Vec<PropertyWarning> {
    let mut warnings = at_risk(file);
    let writes_utf8 = matches!(author.without_options(), FileOp::Write { encoding: Encoding::Utf8, .. });
    if writes_utf8 && author.options().charset.is_none() && changes_charset(before, written) {
        warnings.push(PropertyWarning::CharsetChanges);
    }
    warnings
}

fn diff_of(place: &Place, before: View<'_>, after: View<'_>, origin: Option<&Fate<'_>>) -> String {
    let mut diff = Diff::default();
    origin.inspect(|origin| diff.rename(&origin.place.shown(), &place.shown()));
    diff.change(&place.shown(), before, after);
    origin.inspect(|origin| diff.change(&origin.place.shown(), View::Absent, origin.written));
    diff.finish()
}

/// A warning if a marker that MELRA shows in place of real text would stand where the file does not have it now.
fn introduced_marker(before: &[u8], after: &[u8]) -> Option<String> {
    let after = without_zero_bytes(after);
    find_markers(&after).next()?;
    let before = without_zero_bytes(before);
    let mut spare = HashMap::<_, usize>::new();
    for placed in placed_markers(&before) {
        *spare.entry(placed).or_default() += 1;
    }
    for placed @ (_, marker) in placed_markers(&after) {
        let Some(count @ 1..) = spare.get_mut(&placed) else {
            let marker = String::from_utf8_lossy(marker);
            return Some(format!(
                "redaction_marker_introduced: this would write {marker} where the real value may belong"
            ));
        };
        *count -= 1;
    }
    None
}

/// Each marker, after the few bytes that lead up to it in its line.
fn placed_markers(text: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    const LEAD_BYTES: usize = 8;
    find_markers(text).map(|marker| {
        let start = marker.as_ptr().addr() - text.as_ptr().addr();
        let lead = &text[start.saturating_sub(LEAD_BYTES)..start];
        (lead.rsplit(|byte| *byte == b'\n').next().unwrap_or_default(), marker)
    })
}

/// Markers are ASCII, which UTF-16 writes with a zero byte beside each character.
fn without_zero_bytes(text: &[u8]) -> Cow<'_, [u8]> {
    if text.contains(&0) { text.iter().copied().filter(|byte| *byte != 0).collect() } else { text.into() }
}
