//! One life of a server, as those who call it see it.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use melra_core::adapter::{Leash, Verdict};
use rmcp::{
    Peer, RoleClient, ServiceError,
    model::{
        CallToolRequestParams, CallToolResponse, ClientRequest, ContentBlock, JsonObject, ListToolsRequest,
        PaginatedRequestParams, ServerResult,
    },
};
use serde::Serialize;
use serde_json::Value;
use tokio::time::timeout;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    catalog::Catalog,
    error::{Error, Silence},
};

const TIME_TO_LIST: Duration = Duration::from_secs(10);
/// How soon a server that left a read unanswered must show that it has not hung.
const TIME_TO_STIR: Duration = Duration::from_secs(2);
const MOST_PAGES: usize = 100;
/// JSON-RPC errors by which a proxy says that it lost or gave up on the server behind it.
const GATEWAY_ERRORS: [i32; 2] = [-32000, -32001];

pub(super) struct Session {
    server: String,
    peer: Peer<RoleClient>,
    catalog: Mutex<Arc<Catalog>>,
    pub(super) calls: TaskTracker,
    /// Those of the calls that could not be tried again.
    changes: TaskTracker,
    /// It has answered a call.
    pub(super) proved: CancellationToken,
    /// It is to be replaced.
    pub(super) retired: CancellationToken,
    /// It is closed, and its processes are no more.
    pub(super) gone: CancellationToken,
}

/// The result of `call`.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Answer {
    success: bool,
    content: Vec<ContentBlock>,
    #[serde(skip_serializing_if = "Option::is_none")]
    structured_content: Option<Value>,
}

/// A call that the server may be working on. Dropping it unanswered, in any way, deals with that server.
struct Unanswered {
    session: Option<Arc<Session>>,
    /// A change's.
    leash: Option<Leash>,
}

impl Drop for Unanswered {
    fn drop(&mut self) {
        let Some(session) = self.session.take() else { return };
        match self.leash.take() {
            // A server may ignore a cancellation, so only its end makes sure that the effect cannot land later.
            Some(leash) => {
                session.retired.cancel();
                tokio::spawn(async move {
                    session.gone.cancelled().await;
                    drop(leash);
                });
            }
            None => {
                drop(tokio::spawn(async move { session.list_within(TIME_TO_STIR, &session.changes).await.is_ok() }))
            }
        }
    }
}

impl Session {
    pub(super) fn new(server: String, peer: Peer<RoleClient>) -> Self {
        let [proved, retired, gone] = [(); 3].map(|()| CancellationToken::new());
        let (calls, changes) = (TaskTracker::new(), TaskTracker::new());
        Self { server, peer, catalog: Mutex::default(), calls, changes, proved, retired, gone }
    }

    /// As last listed in this session, and so empty at first.
    pub(super) fn catalog(&self) -> Arc<Catalog> {
        self.catalog.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Asks anew, since a server need not announce a change.
    pub(super) async fn list(&self) -> Result<Arc<Catalog>, Error> {
        self.list_within(TIME_TO_LIST, &self.calls).await
    }

    /// A server that fails to is retired, unless it may only be busy with one of `excuses`, which has its own budget.
    async fn list_within(&self, patience: Duration, excuses: &TaskTracker) -> Result<Arc<Catalog>, Error> {
        let why = match timeout(patience, self.pages()).await {
            Ok(Ok(catalog)) => {
                let catalog = Arc::new(catalog);
                *self.catalog.lock().unwrap_or_else(PoisonError::into_inner) = catalog.clone();
                return Ok(catalog);
            }
            Ok(Err(why)) => why,
            Err(_) => format!("it did not list its tools in {} s", patience.as_secs()),
        };
        if excuses.is_empty() || self.peer.is_transport_closed() {
            self.retired.cancel();
        }
        Err(Error::Unavailable { server: self.server.clone(), why })
    }

    async fn pages(&self) -> Result<Catalog, String> {
        let (mut catalog, mut cursor) = (Catalog::default(), None);
        for _ in 0..MOST_PAGES {
            // Not `list_tools`, which answers from a cache for as long as the server asks it to.
            let request = ListToolsRequest::with_param(PaginatedRequestParams::default().with_cursor(cursor));
            let answer = self.while_open(self.peer.send_request(ClientRequest::ListToolsRequest(request))).await;
            let ServerResult::ListToolsResult(page) = answer.map_err(|error| Silence::from(error).why)? else {
                return Err("its list of tools is not valid MCP".into());
            };
            catalog.extend(page.tools)?;
            cursor = page.next_cursor.filter(|cursor| !cursor.is_empty());
            if cursor.is_none() {
                return Ok(catalog);
            }
        }
        Err(format!("its list of tools is over {MOST_PAGES} pages"))
    }

    /// Sends the call once. If a change gets no answer, its leash is held until the server is gone.
    pub(super) async fn call(
        self: &Arc<Self>,
        tool: &str,
        arguments: JsonObject,
        is_change: bool,
        leash: &Leash,
    ) -> Result<(Answer, Verdict), Error> {
        // Taken before the check, so that the supervisor either waits for this call or has prevented it.
        let _in_flight = (self.calls.token(), is_change.then(|| self.changes.token()));
        if self.retired.is_cancelled() {
            return Err(Error::Unavailable { server: self.server.clone(), why: "it is being replaced".into() });
        }
        let mut unanswered = Unanswered { session: Some(self.clone()), leash: is_change.then(|| leash.clone()) };
        let request = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments);
        let response = tokio::select! {
            biased;
            response = self.while_open(self.peer.call_tool_once(request)) => response,
            () = leash.stopped() => return Err(Error::Stopped(self.server.clone())),
        };
        let answered = read(response).map_err(|Silence { why, maybe_read }| {
            self.retired.cancel();
            let server = self.server.clone();
            if maybe_read { Error::Lost { server, why } } else { Error::Unavailable { server, why } }
        })?;
        unanswered.session = None;
        self.proved.cancel();
        Ok(answered)
    }

    async fn while_open<T>(&self, request: impl Future<Output = Result<T, ServiceError>>) -> Result<T, ServiceError> {
        self.gone.run_until_cancelled(request).await.unwrap_or(Err(ServiceError::TransportClosed))
    }
}

/// A verdict goes on readable records, so it holds none of the server's words. They are in the answer.
fn read(response: Result<CallToolResponse, ServiceError>) -> Result<(Answer, Verdict), Silence> {
    let unusable = |why: &str| (Answer::default(), Verdict::Unknown(why.into()));
    Ok(match response {
        Ok(CallToolResponse::Complete(result)) => {
            let success = result.is_error != Some(true);
            let verdict = match success {
                true => Verdict::Succeeded,
                false => Verdict::Declined("mcp_tool_error: the result's content says why".into()),
            };
            (Answer { success, content: result.content, structured_content: result.structured_content }, verdict)
        }
        Ok(_) => {
            return Err(Silence::after_sending("it deferred the call or asked for input, which MELRA cannot give"));
        }
        Err(ServiceError::McpError(error)) => {
            let why = format!("mcp_error:{}: the result's content says why", error.code.0);
            let verdict = match error.code.0 {
                code if GATEWAY_ERRORS.contains(&code) => Verdict::Unknown(why),
                code if code == rmcp::model::ErrorCode::INTERNAL_ERROR.0 => Verdict::Faltered(why),
                _ => Verdict::Declined(why),
            };
            (Answer { content: vec![ContentBlock::text(error.message)], ..Answer::default() }, verdict)
        }
        Err(ServiceError::ResponseTooLarge { .. }) => unusable("mcp_result_too_large: it is over 16 MiB; ask for less"),
        Err(ServiceError::UnexpectedResponse | ServiceError::ResponseDecode { .. }) => {
            unusable("mcp_result_invalid: the answer is not a tool's result")
        }
        Err(error) => return Err(error.into()),
    })
}
