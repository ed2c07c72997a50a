//! The adapter for the tools of other MCP servers, which MELRA calls upstream servers.
//!
//! Each server is a supervised actor of its own, so one server's failures affect no other.

mod actor;
mod call_result;
mod catalog;
mod client;
mod connector;
mod error;
mod server;
mod session;
mod stdout_filter;
mod tool_page;

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use melra_core::{
    adapter::{Adapter, DispatchHandle, Fault, Observation, Output, Permit, Probe, Survey, SurveyPurpose, Verdict},
    operation::{McpOp, Operation},
    policy::{Policy, upstream::Upstream},
};
use serde_json::Value;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{AdapterContext, GuardConfig};
use catalog::Catalog;
use client::Client;
use connector::Connector;
use error::UpstreamError;
use server::UpstreamServer;

/// Lists and calls the tools of the upstream servers that the policy names.
///
/// Dropping the adapter ends every server that it started. [`Adapter::close`] also waits until they are gone.
pub struct McpAdapter {
    policy: Arc<Policy>,
    servers: BTreeMap<String, UpstreamServer>,
    /// This token is cancelled when the adapter is closed or dropped.
    closing: CancellationToken,
    connection_tasks: TaskTracker,
}

impl McpAdapter {
    /// Starts no server. Each is started when it is first needed.
    pub fn new(context: AdapterContext, guard: GuardConfig) -> Self {
        let policy = context.policy;
        let closing = CancellationToken::new();
        let connection_tasks = TaskTracker::new();
        let tls = Arc::default();
        let mut servers = BTreeMap::new();
        for (name, upstream) in &policy.rules.mcp_servers {
            let connector = Connector {
                upstream: upstream.clone(),
                policy: policy.clone(),
                guard: guard.clone(),
                tls: Arc::clone(&tls),
                closing: closing.clone(),
                client: Client::default(),
            };
            servers.insert(name.clone(), UpstreamServer::new(name.clone(), connector, connection_tasks.clone()));
        }
        Self { policy, servers, closing, connection_tasks }
    }

    /// Finds the operation's server and its entry in the policy. The entry may be missing, if the operation was planned
    /// under another policy.
    fn find_server(&self, operation: &McpOp) -> Result<(&UpstreamServer, &Upstream), Fault> {
        let upstream = operation.upstream(&self.policy.rules).map_err(|error| Fault::Refused(error.to_string()))?;
        let server = self.servers.get(operation.server()).ok_or_else(unsupported_operation)?;
        Ok((server, upstream))
    }

    /// Returns the result of the `list` action for the operation's server.
    async fn list_tools(&self, operation: &McpOp) -> Result<Value, Fault> {
        let (server, upstream) = self.find_server(operation)?;
        let (_, catalog) = server.list_tools().await?;
        Ok(catalog.to_list_result(upstream))
    }
}

#[async_trait]
impl Adapter for McpAdapter {
    async fn dispatch(&self, permit: Permit, handle: DispatchHandle) -> Result<Output, Fault> {
        let Operation::Mcp(operation) = permit.operation() else { return Err(unsupported_operation()) };
        let McpOp::Call { server: server_name, tool, arguments } = operation else {
            let result = unless_stopped(&handle, self.list_tools(operation)).await??;
            return Ok(Output { result, verdict: Verdict::Succeeded, png: None });
        };

        let (server, upstream) = self.find_server(operation)?;
        let (session, catalog) = unless_stopped(&handle, server.session_with_tool(tool)).await??;
        let is_change = !upstream.only_reads(tool);
        if is_change && !is_tool_as_planned(&permit, &catalog, tool) {
            return Err(UpstreamError::ToolChanged(format!("{server_name}/{tool}")).into());
        }

        let (result, verdict) = session.call_tool(tool, arguments.clone(), is_change, &handle).await?;
        // The server has answered a call, so its earlier crashes no longer lengthen the pause before a restart.
        server.actor.mark_healthy();
        Output::new(&result, verdict)
    }

    /// Before a change, takes the fingerprint of the tool's definition, so that `dispatch` can refuse a tool that was
    /// redefined after planning. Recovery gets none, since a definition cannot show whether a call happened.
    async fn survey(&self, operation: &Operation, purpose: SurveyPurpose) -> Result<Survey, Fault> {
        let Operation::Mcp(operation @ McpOp::Call { tool, .. }) = operation else {
            return Ok(Survey::default());
        };
        let (server, upstream) = self.find_server(operation)?;
        if upstream.only_reads(tool) || purpose == SurveyPurpose::Recovery {
            return Ok(Survey::default());
        }
        let (_, catalog) = server.list_tools().await?;
        let state = catalog.fingerprint(tool).ok_or_else(|| server.unknown_tool(tool, &catalog))?;
        Ok(Survey { state: Some(state), ..Survey::default() })
    }

    /// Answers only the question of which tools a server has. No tool is ever called to gather evidence.
    async fn observe(&self, probe: &Probe) -> Observation {
        let Probe::Tools { server } = probe else {
            return Observation::Unanswerable(unsupported_operation().to_string());
        };
        match self.list_tools(&McpOp::List { server: server.clone() }).await {
            Ok(tools) => Observation::Response(tools),
            Err(fault) => Observation::Silent(fault.to_string()),
        }
    }

    async fn tools_changed(&self, server: &str, seen: u64) -> Option<u64> {
        let client = &self.servers.get(server)?.client;
        self.closing.run_until_cancelled(client.wait_for_tool_change(seen)).await?
    }

    async fn close(&self) {
        self.closing.cancel();
        for server in self.servers.values() {
            server.actor.close().await;
        }
        self.connection_tasks.close();
        self.connection_tasks.wait().await;
    }
}

impl Drop for McpAdapter {
    fn drop(&mut self) {
        self.closing.cancel();
    }
}

/// Whether the tool had the same definition at planning, at the claim (the commit just before dispatch), and in
/// `catalog`.
///
/// The server may have been replaced since the claim, so the catalog of the session that takes the call counts too.
fn is_tool_as_planned(permit: &Permit, catalog: &Catalog, tool: &str) -> bool {
    let Some(planned) = permit.state_at_planning() else { return false };
    permit.state_at_claim() == Some(planned) && catalog.fingerprint(tool).as_ref() == Some(planned)
}

/// Awaits `work`, which must change nothing, unless the dispatch is told to stop first.
async fn unless_stopped<T>(handle: &DispatchHandle, work: impl Future<Output = T>) -> Result<T, Fault> {
    tokio::select! {
        biased;
        () = handle.stopped() => Err(Fault::Stopped),
        result = work => Ok(result),
    }
}

fn unsupported_operation() -> Fault {
    Fault::Refused("operation_capability_unavailable:mcp".into())
}
