//! Reaches a server and greets it. Nothing that is set up here sends a request twice.

use std::{collections::BTreeMap, env, sync::Arc, time::Duration};

use melra_core::{
    display::{shorten, visible},
    policy::{Policy, Source, upstream::Upstream},
    redact::{SENSITIVE_FIELD, scrub},
};
use rmcp::{
    RoleClient,
    model::{ClientCapabilities, ClientConfig, Implementation, ProtocolVersion},
    service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService},
    transport::{
        StreamableHttpClientTransport, Transport, async_rw::AsyncRwTransport,
        common::client_side_sse::ExponentialBackoff, streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use tokio::{task::spawn_blocking, time::timeout};
use tokio_util::sync::CancellationToken;
use url::Url;

use super::error::Silence;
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

pub(super) type Client = RunningService<RoleClient, ClientConfig>;

pub(super) struct Connection {
    pub(super) client: Client,
    pub(super) process: Option<Attendant>,
}

/// All that it takes to reach one server.
pub(super) struct Route {
    pub(super) upstream: Upstream,
    pub(super) policy: Arc<Policy>,
    pub(super) guard: Guard,
    pub(super) tls: Arc<Tls>,
    pub(super) closing: CancellationToken,
}

enum Failure {
    /// It answered `initialize` with an error, as one does that speaks only 2026-07-28.
    Declined(String),
    Other(String),
}

impl Route {
    /// After an error no process is left.
    pub(super) async fn connect(&self) -> Result<Connection, String> {
        // Not the other way round: an older server may crash on `server/discover`, or never answer it.
        let stateless = ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] };
        match self.attempt(ClientLifecycleMode::Initialize).await {
            Ok(connection) => Ok(connection),
            Err(Failure::Declined(why)) => self.attempt(stateless).await.map_err(|_| why),
            Err(Failure::Other(why)) => Err(why),
        }
    }

    async fn attempt(&self, greeting: ClientLifecycleMode) -> Result<Connection, Failure> {
        if let Some(url) = &self.upstream.url {
            let transport = self.http(url).await.map_err(Failure::Other)?;
            return Ok(Connection { client: self.greet(transport, greeting).await?, process: None });
        }
        let (guard, upstream, policy) = (self.guard.clone(), self.upstream.clone(), self.policy.clone());
        let started = spawn_blocking(move || Attendant::start(guard, program(upstream, &policy), &policy.workspace));
        let (process, (stdout, stdin)) =
            started.await.map_err(|it| it.to_string()).flatten().map_err(Failure::Other)?;
        let transport = AsyncRwTransport::new_client(stdout, stdin).with_max_line_length(LARGEST_MESSAGE);
        let failure = match self.greet(transport, greeting).await {
            Ok(client) => return Ok(Connection { client, process: Some(process) }),
            Err(Failure::Other(why)) => match timeout(TIME_TO_EXIT, process.ended()).await {
                Ok(exit) => Failure::Other(format!("{why}, and {exit}{}", self.complaint(&process.stderr()))),
                Err(_) => Failure::Other(why + &self.complaint(&process.stderr())),
            },
            Err(declined) => declined,
        };
        process.stop().await;
        Err(failure)
    }

    /// MELRA declares no capabilities, so a server can ask it for no roots, sampling or elicitation.
    async fn greet(
        &self,
        transport: impl Transport<RoleClient> + 'static,
        greeting: ClientLifecycleMode,
    ) -> Result<Client, Failure> {
        let me = ClientConfig::new(ClientCapabilities::default(), Implementation::new("melra", melra_core::VERSION))
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE);
        let greeted = timeout(TIME_TO_START, Box::pin(me.serve_with_lifecycle(transport, greeting)));
        Err(Failure::Other(match self.closing.run_until_cancelled(greeted).await {
            Some(Ok(Ok(client))) => return Ok(client),
            Some(Ok(Err(ClientInitializeError::JsonRpcError(error)))) => {
                return Err(Failure::Declined(format!("it refused the handshake with error {}", error.code.0)));
            }
            Some(Ok(Err(ClientInitializeError::TransportError { error, .. }))) => Silence::from(error).why,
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

    /// The line of `stderr` that most likely says why a program did not start. It has been sent no call yet.
    fn complaint(&self, stderr: &str) -> String {
        let may_be_secret = self.upstream.args.iter().filter(|arg| !arg.starts_with(['/', '.']));
        let secrets = self.upstream.env.values().chain(may_be_secret).filter(|it| it.len() >= SHORTEST_SECRET);
        let stderr = secrets.fold(scrub(stderr), |text, secret| text.replace(secret, SENSITIVE_FIELD));
        let mut lines = stderr.lines().map(str::trim).filter(|line| !line.is_empty());
        let line =
            lines.clone().find(|line| line.to_ascii_lowercase().contains("error:")).or_else(|| lines.next_back());
        line.map(|line| format!("; it said: {}", visible(&shorten(line, LONGEST_COMPLAINT)))).unwrap_or_default()
    }
}

/// Blocks on the file system.
fn program(Upstream { command, args, env: given, .. }: Upstream, policy: &Policy) -> Program {
    let sources: Vec<_> = policy.rules.credentials.values().map(|credential| &credential.source).collect();
    let inherited = INHERITED.into_iter().filter(|name| !sources.contains(&&Source::Env((*name).into())));
    let mut env: BTreeMap<_, _> = inherited.filter_map(|name| Some((name.to_owned(), env::var_os(name)?))).collect();
    env.insert("PATH".into(), Attendant::trusted_path(&policy.workspace));
    env.extend(given.into_iter().map(|(name, value)| (name, value.into())));
    Program { command: command.unwrap_or_default(), args, env }
}
