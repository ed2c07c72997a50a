//! Accepting connections, within bounds, and ending them in good order.

use std::{
    convert::Infallible,
    io,
    net::{Ipv4Addr, SocketAddr},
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
    net::{TcpListener, TcpStream, UnixStream},
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::{either::Either, sync::CancellationToken};

use super::{
    WebError,
    call::Call,
    reply::{Answer, Rejection, Reply},
    socket::Socket,
};

/// Half the usual limit on open files, so that the store and commands never run short. Others wait their turn.
const MOST_CONNECTIONS: usize = 512;
/// For a request's headers to arrive, so also how long an idle connection is kept.
const HEADER_TIME: Duration = Duration::from_secs(30);
const LONGEST_HEADERS: usize = 64 * 1024;
/// For replies to be sent and streams to end, once the server stops.
const PARTING_TIME: Duration = Duration::from_millis(500);
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(50);

type Connection = Either<TcpStream, UnixStream>;

pub(super) trait Routes: Send + Sync + 'static {
    fn answer(self: Arc<Self>, call: Call) -> impl Future<Output = Answer> + Send;
}

pub struct Listener(Door);

enum Door {
    Loopback(TcpListener, SocketAddr),
    Socket(Socket),
}

impl Listener {
    pub async fn loopback(port: u16) -> Result<Self, WebError> {
        let bound = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
        let door = bound.and_then(|listener| listener.local_addr().map(|address| Door::Loopback(listener, address)));
        door.map(Self).map_err(|error| WebError::PortUnavailable { port, error })
    }

    /// It changes the umask for an instant, so call it before other threads create files.
    pub async fn socket(path: &Path) -> Result<Self, WebError> {
        Ok(Self(Door::Socket(Socket::bind(path).await?)))
    }

    pub fn origin(&self) -> String {
        match &self.0 {
            Door::Loopback(_, address) => format!("http://{address}"),
            Door::Socket(_) => "http://localhost".into(),
        }
    }

    pub fn socket_path(&self) -> Option<&Path> {
        if let Door::Socket(socket) = &self.0 { Some(&socket.path) } else { None }
    }

    /// Serves until `stop`, and then cancels `closing`, by which streams know to end.
    pub(super) async fn serve(self, routes: Arc<impl Routes>, closing: CancellationToken, stop: impl Future) {
        let mut connections = JoinSet::new();
        let mut stop = pin!(stop);
        loop {
            tokio::select! {
                _ = &mut stop => break,
                Some(_) = connections.join_next() => {}
                accepted = self.accept(), if connections.len() < MOST_CONNECTIONS => match accepted {
                    Ok(connection) => drop(connections.spawn(converse(connection, routes.clone(), closing.clone()))),
                    Err(error) => {
                        tracing::warn!("a connection could not be accepted: {error}");
                        sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
                    }
                },
            }
        }
        drop(self);
        closing.cancel();
        let _ = timeout(PARTING_TIME, async { while connections.join_next().await.is_some() {} }).await;
    }

    async fn accept(&self) -> io::Result<Connection> {
        match &self.0 {
            Door::Loopback(listener, _) => {
                let (stream, _) = listener.accept().await?;
                // A stream's events are small writes, and none should wait for the last to be acknowledged.
                let _ = stream.set_nodelay(true);
                Ok(Either::Left(stream))
            }
            Door::Socket(socket) => Ok(Either::Right(socket.listener.accept().await?.0)),
        }
    }
}

async fn converse(connection: Connection, routes: Arc<impl Routes>, closing: CancellationToken) {
    let service = service_fn(move |request| respond(routes.clone(), Call::from(request)).map(Ok::<_, Infallible>));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIME).max_buf_size(LONGEST_HEADERS);
    let mut served = pin!(http.serve_connection(TokioIo::new(connection), service));
    if closing.run_until_cancelled(&mut served).await.is_none() {
        served.as_mut().graceful_shutdown();
        let _ = served.await;
    }
}

async fn respond(routes: Arc<impl Routes>, call: Call) -> Reply {
    let answer = AssertUnwindSafe(routes.answer(call)).catch_unwind().await;
    let answer = answer.unwrap_or_else(|_| Err(Rejection::Internal("the request panicked".into())));
    let mut reply = answer.unwrap_or_else(Rejection::into_reply);
    reply.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    reply.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    reply
}
