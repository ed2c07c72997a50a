//! Helpers that build an HTTP adapter, send requests through it, and encode bodies.

use std::{io::Write, path::Path};

use flate2::{Compression, write::GzEncoder};
use melra_adapters::HttpAdapter;
use melra_core::{
    adapter::{Adapter, Fault, Observation, Output, Permit, Probe, Survey},
    operation::{HttpOp, http::Method},
};
use serde_json::{Value, json};

use crate::support::{adapter_context, dispatch_handle, operation};

/// A timeout that is longer than any test takes.
pub(super) const LONG_TIMEOUT_MS: u64 = 120_000;

pub(super) fn adapter_with_policy(policy: Value) -> HttpAdapter {
    HttpAdapter::new(adapter_context(Path::new("/workspace"), &policy))
}

/// Builds the permit for a request from its JSON fields, without `kind` and `action`.
pub(super) fn permit(mut fields: Value) -> Permit {
    fields["kind"] = "http".into();
    fields["action"] = "request".into();
    Permit::unclaimed(operation(fields), Survey::default())
}

pub(super) async fn send_with(adapter: &HttpAdapter, fields: Value) -> Result<Output, Fault> {
    adapter.dispatch(permit(fields), dispatch_handle()).await
}

/// Sends a request through a new adapter with the default policy.
pub(super) async fn send(fields: Value) -> Result<Output, Fault> {
    send_with(&adapter_with_policy(json!({})), fields).await
}

/// Asks for `url` as the kernel does when it checks evidence.
pub(super) async fn observe(adapter: &HttpAdapter, url: String) -> Observation {
    adapter.observe(&Probe::Http(HttpOp::without_headers_or_body(Method::Get, url, LONG_TIMEOUT_MS))).await
}

pub(super) fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Encodes `text` as little-endian UTF-16.
pub(super) fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}
