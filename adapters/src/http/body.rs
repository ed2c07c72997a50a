//! A response's body as a result gives it: decompressed, cut at the limit, decoded and masked.

use base64::{Engine, prelude::BASE64_STANDARD};
use encoding_rs::UTF_8;
use melra_core::charset::Charset;
use reqwest::header::{CONTENT_TYPE, HeaderMap};
use tokio::{sync::mpsc, task::spawn_blocking};

use super::{
    compression::{Coding, codings, decompress},
    echo::Echoes,
    error::HttpError,
};

/// The media types outside `text/` that are text, by the end of their names.
const TEXT_TYPE_ENDINGS: [&str; 6] = ["json", "/xml", "+xml", "javascript", "yaml", "urlencoded"];

#[derive(Default)]
pub(super) struct Body {
    pub(super) content: String,
    /// How many bytes were kept, once decompressed.
    pub(super) bytes: usize,
    pub(super) truncated: bool,
    pub(super) warning: Option<Warning>,
}

/// Why `content` may not be the server's text.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub(super) enum Warning {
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

struct ContentType {
    media_type: String,
    charset: Option<String>,
}

impl Body {
    pub(super) async fn read(
        reply: &mut reqwest::Response,
        cap: usize,
        echoes: &mut Echoes,
    ) -> Result<Self, HttpError> {
        let codings = codings(reply.headers());
        // One byte past the cap shows that there was more.
        let limit = cap.saturating_add(1);
        let bytes = match codings.clone() {
            Some(codings) if !codings.is_empty() => decompressed(reply, codings, limit).await?,
            _ => Some(uncompressed(reply, limit).await?),
        };
        let Some(bytes) = bytes else { return Ok(Self::undecodable()) };
        let body = Self::decode(bytes, cap, &ContentType::of(reply.headers()), echoes);
        if codings.is_some() || body.bytes == 0 {
            return Ok(body);
        }
        // Some servers name a charset, or `none`, as the coding of plain text.
        Ok(match body.warning {
            None => Self { warning: Some(Warning::UnknownCoding), ..body },
            Some(_) => Self::undecodable(),
        })
    }

    /// The bytes are withheld, since an echoed credential could not be found in them. Evidence takes a truncated body
    /// for no answer, and not for a miss.
    fn undecodable() -> Self {
        Self { truncated: true, warning: Some(Warning::Undecodable), ..Self::default() }
    }

    fn decode(mut bytes: Vec<u8>, cap: usize, content_type: &ContentType, echoes: &mut Echoes) -> Self {
        let truncated = bytes.len() > cap;
        bytes.truncate(cap);
        let label = match content_type.charset.as_deref() {
            // All ASCII is UTF-8 too.
            None | Some("ascii" | "us-ascii") => "utf-8",
            Some(label) => label,
        };
        let declared = label.parse().ok().map(Charset::encoding);
        let mut decoder = declared.unwrap_or(UTF_8).new_decoder();
        let mut text = String::with_capacity(decoder.max_utf8_buffer_length(bytes.len()).unwrap_or_default());
        // A character that the cut divides is left out, and does not count as invalid.
        let (_, _, has_invalid_bytes) = decoder.decode_to_string(&bytes, &mut text, !truncated);

        let body = Self { bytes: bytes.len(), truncated, ..Self::default() };
        if has_invalid_bytes && !content_type.is_text() {
            let content = BASE64_STANDARD.encode(echoes.mask_body(&bytes, truncated));
            return Self { content, warning: Some(Warning::NotText), ..body };
        }
        if echoes.is_garbled(&bytes, &text) {
            text = String::from_utf8_lossy(&bytes).into();
            return Self { content: echoes.mask_text(&text, truncated), warning: Some(Warning::InvalidText), ..body };
        }
        let warning = match declared {
            _ if has_invalid_bytes => Some(Warning::InvalidText),
            None if !bytes.is_empty() => Some(Warning::UnknownCharset),
            _ => None,
        };
        Self { content: echoes.mask_text(&text, truncated), warning, ..body }
    }
}

impl ContentType {
    fn of(headers: &HeaderMap) -> Self {
        let value = headers.get(CONTENT_TYPE).map(|value| String::from_utf8_lossy(value.as_bytes()));
        let value = value.unwrap_or_default().to_ascii_lowercase();
        let mut parts = value.split(';').map(str::trim);
        let media_type = parts.next().unwrap_or_default().to_owned();
        let charset = parts.find_map(|parameter| parameter.strip_prefix("charset="));
        Self { media_type, charset: charset.map(|label| label.trim_matches(['"', '\'']).to_owned()) }
    }

    /// A body of no declared type is taken for text.
    fn is_text(&self) -> bool {
        self.media_type.is_empty()
            || self.media_type.starts_with("text/")
            || TEXT_TYPE_ENDINGS.iter().any(|ending| self.media_type.ends_with(ending))
    }
}

async fn uncompressed(reply: &mut reqwest::Response, limit: usize) -> Result<Vec<u8>, HttpError> {
    let mut bytes = Vec::new();
    while bytes.len() < limit
        && let Some(chunk) = reply.chunk().await.map_err(|_| HttpError::ResponseIncomplete)?
    {
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

/// `None` if the body is not what its codings say.
async fn decompressed(
    reply: &mut reqwest::Response,
    codings: Vec<Coding>,
    limit: usize,
) -> Result<Option<Vec<u8>>, HttpError> {
    // The connection stays with this future, so dropping the future closes it and also ends the decoder's thread.
    let (to_decoder, chunks) = mpsc::channel(1);
    let decoder = spawn_blocking(move || decompress(chunks, &codings, limit as u64));
    let mut is_broken_off = false;
    loop {
        let next = tokio::select! {
            next = reply.chunk() => next,
            () = to_decoder.closed() => break,
        };
        is_broken_off = next.is_err();
        let Ok(Some(chunk)) = next else { break };
        // A decoder that has gone has all that it needs.
        let _ = to_decoder.send(chunk.into()).await;
    }
    drop(to_decoder);
    let decoded = decoder.await.ok().and_then(Result::ok);
    let reached_limit = decoded.as_ref().is_some_and(|bytes| bytes.len() == limit);
    if is_broken_off && !reached_limit { Err(HttpError::ResponseIncomplete) } else { Ok(decoded) }
}
