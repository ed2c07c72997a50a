//! Caches the tools that each upstream server (another MCP server that the policy names) last listed, and refreshes
//! them when the server announces a change.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use melra_actors::Kernel;
use melra_core::{
    display::escape_hidden,
    policy::{Policy, upstream::Upstream},
};
use rmcp::{
    Peer, RoleServer,
    model::{JsonObject, Tool, ToolAnnotations},
    service::SubscriptionContext,
};
use serde::Deserialize;
use tokio::time::{Instant, sleep, timeout_at};

use super::{
    names::listed_names,
    schema,
    subscribers::{Subscribers, notify_subscription},
};

/// How long `tools/list` waits for a server's first list. Many apps list tools only once, so this allows for the
/// server's start.
const FIRST_FETCH_WAIT: Duration = Duration::from_secs(4);
/// How long `tools/list` waits for a server that has been asked before.
const LATER_FETCH_WAIT: Duration = Duration::from_millis(500);
/// The pause between two fetches that a server's announcements cause. It doubles while they find nothing new.
const MIN_REFETCH_PAUSE: Duration = Duration::from_millis(50);
const MAX_REFETCH_PAUSE: Duration = Duration::from_secs(5);

/// The tools of all upstream servers, and the clients to notify when they change. Clones share one cache.
#[derive(Clone, Default)]
pub(crate) struct UpstreamToolCache(Arc<Mutex<CacheState>>);

#[derive(Default)]
struct CacheState {
    servers: BTreeMap<String, ServerTools>,
    subscribers: Subscribers,
    /// The policy's `mcpServers`, and the harness tools as it has them listed, when the policy was last looked at.
    entries: BTreeMap<String, Upstream>,
    harness_tools: &'static [Tool],
}

/// What the cache knows of one server.
#[derive(Default)]
struct ServerTools {
    tools: Vec<CachedTool>,
    running_fetch: Option<Fetch>,
    /// Whether a Tokio task is waiting for the server's announcements.
    is_watched: bool,
}

#[derive(PartialEq)]
struct CachedTool {
    /// The name by which the server knows the tool.
    real_name: String,
    /// The entry that MELRA lists for the tool.
    listed: Tool,
}

/// A request for one server's tools. Any number of callers can wait for it.
#[derive(Clone)]
struct Fetch {
    /// Resolves to whether the tools had changed.
    done: Shared<BoxFuture<'static, bool>>,
    /// No `tools/list` waits for the fetch past this time, however late it arrives.
    deadline: Instant,
}

/// The result of the operation `mcp list`.
#[derive(Deserialize)]
struct ListResult {
    tools: Vec<ListResultEntry>,
    #[serde(default)]
    warnings: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ListResultEntry {
    name: String,
    description: String,
    input_schema: JsonObject,
    read_only: bool,
}

impl UpstreamToolCache {
    /// Returns the tools of every server that answers in time. The client's `session` is told of later changes.
    pub(crate) async fn list(&self, kernel: &Kernel, session: Option<Peer<RoleServer>>) -> Vec<Tool> {
        let mut fetches = Vec::new();
        for server in kernel.policy().rules.mcp_servers.keys() {
            fetches.push(self.start_or_join_fetch(kernel, server));
        }
        for Fetch { done, deadline } in fetches {
            // If a server is late, clients are notified when it does answer.
            let _ = timeout_at(deadline, done).await;
        }

        let mut state = self.lock();
        state.subscribers.note_listing(session);
        let servers = kernel.policy().rules.mcp_servers.keys().filter_map(|name| state.servers.get(name));
        servers.flat_map(|server| &server.tools).map(|tool| tool.listed.clone()).collect()
    }

    /// Notifies clients if an edit of the policy has changed the upstream servers, or how the harness tools are listed.
    pub(crate) fn note_policy(&self, policy: &Policy, harness_tools: &'static [Tool]) {
        let entries = &policy.rules.mcp_servers;
        let state = &mut *self.lock();
        // Each form of the harness tools' list is built once, so its address identifies it.
        if std::ptr::eq(state.harness_tools, harness_tools) && state.entries == *entries {
            return;
        }
        state.servers.retain(|name, _| match (state.entries.get(name), entries.get(name)) {
            (Some(old), Some(new)) => old.is_same_server(new),
            _ => false,
        });
        state.entries.clone_from(entries);
        state.harness_tools = harness_tools;
        state.subscribers.announce_change();
    }

    /// Serves one `subscriptions/listen` request to its end.
    pub(crate) async fn serve_subscription(&self, subscription: SubscriptionContext) {
        let changes = self.lock().subscribers.subscribe();
        notify_subscription(subscription, changes).await;
    }

    /// Returns the real name of the tool that is listed as `listed_name`. An app may have its list from an earlier
    /// process, so a name that is not cached is looked for in a fresh list.
    pub(super) async fn find_real_name(&self, kernel: &Kernel, server: &str, listed_name: &str) -> Option<String> {
        if let Some(real_name) = self.cached_real_name(server, listed_name) {
            return Some(real_name);
        }
        self.start_or_join_fetch(kernel, server).done.await;
        self.cached_real_name(server, listed_name)
    }

    fn cached_real_name(&self, server: &str, listed_name: &str) -> Option<String> {
        let state = self.lock();
        let tool = state.servers.get(server)?.tools.iter().find(|tool| tool.listed.name == listed_name)?;
        Some(tool.real_name.clone())
    }

    /// Returns the server's running fetch, or starts one. The first call also starts to watch for the server's
    /// announcements.
    fn start_or_join_fetch(&self, kernel: &Kernel, name: &str) -> Fetch {
        let mut state = self.lock();
        let wait = if state.servers.contains_key(name) { LATER_FETCH_WAIT } else { FIRST_FETCH_WAIT };
        let server = state.servers.entry(name.into()).or_default();
        if !server.is_watched {
            server.is_watched = true;
            tokio::spawn(self.clone().watch_announcements(kernel.clone(), name.into()));
        }
        if let Some(fetch) = &server.running_fetch {
            return fetch.clone();
        }

        let refreshing = tokio::spawn(self.clone().refresh(kernel.clone(), name.into()));
        let done = refreshing.map(|has_changed| has_changed.unwrap_or(false)).boxed().shared();
        let fetch = Fetch { done, deadline: Instant::now() + wait };
        server.running_fetch = Some(fetch.clone());
        fetch
    }

    /// Asks a server for its tools, and returns whether they have changed, in which case clients are notified. A server
    /// that is down keeps its cached tools, so that a call to one of them says what is wrong.
    async fn refresh(self, kernel: Kernel, name: String) -> bool {
        let result = kernel.upstream_tools(&name).await;
        let list = result.and_then(|result| serde_json::from_value::<ListResult>(result).ok());
        let fetched = list.map(|list| (to_cached_tools(&name, list.tools), list.warnings));

        let mut state = self.lock();
        let server = state.servers.entry(name.clone()).or_default();
        server.running_fetch = None;
        let Some((tools, warnings)) = fetched else { return false };
        if tools == server.tools {
            return false;
        }

        server.tools = tools;
        state.subscribers.announce_change();
        for warning in warnings {
            tracing::warn!("the MCP server {name}: {}", escape_hidden(&warning));
        }
        true
    }

    /// Fetches again after each of the server's announcements, until its adapter stops.
    async fn watch_announcements(self, kernel: Kernel, name: String) {
        let mut announcements_seen = 0;
        let mut pause = MIN_REFETCH_PAUSE;
        while let Some(announcements) = kernel.upstream_tools_changed(&name, announcements_seen).await {
            announcements_seen = announcements;

            // A fetch that is already running may have been answered before the change, so it does not count.
            let earlier_fetch = self.lock().servers.get(&name).and_then(|server| server.running_fetch.clone());
            if let Some(earlier_fetch) = earlier_fetch {
                earlier_fetch.done.await;
            }
            let has_changed = self.start_or_join_fetch(&kernel, &name).done.await;

            // Some servers announce a change each time that they are asked for their list.
            pause = if has_changed { MIN_REFETCH_PAUSE } else { MAX_REFETCH_PAUSE.min(2 * pause) };
            sleep(pause).await;
        }
        self.lock().servers.entry(name).or_default().is_watched = false;
    }

    fn lock(&self) -> MutexGuard<'_, CacheState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Gives each of a server's tools the name, schema and hints that MELRA lists it with.
fn to_cached_tools(server: &str, entries: Vec<ListResultEntry>) -> Vec<CachedTool> {
    let real_names: Vec<_> = entries.iter().map(|entry| entry.name.as_str()).collect();
    let names = listed_names(server, &real_names);

    let mut tools = Vec::with_capacity(entries.len());
    for (entry, name) in entries.into_iter().zip(names) {
        let hints = ToolAnnotations::new().read_only(entry.read_only).destructive(!entry.read_only).open_world(true);
        let listed = Tool::new(name, entry.description, schema::sanitize(entry.input_schema)).with_annotations(hints);
        tools.push(CachedTool { real_name: entry.name, listed });
    }
    tools
}
