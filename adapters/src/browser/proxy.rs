//! A SOCKS5 proxy that is the browser's only way to the network. It checks each connection against policy, and connects
//! to the very address that it checked.
//!
//! Redirects, frames, workers and WebSockets all need a connection, so none of them needs a rule of its own.

use std::{
    collections::VecDeque,
    io,
    net::{Ipv4Addr, SocketAddr},
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use melra_core::policy::Policy;
use rustix::io::Errno;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional},
    net::{TcpListener, TcpSocket, TcpStream},
    sync::watch,
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use super::own_port::OwnPortMarker;
use crate::{
    errno::describe,
    http::destination::{DestinationError, checked_addresses},
};

/// The most connections at once. Chromium opens at most 32 for pages and 256 for WebSockets.
const MAX_CONNECTIONS: usize = 512;
/// How many connections may wait to be accepted.
const BACKLOG: u32 = 1024;
const MAX_REMEMBERED_FAILURES: usize = 64;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

const SOCKS_VERSION: u8 = 5;
const NO_AUTHENTICATION: u8 = 0;
/// The start of a request to connect to a host name. Chromium leaves every lookup to the proxy, and sends even an IP
/// address as a name.
const CONNECT_BY_NAME: [u8; 4] = [SOCKS_VERSION, 1, 0, 3];
const REPLY_GRANTED: u8 = 0;
const REPLY_NOT_ALLOWED: u8 = 2;

/// Why a connection was not made.
#[derive(Debug, Clone, Copy, thiserror::Error)]
pub(super) enum ConnectFailure {
    #[error(transparent)]
    Destination(#[from] DestinationError),
    #[error("{}", describe(*.0))]
    Connect(Errno),
}

impl ConnectFailure {
    pub(super) fn is_forbidden_by_policy(self) -> bool {
        matches!(self, Self::Destination(DestinationError::Forbidden(_)))
    }
}

/// A running proxy on a loopback port. Dropping it closes the port and all its connections.
pub(super) struct Proxy {
    address: SocketAddr,
    state: Arc<ProxyState>,
    _acceptor: AbortOnDropHandle<()>,
    _marker: OwnPortMarker,
}

/// What the proxy shares with the Tokio task of each connection.
struct ProxyState {
    /// The policy that connections are checked against. Until there is one, nothing passes.
    policy: watch::Sender<Option<Arc<Policy>>>,
    /// The latest failure of each `host:port`, oldest first. The browser itself learns only that a connection failed.
    failures: Mutex<VecDeque<(String, ConnectFailure)>>,
}

impl Proxy {
    pub(super) async fn start() -> io::Result<Self> {
        let socket = TcpSocket::new_v4()?;
        socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        let address = socket.local_addr()?;
        // The port is marked before it listens, so that no command connects in between.
        let marker = OwnPortMarker::new(address.port())?;
        let listener = socket.listen(BACKLOG)?;
        let state = Arc::new(ProxyState { policy: watch::Sender::new(None), failures: Mutex::default() });
        let acceptor = tokio::spawn(accept_connections(listener, state.clone()));
        Ok(Self { address, state, _acceptor: AbortOnDropHandle::new(acceptor), _marker: marker })
    }

    pub(super) fn url(&self) -> String {
        format!("socks5://{}", self.address)
    }

    /// Checks new connections against `policy`. If its mode, such as `enforced`, differs from the previous policy's,
    /// all open connections are cut.
    pub(super) fn apply_policy(&self, policy: &Arc<Policy>) {
        self.state.policy.send_if_modified(|current| {
            let previous = current.replace(policy.clone());
            // Connections end when they are notified, so only a change of mode counts as a modification.
            previous.is_some_and(|previous| previous.rules.mode != policy.rules.mode)
        });
    }

    /// Returns why the latest connection to the host and port of `url` failed, if it did.
    pub(super) fn last_failure(&self, url: &str) -> Option<ConnectFailure> {
        let destination = host_and_port(&Url::parse(url).ok()?);
        let failures = self.state.failures.lock().unwrap_or_else(PoisonError::into_inner);
        failures.iter().find(|(failed, _)| *failed == destination).map(|(_, failure)| *failure)
    }
}

fn host_and_port(url: &Url) -> String {
    format!("{}:{}", url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default())
}

async fn accept_connections(listener: TcpListener, state: Arc<ProxyState>) {
    let mut connections = JoinSet::new();
    loop {
        let accepted = listener.accept().await;
        // A finished connection stays in the set until it is joined.
        while connections.try_join_next().is_some() {}
        match accepted {
            Ok((browser, _)) if connections.len() < MAX_CONNECTIONS => {
                connections.spawn(state.clone().serve(browser));
            }
            // A connection past the limit is closed at once.
            Ok(_) => {}
            // The process has most likely run out of file descriptors.
            Err(_) => sleep(Duration::from_millis(50)).await,
        }
    }
}

impl ProxyState {
    /// Serves one connection from the browser, until either side closes it or the policy's mode changes.
    async fn serve(self: Arc<Self>, mut browser: TcpStream) -> io::Result<()> {
        browser.set_nodelay(true)?;
        let url = timeout(HANDSHAKE_TIMEOUT, read_connect_request(&mut browser)).await??;
        let mut policies = self.policy.subscribe();
        let Some(policy) = policies.borrow_and_update().clone() else { return Ok(()) };

        let tunnel = async {
            let connected = connect(&policy, &url).await;
            self.record_outcome(host_and_port(&url), connected.as_ref().err().copied());
            let answer = if connected.is_ok() { REPLY_GRANTED } else { REPLY_NOT_ALLOWED };
            // The rest of the reply is the bound address, which the browser ignores: IPv4 0.0.0.0, port 0.
            browser.write_all(&[SOCKS_VERSION, answer, 0, 1, 0, 0, 0, 0, 0, 0]).await?;
            let Ok(mut server) = connected else { return Ok(()) };
            server.set_nodelay(true)?;
            copy_bidirectional(&mut browser, &mut server).await?;
            Ok(())
        };
        tokio::select! {
            biased;
            _ = policies.changed() => Ok(()),
            ended = tunnel => ended,
        }
    }

    /// Remembers why a connection to `destination` failed, or forgets an earlier failure if it succeeded.
    fn record_outcome(&self, destination: String, failure: Option<ConnectFailure>) {
        if let Some(failure) = failure {
            tracing::debug!("the browser did not reach {destination}: {failure}");
        }
        let mut failures = self.failures.lock().unwrap_or_else(PoisonError::into_inner);
        failures.retain(|(failed, _)| *failed != destination);
        if let Some(failure) = failure {
            failures.push_back((destination, failure));
        }
        if failures.len() > MAX_REMEMBERED_FAILURES {
            failures.pop_front();
        }
    }
}

/// Goes through the SOCKS5 handshake, and returns the host and port that the browser wants as a URL for policy to
/// check.
async fn read_connect_request(browser: &mut TcpStream) -> io::Result<Url> {
    async fn read_length_prefixed(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; stream.read_u8().await?.into()];
        stream.read_exact(&mut bytes).await?;
        Ok(bytes)
    }
    let malformed = || io::Error::from(io::ErrorKind::InvalidData);
    if browser.read_u8().await? != SOCKS_VERSION {
        return Err(malformed());
    }
    let _authentication_methods = read_length_prefixed(browser).await?;
    browser.write_all(&[SOCKS_VERSION, NO_AUTHENTICATION]).await?;

    if browser.read_u32().await?.to_be_bytes() != CONNECT_BY_NAME {
        return Err(malformed());
    }
    let host = String::from_utf8(read_length_prefixed(browser).await?).map_err(|_| malformed())?;
    let host = host.parse().map(url::Host::Ipv6).or_else(|_| url::Host::parse(&host)).map_err(|_| malformed())?;
    let port = browser.read_u16().await?;
    Url::parse(&format!("http://{host}:{port}/")).map_err(|_| malformed())
}

/// Connects to the first address of `url` that answers, if policy allows them. Otherwise it returns the first failure.
async fn connect(policy: &Policy, url: &Url) -> Result<TcpStream, ConnectFailure> {
    let url = policy.rules.check_url(url.as_str()).map_err(DestinationError::from)?;
    let mut failure = ConnectFailure::Destination(DestinationError::Unresolved);
    for address in checked_addresses(&policy.rules, &url).await? {
        let connecting = TcpStream::connect((address, url.port_or_known_default().unwrap_or_default()));
        let errno = match timeout(CONNECT_TIMEOUT, connecting).await {
            Ok(Ok(server)) => return Ok(server),
            Ok(Err(error)) => Errno::from_io_error(&error).unwrap_or(Errno::IO),
            Err(_) => Errno::TIMEDOUT,
        };
        // Only the first address's error is kept.
        if !matches!(failure, ConnectFailure::Connect(_)) {
            failure = ConnectFailure::Connect(errno);
        }
    }
    Err(failure)
}
