//! As much of a line as is worth showing.

/// At most `most` bytes of `line` from around `focus`, with `…` wherever some is left out.
pub(super) fn excerpt(line: &[u8], focus: usize, most: usize) -> String {
    let start = focus.saturating_sub(most / 3).min(line.len().saturating_sub(most));
    let (start, end) = (boundary(line, start), boundary(line, line.len().min(start + most)));
    let cut = |is_cut| if is_cut { "…" } else { "" };
    format!("{}{}{}", cut(start > 0), String::from_utf8_lossy(&line[start..end]), cut(end < line.len()))
}

/// Where the UTF-8 character that holds `at` begins.
pub(super) fn boundary(line: &[u8], at: usize) -> usize {
    let continues = |at: &usize| line.get(*at).is_some_and(|byte| byte & 0xc0 == 0x80);
    (at.saturating_sub(3)..=at).rev().find(|at| !continues(at)).unwrap_or(at)
}
