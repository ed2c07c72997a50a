//! What the server said: capped, masked and judged.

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
    echo::{Echoes, MARKER},
    error::HttpError,
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Response {
    success: bool,
    status: u16,
    status_text: String,
    headers: BTreeMap<String, String>,
    content: String,
    bytes: usize,
    truncated: bool,
    url: String,
    method: Method,
    credentials: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    redactions: Option<[&'static str; 1]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    idempotency_key: Option<String>,
}

impl Response {
    pub(super) async fn read(
        mut reply: reqwest::Response,
        operation: &HttpOp,
        url: Url,
        credentials: Vec<String>,
        mut echoes: Echoes,
    ) -> Result<Self, HttpError> {
        let status = reply.status();
        if status == StatusCode::SWITCHING_PROTOCOLS {
            return Err(HttpError::UpgradeRefused);
        }
        let cap = operation.max_response_bytes.try_into().unwrap_or(usize::MAX);
        let (body, truncated) = body_within(&mut reply, cap).await?;
        // hyper keeps the server's own phrase only if it is not the usual one.
        let usual_phrase = status.canonical_reason().unwrap_or_default().as_bytes();
        let phrase = reply.extensions().get().map_or(usual_phrase, ReasonPhrase::as_bytes);
        Ok(Self {
            success: status.is_success(),
            status: status.as_u16(),
            status_text: echoes.mask(phrase),
            headers: masked_headers(reply.headers(), &mut echoes),
            content: if truncated { echoes.mask_truncated(&body) } else { echoes.mask(&body) },
            bytes: body.len(),
            truncated,
            url: url.into(),
            method: operation.method,
            credentials,
            redactions: echoes.masked_any().then_some([MARKER]),
            idempotency_key: operation.idempotency_key.clone(),
        })
    }

    pub(super) fn output(&self) -> Result<Output, Fault> {
        let error = format!("http_status:{}", self.status);
        let verdict = match self.status {
            200..=299 => Verdict::Succeeded,
            300..=499 => Verdict::Declined(error),
            // A gateway gave up on a server that may have gone on to do the work.
            502 | 504 => Verdict::Unknown(error),
            _ => Verdict::Faltered(error),
        };
        Output::new(self, verdict)
    }
}

/// The first `cap` bytes, and whether there were more.
async fn body_within(reply: &mut reqwest::Response, cap: usize) -> Result<(Vec<u8>, bool), HttpError> {
    let mut body = Vec::new();
    while let Some(chunk) = reply.chunk().await.map_err(|_| HttpError::ResponseIncomplete)? {
        let room = cap - body.len();
        body.extend_from_slice(chunk.get(..room).unwrap_or(&chunk));
        if chunk.len() > room {
            return Ok((body, true));
        }
    }
    Ok((body, false))
}

fn masked_headers(headers: &HeaderMap, echoes: &mut Echoes) -> BTreeMap<String, String> {
    let masked = headers.keys().map(|name| {
        let values: Vec<_> = headers.get_all(name).iter().map(|value| value.as_bytes()).collect();
        (echoes.mask(name.as_ref()), echoes.mask(&values.join(&b", "[..])))
    });
    masked.collect()
}
