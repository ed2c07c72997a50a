//! Hides a credential that a server sends back.

use std::ops::Range;

use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};
use regex::bytes::{Regex, RegexBuilder};

pub(super) const MARKER: &str = "[REDACTED_CREDENTIAL]";

/// The encodings of a shorter secret would turn up by chance.
const SHORTEST_ENCODED: usize = 8;
/// The most bytes that one character of a secret can take up in an echo, as in `\u003d`.
const WIDEST_CHARACTER: usize = 6;
const BASE64_DIGIT: &str = "[A-Za-z0-9+/_-]";

#[derive(Default)]
pub(super) struct Echoes {
    /// One for each secret.
    patterns: Vec<Regex>,
    longest: usize,
    masked_any: bool,
}

impl Echoes {
    /// `secret` is printable ASCII. The error may quote it.
    pub(super) fn watch_for(&mut self, secret: &str) -> Result<(), regex::Error> {
        // In any case, because header names come back in lower case and hex digits in either.
        let mut forms = vec![format!("(?i:{})", secret.bytes().map(literal).collect::<String>())];
        if secret.len() >= SHORTEST_ENCODED {
            // Each character may or may not be escaped, as no two encoders agree on which.
            forms = vec![format!("(?i:{}|{})", secret.bytes().map(escaped).collect::<String>(), hex::encode(secret))];
            forms.extend((0..3).map(|offset| in_base64(secret, offset)));
        }
        self.patterns.push(RegexBuilder::new(&forms.join("|")).unicode(false).size_limit(64 << 20).build()?);
        self.longest = self.longest.max(secret.len() * WIDEST_CHARACTER);
        Ok(())
    }

    pub(super) fn masked_any(&self) -> bool {
        self.masked_any
    }

    pub(super) fn mask(&mut self, bytes: &[u8]) -> String {
        String::from_utf8_lossy(&self.mask_body(bytes, false)).into()
    }

    pub(super) fn mask_text(&mut self, text: &str, truncated: bool) -> String {
        String::from_utf8_lossy(&self.mask_body(text.as_bytes(), truncated)).into()
    }

    /// A cut may fall inside an echo, and leave a start that is too short to recognise. So the tail goes unseen.
    pub(super) fn mask_body(&mut self, bytes: &[u8], truncated: bool) -> Vec<u8> {
        let mut hidden = self.find(bytes);
        if truncated && self.longest > 0 {
            hidden.push(bytes.len().saturating_sub(self.longest)..bytes.len());
        }
        hidden.sort_unstable_by_key(|range| range.start);
        self.masked_any |= !hidden.is_empty();

        let mut masked = Vec::new();
        let mut done = 0;
        for range in hidden {
            // A range that overlaps the one before shares its marker.
            if let Some(shown) = bytes.get(done..range.start) {
                masked.extend_from_slice(shown);
                masked.extend_from_slice(MARKER.as_bytes());
            }
            done = done.max(range.end);
        }
        masked.extend_from_slice(bytes.get(done..).unwrap_or_default());
        masked
    }

    /// Whether a wrong charset turned an echo in `bytes` into other characters, from which it could be worked out.
    pub(super) fn is_garbled(&self, bytes: &[u8], decoded: &str) -> bool {
        self.find(bytes).len() > self.find(decoded.as_bytes()).len()
    }

    fn find(&self, bytes: &[u8]) -> Vec<Range<usize>> {
        self.patterns.iter().flat_map(|pattern| pattern.find_iter(bytes).map(|echo| echo.range())).collect()
    }
}

fn literal(byte: u8) -> String {
    format!(r"\x{byte:02x}")
}

/// A character as it is, or escaped for a URL, a form or JSON.
fn escaped(byte: u8) -> String {
    let plain = literal(byte);
    match byte {
        b' ' => r"(?:%20|\+|\x20)".into(),
        _ if byte.is_ascii_alphanumeric() => format!("(?:%{byte:02x}|{plain})"),
        _ => format!(r"(?i:%{byte:02x}|\\u00{byte:02x}|\\?{plain})"),
    }
}

/// The secret within longer base64 of either alphabet, where it starts `offset` bytes into a group of three.
fn in_base64(secret: &str, offset: usize) -> String {
    let encoded = STANDARD_NO_PAD.encode([&vec![0; offset], secret.as_bytes()].concat());
    let first_bit = offset * 8;
    let end_bit = (offset + secret.len()) * 8;
    let own_digits = encoded.bytes().take(end_bit / 6).skip(first_bit.div_ceil(6)).map(|digit| match digit {
        b'+' => format!("(?:-|{})", escaped(digit)),
        b'/' => format!("(?:_|{})", escaped(digit)),
        _ => literal(digit),
    });
    // The digit at each end may hold bits of both the secret and its neighbour.
    let before = if first_bit.is_multiple_of(6) { String::new() } else { format!("{BASE64_DIGIT}?") };
    let after = if end_bit.is_multiple_of(6) { String::new() } else { format!("{BASE64_DIGIT}?={{0,2}}") };
    format!("{before}{}{after}", own_digits.collect::<Vec<_>>().join(r"(?:\r?\n)?"))
}
