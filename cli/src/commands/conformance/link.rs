//! The connection to the server under test.

use std::{process::Stdio, time::Duration};

use melra_core::policy::Mode;
use rmcp::{
    RoleClient, ServiceError, ServiceExt,
    model::CallToolRequestParams,
    service::RunningService,
    transport::{
        IntoTransport, StreamableHttpClientTransport, streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use serde::Serialize;
use serde_json::Value;
use tokio::{
    process::{Child, Command},
    time::timeout,
};
use tracing_subscriber::util::SubscriberInitExt;
use url::Url;

use crate::{commands::setup::SetupError, failure::Failure, settings::Settings};

const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Serialize)]
#[serde(tag = "transport", rename_all = "lowercase")]
pub(super) enum Target {
    Stdio { command: String, args: Vec<&'static str> },
    Http { url: String, authenticated: bool },
}

pub(super) struct Link {
    pub target: Target,
    client: RunningService<RoleClient, ()>,
    server: Option<Child>,
}

/// Why a call gave no reply. Only a refusal shows that a server governs.
#[derive(Debug, thiserror::Error)]
pub(super) enum CallError {
    #[error("refused: {0:.200}")]
    Refused(String),
    #[error("no usable answer: {0:.200}")]
    Broken(String),
}

impl Link {
    /// Starts this binary's own server, in this environment and mode.
    pub(super) async fn spawn(settings: &Settings) -> Result<Self, Failure> {
        // What would keep it from starting is better said here than as a closed pipe.
        settings.policy()?;
        let args = match settings.asked_mode() {
            (Mode::Enforced, _) => vec!["serve", "--mode", "enforced"],
            (_, true) => vec!["serve", "--unsafe-local"],
            _ => vec!["serve"],
        };
        let failed = |error| Failure::io("starting melra serve", error);
        let program = std::env::current_exe().map_err(failed)?;
        let mut command = Command::new(&program);
        command.args(&args).stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
        let mut server = command.spawn().map_err(failed)?;
        let pipes = server.stdout.take().zip(server.stdin.take());
        let client = greet(pipes.ok_or_else(|| failed(std::io::ErrorKind::BrokenPipe.into()))?).await;
        let client = client.map_err(|why| SetupError::Unreachable(format!("melra serve did not start: {why}")))?;
        Ok(Self {
            target: Target::Stdio { command: program.display().to_string(), args },
            client,
            server: Some(server),
        })
    }

    pub(super) async fn dial(address: &str, token: Option<String>) -> Result<Self, Failure> {
        let url = Url::parse(address).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.filter(|url| url.username().is_empty() && url.password().is_none());
        let mut url = url.ok_or_else(|| Failure::Usage("--url must be like http://127.0.0.1:7457".into()))?;
        let token = token.or_else(|| url.query_pairs().find(|(key, _)| key == "token").map(|(_, token)| token.into()));
        let base = url.path().trim_end_matches('/').trim_end_matches("/mcp").to_owned();
        url.set_path(&format!("{base}/mcp"));
        url.set_query(None);
        url.set_fragment(None);
        let target = Target::Http { url: url.to_string(), authenticated: token.is_some() };
        let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
        if let Some(token) = token {
            config = config.auth_header(token);
        }
        let unreachable = |why: String| {
            SetupError::Unreachable(format!(
                "{url}: {why:.300}\nCheck that the server runs there, and that --token is its token."
            ))
        };
        // It fails only if one is installed already.
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, and is otherwise the same provider")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        // The token goes to this address and to no other.
        let http = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).build();
        let http = http.map_err(|error| unreachable(error.to_string()))?;
        // The transport would log the failure that is reported here.
        let _quiet = tracing_subscriber::registry().set_default();
        let client = greet(StreamableHttpClientTransport::with_client(http, config)).await.map_err(unreachable)?;
        Ok(Self { target, client, server: None })
    }

    pub(super) async fn tools(&self) -> Result<Vec<String>, CallError> {
        let tools = self.answer(self.client.list_all_tools()).await?;
        Ok(tools.into_iter().map(|tool| tool.name.into()).collect())
    }

    /// The reply is a `Value`, because its shape is what is being tested.
    pub(super) async fn call(&self, tool: &'static str, arguments: Value) -> Result<Value, CallError> {
        let arguments = arguments.as_object().cloned().unwrap_or_default();
        let call = self.client.peer().call_tool(CallToolRequestParams::new(tool).with_arguments(arguments));
        let result = self.answer(call).await?;
        let text = result.content.iter().find_map(|item| item.as_text()).map_or("", |item| item.text.as_str());
        if result.is_error == Some(true) {
            return Err(CallError::Refused(text.into()));
        }
        serde_json::from_str(text).map_err(|error| CallError::Broken(format!("the reply is not JSON: {error}")))
    }

    async fn answer<T>(&self, request: impl Future<Output = Result<T, ServiceError>>) -> Result<T, CallError> {
        match timeout(PATIENCE, request).await {
            Ok(Ok(answer)) => Ok(answer),
            Ok(Err(ServiceError::McpError(error))) => Err(CallError::Refused(error.message.into())),
            Ok(Err(error)) => Err(CallError::Broken(error.to_string())),
            Err(_) => {
                // So that the remaining checks do not each wait as long.
                self.client.cancellation_token().cancel();
                Err(CallError::Broken("the server fell silent".into()))
            }
        }
    }

    /// A server that was spawned ends when its input does.
    pub(super) async fn close(self) {
        let _ = timeout(PATIENCE, self.client.cancel()).await;
        if let Some(mut server) = self.server {
            let _ = timeout(PATIENCE, server.wait()).await;
        }
    }
}

async fn greet<E: std::error::Error + Send + Sync + 'static, A>(
    transport: impl IntoTransport<RoleClient, E, A>,
) -> Result<RunningService<RoleClient, ()>, String> {
    match timeout(PATIENCE, ().serve(transport)).await {
        Ok(Ok(client)) => Ok(client),
        Ok(Err(error)) if error.is_authorization_required() => Err("it wants a valid token".into()),
        Ok(Err(rmcp::service::ClientInitializeError::TransportError { error, .. })) => Err(error.error.to_string()),
        Ok(Err(error)) => Err(error.to_string()),
        Err(_) => Err("it does not answer".into()),
    }
}
