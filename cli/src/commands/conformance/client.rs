//! The MCP client with which the conformance suite calls the server under test.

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

use crate::{
    failure::Failure,
    settings::{RequestedMode, Settings},
    setup_error::SetupError,
};

const REPLY_TIMEOUT: Duration = Duration::from_secs(30);

/// How the server under test is reached, as the report shows it.
#[derive(Clone, Serialize)]
#[serde(tag = "transport", rename_all = "lowercase")]
pub(super) enum Target {
    Stdio { command: String, args: Vec<&'static str> },
    Http { url: String, authenticated: bool },
}

/// An MCP session with the server under test.
pub(super) struct ServerClient {
    pub target: Target,
    client: RunningService<RoleClient, ()>,
    /// The server's process, if the suite started it.
    server: Option<Child>,
}

/// The reason that a call gave no reply. Only a refusal shows that a server governs; silence or nonsense does not.
#[derive(Debug, thiserror::Error)]
pub(super) enum CallError {
    #[error("refused: {0:.200}")]
    Refused(String),
    #[error("no usable answer: {0:.200}")]
    NoUsableReply(String),
}

impl ServerClient {
    /// Starts this binary's own server, in this environment and mode.
    pub(super) async fn spawn_own_server(settings: &Settings) -> Result<Self, Failure> {
        // A bad policy would keep the server from starting, and is better reported here than as a closed pipe.
        settings.policy()?;
        let RequestedMode { mode, unsafe_local: is_unsafe_local } = settings.requested;
        let mut args = vec!["serve"];
        if mode == Mode::Enforced {
            args.extend(["--mode", "enforced"]);
        } else if is_unsafe_local {
            args.push("--unsafe-local");
        }

        let spawn_error = |error| Failure::io("starting melra serve", error);
        let program = std::env::current_exe().map_err(spawn_error)?;
        let mut command = Command::new(&program);
        command.args(&args).stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
        let mut server = command.spawn().map_err(spawn_error)?;
        let pipes = server.stdout.take().zip(server.stdin.take());
        let pipes = pipes.ok_or_else(|| spawn_error(std::io::ErrorKind::BrokenPipe.into()))?;

        let did_not_start =
            |reason: String| SetupError::ServerUnreachable(format!("melra serve did not start: {reason}"));
        let client = initialize_session(pipes).await.map_err(did_not_start)?;
        Ok(Self {
            target: Target::Stdio { command: program.display().to_string(), args },
            client,
            server: Some(server),
        })
    }

    /// Connects to a server that is already running. The token is `token`, or else the one in the URL's query.
    pub(super) async fn connect_to_url(address: &str, token: Option<String>) -> Result<Self, Failure> {
        let url = parse_server_url(address)?;
        let token = token.or_else(|| url.query_pairs().find(|(key, _)| key == "token").map(|(_, token)| token.into()));
        let url = mcp_endpoint(url);
        let target = Target::Http { url: url.to_string(), authenticated: token.is_some() };

        let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
        if let Some(token) = token {
            config = config.auth_header(token);
        }
        let unreachable = |reason: String| {
            SetupError::ServerUnreachable(format!(
                "{url}: {reason:.300}\nCheck that the server runs there, and that --token is its token."
            ))
        };

        // Installing fails only if a provider is installed already.
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, and is otherwise the same provider")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        // Without proxies and redirects, the token goes to this address and to no other.
        let http = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).build();
        let http = http.map_err(|error| unreachable(error.to_string()))?;

        // Logging is turned off, because the transport would log the same failure that is reported here.
        let _logging_off = tracing_subscriber::registry().set_default();
        let client =
            initialize_session(StreamableHttpClientTransport::with_client(http, config)).await.map_err(unreachable)?;
        Ok(Self { target, client, server: None })
    }

    pub(super) async fn list_tools(&self) -> Result<Vec<String>, CallError> {
        let tools = self.await_reply(self.client.list_all_tools()).await?;
        Ok(tools.into_iter().map(|tool| tool.name.into()).collect())
    }

    /// Calls a tool. The reply stays a JSON value, because its shape is what is being tested.
    pub(super) async fn call_tool(&self, tool: &'static str, arguments: Value) -> Result<Value, CallError> {
        let arguments = arguments.as_object().cloned().unwrap_or_default();
        let call = self.client.peer().call_tool(CallToolRequestParams::new(tool).with_arguments(arguments));
        let result = self.await_reply(call).await?;
        let text = result.content.iter().find_map(|item| item.as_text()).map_or("", |item| item.text.as_str());
        if result.is_error == Some(true) {
            return Err(CallError::Refused(text.into()));
        }
        serde_json::from_str(text).map_err(|error| CallError::NoUsableReply(format!("the reply is not JSON: {error}")))
    }

    async fn await_reply<T>(&self, request: impl Future<Output = Result<T, ServiceError>>) -> Result<T, CallError> {
        match timeout(REPLY_TIMEOUT, request).await {
            Ok(Ok(answer)) => Ok(answer),
            Ok(Err(ServiceError::McpError(error))) => Err(CallError::Refused(error.message.into())),
            Ok(Err(error)) => Err(CallError::NoUsableReply(error.to_string())),
            Err(_) => {
                // Ending the session keeps each remaining check from waiting as long.
                self.client.cancellation_token().cancel();
                Err(CallError::NoUsableReply("the server fell silent".into()))
            }
        }
    }

    /// Ends the session. A server that the suite started exits when its input ends, and is waited for.
    pub(super) async fn close(self) {
        let _ = timeout(REPLY_TIMEOUT, self.client.cancel()).await;
        if let Some(mut server) = self.server {
            let _ = timeout(REPLY_TIMEOUT, server.wait()).await;
        }
    }
}

/// Parses the value of `--url`, which must be HTTP or HTTPS and hold no user or password.
fn parse_server_url(address: &str) -> Result<Url, Failure> {
    if let Ok(url) = Url::parse(address)
        && matches!(url.scheme(), "http" | "https")
        && url.username().is_empty()
        && url.password().is_none()
    {
        return Ok(url);
    }
    Err(Failure::Usage("--url must be like http://127.0.0.1:7457".into()))
}

/// Returns the URL of a server's MCP endpoint, given that URL itself or the dashboard's.
fn mcp_endpoint(mut url: Url) -> Url {
    let base = url.path().trim_end_matches('/').trim_end_matches("/mcp").to_owned();
    url.set_path(&format!("{base}/mcp"));
    url.set_query(None);
    url.set_fragment(None);
    url
}

/// Performs MCP's opening handshake. An error is a sentence for the person.
async fn initialize_session<E: std::error::Error + Send + Sync + 'static, A>(
    transport: impl IntoTransport<RoleClient, E, A>,
) -> Result<RunningService<RoleClient, ()>, String> {
    match timeout(REPLY_TIMEOUT, ().serve(transport)).await {
        Ok(Ok(client)) => Ok(client),
        Ok(Err(error)) if error.is_authorization_required() => Err("it wants a valid token".into()),
        Ok(Err(rmcp::service::ClientInitializeError::TransportError { error, .. })) => Err(error.error.to_string()),
        Ok(Err(error)) => Err(error.to_string()),
        Err(_) => Err("it does not answer".into()),
    }
}
