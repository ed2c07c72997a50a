//! Reaches a server and greets it. Nothing that is set up here sends a request twice.

use std::{cmp::Reverse, collections::BTreeMap, env, sync::Arc, time::Duration};

use melra_core::{
    display::{shorten, visible},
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
    error::Silence,
    lines,
};
use crate::{
    Guard,
    http::Tls,
    terminal::{Attendant, Program},
};

/// In bytes, of one message from a server.
const LARGEST_MESSAGE: usize = 16 << 20;
const TIME_TO_START: Duration = Duration::from_secs(30);
/// How long a program that has closed its stdout is given to exit, so that an error can say how it did.
const TIME_TO_EXIT: Duration = Duration::from_millis(500);
const INHERITED: [&str; 8] = ["HOME", "USER", "LOGNAME", "SHELL", "TMPDIR", "LANG", "LC_ALL", "TZ"];
const LONGEST_COMPLAINT: usize = 200;
/// A shorter value is no secret, and hiding it would garble the text.
const SHORTEST_SECRET: usize = 6;

type RunningClient = RunningService<RoleClient, Client>;

pub(super) struct Connection {
    pub(super) client: RunningClient,
    pub(super) process: Option<Attendant>,
}

/// All that it takes to reach one server.
pub(super) struct Route {
    pub(super) upstream: Upstream,
    pub(super) policy: Arc<Policy>,
    pub(super) guard: Guard,
    pub(super) tls: Arc<Tls>,
    pub(super) closing: CancellationToken,
    pub(super) client: Client,
}

enum Failure {
    /// It answered `initialize` with an error, as one does that speaks only 2026-07-28.
    Declined(String),
    Other(String),
}

impl Route {
    /// After an error no process is left.
    pub(super) async fn connect(&self) -> Result<Connection, String> {
        let entry = Arc::new(self.expanded().await?);
        // Not the other way round: an older server may crash on `server/discover`, or never answer it.
        let stateless = ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] };
        match self.attempt(&entry, ClientLifecycleMode::Initialize).await {
            Ok(connection) => Ok(connection),
            Err(Failure::Declined(why)) => self.attempt(&entry, stateless).await.map_err(|_| why),
            Err(Failure::Other(why)) => Err(why),
        }
    }

    async fn expanded(&self) -> Result<ExpandedUpstream, String> {
        let upstream = self.upstream.clone();
        let policy = self.policy.clone();
        let expand = move || {
            upstream.expand(&policy, &|name| match name {
                "PATH" => Some(Attendant::trusted_path(&policy.workspace)),
                _ => env::var_os(name),
            })
        };
        spawn_blocking(expand).await.map_err(|error| error.to_string())?.map_err(|error| error.to_string())
    }

    async fn attempt(
        &self,
        entry: &Arc<ExpandedUpstream>,
        greeting: ClientLifecycleMode,
    ) -> Result<Connection, Failure> {
        if let Some(url) = &entry.url {
            let transport = self.http(url).await.map_err(Failure::Other)?;
            return Ok(Connection { client: self.greet(entry, transport, greeting).await?, process: None });
        }
        let started = spawn_blocking({
            let guard = self.guard.clone();
            let entry = entry.clone();
            let policy = self.policy.clone();
            move || Attendant::start(guard, program(&entry, &policy), &policy.workspace)
        });
        let started = started.await.map_err(|it| it.to_string()).flatten();
        let (process, (stdout, stdin)) =
            started.map_err(|why| Failure::Other(self.with_command_as_written(entry, why)))?;
        let stdout = lines::corrected(stdout, LARGEST_MESSAGE);
        let transport = AsyncRwTransport::new_client(stdout, stdin).with_max_line_length(LARGEST_MESSAGE);
        let failure = match self.greet(entry, transport, greeting).await {
            Ok(client) => return Ok(Connection { client, process: Some(process) }),
            Err(Failure::Other(why)) => {
                let why = match timeout(TIME_TO_EXIT, process.ended()).await {
                    Ok(exit) => format!("{why}, and {}", self.with_command_as_written(entry, exit)),
                    Err(_) => why,
                };
                Failure::Other(why + &complaint(entry, &process.stderr()))
            }
            Err(declined) => declined,
        };
        process.stop().await;
        Err(failure)
    }

    async fn greet(
        &self,
        entry: &ExpandedUpstream,
        transport: impl Transport<RoleClient> + 'static,
        greeting: ClientLifecycleMode,
    ) -> Result<RunningClient, Failure> {
        let served = self.client.clone().serve_with_lifecycle(LenientHandshake::new(transport), greeting);
        let greeted = timeout(TIME_TO_START, Box::pin(served));
        Err(Failure::Other(match self.closing.run_until_cancelled(greeted).await {
            Some(Ok(Ok(client))) => return Ok(client),
            Some(Ok(Err(ClientInitializeError::JsonRpcError(error)))) => {
                return Err(Failure::Declined(format!("it refused the handshake with error {}", error.code.0)));
            }
            // A TLS error quotes the host.
            Some(Ok(Err(ClientInitializeError::TransportError { error, .. }))) => {
                masked(&Silence::from(error).why, value_lines(entry))
            }
            Some(Ok(Err(_))) => "it did not complete the MCP handshake".into(),
            Some(Err(_)) => format!("it did not answer the MCP handshake in {} s", TIME_TO_START.as_secs()),
            None => "MELRA is shutting down".into(),
        }))
    }

    async fn http(&self, url: &str) -> Result<StreamableHttpClientTransport<reqwest::Client>, String> {
        let parsed = Url::parse(url).map_err(|error| error.to_string())?;
        let client = reqwest::Client::builder()
            .user_agent(format!("melra/{}", melra_core::VERSION))
            .tls_backend_preconfigured(self.tls.for_url(&parsed).await.map_err(|error| error.to_string())?)
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            // A kept connection that the server has just closed would make an unknown outcome of a call never read.
            .pool_max_idle_per_host(0)
            .build()
            .map_err(|error| error.without_url().to_string())?;
        // This only asks for the rest of a broken stream, by GET.
        let mut resumption = ExponentialBackoff::default();
        (resumption.max_times, resumption.base_duration) = (Some(2), Duration::from_millis(200));
        let mut config = StreamableHttpClientTransportConfig::with_uri(url)
            // Left on, rmcp answers a 404 by opening a new session and posting the call again.
            .reinit_on_expired_session(false)
            .max_concurrent_requests(self.policy.rules.max_concurrent_tasks.saturating_mul(2))
            .max_sse_event_size(LARGEST_MESSAGE)
            .max_json_response_size(LARGEST_MESSAGE);
        config.retry_config = Arc::new(resumption);
        Ok(StreamableHttpClientTransport::with_client(client, config))
    }

    /// Puts the command's references back in place of their values.
    fn with_command_as_written(&self, entry: &ExpandedUpstream, error: String) -> String {
        match (&entry.command, &self.upstream.command) {
            (Some(expanded), Some(written)) if !expanded.is_empty() => error.replace(expanded, written),
            _ => error,
        }
    }
}

/// The line of `stderr` that most likely says why a program did not start. It has been sent no call yet.
fn complaint(entry: &ExpandedUpstream, stderr: &str) -> String {
    let may_be_secret = entry.args.iter().filter(|arg| !arg.starts_with(['/', '.']));
    let written = entry.env.values().chain(may_be_secret).filter(|it| it.len() >= SHORTEST_SECRET);
    let stderr = scrub(&masked(stderr, written.map(String::as_str).chain(value_lines(entry))));
    let mut lines = stderr.lines().map(str::trim).filter(|line| !line.is_empty());
    let line = lines.clone().find(|line| line.to_ascii_lowercase().contains("error:")).or_else(|| lines.next_back());
    line.map(|line| format!("; it said: {}", visible(&shorten(line, LONGEST_COMPLAINT)))).unwrap_or_default()
}

/// Each line of each variable's value, since a program may quote only one.
fn value_lines(entry: &ExpandedUpstream) -> impl Iterator<Item = &str> {
    entry.values.iter().flat_map(|value| value.lines()).map(str::trim).filter(|line| !line.is_empty())
}

fn masked<'a>(text: &str, secrets: impl Iterator<Item = &'a str>) -> String {
    let mut secrets: Vec<_> = secrets.collect();
    // A short secret must not break up a longer one that holds it, nor a marker, for which NUL stands meanwhile.
    secrets.sort_unstable_by_key(|secret| Reverse(secret.len()));
    secrets.into_iter().fold(text.to_owned(), |text, secret| text.replace(secret, "\0")).replace('\0', SENSITIVE_FIELD)
}

/// Blocks on the file system.
fn program(entry: &ExpandedUpstream, policy: &Policy) -> Program {
    let sources: Vec<_> = policy.rules.credentials.values().map(|credential| &credential.source).collect();
    let inherited = INHERITED.into_iter().filter(|name| !sources.contains(&&Source::Env((*name).into())));
    let mut env: BTreeMap<_, _> = inherited.filter_map(|name| Some((name.to_owned(), env::var_os(name)?))).collect();
    env.insert("PATH".into(), Attendant::trusted_path(&policy.workspace));
    env.extend(entry.env.iter().map(|(name, value)| (name.clone(), value.into())));
    Program { command: entry.command.clone().unwrap_or_default(), args: entry.args.clone(), env }
}
