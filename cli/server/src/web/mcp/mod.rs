//! Serves MCP's Streamable HTTP transport at `/mcp`.
//!
//! rmcp speaks the protocol. This module ties each session to its caller, and limits the number of sessions.

mod envelope;
mod sessions;

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Method, Request, StatusCode, header};
use http_body_util::{BodyExt, Full};
use rmcp::{
    model::{ErrorCode, ProtocolVersion},
    transport::streamable_http_server::{
        SessionManager, StreamableHttpServerConfig, StreamableHttpService, session::local::LocalSessionManager,
    },
};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::{
    oauth::registry::OAuthClient,
    request::HttpRequest,
    response::{HttpResponse, HttpResult, Rejection, json_response},
};
use crate::{
    handler::{Handler, SESSION_HEADER},
    jsonrpc::{BadMessage, MAX_MESSAGE_BYTES, check_size},
};
use envelope::Envelope;
use sessions::{SessionOwner, SessionRefusal, Sessions};

const VERSION_HEADER: &str = "mcp-protocol-version";
const SESSION_NOT_FOUND: ErrorCode = ErrorCode(-32001);

/// A request with its body in memory, as it is passed on to rmcp.
type RmcpRequest = Request<Full<Bytes>>;

/// The route `/mcp`. Clones share its sessions.
#[derive(Clone)]
pub(super) struct McpEndpoint {
    service: StreamableHttpService<Handler, LocalSessionManager>,
    /// rmcp's table of sessions, which runs each one.
    session_manager: Arc<LocalSessionManager>,
    /// MELRA's table of the same sessions, with their owners.
    sessions: Sessions,
}

impl McpEndpoint {
    pub(super) fn new(handler: Handler, closing: CancellationToken) -> Self {
        let mut session_manager = LocalSessionManager::default();
        // An agent may be quiet for hours, so a session ends only to make room for another.
        session_manager.session_config.keep_alive = None;
        // Results are not kept for a client to fetch again: they are large and unredacted, and the outcome can be read
        // from the record of the MELRA task.
        session_manager.session_config.completed_cache_ttl = Duration::ZERO;
        session_manager.session_config.sse_retry = None;

        let config = StreamableHttpServerConfig::default()
            // `WebServer::route` has already refused a `Host` that is not loopback. On a Unix socket, which no web page
            // can reach, any `Host` is allowed.
            .disable_allowed_hosts()
            .with_sse_retry(None)
            .with_json_response(true)
            .with_max_request_body_bytes(MAX_MESSAGE_BYTES)
            .with_cancellation_token(closing);
        let session_manager = Arc::new(session_manager);
        let service = StreamableHttpService::new(move || Ok(handler.clone()), session_manager.clone(), config);
        Self { service, session_manager, sessions: Sessions::default() }
    }

    /// Answers one request from an OAuth client, or from the operator if `client` is `None`.
    pub(super) async fn handle(&self, mut request: HttpRequest, client: Option<OAuthClient>) -> HttpResult {
        request.require_method("GET, POST, DELETE")?;
        let body = request.read_body(MAX_MESSAGE_BYTES).await?;
        if let Err(bad) = check_size(&body) {
            return Ok(bad_message_response(*bad));
        }
        let envelope = Envelope::parse(&body);
        let body_to_forward = match envelope.rewrite_string_arguments_as_object(&body) {
            Ok(Some(rewritten)) => rewritten,
            Ok(None) => body.clone(),
            Err(bad) => return Ok(bad_message_response(*bad)),
        };

        let mut forwarded = to_rmcp_request(&request, body_to_forward, client.as_ref());
        // An `initialize` asks for a session, whatever version its header names.
        let is_stateless = header_names_stateless_protocol(&request) && !envelope.is_initialize();
        if is_stateless {
            forwarded.headers_mut().remove(SESSION_HEADER);
        }

        let caller = client.map(|client| client.id);
        if let Some(id) = forwarded.headers().get(SESSION_HEADER) {
            let id = String::from_utf8_lossy(id.as_bytes()).into_owned();
            self.forward_in_session(&id, &caller, &envelope, forwarded).await
        } else if request.is_post() && envelope.is_initialize() {
            // The handshake runs in a Tokio task of its own, so that the new session is recorded even if its client
            // disconnects.
            let endpoint = self.clone();
            Ok(tokio::spawn(async move { endpoint.forward_without_session(caller, forwarded).await }).await?)
        } else if is_stateless || envelope.states_version_in_body() {
            Ok(self.forward_without_session(caller, forwarded).await)
        } else {
            Err(Rejection::SessionRequired)
        }
    }

    /// Passes a request to rmcp. If that begins a session, the session is recorded as `caller`'s, and any idle sessions
    /// that had to make room for it are closed.
    async fn forward_without_session(&self, caller: SessionOwner, request: RmcpRequest) -> HttpResponse {
        let response = self.service.handle(request).await;
        if let Some(new_session) = response.headers().get(SESSION_HEADER).and_then(|id| id.to_str().ok()) {
            for evicted in self.sessions.insert(new_session, caller) {
                let session_manager = self.session_manager.clone();
                tokio::spawn(async move { session_manager.close_session(&evicted.into()).await.ok() });
            }
        }
        response.map(BodyExt::boxed_unsync)
    }

    /// Passes a request to rmcp, provided that the session `id` is `caller`'s.
    async fn forward_in_session(
        &self,
        id: &str,
        caller: &SessionOwner,
        envelope: &Envelope<'_>,
        request: RmcpRequest,
    ) -> HttpResult {
        let not_found = || Ok(rpc_error_response(StatusCode::NOT_FOUND, SESSION_NOT_FOUND, "mcp_session_not_found"));
        let session_use = match self.sessions.begin_use(id, caller, envelope.request_id()) {
            Ok(session_use) => session_use,
            Err(SessionRefusal::Unknown) => return not_found(),
            Err(SessionRefusal::OwnedByAnotherClient) => return Err(Rejection::SessionOfAnotherClient),
            Err(SessionRefusal::RequestIdInUse) => {
                let reason = "this request id is already in use";
                return Ok(rpc_error_response(StatusCode::BAD_REQUEST, ErrorCode::INVALID_REQUEST, reason));
            }
        };

        let is_delete = request.method() == Method::DELETE;
        let response = self.service.handle(request).await;
        let succeeded = response.status().is_success();

        // rmcp ends a session on a DELETE, and also when the session's handshake fails. We learn of the second case
        // only because a request fails. So after a DELETE or a failure, our table is checked against rmcp's.
        let may_have_ended = is_delete || !succeeded;
        if may_have_ended && !self.session_manager.has_session(&id.into()).await.unwrap_or(false) {
            self.sessions.remove(id);
            if !succeeded {
                return not_found();
            }
        }

        // The body owns this closure, so the session stays in use until the body has been sent.
        let hold_session = move |frame| {
            let _ = &session_use;
            frame
        };
        Ok(response.map(|body| body.map_frame(hold_session).boxed_unsync()))
    }
}

/// Returns whether the version header names a protocol that has no sessions, which is that of 2026-07-28 or later.
fn header_names_stateless_protocol(request: &HttpRequest) -> bool {
    // Protocol versions are dates in the form YYYY-MM-DD, so comparing them as text puts them in order.
    request.header(VERSION_HEADER).is_some_and(|version| version >= ProtocolVersion::V_2026_07_28.as_str())
}

/// Builds the request for rmcp. It carries the client's principal, which says who is calling, in place of the token.
fn to_rmcp_request(request: &HttpRequest, body: Bytes, client: Option<&OAuthClient>) -> RmcpRequest {
    let mut forwarded = Request::from_parts(request.head.clone(), Full::new(body));
    // The tools must not see the token. It may be in the header or in the query, so the whole URI is replaced too.
    *forwarded.uri_mut() = http::Uri::from_static("http://localhost/mcp");
    forwarded.headers_mut().remove(header::AUTHORIZATION);
    // rmcp refuses a `Host` that it cannot parse, and a client on a Unix socket may send anything there. Without the
    // header, rmcp takes the host from the URI above.
    forwarded.headers_mut().remove(header::HOST);
    if let Some(client) = client {
        forwarded.extensions_mut().insert(client.principal());
    }
    forwarded
}

fn bad_message_response(BadMessage { error, id }: BadMessage) -> HttpResponse {
    json_response(StatusCode::BAD_REQUEST, &json!({"jsonrpc": "2.0", "error": error, "id": id}))
}

fn rpc_error_response(status: StatusCode, code: ErrorCode, message: &str) -> HttpResponse {
    json_response(status, &json!({"jsonrpc": "2.0", "error": {"code": code, "message": message}, "id": null}))
}
