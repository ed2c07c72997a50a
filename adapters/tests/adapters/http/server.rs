//! A server on loopback that says exactly the bytes it is given, and keeps the requests that reach it.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Mutex},
};

use rustls::{ServerConfig, ServerConnection, StreamOwned, pki_types::PrivatePkcs8KeyDer};
use tokio::sync::Notify;

pub(super) struct Server {
    pub(super) address: SocketAddr,
    seen: Arc<Seen>,
}

#[derive(Default)]
struct Seen {
    requests: Mutex<Vec<String>>,
    arrived: Notify,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Then {
    Close,
    Hang,
}

pub(super) fn reply(status: &str, headers: &str, body: &str) -> String {
    format!("HTTP/1.1 {status}\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len())
}

impl Server {
    pub(super) fn answering(status: &str, body: &str) -> Self {
        Self::saying(reply(status, "", body), Then::Hang)
    }

    pub(super) fn saying(bytes: impl Into<Vec<u8>>, then: Then) -> Self {
        let bytes = bytes.into();
        Self::start(move |stream, seen| serve(stream, seen, &bytes, then))
    }

    /// Also returns the certificate, which is for `localhost` and signed by itself.
    pub(super) fn with_tls(bytes: String) -> (Self, String) {
        let identity = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
        let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
        #[allow(deprecated, reason = "the provider that the adapter uses")]
        let config = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let config = Arc::new(config.with_single_cert(vec![identity.cert.der().clone()], key.into()).unwrap());
        let server = Self::start(move |stream, seen| {
            let connection = ServerConnection::new(Arc::clone(&config)).unwrap();
            serve(StreamOwned::new(connection, stream), seen, bytes.as_bytes(), Then::Hang)
        });
        (server, identity.cert.pem())
    }

    fn start(handle: impl Fn(TcpStream, &Seen) -> std::io::Result<()> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { address: listener.local_addr().unwrap(), seen: Arc::default() };
        let shared = Arc::new((handle, Arc::clone(&server.seen)));
        std::thread::spawn(move || {
            for stream in listener.incoming() {
                let shared = Arc::clone(&shared);
                std::thread::spawn(move || shared.0(stream?, &shared.1));
            }
        });
        server
    }

    pub(super) fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    pub(super) fn requests(&self) -> Vec<String> {
        self.seen.requests.lock().unwrap().clone()
    }

    pub(super) async fn request_arrived(&self) {
        self.seen.arrived.notified().await;
    }
}

/// Answers one request. A second on the same connection would wait for ever.
fn serve(stream: impl Read + Write, seen: &Seen, bytes: &[u8], then: Then) -> std::io::Result<()> {
    let mut stream = BufReader::new(stream);
    let mut request = String::new();
    while !request.ends_with("\r\n\r\n") {
        if stream.read_line(&mut request)? == 0 {
            return Ok(());
        }
    }
    let length = request.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    stream.by_ref().take(length.unwrap_or(0)).read_to_string(&mut request)?;
    seen.requests.lock().unwrap().push(request);
    seen.arrived.notify_one();
    stream.get_mut().write_all(bytes)?;
    if then == Then::Hang {
        std::io::copy(&mut stream, &mut std::io::sink())?;
    }
    Ok(())
}
