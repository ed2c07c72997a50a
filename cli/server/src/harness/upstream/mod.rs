//! Offers the tools of upstream servers, which are the other MCP servers that the policy names, each under the name
//! `<server>__<tool>`.
//!
//! A server that is slow or broken affects only its own tools.

mod cache;
mod names;
mod schema;
mod subscribers;

use melra_actors::Kernel;
use melra_core::{policy::upstream::TOOL_NAME_SEPARATOR, tool_request};
use melra_workflows::WorkflowError;
use rmcp::model::JsonObject;

use super::execution::plan_and_execute;
use crate::{call::CallContext, reply::ToolReply};
pub(crate) use {cache::UpstreamToolCache, subscribers::InputEnded};

/// A tool name that begins with one of the policy's servers. Whether that server has the tool is found out only when
/// the call is run.
pub(crate) struct UpstreamTool<'a> {
    cache: &'a UpstreamToolCache,
    /// The server's name in the policy.
    server: &'a str,
    /// The whole name that the client called, which may be an alias: a stand-in for a name that apps would not accept.
    called_name: &'a str,
    /// The part of the called name that follows the server.
    tool: &'a str,
}

impl<'a> UpstreamTool<'a> {
    /// Returns `None` unless `called_name` begins with a server's name, or with the prefix of its aliases.
    pub(crate) fn from_name(called_name: &'a str, kernel: &'a Kernel, cache: &'a UpstreamToolCache) -> Option<Self> {
        let (prefix, tool) = called_name.split_once(TOOL_NAME_SEPARATOR)?;
        let servers = &kernel.policy().rules.mcp_servers;
        let by_name = servers.keys().find(|server| *server == prefix);
        let server = by_name.or_else(|| servers.keys().find(|server| names::alias_prefix(server) == prefix))?;
        Some(Self { cache, server, called_name, tool })
    }

    /// Calls the tool as a task, under its real name. Every argument goes to the server, even `idempotencyKey`.
    pub(crate) async fn call(
        self,
        context: CallContext<'_>,
        arguments: JsonObject,
    ) -> Result<ToolReply, WorkflowError> {
        let Self { cache, server, called_name, tool } = self;
        let mut real_name = None;
        if names::may_be_alias(called_name) {
            real_name = cache.find_real_name(context.kernel, server, called_name).await;
        }
        let tool = real_name.as_deref().unwrap_or(tool);

        let goal = format!("{server}{TOOL_NAME_SEPARATOR}{tool}");
        let request = tool_request::upstream_call_request(goal, server, tool, arguments)?;
        plan_and_execute(context, request.into()).await
    }
}
