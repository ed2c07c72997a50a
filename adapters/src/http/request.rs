//! Builds an agent's request, in a form that can only mean what policy took it to mean.

use melra_core::operation::{HttpOp, http::Method};
use reqwest::{
    Request,
    header::{ACCEPT_ENCODING, CONNECTION, CONTENT_LENGTH, HeaderName, HeaderValue},
};
use url::Url;

use super::error::HttpError;

const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

/// The headers that a caller may not set.
const FORBIDDEN_HEADERS: &[&str] = &[
    // These say where one request ends and the next begins.
    "content-length",
    "expect",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    // These replace the host, path or method that policy judged and that a credential is scoped to.
    "forwarded",
    "host",
    "x-forwarded-host",
    "x-http-method",
    "x-http-method-override",
    "x-method-override",
    "x-original-url",
    "x-rewrite-url",
];

/// The values that a `Connection` header may have. Anything else there names a header for a proxy to drop.
const ALLOWED_CONNECTION_OPTIONS: &[&str] = &["close", "keep-alive", "upgrade"];

/// Builds the request for `operation`, to its checked `url`, with no credentials yet.
pub(super) fn build_request(operation: &HttpOp, url: Url) -> Result<Request, HttpError> {
    let method = match operation.method {
        Method::Get => reqwest::Method::GET,
        Method::Head => reqwest::Method::HEAD,
        Method::Post => reqwest::Method::POST,
        Method::Put => reqwest::Method::PUT,
        Method::Patch => reqwest::Method::PATCH,
        Method::Delete => reqwest::Method::DELETE,
    };
    let mut request = Request::new(method, url);
    let headers = request.headers_mut();
    for (name, value) in &operation.headers {
        let name = HeaderName::try_from(name).map_err(|_| HttpError::HeaderNameInvalid)?;
        if !is_header_allowed(&name, value) {
            return Err(HttpError::HeaderNotAllowed(name.to_string()));
        }
        let value = parse_header_value(&name, value)?;
        headers.try_append(&name, value).map_err(|_| HttpError::HeaderNotAllowed(name.to_string()))?;
    }
    if let Some(key) = &operation.idempotency_key {
        headers.insert(IDEMPOTENCY_KEY, parse_header_value(&IDEMPOTENCY_KEY, key)?);
    }
    // The caller's own list could name a coding that MELRA cannot undo.
    headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    // An empty body would go with no length, which many servers refuse for these methods.
    if matches!(operation.method, Method::Post | Method::Put | Method::Patch) {
        headers.insert(CONTENT_LENGTH, operation.content.as_ref().map_or(0, String::len).into());
    }
    *request.body_mut() = operation.content.clone().map(Into::into);
    Ok(request)
}

fn is_header_allowed(name: &HeaderName, value: &str) -> bool {
    if name == CONNECTION {
        return value.to_ascii_lowercase().split(',').all(|option| ALLOWED_CONNECTION_OPTIONS.contains(&option.trim()));
    }
    // Gateways in the CGI tradition read `_` as `-`.
    !FORBIDDEN_HEADERS.contains(&name.as_str().replace('_', "-").as_str())
}

fn parse_header_value(name: &HeaderName, value: &str) -> Result<HeaderValue, HttpError> {
    HeaderValue::try_from(value).map_err(|_| HttpError::HeaderValueInvalid(name.to_string()))
}
