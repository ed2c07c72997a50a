//! The character set of a file's text. It is declared, by a byte order mark or by the request, and never guessed.

use std::{borrow::Cow, fmt, str::FromStr};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use serde::{Deserialize, Serialize};

/// The character with which a file may begin in order to declare its charset.
pub const BYTE_ORDER_MARK: char = '\u{feff}';

/// One of the WHATWG Encoding Standard's encodings.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Charset(&'static Encoding);

/// The error for a label that names no supported charset.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("not a known charset; give a name such as utf-8, latin1, windows-1251, shift_jis, gbk or utf-16le")]
pub struct UnknownCharset;

impl Charset {
    pub fn utf8() -> Self {
        Self(UTF_8)
    }

    /// The charset that the byte order mark at the start of `bytes` declares.
    pub fn from_byte_order_mark(bytes: &[u8]) -> Option<Self> {
        // This is the mark of UTF-32, which is not supported. It begins with the mark of UTF-16, and would pass for
        // that.
        if bytes.starts_with(b"\xff\xfe\0\0") {
            return None;
        }
        Encoding::for_bom(bytes).map(|(encoding, _)| Self(encoding))
    }

    /// The `encoding_rs` codec, for callers that decode a stream.
    pub fn encoding(self) -> &'static Encoding {
        self.0
    }

    pub fn is_utf8(self) -> bool {
        self.0 == UTF_8
    }

    /// Decodes `bytes`, and keeps any byte order mark in the text. Returns `None` if they are not valid in this
    /// charset.
    pub fn decode(self, bytes: &[u8]) -> Option<Cow<'_, str>> {
        self.0.decode_without_bom_handling_and_without_replacement(bytes)
    }

    /// Encodes `text`. Returns `None` if the charset lacks one of its characters.
    pub fn encode(self, text: &str) -> Option<Cow<'_, [u8]>> {
        // The standard defines no encoder for UTF-16, so the library would give UTF-8.
        if self.0 == UTF_16LE {
            return Some(text.encode_utf16().flat_map(u16::to_le_bytes).collect());
        }
        if self.0 == UTF_16BE {
            return Some(text.encode_utf16().flat_map(u16::to_be_bytes).collect());
        }
        // An encoder may put a similar character in place of one that it lacks, as Shift-JIS does for `¥`.
        let (bytes, ..) = self.0.encode(text);
        let round_trips = self.decode(&bytes).is_some_and(|decoded| decoded == text);
        round_trips.then_some(bytes)
    }

    /// Encodes a whole file. UTF-16 gets a byte order mark, without which other programs could not read it.
    pub fn encode_file(self, text: &str) -> Option<Cow<'_, [u8]>> {
        let is_utf16 = self.0 == UTF_16LE || self.0 == UTF_16BE;
        if is_utf16 && !text.starts_with(BYTE_ORDER_MARK) {
            let marked_text = format!("{BYTE_ORDER_MARK}{text}");
            return self.encode(&marked_text).map(|bytes| bytes.into_owned().into());
        }
        self.encode(text)
    }
}

impl FromStr for Charset {
    type Err = UnknownCharset;

    fn from_str(label: &str) -> Result<Self, UnknownCharset> {
        let label = label.to_ascii_lowercase().replace('_', "-");
        let label = match label.as_str() {
            // The standard reads these as windows-1252, which would let `é` into a file that must be ASCII.
            "ascii" | "us-ascii" => return Err(UnknownCharset),
            // People often write these names as Python does, which the standard does not list.
            "latin-1" => "latin1",
            "cp932" => "shift-jis",
            "utf-16-le" => "utf-16le",
            "utf-16-be" => "utf-16be",
            label => label,
        };
        Encoding::for_label_no_replacement(label.as_bytes()).map(Self).ok_or(UnknownCharset)
    }
}

impl TryFrom<String> for Charset {
    type Error = UnknownCharset;

    fn try_from(label: String) -> Result<Self, UnknownCharset> {
        label.parse()
    }
}

impl From<Charset> for String {
    fn from(charset: Charset) -> Self {
        charset.to_string()
    }
}

impl fmt::Display for Charset {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.0.name())
    }
}
