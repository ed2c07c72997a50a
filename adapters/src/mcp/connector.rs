//! Starts or reaches an upstream server, and completes the MCP handshake.
//!
//! Nothing that is set up here sends a request twice.

use std::{cmp::Reverse, collections::BTreeMap, env, sync::Arc, time::Duration};

use melra_core::{
    display::{escape_hidden, shorten},
    policy::{
        Policy, Source,
        upstream::{ExpandedUpstream, Upstream},
    },
    redact::{SENSITIVE_FIELD, scrub},
};
use rmcp::{
    RoleClient,
    model::ProtocolVersion,
    service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService},
    transport::{
        StreamableHttpClientTransport, Transport, async_rw::AsyncRwTransport,
        common::client_side_sse::ExponentialBackoff, streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use tokio::{task::spawn_blocking, time::timeout};
use tokio_util::sync::CancellationToken;
use url::Url;

use super::{
    client::{Client, LenientHandshake},
    error::NoAnswer,
    stdout_filter,
};
use crate::{
    GuardConfig,
    http::LazyTlsConfig,
    replaceable::Replaceable,
    terminal::{StdioProcess, StdioProgram},
};

const MAX_MESSAGE_BYTES: usize = 16 << 20;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a program that has closed its stdout is given to exit, so that an error can say how it did.
const EXIT_TIMEOUT: Duration = Duration::from_millis(500);
/// The variables of MELRA's own environment that a server gets, besides `PATH`.
const INHERITED_VARIABLES: [&str; 8] = ["HOME", "USER", "LOGNAME", "SHELL", "TMPDIR", "LANG", "LC_ALL", "TZ"];
const MAX_STDERR_EXCERPT_CHARS: usize = 200;
/// A shorter value is no secret, and hiding it would garble the text.
const MIN_SECRET_BYTES: usize = 6;

type RunningClient = RunningService<RoleClient, Client>;

/// A connection whose handshake is complete.
pub(super) struct Connection {
    pub(super) client: RunningClient,
    /// The server's process, unless the server is reached over HTTP.
    pub(super) process: Option<StdioProcess>,
}

/// Makes connections to one upstream server.
pub(super) struct Connector {
    pub(super) upstream: Upstream,
    pub(super) policy: Arc<Replaceable<Policy>>,
    /// How to start the guard, the process that ends the server's whole process tree if MELRA dies.
    pub(super) guard: GuardConfig,
    pub(super) tls: Arc<LazyTlsConfig>,
    /// This token is cancelled when the adapter closes, or the policy no longer has this server.
    pub(super) closing: CancellationToken,
    pub(super) client: Client,
}

/// Why one attempt to connect failed. Each text is for a person.
enum ConnectError {
    /// The server answered `initialize` with an error, as a server does that speaks only protocol version 2026-07-28.
    HandshakeRefused(String),
    Other(String),
}

impl Connector {
    /// Connects with whichever handshake the server accepts. After an error, no process of the server is left.
    pub(super) async fn connect(&self) -> Result<Connection, String> {
        let entry = Arc::new(self.expand_variables().await?);
        // `initialize` is tried first, because an older server may crash on `server/discover`, or never answer it.
        let stateless = ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] };
        match self.connect_with(&entry, ClientLifecycleMode::Initialize).await {
            Ok(connection) => Ok(connection),
            Err(ConnectError::HandshakeRefused(reason)) => {
                // If both handshakes fail, the refusal of the usual one is reported.
                self.connect_with(&entry, stateless).await.map_err(|_| reason)
            }
            Err(ConnectError::Other(reason)) => Err(reason),
        }
    }

    /// Replaces the references to environment variables in the server's policy entry with their values.
    async fn expand_variables(&self) -> Result<ExpandedUpstream, String> {
        let upstream = self.upstream.clone();
        let policy = self.policy.get();
        let expand = move || {
            upstream.expand(&policy, &|name| match name {
                "PATH" => Some(StdioProcess::trusted_path(&policy.workspace)),
                _ => env::var_os(name),
            })
        };
        spawn_blocking(expand).await.map_err(|error| error.to_string())?.map_err(|error| error.to_string())
    }

    async fn connect_with(
        &self,
        entry: &Arc<ExpandedUpstream>,
        lifecycle: ClientLifecycleMode,
    ) -> Result<Connection, ConnectError> {
        if let Some(url) = &entry.url {
            let transport = self.http_transport(url).await.map_err(ConnectError::Other)?;
            return Ok(Connection { client: self.handshake(entry, transport, lifecycle).await?, process: None });
        }
        let started = spawn_blocking({
            let guard = self.guard.clone();
            let entry = entry.clone();
            let policy = self.policy.get();
            move || StdioProcess::start(guard, program_to_start(&entry, &policy), &policy.workspace)
        });
        let started = started.await.map_err(|error| error.to_string()).flatten();
        let (process, (stdout, stdin)) =
            started.map_err(|reason| ConnectError::Other(self.with_command_as_written(entry, reason)))?;
        let stdout = stdout_filter::filter_messages(stdout, MAX_MESSAGE_BYTES);
        let transport = AsyncRwTransport::new_client(stdout, stdin).with_max_line_length(MAX_MESSAGE_BYTES);
        let failure = match self.handshake(entry, transport, lifecycle).await {
            Ok(client) => return Ok(Connection { client, process: Some(process) }),
            Err(ConnectError::Other(reason)) => {
                let reason = match timeout(EXIT_TIMEOUT, process.wait_for_end()).await {
                    Ok(exit) => format!("{reason}, and {}", self.with_command_as_written(entry, exit)),
                    Err(_) => reason,
                };
                ConnectError::Other(reason + &stderr_excerpt(entry, &process.stderr()))
            }
            Err(refused @ ConnectError::HandshakeRefused(_)) => refused,
        };
        process.stop().await;
        Err(failure)
    }

    async fn handshake(
        &self,
        entry: &ExpandedUpstream,
        transport: impl Transport<RoleClient> + 'static,
        lifecycle: ClientLifecycleMode,
    ) -> Result<RunningClient, ConnectError> {
        let served = self.client.clone().serve_with_lifecycle(LenientHandshake::new(transport), lifecycle);
        let handshake = timeout(HANDSHAKE_TIMEOUT, Box::pin(served));
        Err(ConnectError::Other(match self.closing.run_until_cancelled(handshake).await {
            Some(Ok(Ok(client))) => return Ok(client),
            Some(Ok(Err(ClientInitializeError::JsonRpcError(error)))) => {
                return Err(ConnectError::HandshakeRefused(format!(
                    "it refused the handshake with error {}",
                    error.code.0
                )));
            }
            // A TLS error quotes the server's host name, which may have come from an environment variable.
            Some(Ok(Err(ClientInitializeError::TransportError { error, .. }))) => {
                mask_secrets(&NoAnswer::from(error).reason, variable_value_lines(entry))
            }
            Some(Ok(Err(_))) => "it did not complete the MCP handshake".into(),
            Some(Err(_)) => format!("it did not answer the MCP handshake in {} s", HANDSHAKE_TIMEOUT.as_secs()),
            None => "MELRA is shutting down".into(),
        }))
    }

    async fn http_transport(&self, url: &str) -> Result<StreamableHttpClientTransport<reqwest::Client>, String> {
        let parsed = Url::parse(url).map_err(|error| error.to_string())?;
        let client = reqwest::Client::builder()
            .user_agent(format!("melra/{}", melra_core::VERSION))
            .tls_backend_preconfigured(self.tls.for_url(&parsed).await.map_err(|error| error.to_string())?)
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            // If the server had just closed a pooled connection, a call that it never read would count as unknown.
            .pool_max_idle_per_host(0)
            .build()
            .map_err(|error| error.without_url().to_string())?;
        // Resuming only asks for the rest of a broken stream, by GET, so it repeats no call.
        let mut resumption = ExponentialBackoff::default();
        resumption.max_times = Some(2);
        resumption.base_duration = Duration::from_millis(200);
        let mut config = StreamableHttpClientTransportConfig::with_uri(url)
            // With this on, rmcp answers a 404 by opening a new session and posting the call again.
            .reinit_on_expired_session(false)
            .max_concurrent_requests(self.policy.get().rules.max_concurrent_tasks.saturating_mul(2))
            .max_sse_event_size(MAX_MESSAGE_BYTES)
            .max_json_response_size(MAX_MESSAGE_BYTES);
        config.retry_config = Arc::new(resumption);
        Ok(StreamableHttpClientTransport::with_client(client, config))
    }

    /// Replaces the expanded command in `error` with the command as the policy writes it, so no variable's value shows.
    fn with_command_as_written(&self, entry: &ExpandedUpstream, error: String) -> String {
        match (&entry.command, &self.upstream.command) {
            (Some(expanded), Some(written)) if !expanded.is_empty() => error.replace(expanded, written),
            _ => error,
        }
    }
}

/// Returns the line of `stderr` that most likely says why a server did not start, as a suffix for an error.
///
/// The server has been sent no call yet, so the only secrets that it could quote are those in its policy entry.
fn stderr_excerpt(entry: &ExpandedUpstream, stderr: &str) -> String {
    // An argument that looks like a path stays readable, since the error is often about that file.
    let may_be_secret = entry.args.iter().filter(|arg| !arg.starts_with(['/', '.']));
    let entry_values = entry.env.values().chain(may_be_secret).filter(|value| value.len() >= MIN_SECRET_BYTES);
    let secrets = entry_values.map(String::as_str).chain(variable_value_lines(entry));
    let stderr = scrub(&mask_secrets(stderr, secrets));

    let mut lines = stderr.lines().map(str::trim).filter(|line| !line.is_empty());
    let first_error_line = lines.clone().find(|line| line.to_ascii_lowercase().contains("error:"));
    let line = first_error_line.or_else(|| lines.next_back());
    line.map(|line| format!("; it said: {}", escape_hidden(&shorten(line, MAX_STDERR_EXCERPT_CHARS))))
        .unwrap_or_default()
}

/// Returns each line of each variable's value, since a program may quote only one.
fn variable_value_lines(entry: &ExpandedUpstream) -> impl Iterator<Item = &str> {
    entry.values.iter().flat_map(|value| value.lines()).map(str::trim).filter(|line| !line.is_empty())
}

/// Replaces each of `secrets` in `text` with the marker for a sensitive value.
fn mask_secrets<'a>(text: &str, secrets: impl Iterator<Item = &'a str>) -> String {
    let mut secrets: Vec<_> = secrets.collect();
    // The longest goes first, so that a short secret cannot break up a longer one that contains it.
    secrets.sort_unstable_by_key(|secret| Reverse(secret.len()));
    // NUL stands for the marker until the end, so that no secret can match a part of the marker.
    let mut text = text.to_owned();
    for secret in secrets {
        text = text.replace(secret, "\0");
    }
    text.replace('\0', SENSITIVE_FIELD)
}

/// Returns the server's command, arguments and environment. A variable that holds a credential is not inherited.
///
/// This blocks on the file system.
fn program_to_start(entry: &ExpandedUpstream, policy: &Policy) -> StdioProgram {
    let sources: Vec<_> = policy.rules.credentials.values().map(|credential| &credential.source).collect();
    let inherited = INHERITED_VARIABLES.into_iter().filter(|name| !sources.contains(&&Source::Env((*name).into())));
    let mut env: BTreeMap<_, _> = inherited.filter_map(|name| Some((name.to_owned(), env::var_os(name)?))).collect();
    env.insert("PATH".into(), StdioProcess::trusted_path(&policy.workspace));
    env.extend(entry.env.iter().map(|(name, value)| (name.clone(), value.into())));
    StdioProgram { command: entry.command.clone().unwrap_or_default(), args: entry.args.clone(), env }
}
