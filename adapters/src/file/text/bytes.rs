//! Compares and cuts bytes that are probably UTF-8 text, and need not be valid.

/// Shows at most `max_bytes` of `line` from around the offset `focus`, with `…` wherever some is left out.
pub(crate) fn excerpt(line: &[u8], focus: usize, max_bytes: usize) -> String {
    // A third of the excerpt comes before the focus, unless the line ends too soon after it.
    let latest_start = line.len().saturating_sub(max_bytes);
    let rough_start = focus.saturating_sub(max_bytes / 3).min(latest_start);
    let start = character_start(line, rough_start);
    let end = character_start(line, line.len().min(rough_start + max_bytes));

    let before = if start > 0 { "…" } else { "" };
    let after = if end < line.len() { "…" } else { "" };
    format!("{before}{}{after}", String::from_utf8_lossy(&line[start..end]))
}

/// The offset at which the UTF-8 character that holds the byte at `offset` begins.
pub(super) fn character_start(text: &[u8], offset: usize) -> usize {
    let is_continuation = |index: usize| text.get(index).is_some_and(|byte| byte & 0xc0 == 0x80);
    // A character has at most three continuation bytes.
    (offset.saturating_sub(3)..=offset).rev().find(|index| !is_continuation(*index)).unwrap_or(offset)
}

pub(crate) fn common_prefix_len(one: &[u8], other: &[u8]) -> usize {
    one.iter().zip(other).take_while(|(one, other)| one == other).count()
}

pub(crate) fn common_suffix_len(one: &[u8], other: &[u8]) -> usize {
    one.iter().rev().zip(other.iter().rev()).take_while(|(one, other)| one == other).count()
}
