//! The handle through which the adapter reaches one upstream server, whether or not that server is running yet.

use std::{sync::Arc, time::Duration};

use melra_core::policy::upstream::Upstream;
use melra_supervision::{Backoff, CallError, ChildSpec, Exit, Parent, StartMode, Supervised};
use tokio_util::task::TaskTracker;

use super::{
    actor::{UpstreamActor, UpstreamMessage},
    catalog::Catalog,
    connector::Connector,
    error::UpstreamError,
    session::Session,
};

/// A server that has stayed connected for this long has its earlier failures forgotten.
const HEALTHY_UPTIME: Duration = Duration::from_secs(30);

/// One upstream server of the policy, with the supervised actor that connects to it on demand.
///
/// Dropping it ends the server.
pub(super) struct UpstreamServer {
    name: String,
    connector: Arc<Connector>,
    pub(super) actor: Supervised<UpstreamMessage>,
}

impl UpstreamServer {
    /// Starts nothing. The server is started when a caller first needs a session.
    pub(super) fn new(name: String, connector: Connector, parent: Parent, connection_tasks: TaskTracker) -> Self {
        let connector = Arc::new(connector);
        let spec = ChildSpec {
            name: format!("the MCP server {name}"),
            start: StartMode::OnDemand,
            backoff: Backoff::EXTERNAL,
        };
        let actor = UpstreamActor { server_name: name.clone(), connector: connector.clone(), connection_tasks };
        Self { name, connector, actor: Supervised::new(parent, spec, move || actor.clone()) }
    }

    pub(super) fn is_server_of(&self, entry: &Upstream) -> bool {
        self.connector.upstream.is_same_server(entry)
    }

    /// See [`Adapter::tools_changed`](melra_core::adapter::Adapter::tools_changed). The wait keeps no server alive.
    pub(super) fn wait_for_tool_change(&self, seen: u64) -> impl Future<Output = Option<u64>> + use<> {
        let client = self.connector.client.clone();
        let closing = self.connector.closing.clone();
        async move { closing.run_until_cancelled(client.wait_for_tool_change(seen)).await? }
    }

    /// Asks the server for its tools. A server that died or hung while it was idle is noticed here, and replaced once.
    pub(super) async fn list_tools(&self) -> Result<(Arc<Session>, Arc<Catalog>), UpstreamError> {
        let session = self.session().await?;
        match session.list_tools().await {
            Ok(catalog) => Ok((session, catalog)),
            Err(_) if session.retired.is_cancelled() => {
                let replacement = self.session().await?;
                let catalog = replacement.list_tools().await?;
                Ok((replacement, catalog))
            }
            Err(error) => Err(error),
        }
    }

    /// Returns a session whose catalog has `tool`. The server is asked only if this session has not yet listed it.
    pub(super) async fn session_with_tool(&self, tool: &str) -> Result<(Arc<Session>, Arc<Catalog>), UpstreamError> {
        let session = self.session().await?;
        let catalog = session.catalog();
        if catalog.has_tool(tool) {
            return Ok((session, catalog));
        }
        let (session, catalog) = self.list_tools().await?;
        if catalog.has_tool(tool) { Ok((session, catalog)) } else { Err(self.unknown_tool(tool, &catalog)) }
    }

    pub(super) fn unknown_tool(&self, tool: &str, catalog: &Catalog) -> UpstreamError {
        UpstreamError::UnknownTool { target: format!("{}/{tool}", self.name), known: catalog.names_for_error() }
    }

    /// Returns the current session, and starts the server if it is down. A start goes on if its caller gives up.
    async fn session(&self) -> Result<Arc<Session>, UpstreamError> {
        let mut result = self.actor.call(UpstreamMessage::GetSession).await;
        if let Err(CallError::Unanswered(Exit::Stopped(_))) = result {
            // The request reached a connection that was just ending, so the next connection gets it.
            result = self.actor.call(UpstreamMessage::GetSession).await;
        }
        if result.as_ref().is_ok_and(|session| session.connected_at.elapsed() > HEALTHY_UPTIME) {
            self.actor.mark_healthy();
        }
        result.map_err(|error| {
            let server = self.name.clone();
            match error {
                CallError::Paused { last_exit, remaining } => {
                    UpstreamError::RestartPending { server, reason: last_exit.reason().into(), remaining }
                }
                CallError::Unanswered(exit) => UpstreamError::Unavailable { server, reason: exit.reason().into() },
                CallError::Closed => UpstreamError::Unavailable { server, reason: "its supervisor has stopped".into() },
            }
        })
    }
}

impl Drop for UpstreamServer {
    fn drop(&mut self) {
        self.connector.closing.cancel();
    }
}
