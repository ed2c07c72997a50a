//! An incoming HTTP request, and the checks that every listener makes of one.

use std::{borrow::Cow, time::Duration};

use bytes::Bytes;
use http::{
    Method, Request,
    header::{self, AsHeaderName},
    request::Parts,
};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use tokio::{runtime::Handle, time::timeout};
use url::form_urlencoded;

use super::response::Rejection;
use crate::jsonrpc::MAX_MESSAGE_BYTES;

/// The limit on any body but MCP's. Most such routes take no credential, so anyone on this machine may send one.
pub(super) const MAX_FORM_BYTES: usize = 1024 * 1024;
const BODY_TIMEOUT: Duration = Duration::from_secs(60);
/// How long the unread body of a refused request is read and thrown away.
const DISCARD_TIMEOUT: Duration = Duration::from_secs(10);
const LOOPBACK_HOSTS: [&str; 3] = ["127.0.0.1", "localhost", "[::1]"];

/// A request whose head has arrived, and whose body is read only if a route asks for it.
pub(super) struct HttpRequest {
    pub head: Parts,
    /// The body, until it has been read to its end.
    body: Option<Incoming>,
}

/// The URL-encoded fields of a query or a form.
#[derive(Clone, Copy)]
pub(super) struct FormFields<'a>(pub &'a [u8]);

impl<'a> FormFields<'a> {
    /// Returns the first value of the field `name`. An empty value counts as none.
    pub(super) fn get(self, name: &str) -> Option<Cow<'a, str>> {
        let (_, value) = form_urlencoded::parse(self.0).find(|(key, _)| key == name)?;
        if value.is_empty() { None } else { Some(value) }
    }
}

impl From<Request<Incoming>> for HttpRequest {
    fn from(request: Request<Incoming>) -> Self {
        let (head, body) = request.into_parts();
        Self { head, body: Some(body) }
    }
}

impl HttpRequest {
    pub(super) fn path(&self) -> &str {
        self.head.uri.path()
    }

    pub(super) fn query(&self) -> FormFields<'_> {
        FormFields(self.head.uri.query().unwrap_or_default().as_bytes())
    }

    pub(super) fn header(&self, name: impl AsHeaderName) -> Option<&str> {
        std::str::from_utf8(self.head.headers.get(name)?.as_bytes()).ok()
    }

    pub(super) fn bearer_token(&self) -> Option<&str> {
        let (scheme, token) = self.header(header::AUTHORIZATION)?.split_once(' ')?;
        if scheme.eq_ignore_ascii_case("bearer") { Some(token.trim()) } else { None }
    }

    /// Returns this server's origin as the `Host` header spells it. A host that is not loopback is refused, because it
    /// may be a web page's own name that DNS has rebound to this machine.
    pub(super) fn server_origin(&self) -> Result<String, Rejection> {
        let has_one_host = self.head.headers.get_all(header::HOST).iter().count() == 1;
        match self.header(header::HOST) {
            Some(host) if has_one_host && is_loopback_host(host) => Ok(format!("http://{host}")),
            _ => Err(Rejection::HostNotAllowed),
        }
    }

    pub(super) fn has_origin(&self) -> bool {
        self.head.headers.contains_key(header::ORIGIN)
    }

    /// Refuses a request that a page of another origin has sent. A request without `Origin` passes.
    pub(super) fn check_origin(&self, server_origin: &str) -> Result<(), Rejection> {
        let mut origins = self.head.headers.get_all(header::ORIGIN).iter();
        let is_same_origin = origins.all(|origin| origin.as_bytes().eq_ignore_ascii_case(server_origin.as_bytes()));
        if is_same_origin { Ok(()) } else { Err(Rejection::OriginNotAllowed) }
    }

    /// Checks the method against a list like `GET, POST`. Every route calls this, so it also refuses a declared body
    /// that is longer than any route would take.
    pub(super) fn require_method(&self, methods: &'static str) -> Result<(), Rejection> {
        if !methods.split(", ").any(|method| method == self.head.method) {
            return Err(Rejection::MethodNotAllowed(methods));
        }
        self.declared_length(MAX_MESSAGE_BYTES)?;
        Ok(())
    }

    pub(super) fn is_post(&self) -> bool {
        self.head.method == Method::POST
    }

    pub(super) fn require_json(&self) -> Result<(), Rejection> {
        let content_type = self.header(header::CONTENT_TYPE).unwrap_or_default();
        let media_type = content_type.split(';').next().unwrap_or_default().trim();
        if media_type.eq_ignore_ascii_case("application/json") { Ok(()) } else { Err(Rejection::JsonRequired) }
    }

    /// Reads the whole body, of at most `limit` bytes, and returns it without any byte order mark.
    pub(super) async fn read_body(&mut self, limit: usize) -> Result<Bytes, Rejection> {
        let mut bytes = Vec::with_capacity(self.declared_length(limit)?);
        let Some(body) = &mut self.body else { return Ok(Bytes::new()) };
        let read = async {
            while let Some(frame) = body.frame().await {
                let piece = frame.map_err(|_| Rejection::BodyIncomplete)?.into_data().unwrap_or_default();
                if bytes.len() + piece.len() > limit {
                    return Err(Rejection::BodyTooLarge(limit));
                }
                bytes.extend_from_slice(&piece);
            }
            Ok(())
        };
        timeout(BODY_TIMEOUT, read).await.map_err(|_| Rejection::BodyIncomplete)??;
        self.body = None;

        let byte_order_mark = "\u{feff}".as_bytes();
        let bytes = Bytes::from(bytes);
        Ok(if bytes.starts_with(byte_order_mark) { bytes.slice(byte_order_mark.len()..) } else { bytes })
    }

    /// Returns the length that the request declares for its body, unless that is over `limit`.
    fn declared_length(&self, limit: usize) -> Result<usize, Rejection> {
        let declared = self.body.as_ref().map_or(0, |body| body.size_hint().lower());
        usize::try_from(declared).ok().filter(|length| *length <= limit).ok_or(Rejection::BodyTooLarge(limit))
    }
}

/// Reads and discards any unread body. Closing a connection with input unread resets it, and a client that is still
/// sending would never see the rejection.
impl Drop for HttpRequest {
    fn drop(&mut self) {
        let Some(mut body) = self.body.take() else { return };
        // A client that sent `Expect: 100-continue` sends no body unless the server starts to read it.
        let awaits_continue = self.head.headers.contains_key(header::EXPECT);
        if body.is_end_stream() || awaits_continue {
            return;
        }

        if let Ok(runtime) = Handle::try_current() {
            let discard = async move { while let Some(Ok(_)) = body.frame().await {} };
            runtime.spawn(timeout(DISCARD_TIMEOUT, discard));
        }
    }
}

/// Returns whether the value of a `Host` header, with or without a port, names this machine.
fn is_loopback_host(host: &str) -> bool {
    let is_port = |digits: &str| digits.bytes().all(|digit| digit.is_ascii_digit()) && digits.parse::<u16>().is_ok();
    let name = match host.rsplit_once(':') {
        Some((name, port)) if is_port(port) => name,
        _ => host,
    };
    LOOPBACK_HOSTS.iter().any(|loopback| name.eq_ignore_ascii_case(loopback))
}
