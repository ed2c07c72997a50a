//! MCP's Streamable HTTP. rmcp speaks the protocol; this ties each session to its caller and bounds their number.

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
    Client,
    call::Call,
    reply::{Answer, Rejection, Reply, json_with},
};
use crate::{
    Handler, LONGEST_LINE,
    lines::{BadLine, check_size},
};
use envelope::Envelope;
use sessions::{Owner, Sessions, Turnaway};

const SESSION_HEADER: &str = "mcp-session-id";
const VERSION_HEADER: &str = "mcp-protocol-version";
const SESSION_NOT_FOUND: ErrorCode = ErrorCode(-32001);

type Message = Request<Full<Bytes>>;

#[derive(Clone)]
pub(super) struct Mcp {
    service: StreamableHttpService<Handler, LocalSessionManager>,
    workers: Arc<LocalSessionManager>,
    sessions: Sessions,
}

impl Mcp {
    pub(super) fn new(handler: Handler, closing: CancellationToken) -> Self {
        let mut workers = LocalSessionManager::default();
        // An agent may be quiet for hours, so only a want of room ends its session.
        workers.session_config.keep_alive = None;
        // Results are not kept for a client to fetch again: they are large and unredacted, and the task has the outcome.
        workers.session_config.completed_cache_ttl = Duration::ZERO;
        workers.session_config.sse_retry = None;
        let config = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .with_sse_retry(None)
            .with_json_response(true)
            .with_max_request_body_bytes(LONGEST_LINE)
            .with_cancellation_token(closing);
        let workers = Arc::new(workers);
        let service = StreamableHttpService::new(move || Ok(handler.clone()), workers.clone(), config);
        Self { service, workers, sessions: Sessions::default() }
    }

    pub(super) async fn answer(&self, mut call: Call, client: Option<Client>) -> Answer {
        call.allow("GET, POST, DELETE")?;
        let body = call.body(LONGEST_LINE).await?;
        if let Err(bad) = check_size(&body) {
            return Ok(refusal(*bad));
        }
        let envelope = Envelope::of(&body);
        let is_stateless = !envelope.is_initialize()
            && call.header(VERSION_HEADER).is_some_and(|version| version >= ProtocolVersion::V_2026_07_28.as_str());
        let session = call.head.headers.get(SESSION_HEADER).filter(|_| !is_stateless);
        let session = session.map(|id| String::from_utf8_lossy(id.as_bytes()).into_owned());

        let content = match envelope.respelled(&body) {
            Ok(respelled) => respelled.unwrap_or_else(|| body.clone()),
            Err(bad) => return Ok(refusal(*bad)),
        };
        let mut message = Request::from_parts(call.head.clone(), Full::new(content));
        // The tools have no use for the token. The host was checked, or on a socket may be anything.
        *message.uri_mut() = http::Uri::from_static("http://localhost/mcp");
        for name in [header::AUTHORIZATION.as_str(), header::HOST.as_str()] {
            message.headers_mut().remove(name);
        }
        if is_stateless {
            message.headers_mut().remove(SESSION_HEADER);
        }
        client.as_ref().map(|client| message.extensions_mut().insert(client.principal()));

        let caller = client.map(|client| client.id);
        let is_post = call.is_post();
        match session {
            Some(id) => self.on_session(&id, &caller, &envelope, message).await,
            // A task of its own, so that a session is accounted for even if its client has gone.
            None if is_post && envelope.is_initialize() => {
                let mcp = self.clone();
                Ok(tokio::spawn(async move { mcp.sessionless(caller, message).await }).await?)
            }
            None if is_stateless || envelope.names_version() => Ok(self.sessionless(caller, message).await),
            None => Err(Rejection::SessionRequired),
        }
    }

    async fn sessionless(&self, caller: Owner, message: Message) -> Reply {
        let reply = self.service.handle(message).await;
        if let Some(begun) = reply.headers().get(SESSION_HEADER).and_then(|id| id.to_str().ok()) {
            for ended in self.sessions.begin(begun, caller) {
                let workers = self.workers.clone();
                tokio::spawn(async move { workers.close_session(&ended.into()).await.ok() });
            }
        }
        reply.map(BodyExt::boxed_unsync)
    }

    async fn on_session(&self, id: &str, caller: &Owner, envelope: &Envelope<'_>, message: Message) -> Answer {
        let not_found = || Ok(rpc_error(StatusCode::NOT_FOUND, SESSION_NOT_FOUND, "mcp_session_not_found"));
        let visit = match self.sessions.visit(id, caller, envelope.request_id()) {
            Ok(visit) => visit,
            Err(Turnaway::Unknown) => return not_found(),
            Err(Turnaway::AnotherClients) => return Err(Rejection::AnotherClientsSession),
            Err(Turnaway::RepeatedId) => {
                let why = "this request id is already in use";
                return Ok(rpc_error(StatusCode::BAD_REQUEST, ErrorCode::INVALID_REQUEST, why));
            }
        };
        let is_delete = message.method() == Method::DELETE;
        let reply = self.service.handle(message).await;
        let succeeded = reply.status().is_success();
        // It may also have ended by a failed handshake, or while this request was on its way.
        if (is_delete || !succeeded) && !self.workers.has_session(&id.into()).await.unwrap_or(false) {
            self.sessions.forget(id);
            if !succeeded {
                return not_found();
            }
        }
        let for_as_long_as_the_body = move |frame| {
            let _ = &visit;
            frame
        };
        Ok(reply.map(|body| body.map_frame(for_as_long_as_the_body).boxed_unsync()))
    }
}

fn refusal(BadLine { error, id }: BadLine) -> Reply {
    json_with(StatusCode::BAD_REQUEST, &json!({"jsonrpc": "2.0", "error": error, "id": id}))
}

fn rpc_error(status: StatusCode, code: ErrorCode, message: &str) -> Reply {
    json_with(status, &json!({"jsonrpc": "2.0", "error": {"code": code, "message": message}, "id": null}))
}
