//! Keeps the head and the tail of a command's output in bounded memory, and masks what looks like a secret.

use std::collections::VecDeque;

use melra_core::redact::{mask_known_formats, omission_marker};

/// How many bytes past each cut are kept and never shown, so that a secret lying across the cut is still recognised.
const MASKING_MARGIN_BYTES: usize = 16 * 1024;

/// What has been kept of one output stream so far.
pub(super) struct OutputCapture {
    /// The most characters that an excerpt may have.
    max_chars: usize,
    /// The first bytes of the stream.
    head: Vec<u8>,
    /// The latest bytes of the stream. It stays empty until `head` is full.
    tail: VecDeque<u8>,
    /// Whether bytes between `head` and `tail` have been discarded.
    has_gap: bool,
    /// How many characters the stream has had, counting the discarded ones.
    total_chars: usize,
}

/// The text of an output stream as a result shows it: with secrets masked, and cut to its limit.
pub(crate) struct Excerpt {
    pub(super) text: String,
    /// Whether a notice stands in for the middle of the stream.
    pub(super) truncated: bool,
    /// Whether `text` shows U+FFFD in place of bytes that are not UTF-8.
    pub(super) invalid_utf8: bool,
}

impl OutputCapture {
    pub(super) fn new(max_chars: usize) -> Self {
        Self { max_chars, head: Vec::new(), tail: VecDeque::new(), has_gap: false, total_chars: 0 }
    }

    /// Adds the next bytes of the stream.
    pub(super) fn push(&mut self, bytes: &[u8]) {
        let new_chars = bytes.iter().filter(|byte| !is_utf8_continuation(**byte)).count();
        self.total_chars = self.total_chars.saturating_add(new_chars);

        // The head and the tail each have room for half of the characters, at four bytes a character.
        let capacity = self.max_chars.saturating_mul(2).saturating_add(MASKING_MARGIN_BYTES);
        let room_in_head = capacity - self.head.len();
        let (for_head, for_tail) = bytes.split_at(bytes.len().min(room_in_head));
        self.head.extend(for_head);
        self.tail.extend(for_tail);

        let excess = self.tail.len().saturating_sub(capacity);
        self.tail.drain(..excess);
        self.has_gap |= excess > 0;
    }

    /// Returns the stream so far, as a result shows it.
    pub(super) fn excerpt(&mut self) -> Excerpt {
        let head = &*self.head;
        let tail = &*self.tail.make_contiguous();
        if self.has_gap {
            let text = join_with_notice(&mask_head(head), &mask_tail(tail), self.total_chars, self.max_chars);
            let invalid_utf8 = !is_utf8_apart_from_gap(head, tail) && text.contains(char::REPLACEMENT_CHARACTER);
            return Excerpt { text, truncated: true, invalid_utf8 };
        }

        let bytes = [head, tail].concat();
        let mut text = decode_and_mask(&bytes);
        let char_count = text.chars().count();
        let truncated = char_count > self.max_chars;
        if truncated {
            text = join_with_notice(&text, &text, char_count, self.max_chars);
        }
        let invalid_utf8 = str::from_utf8(&bytes).is_err() && text.contains(char::REPLACEMENT_CHARACTER);
        Excerpt { text, truncated, invalid_utf8 }
    }
}

/// Whether both parts are UTF-8, allowing for a character that the gap cut at the end of `head` or the start of `tail`.
fn is_utf8_apart_from_gap(head: &[u8], tail: &[u8]) -> bool {
    let head_is_valid = match str::from_utf8(head) {
        Ok(_) => true,
        // An error has no length if the bytes merely end in the middle of a character.
        Err(error) => error.error_len().is_none(),
    };
    // At most three bytes continue one character.
    let cut_bytes = tail.iter().take(3).take_while(|byte| is_utf8_continuation(**byte)).count();
    head_is_valid && str::from_utf8(&tail[cut_bytes..]).is_ok()
}

/// Whether `byte` continues a UTF-8 character, and so does not begin one.
fn is_utf8_continuation(byte: u8) -> bool {
    byte & 0xC0 == 0x80
}

fn decode_and_mask(bytes: &[u8]) -> String {
    mask_known_formats(&String::from_utf8_lossy(bytes)).into_owned()
}

/// Returns the masked text of `head` that reads the same with and without the margin at its end.
///
/// The two readings differ from the point where a secret or a character was cut, so no part of a secret is returned.
fn mask_head(head: &[u8]) -> String {
    let with_margin = decode_and_mask(head);
    let without_margin = decode_and_mask(&head[..head.len().saturating_sub(MASKING_MARGIN_BYTES)]);
    let pairs = with_margin.chars().zip(without_margin.chars());
    pairs.take_while(|(left, right)| left == right).map(|(character, _)| character).collect()
}

/// Does for the start of `tail` what [`mask_head`] does for the end of the head.
fn mask_tail(tail: &[u8]) -> String {
    let with_margin = decode_and_mask(tail);
    let without_margin = decode_and_mask(&tail[MASKING_MARGIN_BYTES.min(tail.len())..]);
    let pairs_from_end = with_margin.chars().rev().zip(without_margin.chars().rev());
    let common_chars = pairs_from_end.take_while(|(left, right)| left == right).count();
    last_chars(&with_margin, common_chars).to_owned()
}

/// Returns the last `count` characters of `text`, or all of it if it is shorter.
fn last_chars(text: &str, count: usize) -> &str {
    match text.char_indices().rev().take(count).last() {
        Some((start, _)) => &text[start..],
        None => "",
    }
}

/// Joins the start of `head` to the end of `tail`, within `max_chars`, with a notice of how much is left out between.
fn join_with_notice(head: &str, tail: &str, total_chars: usize, max_chars: usize) -> String {
    let notice = |omitted: usize| format!("\n{}\n", omission_marker(omitted));
    let chars_per_side = max_chars.saturating_sub(notice(total_chars).len()) / 2;
    let head: String = head.chars().take(chars_per_side).collect();
    let tail = last_chars(tail, chars_per_side);

    let omitted = total_chars.saturating_sub(head.chars().count() + tail.chars().count());
    head + &notice(omitted) + tail
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Captures `bytes` with a limit of 1000 characters, and checks that the limits on memory and text hold.
    fn excerpt(bytes: impl AsRef<[u8]>) -> Excerpt {
        let mut capture = OutputCapture::new(1000);
        // An odd size makes the chunks end in the middle of characters.
        for chunk in bytes.as_ref().chunks(777) {
            capture.push(chunk);
        }
        assert!(capture.head.len() + capture.tail.len() <= 4000 + 2 * MASKING_MARGIN_BYTES);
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
