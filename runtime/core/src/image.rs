//! Recognises the image formats that a model can be shown.

/// The media type that the first bytes declare, or `None` if they begin no known image.
///
/// A model's provider refuses a whole conversation over one wrong type, so neither a file's name nor an upstream
/// server's word is trusted.
pub fn media_type(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        _ => None,
    }
}
