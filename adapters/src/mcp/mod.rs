//! The tools of other MCP servers. Each server has a supervisor of its own, so one's failures reach no other.

mod answer;
mod catalog;
mod client;
mod connection;
mod error;
mod lines;
mod page;
mod session;
mod supervisor;

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use melra_core::{
    adapter::{
        Adapter, DispatchHandle, Fault, Fingerprint, Observation, Output, Permit, Probe, Survey, SurveyPurpose, Verdict,
    },
    operation::{McpOp, Operation},
    policy::{Policy, upstream::Upstream},
};
use serde_json::Value;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{AdapterContext, Guard};
use catalog::Catalog;
use client::Client;
use connection::Route;
use error::Error;
use session::Session;
use supervisor::Server;

/// Dropping it ends every server that it started; [`Adapter::close`] also waits until they are gone.
pub struct McpAdapter {
    policy: Arc<Policy>,
    servers: BTreeMap<String, Server>,
    closing: CancellationToken,
    supervisors: TaskTracker,
}

impl McpAdapter {
    /// Starts no server. Call it within a Tokio runtime.
    pub fn new(AdapterContext { policy, .. }: AdapterContext, guard: Guard) -> Self {
        let closing = CancellationToken::new();
        let supervisors = TaskTracker::new();
        let tls = Arc::default();
        let servers = policy.rules.mcp_servers.iter().map(|(name, upstream)| {
            let upstream = upstream.clone();
            let policy = policy.clone();
            let guard = guard.clone();
            let route = Route {
                upstream,
                policy,
                guard,
                tls: Arc::clone(&tls),
                closing: closing.clone(),
                client: Client::default(),
            };
            (name.clone(), Server::supervise(name.clone(), route, &supervisors))
        });
        Self { servers: servers.collect(), policy, closing, supervisors }
    }

    /// The task may have been planned under another policy.
    fn server_of(&self, operation: &McpOp) -> Result<(&Server, &Upstream), Fault> {
        let upstream = operation.upstream(&self.policy.rules).map_err(|unfit| Fault::Refused(unfit.to_string()))?;
        Ok((self.servers.get(operation.server()).ok_or_else(not_mcp)?, upstream))
    }

    async fn listing(&self, operation: &McpOp) -> Result<Value, Fault> {
        let (server, upstream) = self.server_of(operation)?;
        Ok(listed(server).await?.1.listing(upstream))
    }
}

#[async_trait]
impl Adapter for McpAdapter {
    async fn dispatch(&self, permit: Permit, leash: DispatchHandle) -> Result<Output, Fault> {
        let Operation::Mcp(operation) = permit.operation() else { return Err(not_mcp()) };
        let McpOp::Call { server: name, tool, arguments } = operation else {
            let result = unless_stopped(&leash, self.listing(operation)).await?;
            return Ok(Output { result, verdict: Verdict::Succeeded, png: None });
        };
        let (server, upstream) = self.server_of(operation)?;
        let (session, catalog) = unless_stopped(&leash, offering(server, name, tool)).await?;
        let is_change = !upstream.only_reads(tool);
        // The server may have been replaced since the claim, so the session that takes the call must agree too.
        let is_as_planned = |seen: Option<&Fingerprint>| seen.is_some() && seen == permit.state_at_planning();
        if is_change && !(is_as_planned(permit.state_at_claim()) && is_as_planned(catalog.fingerprint(tool).as_ref())) {
            return Err(Error::ToolChanged(format!("{name}/{tool}")).into());
        }
        let (answer, verdict) = session.call(tool, arguments.clone(), is_change, &leash).await?;
        Output::new(&answer, verdict)
    }

    async fn survey(&self, operation: &Operation, purpose: SurveyPurpose) -> Result<Survey, Fault> {
        let Operation::Mcp(operation @ McpOp::Call { server: name, tool, .. }) = operation else {
            return Ok(Survey::default());
        };
        let (server, upstream) = self.server_of(operation)?;
        if upstream.only_reads(tool) || purpose == SurveyPurpose::Recovery {
            return Ok(Survey::default());
        }
        let (_, catalog) = listed(server).await?;
        let state = catalog.fingerprint(tool).ok_or_else(|| unknown_tool(name, tool, &catalog))?;
        Ok(Survey { state: Some(state), ..Survey::default() })
    }

    async fn observe(&self, probe: &Probe) -> Observation {
        let Probe::Tools { server } = probe else { return Observation::Unanswerable(not_mcp().to_string()) };
        let listing = self.listing(&McpOp::List { server: server.clone() }).await;
        listing.map_or_else(|fault| Observation::Silent(fault.to_string()), Observation::Response)
    }

    async fn tools_changed(&self, server: &str, seen: u64) -> Option<u64> {
        let client = &self.servers.get(server)?.client;
        self.closing.run_until_cancelled(client.announcements_after(seen)).await?
    }

    async fn close(&self) {
        self.closing.cancel();
        self.supervisors.close();
        self.supervisors.wait().await;
    }
}

impl Drop for McpAdapter {
    fn drop(&mut self) {
        self.closing.cancel();
    }
}

/// The tools as they are now. A server that died or hung while idle is found out here, and replaced once.
async fn listed(server: &Server) -> Result<(Arc<Session>, Arc<Catalog>), Error> {
    let session = server.session().await?;
    match session.list().await {
        Err(_) if session.retired.is_cancelled() => {
            let session = server.session().await?;
            session.list().await.map(|catalog| (session, catalog))
        }
        catalog => Ok((session, catalog?)),
    }
}

/// A session that has listed `tool`. Nothing is asked of one that has done so before.
async fn offering(server: &Server, name: &str, tool: &str) -> Result<(Arc<Session>, Arc<Catalog>), Fault> {
    let session = server.session().await?;
    let (session, catalog) = match session.catalog() {
        catalog if catalog.has(tool) => (session, catalog),
        _ => listed(server).await?,
    };
    if catalog.has(tool) { Ok((session, catalog)) } else { Err(unknown_tool(name, tool, &catalog).into()) }
}

async fn unless_stopped<T>(leash: &DispatchHandle, work: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
    tokio::select! {
        biased;
        () = leash.stopped() => Err(Fault::Stopped),
        done = work => done,
    }
}

fn unknown_tool(server: &str, tool: &str, catalog: &Catalog) -> Error {
    Error::UnknownTool { target: format!("{server}/{tool}"), known: catalog.hint() }
}

fn not_mcp() -> Fault {
    Fault::Refused("operation_capability_unavailable:mcp".into())
}
