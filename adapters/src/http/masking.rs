//! Hides a credential that a server echoes back, whether as it was sent or encoded for a URL, JSON, hex or base64.

use std::ops::Range;

use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};
use regex::bytes::{Regex, RegexBuilder};

/// The text that a result shows in place of a secret.
pub(super) const REDACTION_MARKER: &str = "[REDACTED_CREDENTIAL]";

/// A shorter secret is masked only as it was sent, because its encodings would turn up by chance.
const MIN_ENCODED_SECRET_BYTES: usize = 8;
/// The most bytes that one character of a secret can take up in an echo, as in `\u003d`.
const MAX_ESCAPED_CHARACTER_BYTES: usize = 6;
const MAX_COMPILED_PATTERN_BYTES: usize = 64 << 20;
/// The pattern for a digit of either base64 alphabet.
const ANY_BASE64_DIGIT: &str = "[A-Za-z0-9+/_-]";

/// Replaces the echoes of one request's secrets in the parts of its response.
#[derive(Default)]
pub(super) struct SecretMasker {
    /// Each pattern matches every form of one secret.
    patterns: Vec<Regex>,
    /// The most bytes that an echo of any of the secrets can take up.
    max_echo_bytes: usize,
    has_masked_any: bool,
}

impl SecretMasker {
    /// Masks `secret`, which must be printable ASCII, from here on. The error may quote the secret, so do not show it.
    pub(super) fn add_secret(&mut self, secret: &str) -> Result<(), regex::Error> {
        let pattern =
            RegexBuilder::new(&secret_pattern(secret)).unicode(false).size_limit(MAX_COMPILED_PATTERN_BYTES).build()?;
        self.patterns.push(pattern);
        self.max_echo_bytes = self.max_echo_bytes.max(secret.len() * MAX_ESCAPED_CHARACTER_BYTES);
        Ok(())
    }

    pub(super) fn has_masked_any(&self) -> bool {
        self.has_masked_any
    }

    /// Masks a header's name or value, or the status text.
    pub(super) fn mask_header(&mut self, bytes: &[u8]) -> String {
        String::from_utf8_lossy(&self.mask_bytes(bytes, false)).into()
    }

    /// Like [`Self::mask_bytes`], for a body that has been decoded.
    pub(super) fn mask_text(&mut self, text: &str, truncated: bool) -> String {
        String::from_utf8_lossy(&self.mask_bytes(text.as_bytes(), truncated)).into()
    }

    /// Replaces each echo with [`REDACTION_MARKER`].
    ///
    /// If the bytes were `truncated`, their tail is masked too, because the cut may have left the start of an echo that
    /// is too short to recognise.
    pub(super) fn mask_bytes(&mut self, bytes: &[u8], truncated: bool) -> Vec<u8> {
        let mut hidden = self.find_echoes(bytes);
        if truncated && self.max_echo_bytes > 0 {
            hidden.push(bytes.len().saturating_sub(self.max_echo_bytes)..bytes.len());
        }
        hidden.sort_unstable_by_key(|range| range.start);
        self.has_masked_any |= !hidden.is_empty();

        let mut masked = Vec::new();
        let mut handled_up_to = 0;
        for range in hidden {
            // A range that overlaps the one before shares its marker.
            if let Some(visible) = bytes.get(handled_up_to..range.start) {
                masked.extend_from_slice(visible);
                masked.extend_from_slice(REDACTION_MARKER.as_bytes());
            }
            handled_up_to = handled_up_to.max(range.end);
        }
        masked.extend_from_slice(bytes.get(handled_up_to..).unwrap_or_default());
        masked
    }

    /// Whether a wrong charset turned an echo in `bytes` into other characters. Masking would miss those characters,
    /// and a reader could still work the secret out from them.
    pub(super) fn decoding_hides_echo(&self, bytes: &[u8], decoded: &str) -> bool {
        self.find_echoes(bytes).len() > self.find_echoes(decoded.as_bytes()).len()
    }

    fn find_echoes(&self, bytes: &[u8]) -> Vec<Range<usize>> {
        self.patterns.iter().flat_map(|pattern| pattern.find_iter(bytes).map(|echo| echo.range())).collect()
    }
}

/// The regex that matches every form of `secret`.
///
/// All but the base64 forms match in any case, because header names come back in lower case and hex digits in either.
fn secret_pattern(secret: &str) -> String {
    if secret.len() < MIN_ENCODED_SECRET_BYTES {
        return format!("(?i:{})", secret.bytes().map(literal_pattern).collect::<String>());
    }
    // Each character may or may not be escaped, because no two encoders agree on which to escape.
    let escaped: String = secret.bytes().map(escaped_pattern).collect();
    let mut forms = vec![format!("(?i:{escaped}|{})", hex::encode(secret))];
    forms.extend((0..3).map(|offset| base64_pattern(secret, offset)));
    forms.join("|")
}

/// The regex for exactly this byte.
fn literal_pattern(byte: u8) -> String {
    format!(r"\x{byte:02x}")
}

/// The regex for a character as it is, or escaped for a URL, a form or JSON.
fn escaped_pattern(byte: u8) -> String {
    let plain = literal_pattern(byte);
    match byte {
        b' ' => r"(?:%20|\+|\x20)".into(),
        _ if byte.is_ascii_alphanumeric() => format!("(?:%{byte:02x}|{plain})"),
        _ => format!(r"(?i:%{byte:02x}|\\u00{byte:02x}|\\?{plain})"),
    }
}

/// The regex for the secret within longer base64 of either alphabet, where it starts `offset` bytes into a group of
/// three. The base64 may be broken into lines.
fn base64_pattern(secret: &str, offset: usize) -> String {
    let encoded = STANDARD_NO_PAD.encode([&vec![0; offset], secret.as_bytes()].concat());
    let first_bit = offset * 8;
    let end_bit = (offset + secret.len()) * 8;

    // Each digit holds six bits. These are the digits that hold bits of the secret alone.
    let own_digits = encoded.bytes().take(end_bit / 6).skip(first_bit.div_ceil(6)).map(|digit| match digit {
        b'+' => format!("(?:-|{})", escaped_pattern(digit)),
        b'/' => format!("(?:_|{})", escaped_pattern(digit)),
        _ => literal_pattern(digit),
    });
    let middle = own_digits.collect::<Vec<_>>().join(r"(?:\r?\n)?");

    // The digit at each end may hold bits of both the secret and its neighbour.
    let before = if first_bit.is_multiple_of(6) { String::new() } else { format!("{ANY_BASE64_DIGIT}?") };
    let after = if end_bit.is_multiple_of(6) { String::new() } else { format!("{ANY_BASE64_DIGIT}?={{0,2}}") };
    format!("{before}{middle}{after}")
}
