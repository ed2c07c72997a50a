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
    body::{Body, Warning},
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
    #[serde(skip_serializing_if = "Option::is_none")]
    encoding: Option<&'static str>,
    bytes: usize,
    truncated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<String>,
    url: String,
    method: Method,
    credentials: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    redactions: Option<[&'static str; 1]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    idempotency_key: Option<String>,
    /// A read is made for its body, so it fails without one. A change has happened all the same.
    #[serde(skip)]
    is_failed_read: bool,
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
        let Body { content, bytes, truncated, warning } = Body::read(&mut reply, cap, &mut echoes).await?;
        // hyper keeps the server's own phrase only if it is not the usual one.
        let usual_phrase = status.canonical_reason().unwrap_or_default().as_bytes();
        let phrase = reply.extensions().get().map_or(usual_phrase, ReasonPhrase::as_bytes);
        Ok(Self {
            success: status.is_success(),
            status: status.as_u16(),
            status_text: echoes.mask(phrase),
            headers: masked_headers(reply.headers(), &mut echoes),
            content,
            encoding: (warning == Some(Warning::NotText)).then_some("base64"),
            bytes,
            truncated,
            warning: warning.as_ref().map(Warning::to_string),
            url: url.into(),
            method: operation.method,
            credentials,
            redactions: echoes.masked_any().then_some([MARKER]),
            idempotency_key: operation.idempotency_key.clone(),
            is_failed_read: warning == Some(Warning::Undecodable) && !operation.classify().effect.is_change(),
        })
    }

    pub(super) fn output(&self) -> Result<Output, Fault> {
        let error = format!("http_status:{}", self.status);
        let verdict = match self.status {
            200..=299 if self.is_failed_read => Verdict::Declined(Warning::Undecodable.to_string()),
            200..=299 => Verdict::Succeeded,
            300..=499 => Verdict::Declined(error),
            // A gateway gave up on a server that may have gone on to do the work.
            502 | 504 => Verdict::Unknown(error),
            _ => Verdict::Faltered(error),
        };
        Output::new(self, verdict)
    }
}

fn masked_headers(headers: &HeaderMap, echoes: &mut Echoes) -> BTreeMap<String, String> {
    let masked = headers.keys().map(|name| {
        let values: Vec<_> = headers.get_all(name).iter().map(|value| value.as_bytes()).collect();
        (echoes.mask(name.as_ref()), echoes.mask(&values.join(&b", "[..])))
    });
    masked.collect()
}
