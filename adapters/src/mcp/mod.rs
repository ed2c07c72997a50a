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
use melra_supervision::Parent;
use serde_json::Value;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{AdapterContext, GuardConfig, http::LazyTlsConfig, replaceable::Replaceable};
use catalog::Catalog;
use client::Client;
use connector::Connector;
use error::UpstreamError;
use server::UpstreamServer;

/// Lists and calls the tools of the upstream servers that the policy names.
///
/// Dropping the adapter ends every server that it started. [`Adapter::close`] also waits until they are gone.
pub struct McpAdapter {
    policy: Arc<Replaceable<Policy>>,
    servers: Replaceable<Servers>,
    guard: GuardConfig,
    tls: Arc<LazyTlsConfig>,
    parent: Parent,
    /// This token is cancelled when the adapter is closed or dropped.
    closing: CancellationToken,
    connection_tasks: TaskTracker,
}

/// The servers by name. A call holds its own, so one that leaves the policy ends only after its last call.
type Servers = BTreeMap<String, Arc<UpstreamServer>>;

impl McpAdapter {
    /// Starts no server. Each is started when it is first needed.
    pub fn new(context: AdapterContext, guard: GuardConfig) -> Self {
        let adapter = Self {
            policy: Arc::new(Replaceable::new(context.policy.clone())),
            servers: Replaceable::new(Servers::new()),
            guard,
            tls: Arc::default(),
            parent: Parent::current(),
            closing: CancellationToken::new(),
            connection_tasks: TaskTracker::new(),
        };
        adapter.match_servers_to(&context.policy);
        adapter
    }

    /// Keeps each server that `policy` starts or reaches in the same way as before, and replaces the others.
    fn match_servers_to(&self, policy: &Policy) {
        let old_servers = self.servers.get();
        let mut servers = Servers::new();
        for (name, entry) in &policy.rules.mcp_servers {
            let unchanged = old_servers.get(name).filter(|server| server.is_server_of(entry));
            servers.insert(name.clone(), unchanged.cloned().unwrap_or_else(|| self.new_server(name, entry)));
        }
        self.servers.set(Arc::new(servers));
    }

    fn new_server(&self, name: &str, entry: &Upstream) -> Arc<UpstreamServer> {
        let connector = Connector {
            upstream: entry.clone(),
            policy: self.policy.clone(),
            guard: self.guard.clone(),
            tls: self.tls.clone(),
            closing: self.closing.child_token(),
            client: Client::default(),
        };
        Arc::new(UpstreamServer::new(name.into(), connector, self.parent.clone(), self.connection_tasks.clone()))
    }

    /// Finds the operation's server and its entry in the policy. The entry may be missing, if the operation was planned
    /// under another policy.
    fn find_server(&self, operation: &McpOp) -> Result<(Arc<UpstreamServer>, Upstream), Fault> {
        let policy = self.policy.get();
        let upstream = operation.upstream(&policy.rules).map_err(|error| Fault::Refused(error.to_string()))?;
        let server = self.servers.get().get(operation.server()).cloned().ok_or_else(unsupported_operation)?;
        Ok((server, upstream.clone()))
    }

    /// Returns the result of the `list` action for the operation's server.
    async fn list_tools(&self, operation: &McpOp) -> Result<Value, Fault> {
        let (server, upstream) = self.find_server(operation)?;
        let (_, catalog) = server.list_tools().await?;
        Ok(catalog.to_list_result(&upstream))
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
        let change = self.servers.get().get(server)?.wait_for_tool_change(seen);
        change.await
    }

    fn set_policy(&self, policy: &Arc<Policy>) {
        if !Arc::ptr_eq(&self.policy.get(), policy) {
            self.policy.set(policy.clone());
            self.match_servers_to(policy);
        }
    }

    async fn close(&self) {
        self.closing.cancel();
        for server in self.servers.get().values() {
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
