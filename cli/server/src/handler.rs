//! Implements rmcp's server interface: lists the tools, and routes each call to its tool under the caller's rate limit.

use std::{
    collections::HashMap,
    panic::AssertUnwindSafe,
    sync::{Arc, Mutex, PoisonError},
    time::Instant,
};

use futures::{FutureExt, future::BoxFuture};
use melra_actors::Kernel;
use melra_core::{
    identity::Principal,
    policy::{Mode, rate::TokenBucket},
    refusal::Refusal,
    task::{records::key::short_hash, session::Session},
};
use melra_workflows::WorkflowError;
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, Implementation, JsonObject, ListToolsResult, PaginatedRequestParams,
        ProtocolVersion, ServerCapabilities, ServerConfig, SubscriptionFilter, Tool as ListedTool,
    },
    service::{RequestContext, SubscriptionContext},
};
use uuid::Uuid;

use crate::{
    call::CallContext,
    capabilities::{overview, tool_names},
    elicitation::ApprovalForm,
    harness::{
        self,
        upstream::{InputEnded, UpstreamTool, UpstreamToolCache},
    },
    instructions::instructions,
    limit::ReplyLimit,
    progress::ProgressSender,
    reply::{ToolReply, add_policy_notices, serialize},
    tool_names::{HarnessTool, Tool},
    tools,
};

pub(crate) const SESSION_HEADER: &str = "mcp-session-id";

/// Serves MELRA's tools on any transport. Clones of a handler share each caller's rate limit.
///
/// An HTTP request comes from an authenticated client if it has a [`Principal`] among its extensions.
#[derive(Clone)]
pub struct Handler {
    kernel: Kernel,
    /// Tells this handler's sessions from those of any other.
    connection_id: Uuid,
    offers_harness_tools: bool,
    reply_limit: Option<ReplyLimit>,
    /// The zero of the clock that the rate limits use.
    started: Instant,
    /// The token bucket of each authenticated client. The key `None` stands for all other callers.
    rate_limits: Arc<Mutex<HashMap<Option<String>, TokenBucket>>>,
    upstream_tools: UpstreamToolCache,
}

impl Handler {
    /// With `harness_tools`, the handler also offers `read_file` and the like, and the tools of upstream servers, which
    /// are the other MCP servers that the policy names.
    pub fn new(kernel: Kernel, harness_tools: bool) -> Self {
        let connection_id = Uuid::new_v4();
        let kernel =
            if kernel.session().is_some() { kernel } else { kernel.for_session(Session::unnamed(connection_id)) };
        Self {
            kernel,
            connection_id,
            offers_harness_tools: harness_tools,
            reply_limit: None,
            started: Instant::now(),
            rate_limits: Arc::default(),
            upstream_tools: UpstreamToolCache::default(),
        }
    }

    /// With a limit, every reply is cut to fit it, and is brief unless its call asks otherwise.
    pub fn with_reply_limit(self, reply_limit: Option<ReplyLimit>) -> Self {
        Self { reply_limit, ..self }
    }

    pub(crate) fn kernel(&self) -> &Kernel {
        &self.kernel
    }

    /// This handler under the policy of the present moment. Clients are told if that has changed the list of tools.
    pub(crate) async fn with_current_policy(&self) -> Self {
        let handler = Self { kernel: self.kernel.with_current_policy().await, ..self.clone() };
        if handler.offers_harness_tools {
            handler.upstream_tools.note_policy(handler.kernel.policy(), handler.listed_harness_tools());
        }
        handler
    }

    fn listed_harness_tools(&self) -> &'static [ListedTool] {
        harness::listed_tools(&self.kernel.policy().rules)
    }

    /// Returns the JSON of `melra_capabilities`, as the operator would get it.
    pub(crate) async fn capabilities_json(&self) -> Result<Vec<u8>, Refusal> {
        let mut json = serialize(&overview(&self.kernel, self.offers_harness_tools).await?)?;
        add_policy_notices(&mut json, &self.kernel.policy_notices());
        Ok(json.into_bytes())
    }

    fn mode(&self) -> Mode {
        self.kernel.policy().rules.mode
    }

    /// Whether the list of tools can change, by an edit of the policy or because an upstream server changes its own.
    fn has_changing_tools(&self) -> bool {
        let has_upstream_servers = !self.kernel.policy().rules.mcp_servers.is_empty();
        self.offers_harness_tools && (has_upstream_servers || self.kernel.follows_policy_source())
    }

    /// Counts one call against the caller's rate limit, or refuses it.
    fn charge_rate_limit(&self, client: Option<&Principal>) -> Result<(), Refusal> {
        let mut buckets = self.rate_limits.lock().unwrap_or_else(PoisonError::into_inner);
        let bucket = buckets.entry(client.map(Principal::to_string)).or_default();
        bucket.take(self.kernel.policy().rules.max_calls_per_minute, self.started.elapsed())
    }

    /// Returns the call of the tool with this name, not yet started, or `None` if no such tool is offered.
    fn route<'a>(
        &'a self,
        name: &'a str,
        context: CallContext<'a>,
        arguments: JsonObject,
    ) -> Option<BoxFuture<'a, Result<ToolReply, WorkflowError>>> {
        if let Ok(tool) = name.parse::<Tool>() {
            return Some(tools::call(tool, context, arguments).boxed());
        }
        if !self.offers_harness_tools {
            return None;
        }
        if let Ok(tool) = name.parse::<HarnessTool>() {
            return Some(harness::call(tool, context, arguments).boxed());
        }
        let tool = UpstreamTool::from_name(name, context.kernel, &self.upstream_tools)?;
        Some(tool.call(context, arguments).boxed())
    }

    /// The handle for an HTTP request's client and MCP session. The requests of a client that has no MCP session are
    /// one session for as long as this server runs.
    fn kernel_for_http_caller(&self, request: &http::request::Parts, client: Option<&Principal>) -> Kernel {
        // Whoever knows the id of an MCP session can use it, so only a hash is recorded.
        let mcp_session = request.headers.get(SESSION_HEADER).and_then(|id| id.to_str().ok());
        let hash = short_hash(&format!("{:?}", (self.connection_id, client.map(Principal::to_string), mcp_session)));
        let kernel = self.kernel.for_session(Session::unnamed(hash.parse().unwrap_or(self.connection_id)));
        match client {
            Some(client) => kernel.for_client(client.clone()),
            None => kernel,
        }
    }

    /// Runs one tool call. A refusal is returned as the tool's result, so that the model reads it. Only an unknown tool
    /// or a cancelled call is an error of the protocol.
    async fn run_call(
        &self,
        call: CallToolRequestParams,
        request: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let http_request = request.extensions.get::<http::request::Parts>();
        let client = http_request.and_then(|parts| parts.extensions.get::<Principal>());
        // Every call is counted, even one to an unknown tool. A call over the limit is refused below, before it runs.
        let within_rate_limit = self.charge_rate_limit(client);

        let http_kernel = http_request.map(|parts| self.kernel_for_http_caller(parts, client));
        let kernel = http_kernel.as_ref().unwrap_or(&self.kernel);
        let progress = request.meta.get_progress_token().map(|token| ProgressSender::new(request.peer.clone(), token));
        let context = CallContext {
            kernel,
            progress: progress.as_ref(),
            approval_form: ApprovalForm::for_call(&call, &request, self.mode()),
            input_ended: request.extensions.get::<InputEnded>().cloned().unwrap_or_default(),
            offers_harness_tools: self.offers_harness_tools,
            brief_by_default: self.reply_limit.is_some(),
        };
        let Some(tool_call) = self.route(&call.name, context, call.arguments.unwrap_or_default()) else {
            let reason = format!("unknown tool; the tools are {}", tool_names(self.offers_harness_tools).join(", "));
            return Err(ErrorData::invalid_params(reason, None));
        };

        let running = async {
            within_rate_limit?;
            ProgressSender::with_heartbeat(progress.as_ref(), kernel, tool_call).await
        };
        // A cancelled call only stops waiting. A change that it had started runs on, and gets its receipt.
        let outcome = match request.ct.run_until_cancelled(AssertUnwindSafe(running).catch_unwind()).await {
            Some(Ok(outcome)) => outcome,
            Some(Err(_panic)) => {
                Err(Refusal::Internal("the call panicked; read the status before trying again".into()).into())
            }
            None => return Err(ErrorData::internal_error("the call was cancelled", None)),
        };
        let reply = outcome.unwrap_or_else(|refusal| ToolReply::Refused(refusal.to_string()));
        Ok(reply.into_response(self.reply_limit, kernel.policy_notices()))
    }
}

impl ServerHandler for Handler {
    /// Describes the server to a client.
    fn get_info(&self) -> ServerConfig {
        let mut capabilities = ServerCapabilities::builder().enable_tools();
        if self.has_changing_tools() {
            capabilities = capabilities.enable_tool_list_changed();
        }
        let kernel = self.kernel.with_last_loaded_policy();
        ServerConfig::new(capabilities.build())
            .with_server_info(Implementation::new("melra", melra_core::VERSION))
            .with_instructions(instructions(&kernel.policy().rules, self.offers_harness_tools))
    }

    /// Lists all tools on one page. A client with a session is from then on told when they change.
    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        request: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let handler = self.with_current_policy().await;
        let mut listed = tools::listed_tools().to_vec();
        if self.offers_harness_tools {
            listed.extend_from_slice(handler.listed_harness_tools());
        }
        if self.has_changing_tools() {
            let version = request.protocol_version();
            // The protocol has no sessions from 2026-07-28 on. Versions are dates, so they can be compared as text.
            let has_session = version.is_none_or(|version| version.as_str() < ProtocolVersion::V_2026_07_28.as_str());
            let session = has_session.then_some(request.peer);
            listed.extend(self.upstream_tools.list(&handler.kernel, session).await);
        }
        Ok(ListToolsResult::with_all_items(listed))
    }

    /// Offers only notifications that the list of tools has changed. rmcp sends even those only if the client asked for
    /// them and `get_info` declares them.
    fn accepted_subscription_filter(&self, _: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        Some(SubscriptionFilter::builder().tools_list_changed().build())
    }

    /// Serves `subscriptions/listen`, by which a client without a session learns that the tools have changed.
    async fn listen(&self, subscription: SubscriptionContext) -> Result<(), ErrorData> {
        self.upstream_tools.serve_subscription(subscription).await;
        Ok(())
    }

    /// The future is boxed because rmcp copies it several times as it spawns the request's task.
    fn call_tool(
        &self,
        call: CallToolRequestParams,
        request: RequestContext<RoleServer>,
    ) -> impl Future<Output = Result<CallToolResponse, ErrorData>> + Send + '_ {
        Box::pin(async move { self.with_current_policy().await.run_call(call, request).await })
    }
}
