//! The handle through which the adapter reaches one upstream server, whether or not that server is running yet.

use std::{sync::Arc, time::Duration};

use melra_supervision::{Backoff, CallError, ChildSpec, Exit, Parent, StartMode, Supervised};
use tokio_util::task::TaskTracker;

use super::{
    actor::{UpstreamActor, UpstreamMessage},
    catalog::Catalog,
    client::Client,
    connector::Connector,
    error::UpstreamError,
    session::Session,
};

/// A server that has stayed connected for this long has its earlier failures forgotten.
const HEALTHY_UPTIME: Duration = Duration::from_secs(30);

/// One upstream server of the policy, with the supervised actor that connects to it on demand.
pub(super) struct UpstreamServer {
    name: String,
    pub(super) client: Client,
    pub(super) actor: Supervised<UpstreamMessage>,
}

impl UpstreamServer {
    /// Starts nothing. The server is started when a caller first needs a session.
    pub(super) fn new(name: String, connector: Connector, connection_tasks: TaskTracker) -> Self {
        let client = connector.client.clone();
        let spec = ChildSpec {
            name: format!("the MCP server {name}"),
            start: StartMode::OnDemand,
            backoff: Backoff::EXTERNAL,
        };
        let actor = UpstreamActor { server_name: name.clone(), connector: Arc::new(connector), connection_tasks };
        Self { name, client, actor: Supervised::new(Parent::current(), spec, move || actor.clone()) }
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
