//! How a file's bytes are carried in a JSON string.

use std::borrow::Cow;

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
};

use crate::{names::named, refusal::Refusal};

named!(
    /// Whether a file's content is carried as text or as base64.
    #[derive(Default)]
    Encoding {
        #[default]
        Utf8 = "utf8",
        Base64 = "base64",
    }
);

const BASE64_WITH_OPTIONAL_PADDING: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

impl Encoding {
    /// The bytes that `content` stands for. Base64 may have whitespace, no padding or the URL-safe alphabet.
    pub fn decode(self, content: &str) -> Result<Cow<'_, [u8]>, Refusal> {
        if self == Self::Utf8 {
            return Ok(content.as_bytes().into());
        }
        let symbols = content.bytes().filter(|byte| !byte.is_ascii_whitespace());
        let standard: Vec<u8> = symbols.map(to_standard_alphabet).collect();
        let bytes = BASE64_WITH_OPTIONAL_PADDING.decode(standard).map_err(|_| Refusal::InvalidBase64)?;
        Ok(bytes.into())
    }
}

/// Maps the two symbols in which URL-safe base64 differs to their standard forms.
fn to_standard_alphabet(symbol: u8) -> u8 {
    match symbol {
        b'-' => b'+',
        b'_' => b'/',
        other => other,
    }
}
