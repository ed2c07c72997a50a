//! Reads a response's body for a result: decompresses it, cuts it at the size limit, decodes it and masks secrets.

use base64::{Engine, prelude::BASE64_STANDARD};
use encoding_rs::UTF_8;
use melra_core::charset::Charset;
use reqwest::header::{CONTENT_TYPE, HeaderMap};
use tokio::{sync::mpsc, task::spawn_blocking};

use super::{
    compression::{Coding, decompress, parse_codings},
    error::HttpError,
    masking::SecretMasker,
};

/// The media types outside `text/` that are text, by the end of their names.
const TEXT_TYPE_ENDINGS: [&str; 6] = ["json", "/xml", "+xml", "javascript", "yaml", "urlencoded"];

/// A response's body, ready to be shown.
#[derive(Default)]
pub(super) struct Body {
    /// The masked text, or base64 if the warning is [`BodyWarning::NotText`].
    pub(super) content: String,
    /// How many bytes were kept, once decompressed.
    pub(super) size: usize,
    pub(super) truncated: bool,
    pub(super) warning: Option<BodyWarning>,
}

/// Why a body's `content` may not be the server's text.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub(super) enum BodyWarning {
    #[error("http_body_undecodable: the body is not what its Content-Encoding says, or not gzip, deflate, br or zstd")]
    Undecodable,
    #[error("http_body_not_text: the body is not text, so content holds it as base64")]
    NotText,
    #[error("http_body_text_invalid: bytes that are invalid in the declared charset, or else in UTF-8, became U+FFFD")]
    InvalidText,
    #[error("http_charset_unknown: the body was read as UTF-8, because its declared charset is not known")]
    UnknownCharset,
    #[error("http_content_encoding_unknown: the body is given as it came, because its Content-Encoding is not known")]
    UnknownCoding,
}

/// The parts of a `Content-Type` header, in lower case.
struct ContentType {
    media_type: String,
    charset: Option<String>,
}

impl Body {
    pub(super) async fn read(
        response: &mut reqwest::Response,
        max_bytes: usize,
        masker: &mut SecretMasker,
    ) -> Result<Self, HttpError> {
        let codings = parse_codings(response.headers());
        let are_codings_known = codings.is_some();
        // One byte past the limit shows that there was more.
        let read_limit = max_bytes.saturating_add(1);
        let bytes = match codings {
            Some(codings) if !codings.is_empty() => read_decompressed(response, codings, read_limit).await?,
            _ => Some(read_raw(response, read_limit).await?),
        };
        let Some(bytes) = bytes else { return Ok(Self::undecodable()) };

        let body = Self::decode(bytes, max_bytes, &ContentType::from_headers(response.headers()), masker);
        if are_codings_known || body.size == 0 {
            return Ok(body);
        }
        // Some servers name a charset, or `none`, as the coding of plain text. So clean text is let through.
        Ok(match body.warning {
            None => Self { warning: Some(BodyWarning::UnknownCoding), ..body },
            Some(_) => Self::undecodable(),
        })
    }

    /// Stands in for a body that cannot be decompressed.
    ///
    /// The bytes are withheld, because an echoed credential could not be found in them. The body counts as truncated,
    /// so that a check of its content is left undecided instead of failing.
    fn undecodable() -> Self {
        Self { truncated: true, warning: Some(BodyWarning::Undecodable), ..Self::default() }
    }

    /// Cuts decompressed `bytes` at `max_bytes`, decodes them from their charset, and masks them.
    fn decode(mut bytes: Vec<u8>, max_bytes: usize, content_type: &ContentType, masker: &mut SecretMasker) -> Self {
        let truncated = bytes.len() > max_bytes;
        bytes.truncate(max_bytes);
        let label = match content_type.charset.as_deref() {
            // All ASCII is UTF-8 too.
            None | Some("ascii" | "us-ascii") => "utf-8",
            Some(label) => label,
        };
        let encoding = label.parse().ok().map(Charset::encoding);
        let mut decoder = encoding.unwrap_or(UTF_8).new_decoder();
        let mut text = String::with_capacity(decoder.max_utf8_buffer_length(bytes.len()).unwrap_or_default());
        // A character that the cut divides is left out, and does not count as invalid.
        let (_, _, has_invalid_bytes) = decoder.decode_to_string(&bytes, &mut text, !truncated);

        let body = Self { size: bytes.len(), truncated, ..Self::default() };
        if has_invalid_bytes && !content_type.is_text() {
            let content = BASE64_STANDARD.encode(masker.mask_bytes(&bytes, truncated));
            return Self { content, warning: Some(BodyWarning::NotText), ..body };
        }
        // The declared charset garbled an echoed secret past recognition, so the body is read as UTF-8 instead.
        if masker.decoding_hides_echo(&bytes, &text) {
            text = String::from_utf8_lossy(&bytes).into();
            return Self {
                content: masker.mask_text(&text, truncated),
                warning: Some(BodyWarning::InvalidText),
                ..body
            };
        }

        let warning = if has_invalid_bytes {
            Some(BodyWarning::InvalidText)
        } else if encoding.is_none() && !bytes.is_empty() {
            Some(BodyWarning::UnknownCharset)
        } else {
            None
        };
        Self { content: masker.mask_text(&text, truncated), warning, ..body }
    }
}

impl ContentType {
    fn from_headers(headers: &HeaderMap) -> Self {
        let value = headers.get(CONTENT_TYPE).map(|value| String::from_utf8_lossy(value.as_bytes()));
        let value = value.unwrap_or_default().to_ascii_lowercase();
        let mut parts = value.split(';').map(str::trim);
        let media_type = parts.next().unwrap_or_default().to_owned();
        let charset = parts.find_map(|parameter| parameter.strip_prefix("charset="));
        Self { media_type, charset: charset.map(|label| label.trim_matches(['"', '\'']).to_owned()) }
    }

    /// Whether the media type is one of text. A body of no declared type is taken for text.
    fn is_text(&self) -> bool {
        self.media_type.is_empty()
            || self.media_type.starts_with("text/")
            || TEXT_TYPE_ENDINGS.iter().any(|ending| self.media_type.ends_with(ending))
    }
}

/// Reads the body as it comes, until it ends or `limit` bytes have arrived.
async fn read_raw(response: &mut reqwest::Response, limit: usize) -> Result<Vec<u8>, HttpError> {
    let mut bytes = Vec::new();
    while bytes.len() < limit
        && let Some(chunk) = response.chunk().await.map_err(|_| HttpError::ResponseIncomplete)?
    {
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

/// Reads and decompresses up to `limit` bytes. Returns `None` if the body is not what its codings say.
async fn read_decompressed(
    response: &mut reqwest::Response,
    codings: Vec<Coding>,
    limit: usize,
) -> Result<Option<Vec<u8>>, HttpError> {
    // The connection stays with this future, so dropping the future closes it and also ends the decoder's thread.
    let (to_decoder, chunks) = mpsc::channel(1);
    let decoder = spawn_blocking(move || decompress(chunks, &codings, limit as u64));

    let mut connection_broke = false;
    loop {
        let next = tokio::select! {
            next = response.chunk() => next,
            () = to_decoder.closed() => break,
        };
        connection_broke = next.is_err();
        let Ok(Some(chunk)) = next else { break };
        // A decoder that has gone has all that it needs.
        let _ = to_decoder.send(chunk.into()).await;
    }
    drop(to_decoder);

    let decoded = decoder.await.ok().and_then(Result::ok);
    let reached_limit = decoded.as_ref().is_some_and(|bytes| bytes.len() == limit);
    if connection_broke && !reached_limit { Err(HttpError::ResponseIncomplete) } else { Ok(decoded) }
}
