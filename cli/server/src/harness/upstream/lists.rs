//! What each server last listed, kept up to date.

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
use melra_core::display::visible;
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
    subscribers::{Subscribers, notify_listener},
};

/// Many apps list tools only once, so the first list waits for servers to start.
const FIRST_WAIT: Duration = Duration::from_secs(4);
const LATER_WAIT: Duration = Duration::from_millis(500);
/// Between two fetches that a server's announcements cause. It doubles while they find nothing new.
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

#[derive(Clone, Default)]
pub(crate) struct ToolLists(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    servers: BTreeMap<String, ServerTools>,
    subscribers: Subscribers,
}

#[derive(Default)]
struct ServerTools {
    tools: Vec<NamedTool>,
    fetch: Option<Fetch>,
    /// Whether a task is waiting for the server's announcements.
    is_watched: bool,
}

#[derive(PartialEq)]
struct NamedTool {
    real_name: String,
    listed: Tool,
}

#[derive(Clone)]
struct Fetch {
    /// Whether it found a change.
    done: Shared<BoxFuture<'static, bool>>,
    /// No list waits for it past this, however many come.
    deadline: Instant,
}

/// The result of an mcp `list`.
#[derive(Deserialize)]
struct Listing {
    tools: Vec<ListingEntry>,
    #[serde(default)]
    warnings: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ListingEntry {
    name: String,
    description: String,
    input_schema: JsonObject,
    read_only: bool,
}

impl ToolLists {
    /// The tools of every server that answers in time. The client's `session` is told of later changes.
    pub(crate) async fn tools(&self, kernel: &Kernel, session: Option<Peer<RoleServer>>) -> Vec<Tool> {
        let fetches: Vec<_> = kernel.policy().rules.mcp_servers.keys().map(|name| self.fetch(kernel, name)).collect();
        for Fetch { done, deadline } in fetches {
            // A server that is late is announced when it answers.
            let _ = timeout_at(deadline, done).await;
        }
        let mut state = self.lock();
        state.subscribers.note_listing(session);
        state.servers.values().flat_map(|server| &server.tools).map(|tool| tool.listed.clone()).collect()
    }

    /// Serves one `subscriptions/listen` request to its end.
    pub(crate) async fn listen(&self, subscription: SubscriptionContext) {
        let changes = self.lock().subscribers.subscribe();
        notify_listener(subscription, changes).await;
    }

    /// The real name of the tool that is listed as `name`. An app may have its list from an earlier process.
    pub(super) async fn real_name(&self, kernel: &Kernel, server: &str, name: &str) -> Option<String> {
        let known = || {
            let state = self.lock();
            let tool = state.servers.get(server)?.tools.iter().find(|tool| tool.listed.name == name)?;
            Some(tool.real_name.clone())
        };
        if known().is_none() {
            self.fetch(kernel, server).done.await;
        }
        known()
    }

    /// The fetch that is under way, or a new one.
    fn fetch(&self, kernel: &Kernel, name: &str) -> Fetch {
        let mut state = self.lock();
        let wait = if state.servers.contains_key(name) { LATER_WAIT } else { FIRST_WAIT };
        let server = state.servers.entry(name.into()).or_default();
        if !server.is_watched {
            server.is_watched = true;
            tokio::spawn(self.clone().watch(kernel.clone(), name.into()));
        }
        let start = || {
            let task = tokio::spawn(self.clone().refresh(kernel.clone(), name.into()));
            let done = task.map(|changed| changed.unwrap_or(false)).boxed().shared();
            Fetch { done, deadline: Instant::now() + wait }
        };
        server.fetch.get_or_insert_with(start).clone()
    }

    /// A server that is down keeps its tools, so that calling one says what is wrong.
    async fn refresh(self, kernel: Kernel, name: String) -> bool {
        let listing = kernel.upstream_tools(&name).await.and_then(|it| serde_json::from_value::<Listing>(it).ok());
        let fetched = listing.map(|listing| (named_tools(&name, listing.tools), listing.warnings));
        let mut state = self.lock();
        let server = state.servers.entry(name.clone()).or_default();
        server.fetch = None;
        let Some((tools, warnings)) = fetched.filter(|(tools, _)| *tools != server.tools) else { return false };
        server.tools = tools;
        state.subscribers.announce();
        for warning in warnings {
            tracing::warn!("the MCP server {name}: {}", visible(&warning));
        }
        true
    }

    /// Fetches again after each of the server's announcements, until its adapter stops.
    async fn watch(self, kernel: Kernel, name: String) {
        let mut seen = 0;
        let mut pause = SHORTEST_PAUSE;
        while let Some(announcements) = kernel.upstream_tools_changed(&name, seen).await {
            seen = announcements;
            // A fetch that is under way may have been answered before the change.
            let earlier = self.lock().servers.get(&name).and_then(|server| server.fetch.clone());
            if let Some(earlier) = earlier {
                earlier.done.await;
            }
            // Some servers announce a change each time that they are asked for their list.
            let changed = self.fetch(&kernel, &name).done.await;
            pause = if changed { SHORTEST_PAUSE } else { LONGEST_PAUSE.min(2 * pause) };
            sleep(pause).await;
        }
        self.lock().servers.entry(name).or_default().is_watched = false;
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn named_tools(server: &str, entries: Vec<ListingEntry>) -> Vec<NamedTool> {
    let real_names: Vec<_> = entries.iter().map(|entry| entry.name.as_str()).collect();
    let names = listed_names(server, &real_names);
    let named = entries.into_iter().zip(names).map(|(entry, name)| {
        let hints = ToolAnnotations::new().read_only(entry.read_only).destructive(!entry.read_only).open_world(true);
        let listed = Tool::new(name, entry.description, schema::acceptable(entry.input_schema)).with_annotations(hints);
        NamedTool { real_name: entry.name, listed }
    });
    named.collect()
}
