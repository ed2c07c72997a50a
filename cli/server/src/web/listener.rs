//! Accepts HTTP connections on a loopback port or a Unix socket, within limits, and ends them gracefully.

use std::{
    convert::Infallible,
    io,
    net::{Ipv4Addr, SocketAddr},
    os::unix::net::UnixDatagram,
    panic::AssertUnwindSafe,
    path::Path,
    pin::pin,
    sync::Arc,
    time::Duration,
};

use futures::FutureExt;
use http::{HeaderValue, header};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream, UnixStream},
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::{either::Either, sync::CancellationToken};

use super::{
    error::WebError,
    request::HttpRequest,
    response::{HttpResponse, HttpResult, Rejection},
    socket::PrivateSocket,
};

/// Half the usual limit on open files, so that the store and commands never run short. Further connections wait.
const MAX_CONNECTIONS: usize = 512;
/// How many connections may wait to be accepted.
const BACKLOG: u32 = 1024;
/// How long a request's headers may take to arrive, which is also how long an idle connection is kept.
const HEADER_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_HEADER_BYTES: usize = 64 * 1024;
/// How long responses have to be sent, and streams to end, once the server stops.
const SHUTDOWN_GRACE: Duration = Duration::from_millis(500);
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(50);

type Connection = Either<TcpStream, UnixStream>;

/// Answers the requests of one listener.
pub(super) trait Router: Send + Sync + 'static {
    fn route(self: Arc<Self>, request: HttpRequest) -> impl Future<Output = HttpResult> + Send;
}

/// A bound port or socket, on which a server or the console can serve.
pub struct Listener(BoundSocket);

enum BoundSocket {
    Loopback { listener: TcpListener, address: SocketAddr, _marker: Option<UnixDatagram> },
    Unix(PrivateSocket),
}

impl Listener {
    /// Binds `port` on 127.0.0.1. Port 0 picks a free one.
    pub async fn loopback(port: u16) -> Result<Self, WebError> {
        bind_loopback(port).map(Self).map_err(|error| WebError::PortUnavailable { port, error })
    }

    /// Binds a Unix socket that only this user can reach. This blocks on the file system and changes the umask for an
    /// instant, so call it at start-up, before other threads create files.
    pub async fn socket(path: &Path) -> Result<Self, WebError> {
        Ok(Self(BoundSocket::Unix(PrivateSocket::bind(path).await?)))
    }

    /// Returns the start of the URLs that this listener serves, such as `http://127.0.0.1:7457`.
    pub fn origin(&self) -> String {
        match &self.0 {
            BoundSocket::Loopback { address, .. } => format!("http://{address}"),
            BoundSocket::Unix(_) => "http://localhost".into(),
        }
    }

    pub fn socket_path(&self) -> Option<&Path> {
        if let BoundSocket::Unix(socket) = &self.0 { Some(&socket.path) } else { None }
    }

    /// Serves until `stop` completes, and then cancels `closing`, which tells connections and streams to end.
    pub(super) async fn serve(self, router: Arc<impl Router>, closing: CancellationToken, stop: impl Future) {
        let mut connections = JoinSet::new();
        let mut stop = pin!(stop);
        loop {
            tokio::select! {
                _ = &mut stop => break,
                Some(_) = connections.join_next() => {}
                accepted = self.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                    Ok(connection) => {
                        connections.spawn(serve_connection(connection, router.clone(), closing.clone()));
                    }
                    Err(error) => {
                        tracing::warn!("a connection could not be accepted: {error}");
                        sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
                    }
                },
            }
        }

        drop(self);
        closing.cancel();
        let all_ended = async { while connections.join_next().await.is_some() {} };
        let _ = timeout(SHUTDOWN_GRACE, all_ended).await;
    }

    async fn accept(&self) -> io::Result<Connection> {
        match &self.0 {
            BoundSocket::Loopback { listener, .. } => {
                let (stream, _) = listener.accept().await?;
                // A stream's events are small writes, and none should wait for the last to be acknowledged.
                let _ = stream.set_nodelay(true);
                Ok(Either::Left(stream))
            }
            BoundSocket::Unix(socket) => Ok(Either::Right(socket.listener.accept().await?.0)),
        }
    }
}

fn bind_loopback(port: u16) -> io::Result<BoundSocket> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind((Ipv4Addr::LOCALHOST, port).into())?;
    let address = socket.local_addr()?;
    // The port is marked before it listens, so that no command connects in between.
    let marker = mark_own_port(address.port())?;
    Ok(BoundSocket::Loopback { listener: socket.listen(BACKLOG)?, address, _marker: marker })
}

/// Keeps sandboxed commands from `port` for as long as the returned socket is open.
#[cfg(target_os = "linux")]
fn mark_own_port(port: u16) -> io::Result<Option<UnixDatagram>> {
    use std::os::{linux::net::SocketAddrExt, unix::net};
    let name = net::SocketAddr::from_abstract_name(melra_core::policy::own_port_marker(port))?;
    UnixDatagram::bind_addr(&name).map(Some)
}

#[cfg(not(target_os = "linux"))]
fn mark_own_port(_port: u16) -> io::Result<Option<UnixDatagram>> {
    Ok(None)
}

/// Answers the requests on one connection. Once `closing` is cancelled, it finishes the current one and ends.
async fn serve_connection(connection: Connection, router: Arc<impl Router>, closing: CancellationToken) {
    let service =
        service_fn(move |request| respond(router.clone(), HttpRequest::from(request)).map(Ok::<_, Infallible>));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT).max_buf_size(MAX_HEADER_BYTES);
    let mut served = pin!(http.serve_connection(TokioIo::new(connection), service));
    if closing.run_until_cancelled(&mut served).await.is_none() {
        served.as_mut().graceful_shutdown();
        let _ = served.await;
    }
}

/// Routes one request, turns a rejection or a panic into a response, and adds the headers that every response has.
async fn respond(router: Arc<impl Router>, request: HttpRequest) -> HttpResponse {
    let mut response = match AssertUnwindSafe(router.route(request)).catch_unwind().await {
        Ok(Ok(response)) => response,
        Ok(Err(rejection)) => rejection.into_response(),
        Err(_panic) => Rejection::Internal("the request panicked".into()).into_response(),
    };
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}
