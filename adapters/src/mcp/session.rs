//! Lists and calls tools over one connection to an upstream server.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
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
    call_result::{self, CallResult},
    catalog::{Catalog, CatalogWarning},
    error::{NoAnswer, UpstreamError},
    tool_page::ToolPage,
};

const LIST_TIMEOUT: Duration = Duration::from_secs(10);
/// A server that left a read unanswered must list its tools within this time, to show that it has not hung.
const HANG_CHECK_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_PAGES: usize = 100;

/// One connection to an upstream server, shared by all the calls that use it.
pub(super) struct Session {
    server: String,
    peer: Peer<RoleClient>,
    pub(super) connected_at: Instant,
    catalog: Mutex<Arc<Catalog>>,
    /// Tracks the tool calls in flight.
    pub(super) calls: TaskTracker,
    /// Tracks those calls in flight that are changes, and so could not be tried again.
    changes: TaskTracker,
    /// This token is cancelled once the server is to be replaced. The session then takes no new call.
    pub(super) retired: CancellationToken,
    /// This token is cancelled once the connection is closed and the server's processes have ended.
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

/// A call that the server may be working on.
///
/// If this is dropped before an answer came, what follows depends on the call. After a change, the server is replaced.
/// After a read, the server is only checked for a hang.
struct UnansweredCall {
    /// The session is taken out once the call is answered.
    session: Option<Arc<Session>>,
    /// The dispatch's handle, if the call is a change.
    handle: Option<DispatchHandle>,
}

impl Drop for UnansweredCall {
    fn drop(&mut self) {
        let Some(session) = self.session.take() else { return };
        match self.handle.take() {
            // A server may ignore a cancellation, so the effect can land until the server is gone. Holding the handle
            // until then keeps the kernel from looking for the effect too early.
            Some(handle) => {
                session.retired.cancel();
                tokio::spawn(async move {
                    session.gone.cancelled().await;
                    drop(handle);
                });
            }
            None => {
                tokio::spawn(async move {
                    // The list is not needed. The request is made because a server that fails to answer is retired.
                    let _ = session.list_tools_within(HANG_CHECK_TIMEOUT, &session.changes).await;
                });
            }
        }
    }
}

impl Session {
    pub(super) fn new(server: String, peer: Peer<RoleClient>) -> Self {
        Self {
            server,
            peer,
            connected_at: Instant::now(),
            catalog: Mutex::default(),
            calls: TaskTracker::new(),
            changes: TaskTracker::new(),
            retired: CancellationToken::new(),
            gone: CancellationToken::new(),
        }
    }

    /// Returns the tools as they were last listed in this session. The catalog is empty before the first listing.
    pub(super) fn catalog(&self) -> Arc<Catalog> {
        self.catalog.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Asks the server for its tools. It asks every time, since a server need not announce a change.
    pub(super) async fn list_tools(&self) -> Result<Arc<Catalog>, UpstreamError> {
        self.list_tools_within(LIST_TIMEOUT, &self.calls).await
    }

    /// Lists the tools within `time_limit`, and retires a server that fails to.
    ///
    /// The server is spared while one of the calls in `busy_with` runs, because it may only be busy with that call,
    /// which has its own time budget.
    async fn list_tools_within(
        &self,
        time_limit: Duration,
        busy_with: &TaskTracker,
    ) -> Result<Arc<Catalog>, UpstreamError> {
        let reason = match timeout(time_limit, self.fetch_catalog()).await {
            Ok(Ok(catalog)) => {
                let catalog = Arc::new(catalog);
                *self.catalog.lock().unwrap_or_else(PoisonError::into_inner) = catalog.clone();
                return Ok(catalog);
            }
            Ok(Err(reason)) => reason,
            Err(_) => format!("it did not list its tools in {} s", time_limit.as_secs()),
        };
        if busy_with.is_empty() || self.peer.is_transport_closed() {
            self.retired.cancel();
        }
        Err(UpstreamError::Unavailable { server: self.server.clone(), reason })
    }

    /// Reads every page of the list of tools. A problem after the first page gives a catalog with a warning.
    async fn fetch_catalog(&self) -> Result<Catalog, String> {
        let mut catalog = Catalog::default();
        let mut cursor = None;
        let mut used_cursors = HashSet::new();
        for _ in 0..MAX_PAGES {
            // rmcp's own `list_tools` would answer from a cache for as long as the server asks it to.
            let request = ListToolsRequest::with_param(PaginatedRequestParams::default().with_cursor(cursor));
            let answer = self.while_open(self.peer.send_request(ClientRequest::ListToolsRequest(request))).await;
            let mut page = match answer.map(ToolPage::from_result) {
                Ok(Some(page)) => page,
                Ok(None) | Err(ServiceError::McpError(_)) if !used_cursors.is_empty() => {
                    return Ok(catalog.with_warning(CatalogWarning::PageUnreadable));
                }
                Ok(None) => return Err("its list of tools is not valid MCP".into()),
                Err(error) => return Err(NoAnswer::from(error).reason),
            };
            cursor = page.next_cursor.take();
            if let Err(warning) = catalog.extend(page) {
                return Ok(catalog.with_warning(warning));
            }
            let Some(next) = &cursor else { return Ok(catalog) };
            if !used_cursors.insert(next.clone()) {
                return Ok(catalog.with_warning(CatalogWarning::PagesRepeat));
            }
        }
        Ok(catalog.with_warning(CatalogWarning::TooLong))
    }

    /// Sends the call once. If a change gets no answer, its handle is held until the server is gone.
    pub(super) async fn call_tool(
        self: &Arc<Self>,
        tool: &str,
        arguments: JsonObject,
        is_change: bool,
        handle: &DispatchHandle,
    ) -> Result<(CallResult, Verdict), UpstreamError> {
        // The tokens are taken before the check, so that the code that closes the connection either waits for this call
        // or has prevented it.
        let _call_in_flight = self.calls.token();
        let _change_in_flight = is_change.then(|| self.changes.token());
        if self.retired.is_cancelled() {
            return Err(UpstreamError::Unavailable {
                server: self.server.clone(),
                reason: "it is being replaced".into(),
            });
        }
        let mut unanswered = UnansweredCall { session: Some(self.clone()), handle: is_change.then(|| handle.clone()) };
        let request = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments);
        let response = tokio::select! {
            biased;
            response = self.while_open(self.send_call(request)) => response,
            () = handle.stopped() => return Err(UpstreamError::Stopped(self.server.clone())),
        };
        match call_result::from_response(response) {
            Ok(answer) => {
                unanswered.session = None;
                Ok(answer)
            }
            Err(NoAnswer { reason, may_have_been_read }) => {
                self.retired.cancel();
                let server = self.server.clone();
                if may_have_been_read {
                    Err(UpstreamError::Lost { server, reason })
                } else {
                    Err(UpstreamError::Unavailable { server, reason })
                }
            }
        }
    }

    /// Sends a call and waits for its response. rmcp's `call_tool_once` is not used, because it discards
    /// a result that has one item of an unknown type.
    async fn send_call(&self, params: CallToolRequestParams) -> Result<ServerResult, ServiceError> {
        let request = ClientRequest::CallToolRequest(CallToolRequest::new(params));
        let pending = self.peer.send_cancellable_request(request, PeerRequestOptions::no_options()).await?;
        let mut cancel = CancelOnDrop { peer: self.peer.clone(), id: Some(pending.id.clone()) };
        let response = pending.await_response().await;
        cancel.id = None;
        response
    }

    /// Awaits `request`, and fails it if the connection ends first.
    async fn while_open<T>(&self, request: impl Future<Output = Result<T, ServiceError>>) -> Result<T, ServiceError> {
        self.gone.run_until_cancelled(request).await.unwrap_or(Err(ServiceError::TransportClosed))
    }
}
