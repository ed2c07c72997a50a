//! One life of a server, as those who call it see it.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use melra_core::adapter::{DispatchHandle, Verdict};
use rmcp::{
    Peer, RoleClient, ServiceError,
    model::{
        CallToolRequest, CallToolRequestParams, CancelledNotificationParam, ClientRequest, JsonObject,
        ListToolsRequest, PaginatedRequestParams, RequestId, ServerResult,
    },
    service::PeerRequestOptions,
};
use tokio::time::timeout;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    answer::{self, Answer},
    catalog::{Catalog, Warning},
    error::{Error, Silence},
    page::Page,
};

const TIME_TO_LIST: Duration = Duration::from_secs(10);
/// How soon a server that left a read unanswered must show that it has not hung.
const TIME_TO_STIR: Duration = Duration::from_secs(2);
const MOST_PAGES: usize = 100;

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

/// Tells the server to stop work on a request, if this is dropped while it holds the request's id.
struct CancelOnDrop {
    peer: Peer<RoleClient>,
    id: Option<RequestId>,
}

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        if let Some(id) = self.id.take() {
            let peer = self.peer.clone();
            tokio::spawn(async move { peer.notify_cancelled(CancelledNotificationParam::new(Some(id), None)).await });
        }
    }
}

/// A call that the server may be working on. Dropping it unanswered, in any way, deals with that server.
struct Unanswered {
    session: Option<Arc<Session>>,
    /// A change's.
    leash: Option<DispatchHandle>,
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
        let calls = TaskTracker::new();
        let changes = TaskTracker::new();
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
        let mut catalog = Catalog::default();
        let mut cursor = None;
        let mut used_cursors = HashSet::new();
        for _ in 0..MOST_PAGES {
            // Not `list_tools`, which answers from a cache for as long as the server asks it to.
            let request = ListToolsRequest::with_param(PaginatedRequestParams::default().with_cursor(cursor));
            let answer = self.while_open(self.peer.send_request(ClientRequest::ListToolsRequest(request))).await;
            let mut page = match answer.map(Page::read) {
                Ok(Some(page)) => page,
                Ok(None) | Err(ServiceError::McpError(_)) if !used_cursors.is_empty() => {
                    return Ok(catalog.with_warning(Warning::PageUnreadable));
                }
                Ok(None) => return Err("its list of tools is not valid MCP".into()),
                Err(error) => return Err(Silence::from(error).why),
            };
            cursor = page.next_cursor.take();
            if let Err(warning) = catalog.extend(page) {
                return Ok(catalog.with_warning(warning));
            }
            let Some(next) = &cursor else { return Ok(catalog) };
            if !used_cursors.insert(next.clone()) {
                return Ok(catalog.with_warning(Warning::PagesRepeat));
            }
        }
        Ok(catalog.with_warning(Warning::TooLong))
    }

    /// Sends the call once. If a change gets no answer, its leash is held until the server is gone.
    pub(super) async fn call(
        self: &Arc<Self>,
        tool: &str,
        arguments: JsonObject,
        is_change: bool,
        leash: &DispatchHandle,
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
            response = self.while_open(self.send_call(request)) => response,
            () = leash.stopped() => return Err(Error::Stopped(self.server.clone())),
        };
        let answered = answer::read(response).map_err(|Silence { why, maybe_read }| {
            self.retired.cancel();
            let server = self.server.clone();
            if maybe_read { Error::Lost { server, why } } else { Error::Unavailable { server, why } }
        })?;
        unanswered.session = None;
        self.proved.cancel();
        Ok(answered)
    }

    /// Not `call_tool_once`, which discards a result that has one item of an unknown type.
    async fn send_call(&self, call: CallToolRequestParams) -> Result<ServerResult, ServiceError> {
        let request = ClientRequest::CallToolRequest(CallToolRequest::new(call));
        let pending = self.peer.send_cancellable_request(request, PeerRequestOptions::no_options()).await?;
        let mut cancel = CancelOnDrop { peer: self.peer.clone(), id: Some(pending.id.clone()) };
        let response = pending.await_response().await;
        cancel.id = None;
        response
    }

    async fn while_open<T>(&self, request: impl Future<Output = Result<T, ServiceError>>) -> Result<T, ServiceError> {
        self.gone.run_until_cancelled(request).await.unwrap_or(Err(ServiceError::TransportClosed))
    }
}
