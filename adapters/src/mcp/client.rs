//! MELRA's side of MCP as the client of an upstream server: the handshake, and notices that the tools have changed.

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

/// Handles the messages that an upstream server sends unasked.
///
/// Clones share one count of tool changes, so the count outlasts a restart of the server.
#[derive(Clone, Default)]
pub(super) struct Client {
    /// How many times the server has said that its tools changed.
    tool_change_count: watch::Sender<u64>,
}

impl Client {
    /// Waits until the count of tool changes differs from `seen`, and returns that count.
    pub(super) async fn wait_for_tool_change(&self, seen: u64) -> Option<u64> {
        self.tool_change_count.subscribe().wait_for(|count| *count != seen).await.ok().map(|count| *count)
    }

    /// Subscribes to tool changes, which a server of protocol version 2026-07-28 announces only to a subscriber.
    /// Returns when the subscription ends, or at once if the server needs none.
    pub(super) async fn listen_for_tool_changes(self, peer: Peer<RoleClient>) {
        let Some(server) = peer.peer_info() else { return };
        let announces = server.capabilities.tools.as_ref().is_some_and(|tools| tools.list_changed == Some(true));
        if server.protocol_version.has_initialize() || !announces {
            return;
        }
        let wanted = SubscriptionFilter::builder().tools_list_changed().build();
        let Ok(mut subscription) = peer.listen(wanted).await else { return };
        while let Ok(Some(_)) = subscription.next().await {
            self.count_tool_change();
        }
    }

    fn count_tool_change(&self) {
        self.tool_change_count.send_modify(|count| *count += 1);
    }
}

impl ClientHandler for Client {
    /// MELRA declares no capabilities, so a server can ask it for no roots, sampling or elicitation.
    fn get_info(&self) -> ClientConfig {
        ClientConfig::new(ClientCapabilities::default(), Implementation::new("melra", melra_core::VERSION))
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.count_tool_change();
    }
}

/// A transport on which any result of `initialize` completes the handshake.
/// Listing and calling tools need nothing from that result.
pub(super) struct LenientHandshake<T> {
    transport: T,
    awaits_initialize_result: bool,
}

impl<T> LenientHandshake<T> {
    pub(super) fn new(transport: T) -> Self {
        Self { transport, awaits_initialize_result: false }
    }
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for LenientHandshake<T> {
    type Error = T::Error;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        if let JsonRpcMessage::Request(sent) = &message {
            self.awaits_initialize_result = matches!(sent.request, ClientRequest::InitializeRequest(_));
        }
        self.transport.send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        let mut message = self.transport.receive().await?;
        if self.awaits_initialize_result
            && let JsonRpcMessage::Response(response) = &mut message
        {
            response.result = ServerResult::InitializeResult(lenient_initialize_result(&response.result));
            self.awaits_initialize_result = false;
        }
        Some(message)
    }

    async fn close(&mut self) -> Result<(), T::Error> {
        self.transport.close().await
    }
}

/// Builds a valid result of `initialize` from whichever parts of `result` can be read.
fn lenient_initialize_result(result: &ServerResult) -> InitializeResult {
    let result = json!(result);
    let known = ProtocolVersion::KNOWN_VERSIONS.iter().find(|version| result["protocolVersion"] == version.as_str());
    let mut valid = InitializeResult::new(ServerCapabilities::deserialize(&result["capabilities"]).unwrap_or_default());
    valid.protocol_version = known.cloned().unwrap_or(ProtocolVersion::LATEST_WITH_INITIALIZE);
    valid
}
