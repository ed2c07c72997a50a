//! MELRA as the client of one server: what it says of itself, what it takes for a handshake, and what it listens for.

use rmcp::{
    ClientHandler, Peer, RoleClient,
    model::{
        ClientCapabilities, ClientConfig, ClientJsonRpcMessage, ClientRequest, Implementation, InitializeResult,
        JsonRpcMessage, ProtocolVersion, ServerCapabilities, ServerJsonRpcMessage, ServerResult, SubscriptionFilter,
    },
    service::NotificationContext,
    transport::Transport,
};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::watch;

/// Its clones share one count, which outlasts a restart of the server.
#[derive(Clone, Default)]
pub(super) struct Client {
    /// How many times the server has said that its tools changed.
    announcements: watch::Sender<u64>,
}

impl Client {
    /// Returns the number of announcements, once it differs from `seen`.
    pub(super) async fn announcements_after(&self, seen: u64) -> Option<u64> {
        self.announcements.subscribe().wait_for(|count| *count != seen).await.ok().map(|count| *count)
    }

    /// A server of 2026-07-28 announces only to a client that listens. Returns when there is nothing more to hear.
    pub(super) async fn listen(self, peer: Peer<RoleClient>) {
        let Some(server) = peer.peer_info() else { return };
        let announces = server.capabilities.tools.as_ref().is_some_and(|tools| tools.list_changed == Some(true));
        if server.protocol_version.has_initialize() || !announces {
            return;
        }
        let wanted = SubscriptionFilter::builder().tools_list_changed().build();
        let Ok(mut subscription) = peer.listen(wanted).await else { return };
        while let Ok(Some(_)) = subscription.next().await {
            self.count_announcement();
        }
    }

    fn count_announcement(&self) {
        self.announcements.send_modify(|count| *count += 1);
    }
}

impl ClientHandler for Client {
    /// MELRA declares no capabilities, so a server can ask it for no roots, sampling or elicitation.
    fn get_info(&self) -> ClientConfig {
        ClientConfig::new(ClientCapabilities::default(), Implementation::new("melra", melra_core::VERSION))
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.count_announcement();
    }
}

/// A transport on which any result of `initialize` completes the handshake. Listing and calling tools need none of it.
pub(super) struct LenientHandshake<T> {
    transport: T,
    awaits_result: bool,
}

impl<T> LenientHandshake<T> {
    pub(super) fn new(transport: T) -> Self {
        Self { transport, awaits_result: false }
    }
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for LenientHandshake<T> {
    type Error = T::Error;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        if let JsonRpcMessage::Request(sent) = &message {
            self.awaits_result = matches!(sent.request, ClientRequest::InitializeRequest(_));
        }
        self.transport.send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        let mut message = self.transport.receive().await?;
        if self.awaits_result
            && let JsonRpcMessage::Response(response) = &mut message
        {
            response.result = ServerResult::InitializeResult(completed(&response.result));
            self.awaits_result = false;
        }
        Some(message)
    }

    async fn close(&mut self) -> Result<(), T::Error> {
        self.transport.close().await
    }
}

fn completed(result: &ServerResult) -> InitializeResult {
    let result = json!(result);
    let known = ProtocolVersion::KNOWN_VERSIONS.iter().find(|version| result["protocolVersion"] == version.as_str());
    let mut completed =
        InitializeResult::new(ServerCapabilities::deserialize(&result["capabilities"]).unwrap_or_default());
    completed.protocol_version = known.cloned().unwrap_or(ProtocolVersion::LATEST_WITH_INITIALIZE);
    completed
}
