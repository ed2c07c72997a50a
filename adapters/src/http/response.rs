//! Turns a server's response into an operation's result and verdict, with its size capped and its secrets masked.

use std::collections::BTreeMap;

use hyper::ext::ReasonPhrase;
use melra_core::{
    adapter::{Fault, Output, Verdict},
    operation::{HttpOp, http::Method},
};
use reqwest::{StatusCode, header::HeaderMap};
use serde::Serialize;
use url::Url;

use super::{
    body::{Body, BodyWarning},
    error::HttpError,
    masking::{REDACTION_MARKER, SecretMasker},
};

/// The result of an HTTP operation, as its caller sees it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct HttpResult {
    /// Whether the status is 2xx.
    success: bool,
    status: u16,
    status_text: String,
    headers: BTreeMap<String, String>,
    content: String,
    /// This is `base64` if the body is not text.
    #[serde(skip_serializing_if = "Option::is_none")]
    encoding: Option<&'static str>,
    /// How many bytes of the body were kept, once decompressed.
    bytes: usize,
    truncated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<String>,
    url: String,
    method: Method,
    /// The names of the credentials that were sent.
    credentials: Vec<String>,
    /// The marker that stands in for a secret, if any part of the response was masked.
    #[serde(skip_serializing_if = "Option::is_none")]
    redactions: Option<[&'static str; 1]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    idempotency_key: Option<String>,
    /// Whether this is a read whose body cannot be decoded. A read is made for its body, so it fails without one,
    /// whereas a change has happened all the same.
    #[serde(skip)]
    is_undecodable_read: bool,
}

impl HttpResult {
    /// Reads the rest of `response`, which answers `operation`.
    pub(super) async fn read(
        mut response: reqwest::Response,
        operation: &HttpOp,
        url: Url,
        credentials: Vec<String>,
        mut masker: SecretMasker,
    ) -> Result<Self, HttpError> {
        let status = response.status();
        if status == StatusCode::SWITCHING_PROTOCOLS {
            return Err(HttpError::UpgradeRefused);
        }
        let max_bytes = operation.max_response_bytes.try_into().unwrap_or(usize::MAX);
        let body = Body::read(&mut response, max_bytes, &mut masker).await?;

        // hyper keeps the server's own phrase only if it is not the usual one.
        let usual_phrase = status.canonical_reason().unwrap_or_default().as_bytes();
        let phrase = response.extensions().get().map_or(usual_phrase, ReasonPhrase::as_bytes);
        let status_text = masker.mask_header(phrase);
        let headers = mask_headers(response.headers(), &mut masker);

        let is_undecodable = body.warning == Some(BodyWarning::Undecodable);
        Ok(Self {
            success: status.is_success(),
            status: status.as_u16(),
            status_text,
            headers,
            content: body.content,
            encoding: if body.warning == Some(BodyWarning::NotText) { Some("base64") } else { None },
            bytes: body.size,
            truncated: body.truncated,
            warning: body.warning.as_ref().map(BodyWarning::to_string),
            url: url.into(),
            method: operation.method,
            credentials,
            redactions: if masker.has_masked_any() { Some([REDACTION_MARKER]) } else { None },
            idempotency_key: operation.idempotency_key.clone(),
            is_undecodable_read: is_undecodable && !operation.classify().effect.is_change(),
        })
    }

    /// Pairs the result with its verdict: whether the status means success, the server's refusal, the server's own
    /// error, or an unknown outcome.
    pub(super) fn to_output(&self) -> Result<Output, Fault> {
        let error = format!("http_status:{}", self.status);
        let verdict = match self.status {
            200..=299 if self.is_undecodable_read => Verdict::Declined(BodyWarning::Undecodable.to_string()),
            200..=299 => Verdict::Succeeded,
            300..=499 => Verdict::Declined(error),
            // A gateway gave up on a server that may have gone on to do the work.
            502 | 504 => Verdict::Unknown(error),
            _ => Verdict::Faltered(error),
        };
        Output::new(self, verdict)
    }
}

/// Masks each header's name and value. The values of a repeated header are joined by commas.
fn mask_headers(headers: &HeaderMap, masker: &mut SecretMasker) -> BTreeMap<String, String> {
    let mut masked = BTreeMap::new();
    for name in headers.keys() {
        let values: Vec<_> = headers.get_all(name).iter().map(|value| value.as_bytes()).collect();
        let joined = values.join(&b", "[..]);
        masked.insert(masker.mask_header(name.as_ref()), masker.mask_header(&joined));
    }
    masked
}
