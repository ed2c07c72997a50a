//! A request, and the checks that every listener makes of one.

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

use super::reply::Rejection;
use crate::LONGEST_LINE;

/// For any body but MCP's. Most such routes take no credential, so anyone on this machine may send one.
pub(super) const LONGEST_FORM: usize = 1024 * 1024;
const BODY_TIME: Duration = Duration::from_secs(60);
const DISCARD_TIME: Duration = Duration::from_secs(10);
const OWN_HOSTS: [&str; 3] = ["127.0.0.1", "localhost", "[::1]"];

pub(super) struct Call {
    pub head: Parts,
    /// Whatever has not been read.
    body: Option<Incoming>,
}

/// The pairs of a query or a form.
#[derive(Clone, Copy)]
pub(super) struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    /// An empty value counts as none.
    pub(super) fn get(self, name: &str) -> Option<Cow<'a, str>> {
        let (_, value) = form_urlencoded::parse(self.0).find(|(key, _)| key == name)?;
        (!value.is_empty()).then_some(value)
    }
}

impl From<Request<Incoming>> for Call {
    fn from(request: Request<Incoming>) -> Self {
        let (head, body) = request.into_parts();
        Self { head, body: Some(body) }
    }
}

impl Call {
    pub(super) fn path(&self) -> &str {
        self.head.uri.path()
    }

    pub(super) fn query(&self) -> Fields<'_> {
        Fields(self.head.uri.query().unwrap_or_default().as_bytes())
    }

    pub(super) fn header(&self, name: impl AsHeaderName) -> Option<&str> {
        std::str::from_utf8(self.head.headers.get(name)?.as_bytes()).ok()
    }

    pub(super) fn bearer(&self) -> Option<&str> {
        let (scheme, token) = self.header(header::AUTHORIZATION)?.split_once(' ')?;
        scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
    }

    /// The origin by which the caller knows this server. Any other name for it may be a web page's, rebound.
    pub(super) fn own_origin(&self) -> Result<String, Rejection> {
        let is_single = self.head.headers.get_all(header::HOST).iter().count() == 1;
        let host = self.header(header::HOST).filter(|host| is_single && is_own_host(host));
        Ok(format!("http://{}", host.ok_or(Rejection::HostNotAllowed)?))
    }

    pub(super) fn has_origin(&self) -> bool {
        self.head.headers.contains_key(header::ORIGIN)
    }

    pub(super) fn check_origin(&self, own: &str) -> Result<(), Rejection> {
        let mut sent = self.head.headers.get_all(header::ORIGIN).iter();
        let is_own = sent.all(|origin| origin.as_bytes().eq_ignore_ascii_case(own.as_bytes()));
        is_own.then_some(()).ok_or(Rejection::OriginNotAllowed)
    }

    /// Checks the method against a list like `GET, POST`, and then the length that the body claims.
    pub(super) fn allow(&self, methods: &'static str) -> Result<(), Rejection> {
        if !methods.split(", ").any(|method| method == self.head.method) {
            return Err(Rejection::MethodNotAllowed(methods));
        }
        self.claimed_length(LONGEST_LINE).map(drop)
    }

    pub(super) fn is_post(&self) -> bool {
        self.head.method == Method::POST
    }

    pub(super) fn require_json(&self) -> Result<(), Rejection> {
        let kind = self.header(header::CONTENT_TYPE).and_then(|kind| kind.split(';').next()).unwrap_or_default();
        kind.trim().eq_ignore_ascii_case("application/json").then_some(()).ok_or(Rejection::JsonRequired)
    }

    /// The whole body, less a byte order mark.
    pub(super) async fn body(&mut self, limit: usize) -> Result<Bytes, Rejection> {
        let mut bytes = Vec::with_capacity(self.claimed_length(limit)?);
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
        timeout(BODY_TIME, read).await.map_err(|_| Rejection::BodyIncomplete)??;
        self.body = None;
        let mark = "\u{feff}".as_bytes();
        let bytes = Bytes::from(bytes);
        Ok(if bytes.starts_with(mark) { bytes.slice(mark.len()..) } else { bytes })
    }

    fn claimed_length(&self, limit: usize) -> Result<usize, Rejection> {
        let claimed = self.body.as_ref().map_or(0, |body| body.size_hint().lower());
        usize::try_from(claimed).ok().filter(|length| *length <= limit).ok_or(Rejection::BodyTooLarge(limit))
    }
}

/// Closing a connection with input unread resets it, and a client that is still sending would never see its refusal.
impl Drop for Call {
    fn drop(&mut self) {
        let awaits_leave = self.head.headers.contains_key(header::EXPECT);
        if let Some(mut body) = self.body.take().filter(|body| !body.is_end_stream() && !awaits_leave)
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn(timeout(DISCARD_TIME, async move { while let Some(Ok(_)) = body.frame().await {} }));
        }
    }
}

fn is_own_host(host: &str) -> bool {
    let is_port = |digits: &str| digits.bytes().all(|digit| digit.is_ascii_digit()) && digits.parse::<u16>().is_ok();
    let name = host.rsplit_once(':').filter(|(_, port)| is_port(port)).map_or(host, |(name, _)| name);
    OWN_HOSTS.iter().any(|own| name.eq_ignore_ascii_case(own))
}
