//! The MCP envelope around the tools.

use std::{
    collections::HashMap,
    panic::AssertUnwindSafe,
    sync::{Arc, Mutex, PoisonError},
    time::Instant,
};

use futures::FutureExt;
use melra_actors::Kernel;
use melra_core::{
    identity::Principal,
    policy::{Mode, rate::Bucket},
    refusal::Refusal,
};
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, Implementation, ListToolsResult, PaginatedRequestParams,
        ProtocolVersion, ServerCapabilities, ServerConfig, SubscriptionFilter,
    },
    service::{RequestContext, SubscriptionContext},
};

use crate::{
    call::{Call, Reply},
    capabilities::{overview, tool_names},
    elicitation::Person,
    harness::{
        HarnessTool,
        upstream::{ToolLists, UpstreamTool},
    },
    instructions::instructions,
    limit::ReplyLimit,
    progress::ProgressSender,
    tools::Tool,
};

/// The tools, on any transport. Its clones share each caller's rate limit.
///
/// An HTTP request is an authenticated client's if it has a [`Principal`] among its extensions.
#[derive(Clone)]
pub struct Handler {
    kernel: Kernel,
    harness_tools: bool,
    reply_limit: Option<ReplyLimit>,
    started: Instant,
    buckets: Arc<Mutex<HashMap<Option<String>, Bucket>>>,
    upstream: ToolLists,
}

impl Handler {
    pub fn new(kernel: Kernel, harness_tools: bool) -> Self {
        Self {
            kernel,
            harness_tools,
            reply_limit: None,
            started: Instant::now(),
            buckets: Arc::default(),
            upstream: ToolLists::default(),
        }
    }

    /// Every reply then fits the limit, and is brief unless its call asks otherwise.
    pub fn with_reply_limit(self, reply_limit: Option<ReplyLimit>) -> Self {
        Self { reply_limit, ..self }
    }

    pub(crate) fn kernel(&self) -> &Kernel {
        &self.kernel
    }

    /// The JSON of `melra_capabilities`, as the operator would get it.
    pub(crate) async fn capabilities(&self) -> Result<Vec<u8>, Refusal> {
        Ok(melra_core::to_json(&overview(&self.kernel, self.harness_tools).await?))
    }

    fn mode(&self) -> Mode {
        self.kernel.policy().rules.mode
    }

    fn lists_upstream_tools(&self) -> bool {
        self.harness_tools && !self.kernel.policy().rules.mcp_servers.is_empty()
    }

    fn take_token(&self, client: Option<&Principal>) -> Result<(), Refusal> {
        let mut buckets = self.buckets.lock().unwrap_or_else(PoisonError::into_inner);
        let bucket = buckets.entry(client.map(Principal::to_string)).or_default();
        bucket.take(self.kernel.policy().rules.max_calls_per_minute, self.started.elapsed())
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let offered = ServerCapabilities::builder().enable_tools();
        let offered = if self.lists_upstream_tools() { offered.enable_tool_list_changed() } else { offered };
        ServerConfig::new(offered.build())
            .with_server_info(Implementation::new("melra", melra_core::VERSION))
            .with_instructions(instructions(self.mode(), self.harness_tools))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let plain = HarnessTool::ALL.iter().filter(|_| self.harness_tools).map(|tool| tool.listing(self.mode()));
        let mut tools: Vec<_> = Tool::ALL.iter().map(|tool| tool.listing()).chain(plain).collect();
        if self.lists_upstream_tools() {
            let in_session =
                context.protocol_version().is_none_or(|it| it.as_str() < ProtocolVersion::V_2026_07_28.as_str());
            tools.extend(self.upstream.tools(&self.kernel, in_session.then_some(context.peer)).await);
        }
        Ok(ListToolsResult::with_all_items(tools))
    }

    /// rmcp narrows this to what the client asked for and `get_info` declares.
    fn accepted_subscription_filter(&self, _: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        Some(SubscriptionFilter::builder().tools_list_changed().build())
    }

    async fn listen(&self, subscription: SubscriptionContext) -> Result<(), ErrorData> {
        self.upstream.listen(subscription).await;
        Ok(())
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let client =
            context.extensions.get::<http::request::Parts>().and_then(|parts| parts.extensions.get::<Principal>());
        let allowed = self.take_token(client);
        let kernel = client.map(|client| self.kernel.for_client(client.clone()));
        let kernel = kernel.as_ref().unwrap_or(&self.kernel);
        let name = call.name.clone();
        let tool = name.parse::<Tool>();
        let plain = name.parse::<HarnessTool>();
        let progress = context.meta.get_progress_token().map(|token| ProgressSender::new(context.peer.clone(), token));
        let progress = progress.as_ref();
        let person = Person::of(&call, &context, self.mode());
        let harness_tools = self.harness_tools;
        let arguments = call.arguments.unwrap_or_default();
        let call = Call { kernel, progress, person, harness_tools, brief_by_default: self.reply_limit.is_some() };
        let called = match (tool, plain, UpstreamTool::named(&name, kernel, &self.upstream)) {
            (Ok(tool), ..) => tool.call(call, arguments).boxed(),
            (_, Ok(tool), _) if harness_tools => tool.call(call, arguments).boxed(),
            (.., Some(tool)) if harness_tools => tool.call(call, arguments).boxed(),
            _ => {
                let why = format!("unknown tool; the tools are {}", tool_names(harness_tools).join(", "));
                return Err(ErrorData::invalid_params(why, None));
            }
        };
        let answer = async {
            allowed?;
            ProgressSender::during(progress, called).await
        };
        // A cancelled call stops waiting. Whatever it had dispatched goes on to its receipt.
        let answer = match context.ct.run_until_cancelled(AssertUnwindSafe(answer).catch_unwind()).await {
            Some(Ok(answer)) => answer,
            Some(Err(_)) => {
                Err(Refusal::Internal("the call panicked; read the status before trying again".into()).into())
            }
            None => return Err(ErrorData::internal_error("the call was cancelled", None)),
        };
        let reply = answer.unwrap_or_else(|refusal| Reply::Refused(refusal.to_string()));
        Ok(reply.into_response(self.reply_limit))
    }
}
