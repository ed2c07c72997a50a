//! Keeps the head and the tail of a stream in bounded memory, with secret shapes masked.

use std::collections::VecDeque;

use melra_core::redact::{mask_shapes, omission_marker};

/// Bytes kept past each cut and never shown, so that a secret lying across the cut is still recognised.
const CONTEXT: usize = 16 * 1024;

pub(super) struct Capture {
    max_chars: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    has_gap: bool,
    total_chars: usize,
}

pub(super) struct Excerpt {
    pub(super) text: String,
    pub(super) truncated: bool,
    /// Whether `text` shows U+FFFD in place of bytes that are not UTF-8.
    pub(super) invalid_utf8: bool,
}

impl Capture {
    pub(super) fn new(max_chars: usize) -> Self {
        Self { max_chars, head: Vec::new(), tail: VecDeque::new(), has_gap: false, total_chars: 0 }
    }

    pub(super) fn push(&mut self, bytes: &[u8]) {
        // Half of the characters at four bytes each.
        let capacity = self.max_chars.saturating_mul(2).saturating_add(CONTEXT);
        let char_starts = bytes.iter().filter(|byte| !is_continuation(**byte)).count();
        self.total_chars = self.total_chars.saturating_add(char_starts);
        let (head, tail) = bytes.split_at(bytes.len().min(capacity - self.head.len()));
        self.head.extend(head);
        self.tail.extend(tail);
        let excess = self.tail.len().saturating_sub(capacity);
        self.tail.drain(..excess);
        self.has_gap |= excess > 0;
    }

    pub(super) fn excerpt(&mut self) -> Excerpt {
        let head = &*self.head;
        let tail = &*self.tail.make_contiguous();
        if self.has_gap {
            let text = join(&safe_head(head), &safe_tail(tail), self.total_chars, self.max_chars);
            return Excerpt::new(text, true, is_utf8_but_for_the_gap(head, tail));
        }
        let bytes = [head, tail].concat();
        let is_utf8 = str::from_utf8(&bytes).is_ok();
        let text = masked(&bytes);
        match text.chars().count() {
            chars if chars > self.max_chars => Excerpt::new(join(&text, &text, chars, self.max_chars), true, is_utf8),
            _ => Excerpt::new(text, false, is_utf8),
        }
    }
}

impl Excerpt {
    fn new(text: String, truncated: bool, is_utf8: bool) -> Self {
        let invalid_utf8 = !is_utf8 && text.contains(char::REPLACEMENT_CHARACTER);
        Self { text, truncated, invalid_utf8 }
    }
}

/// The gap may have cut a character at the end of `head`, and another at the start of `tail`.
fn is_utf8_but_for_the_gap(head: &[u8], tail: &[u8]) -> bool {
    let head_is_valid = str::from_utf8(head).err().is_none_or(|error| error.error_len().is_none());
    let cut = tail.iter().take(3).take_while(|byte| is_continuation(**byte)).count();
    head_is_valid && str::from_utf8(&tail[cut..]).is_ok()
}

fn is_continuation(byte: u8) -> bool {
    byte & 0xC0 == 0x80
}

fn masked(bytes: &[u8]) -> String {
    mask_shapes(&String::from_utf8_lossy(bytes)).into_owned()
}

/// What reads the same with and without the context. They differ from where a secret or a character was cut.
fn safe_head(head: &[u8]) -> String {
    let with = masked(head);
    let without = masked(&head[..head.len().saturating_sub(CONTEXT)]);
    with.chars().zip(without.chars()).take_while(|(a, b)| a == b).map(|(same, _)| same).collect()
}

fn safe_tail(tail: &[u8]) -> String {
    let with = masked(tail);
    let without = masked(&tail[CONTEXT.min(tail.len())..]);
    let same = with.chars().rev().zip(without.chars().rev()).take_while(|(a, b)| a == b).count();
    last_chars(&with, same).to_owned()
}

fn last_chars(text: &str, count: usize) -> &str {
    text.char_indices().rev().take(count).last().map_or("", |(at, _)| &text[at..])
}

fn join(head: &str, tail: &str, total_chars: usize, max_chars: usize) -> String {
    let notice = |omitted: usize| format!("\n{}\n", omission_marker(omitted));
    let each = max_chars.saturating_sub(notice(total_chars).len()) / 2;
    let (head, tail): (String, _) = (head.chars().take(each).collect(), last_chars(tail, each));
    let omitted = total_chars.saturating_sub(head.chars().count() + tail.chars().count());
    head + &notice(omitted) + tail
}

#[cfg(test)]
mod tests {
    use super::*;

    fn excerpt(bytes: impl AsRef<[u8]>) -> Excerpt {
        let mut capture = Capture::new(1000);
        bytes.as_ref().chunks(777).for_each(|chunk| capture.push(chunk));
        assert!(capture.head.len() + capture.tail.len() <= 4000 + 2 * CONTEXT);
        let excerpt = capture.excerpt();
        assert!(excerpt.text.chars().count() <= 1000);
        excerpt
    }

    #[test]
    fn every_character_is_shown_or_counted() {
        for letter in ["x", "é", "日", "🦀"] {
            assert_eq!(excerpt(letter.repeat(1000)).text, letter.repeat(1000));
            for count in [1001, 20_000, 100_000] {
                let Excerpt { text, truncated, .. } = excerpt(format!("<{}>", letter.repeat(count - 2)));
                let [head, notice, tail] = text.split('\n').collect::<Vec<_>>()[..] else { panic!("{text}") };
                assert_eq!((head.replace(letter, ""), tail.replace(letter, "")), ("<".into(), ">".into()));
                let omitted = count - head.chars().count() - tail.chars().count();
                assert_eq!((truncated, notice), (true, &*format!("[... {omitted} characters omitted ...]")));
            }
        }
    }

    #[test]
    fn replaced_bytes_are_reported_and_a_cut_or_a_real_replacement_character_is_not() {
        for count in [10, 5_000, 100_000] {
            let text = "\u{fffd}".repeat(count);
            for padding in ["", "x", "xx"] {
                assert!(!excerpt(format!("{padding}{text}{padding}")).invalid_utf8, "{count}");
            }
            assert!(excerpt([b"caf\xe9 ", text.as_bytes()].concat()).invalid_utf8, "{count}");
            assert!(excerpt([text.as_bytes(), b"caf\xe9"].concat()).invalid_utf8, "{count}");
        }
    }

    #[test]
    fn no_cut_exposes_part_of_a_secret() {
        let body = "QQQQQQQQ\n".repeat(300);
        let key = format!("-----BEGIN RSA PRIVATE KEY-----\n{body}-----END RSA PRIVATE KEY-----\n");
        for secret in [format!("ghp_{} ", "Q".repeat(36)), format!("ghp_{} ", "Q".repeat(400)), key] {
            for length in [5_000, 60_000] {
                for shift in (0..450).step_by(19) {
                    let padding = ".".repeat(shift);
                    let text = excerpt(format!("{padding}{}{padding}", secret.repeat(length / secret.len()))).text;
                    assert!(!text.contains('Q'), "{text}");
                }
            }
        }
    }

    #[test]
    fn the_limit_holds_for_bytes_that_are_not_text_and_for_masks_longer_than_their_secret() {
        assert!(excerpt([0x80; 100_000]).truncated);
        assert!(excerpt("a://b:c@d ".repeat(90)).truncated);
    }
}
