//! Cutting plain text to a size and a number of lines.

use std::borrow::Cow;

use melra_core::redact::omission_marker;

/// Longer than any [`notice`].
const NOTICE_BYTES: usize = 48;

#[derive(Debug, Clone, Copy)]
pub(super) struct Room {
    pub bytes: usize,
    pub lines: usize,
}

impl Room {
    /// What `text` takes.
    pub(super) fn of(text: &str) -> Self {
        Self { bytes: text.len(), lines: text.split_inclusive('\n').count() }
    }

    pub(super) fn holds(self, text: &str) -> bool {
        text.len() <= self.bytes && Self::of(text).lines <= self.lines
    }

    /// The room for each of several texts. One that needs less than an equal share leaves the rest to the others.
    pub(super) fn shared_among(self, needs: &[Self]) -> Self {
        let bytes = fair_share(self.bytes, needs.iter().map(|need| need.bytes).collect());
        let lines = fair_share(self.lines, needs.iter().map(|need| need.lines).collect());
        Self { bytes, lines }
    }
}

fn fair_share(mut total: usize, mut needs: Vec<usize>) -> usize {
    needs.sort_unstable();
    let mut share = total;
    for (at, need) in needs.iter().enumerate() {
        share = total / (needs.len() - at);
        if *need > share {
            break;
        }
        total -= need;
    }
    share
}

fn notice(omitted: &str) -> String {
    format!("\n{}\n", omission_marker(omitted.chars().count()))
}

/// The start and the end of `text`, which for a command's output say the most.
pub(super) fn cut_middle(text: &str, room: Room) -> Cow<'_, str> {
    if room.holds(text) {
        return text.into();
    }
    let Some(bytes) = room.bytes.checked_sub(NOTICE_BYTES) else { return "".into() };
    let half = Room { bytes: bytes / 2, lines: room.lines.saturating_sub(2) / 2 };
    let head = head(text, half);
    let tail = tail(&text[head.len()..], half);
    [head, &notice(&text[head.len()..text.len() - tail.len()]), tail].concat().into()
}

/// As many whole lines from the start of `text` as fit.
pub(super) fn first_lines(text: &str, room: Room) -> &str {
    let head = head(text, room);
    head.rfind('\n').map_or("", |end| &head[..=end])
}

fn head(text: &str, room: Room) -> &str {
    let text = &text[..text.floor_char_boundary(room.bytes)];
    &text[..text.split_inclusive('\n').take(room.lines).map(str::len).sum()]
}

fn tail(text: &str, room: Room) -> &str {
    let text = &text[text.ceil_char_boundary(text.len().saturating_sub(room.bytes))..];
    let length: usize = text.split_inclusive('\n').rev().take(room.lines).map(str::len).sum();
    &text[text.len() - length..]
}
