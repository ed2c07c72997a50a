//! Other servers' tools, each listed as `<server>__<tool>`. A slow or broken server costs only its own.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use futures::{
    FutureExt, StreamExt,
    future::{BoxFuture, Shared},
    stream::FuturesUnordered,
};
use melra_actors::Kernel;
use melra_core::{
    display::{shorten, visible},
    policy::upstream::SEPARATOR,
    request::Request,
};
use melra_workflows::WorkflowError;
use rmcp::{
    Peer, RoleServer,
    model::{JsonObject, Tool, ToolAnnotations},
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use crate::call::{Call, Reply};

/// Many apps list tools only once, so the first list waits for servers to start.
const FIRST_PATIENCE: Duration = Duration::from_secs(4);
const LATER_PATIENCE: Duration = Duration::from_millis(500);
const LONGEST_NAME: usize = 128;
const LARGEST_SCHEMA: usize = 64 * 1024;

/// What each server last listed.
#[derive(Clone, Default)]
pub(crate) struct Shelves(Arc<Mutex<BTreeMap<String, Shelf>>>);

#[derive(Default)]
struct Shelf {
    tools: Vec<Tool>,
    fetch: Option<Fetch>,
}

#[derive(Clone)]
struct Fetch {
    /// Whether it changed the shelf.
    done: Shared<BoxFuture<'static, bool>>,
    /// No list waits for it past this, however many come.
    deadline: Instant,
}

#[derive(Deserialize)]
struct Listing {
    tools: Vec<Listed>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listed {
    name: String,
    description: String,
    input_schema: JsonObject,
    read_only: bool,
}

impl Shelves {
    /// `listener` is told when a server that answered too late has changed the list.
    pub(crate) async fn tools(&self, kernel: &Kernel, listener: Option<Peer<RoleServer>>) -> Vec<Tool> {
        let fetches: Vec<_> = kernel.policy().rules.mcp_servers.keys().map(|name| self.fetch(kernel, name)).collect();
        let mut late = FuturesUnordered::new();
        for Fetch { done, deadline } in fetches {
            if timeout_at(deadline, done.clone()).await.is_err() {
                late.push(done);
            }
        }
        if let Some(listener) = listener.filter(|_| !late.is_empty()) {
            tokio::spawn(async move {
                while let Some(changed) = late.next().await {
                    if changed {
                        let _ = listener.notify_tool_list_changed().await;
                    }
                }
            });
        }
        self.with(|shelves| shelves.values().flat_map(|shelf| shelf.tools.clone()).collect())
    }

    /// The fetch that is under way, or a new one.
    fn fetch(&self, kernel: &Kernel, server: &str) -> Fetch {
        self.with(|shelves| {
            let patience = if shelves.contains_key(server) { LATER_PATIENCE } else { FIRST_PATIENCE };
            let start = || {
                let task = tokio::spawn(self.clone().restock(kernel.clone(), server.into()));
                let done = task.map(|changed| changed.unwrap_or(false)).boxed().shared();
                Fetch { done, deadline: Instant::now() + patience }
            };
            shelves.entry(server.into()).or_default().fetch.get_or_insert_with(start).clone()
        })
    }

    /// A server that is down keeps its tools, so that calling one says what is wrong.
    async fn restock(self, kernel: Kernel, server: String) -> bool {
        let listing = kernel.upstream_tools(&server).await.and_then(|it| serde_json::from_value::<Listing>(it).ok());
        let tools = listing.map(|it| it.tools.into_iter().filter_map(|tool| tool.renamed(&server)).collect::<Vec<_>>());
        self.with(|shelves| {
            let shelf = shelves.entry(server).or_default();
            shelf.fetch = None;
            tools.filter(|tools| *tools != shelf.tools).map(|tools| shelf.tools = tools).is_some()
        })
    }

    fn with<T>(&self, work: impl FnOnce(&mut BTreeMap<String, Shelf>) -> T) -> T {
        work(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl Listed {
    /// `None` for a tool over which an app would reject the whole list. `melra_plan` still reaches it.
    fn renamed(self, server: &str) -> Option<Tool> {
        let (name, mut schema) = (format!("{server}{SEPARATOR}{}", self.name), self.input_schema);
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
        let has_properties = |it: &Value| it.as_object().is_some_and(|all| all.values().all(Value::is_object));
        let has_names = |it: &Value| it.as_array().is_some_and(|all| all.iter().all(Value::is_string));
        let is_sound = *schema.entry("type").or_insert("object".into()) == "object"
            && schema.get("properties").is_none_or(has_properties)
            && schema.get("required").is_none_or(has_names)
            && melra_core::to_json(&schema).len() <= LARGEST_SCHEMA;
        if !is_plain || name.len() > LONGEST_NAME || !is_sound {
            let name = visible(&shorten(&name, LONGEST_NAME));
            tracing::warn!("{name} is not listed, as its name or schema is not one that apps take");
            return None;
        }
        let hints = ToolAnnotations::new().read_only(self.read_only).destructive(!self.read_only).open_world(true);
        Some(Tool::new(name, self.description, schema).with_annotations(hints))
    }
}

/// A name that begins with one of the policy's servers. Whether that server has the tool is for the task to find.
pub(crate) struct UpstreamTool<'a> {
    server: &'a str,
    tool: &'a str,
}

impl<'a> UpstreamTool<'a> {
    pub(crate) fn named(name: &'a str, kernel: &Kernel) -> Option<Self> {
        let (server, tool) = name.split_once(SEPARATOR)?;
        kernel.policy().rules.mcp_servers.contains_key(server).then_some(Self { server, tool })
    }

    /// Every argument is the server's, `idempotencyKey` too.
    pub(crate) async fn call(self, call: Call<'_>, arguments: JsonObject) -> Result<Reply, WorkflowError> {
        let Self { server, tool } = self;
        let operation = json!({"kind": "mcp", "action": "call", "server": server, "tool": tool});
        let mut request = json!({"goal": format!("{server}{SEPARATOR}{tool}"), "operation": operation});
        request["operation"]["arguments"] = arguments.into();
        super::perform(call, Request::read(request)?).await
    }
}
