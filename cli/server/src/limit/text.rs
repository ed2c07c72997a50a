//! Cuts plain text down to a number of bytes and a number of lines.

use std::borrow::Cow;

use melra_core::redact::omission_marker;

/// An upper bound on the length of an [`omission_notice`].
const MAX_NOTICE_BYTES: usize = 48;

/// The size of a text, or the most that a text may take.
#[derive(Debug, Clone, Copy)]
pub(super) struct TextSize {
    pub bytes: usize,
    pub lines: usize,
}

impl TextSize {
    /// Measures `text`.
    pub(super) fn of(text: &str) -> Self {
        Self { bytes: text.len(), lines: text.split_inclusive('\n').count() }
    }

    pub(super) fn can_hold(self, text: &str) -> bool {
        text.len() <= self.bytes && Self::of(text).lines <= self.lines
    }

    /// Divides this limit among texts of the given sizes, and returns the limit for each. A text that needs less than
    /// an equal share leaves the rest to the others.
    pub(super) fn share_among(self, needs: &[Self]) -> Self {
        let bytes = fair_share(self.bytes, needs.iter().map(|need| need.bytes).collect());
        let lines = fair_share(self.lines, needs.iter().map(|need| need.lines).collect());
        Self { bytes, lines }
    }
}

/// Returns an equal share of what remains of `total` once the needs below that share have been met in full.
fn fair_share(mut total: usize, mut needs: Vec<usize>) -> usize {
    needs.sort_unstable();
    let mut share = total;
    for (index, need) in needs.iter().enumerate() {
        share = total / (needs.len() - index);
        if *need > share {
            break;
        }
        total -= need;
    }
    share
}

fn omission_notice(omitted: &str) -> String {
    format!("\n{}\n", omission_marker(omitted.chars().count()))
}

/// Returns `text` with as much of its middle replaced by a notice as `limit` requires. The start and the end of a
/// command's output say the most.
pub(super) fn cut_middle(text: &str, limit: TextSize) -> Cow<'_, str> {
    if limit.can_hold(text) {
        return text.into();
    }
    let Some(bytes) = limit.bytes.checked_sub(MAX_NOTICE_BYTES) else { return "".into() };
    // Two lines are kept free for the notice and the line end before it.
    let half = TextSize { bytes: bytes / 2, lines: limit.lines.saturating_sub(2) / 2 };
    let head = fitting_head(text, half);
    let tail = fitting_tail(&text[head.len()..], half);
    let middle = &text[head.len()..text.len() - tail.len()];
    [head, &omission_notice(middle), tail].concat().into()
}

/// Returns as many whole lines from the start of `text` as fit.
pub(super) fn first_lines(text: &str, limit: TextSize) -> &str {
    let head = fitting_head(text, limit);
    head.rfind('\n').map_or("", |end| &head[..=end])
}

/// Returns the longest start of `text` that fits. It may end within a line.
fn fitting_head(text: &str, limit: TextSize) -> &str {
    let text = &text[..text.floor_char_boundary(limit.bytes)];
    let length: usize = text.split_inclusive('\n').take(limit.lines).map(str::len).sum();
    &text[..length]
}

/// Returns the longest end of `text` that fits. It may begin within a line.
fn fitting_tail(text: &str, limit: TextSize) -> &str {
    let text = &text[text.ceil_char_boundary(text.len().saturating_sub(limit.bytes))..];
    let length: usize = text.split_inclusive('\n').rev().take(limit.lines).map(str::len).sum();
    &text[text.len() - length..]
}
