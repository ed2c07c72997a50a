//! Other servers' tools, each listed as `<server>__<tool>`. A slow or broken server costs only its own.

mod lists;
mod names;
mod schema;
mod subscribers;

use melra_actors::Kernel;
use melra_core::{policy::upstream::SEPARATOR, request::Request};
use melra_workflows::WorkflowError;
use rmcp::model::JsonObject;
use serde_json::json;

use crate::call::{Call, Reply};
pub(crate) use {lists::ToolLists, subscribers::InputEnded};

/// A name that begins with one of the policy's servers. Whether that server has the tool is for the task to find.
pub(crate) struct UpstreamTool<'a> {
    lists: &'a ToolLists,
    server: &'a str,
    /// The whole name that was called.
    name: &'a str,
    /// What follows the server in that name.
    tool: &'a str,
}

impl<'a> UpstreamTool<'a> {
    pub(crate) fn named(name: &'a str, kernel: &'a Kernel, lists: &'a ToolLists) -> Option<Self> {
        let (prefix, tool) = name.split_once(SEPARATOR)?;
        let servers = &kernel.policy().rules.mcp_servers;
        let exact = servers.keys().find(|server| *server == prefix);
        let server = exact.or_else(|| servers.keys().find(|server| names::alias_prefix(server) == prefix))?;
        Some(Self { lists, server, name, tool })
    }

    /// Every argument is the server's, `idempotencyKey` too. The task has the tool's real name.
    pub(crate) async fn call(self, call: Call<'_>, arguments: JsonObject) -> Result<Reply, WorkflowError> {
        let Self { lists, server, name, tool } = self;
        let real_name = if names::may_be_alias(name) { lists.real_name(call.kernel, server, name).await } else { None };
        let tool = real_name.as_deref().unwrap_or(tool);
        let operation = json!({"kind": "mcp", "action": "call", "server": server, "tool": tool});
        let mut request = json!({"goal": format!("{server}{SEPARATOR}{tool}"), "operation": operation});
        request["operation"]["arguments"] = arguments.into();
        super::perform(call, Request::read(request)?).await
    }
}
