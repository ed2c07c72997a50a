//! The browser's only way out: a SOCKS5 proxy that judges each connection and makes it to the address that it judged.
//!
//! Redirects, frames, workers and WebSockets all need a connection, so none needs a rule of its own.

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
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use crate::{
    errno::describe,
    http::destination::{Unfit, checked_addresses},
};

/// Chromium opens at most 32 for pages and 256 for WebSockets.
const MOST_CONNECTIONS: usize = 512;
const FAILURES_KEPT: usize = 64;
const TIME_TO_ASK: Duration = Duration::from_secs(10);
const TIME_TO_CONNECT: Duration = Duration::from_secs(10);

const VERSION: u8 = 5;
const NO_AUTHENTICATION: u8 = 0;
/// Chromium leaves every lookup to the proxy, and sends even an address as a name.
const CONNECT_BY_NAME: [u8; 4] = [VERSION, 1, 0, 3];
const GRANTED: u8 = 0;
const NOT_ALLOWED: u8 = 2;

/// Why a connection was not made.
#[derive(Debug, Clone, Copy, thiserror::Error)]
pub(super) enum Failure {
    #[error(transparent)]
    Destination(#[from] Unfit),
    #[error("{}", describe(*.0))]
    Connect(Errno),
}

impl Failure {
    pub(super) fn is_refusal(self) -> bool {
        matches!(self, Self::Destination(Unfit::Forbidden(_)))
    }
}

pub(super) struct Proxy {
    pub(super) address: SocketAddr,
    gate: Arc<Gate>,
    _listening: AbortOnDropHandle<()>,
}

struct Gate {
    /// With none, nothing passes.
    policy: watch::Sender<Option<Arc<Policy>>>,
    /// By host and port, oldest first. The browser hears only that a connection failed.
    failures: Mutex<VecDeque<(String, Failure)>>,
}

impl Proxy {
    pub(super) async fn start() -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let gate = Arc::new(Gate { policy: watch::Sender::new(None), failures: Mutex::default() });
        let address = listener.local_addr()?;
        Ok(Self { address, _listening: AbortOnDropHandle::new(tokio::spawn(listen(listener, gate.clone()))), gate })
    }

    pub(super) fn url(&self) -> String {
        format!("socks5://{}", self.address)
    }

    /// A change of mode cuts the connections that the other mode let through.
    pub(super) fn enforce(&self, policy: &Arc<Policy>) {
        self.gate.policy.send_if_modified(|held| {
            held.replace(policy.clone()).is_some_and(|earlier| earlier.rules.mode != policy.rules.mode)
        });
    }

    /// Why the latest connection for `url` failed, if it did.
    pub(super) fn failure(&self, url: &str) -> Option<Failure> {
        let place = place_of(&Url::parse(url).ok()?);
        let failures = self.gate.failures.lock().unwrap_or_else(PoisonError::into_inner);
        failures.iter().find(|(failed, _)| *failed == place).map(|(_, failure)| *failure)
    }
}

fn place_of(url: &Url) -> String {
    format!("{}:{}", url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default())
}

async fn listen(listener: TcpListener, gate: Arc<Gate>) {
    let mut connections = JoinSet::new();
    loop {
        let accepted = listener.accept().await;
        while connections.try_join_next().is_some() {}
        match accepted {
            Ok((browser, _)) if connections.len() < MOST_CONNECTIONS => {
                drop(connections.spawn(gate.clone().serve(browser)))
            }
            Ok(_) => {}
            // Out of descriptors, most likely.
            Err(_) => sleep(Duration::from_millis(50)).await,
        }
    }
}

impl Gate {
    async fn serve(self: Arc<Self>, mut browser: TcpStream) -> io::Result<()> {
        browser.set_nodelay(true)?;
        let url = timeout(TIME_TO_ASK, asked_for(&mut browser)).await??;
        let mut policies = self.policy.subscribe();
        let Some(policy) = policies.borrow_and_update().clone() else { return Ok(()) };
        let tunnel = async {
            let connected = connect(&policy, &url).await;
            self.note(place_of(&url), connected.as_ref().err().copied());
            let answer = if connected.is_ok() { GRANTED } else { NOT_ALLOWED };
            browser.write_all(&[VERSION, answer, 0, 1, 0, 0, 0, 0, 0, 0]).await?;
            let Ok(mut server) = connected else { return Ok(()) };
            server.set_nodelay(true)?;
            copy_bidirectional(&mut browser, &mut server).await.map(drop)
        };
        tokio::select! {
            biased;
            _ = policies.changed() => Ok(()),
            ended = tunnel => ended,
        }
    }

    fn note(&self, place: String, failure: Option<Failure>) {
        if let Some(failure) = failure {
            tracing::debug!("the browser did not reach {place}: {failure}");
        }
        let mut failures = self.failures.lock().unwrap_or_else(PoisonError::into_inner);
        failures.retain(|(failed, _)| *failed != place);
        failures.extend(failure.map(|failure| (place, failure)));
        if failures.len() > FAILURES_KEPT {
            failures.pop_front();
        }
    }
}

/// The host and port that the browser wants, as a URL for the rules to judge.
async fn asked_for(browser: &mut TcpStream) -> io::Result<Url> {
    async fn counted(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; stream.read_u8().await?.into()];
        stream.read_exact(&mut bytes).await?;
        Ok(bytes)
    }
    let garbled = || io::Error::from(io::ErrorKind::InvalidData);
    if browser.read_u8().await? != VERSION {
        return Err(garbled());
    }
    counted(browser).await?;
    browser.write_all(&[VERSION, NO_AUTHENTICATION]).await?;
    if browser.read_u32().await?.to_be_bytes() != CONNECT_BY_NAME {
        return Err(garbled());
    }
    let host = String::from_utf8(counted(browser).await?).map_err(|_| garbled())?;
    let host = host.parse().map(url::Host::Ipv6).or_else(|_| url::Host::parse(&host)).map_err(|_| garbled())?;
    Url::parse(&format!("http://{host}:{}/", browser.read_u16().await?)).map_err(|_| garbled())
}

async fn connect(policy: &Policy, url: &Url) -> Result<TcpStream, Failure> {
    let url = policy.rules.check_url(url.as_str()).map_err(Unfit::from)?;
    let mut failure = Failure::Destination(Unfit::Unresolved);
    for address in checked_addresses(&policy.rules, &url).await? {
        let connecting = TcpStream::connect((address, url.port_or_known_default().unwrap_or_default()));
        let errno = match timeout(TIME_TO_CONNECT, connecting).await {
            Ok(Ok(server)) => return Ok(server),
            Ok(Err(error)) => Errno::from_io_error(&error).unwrap_or(Errno::IO),
            Err(_) => Errno::TIMEDOUT,
        };
        if !matches!(failure, Failure::Connect(_)) {
            failure = Failure::Connect(errno);
        }
    }
    Err(failure)
}
