//! A server on loopback that answers with exactly the bytes it is given, and keeps the requests that reach it.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Mutex},
};

use rustls::{ServerConfig, ServerConnection, StreamOwned, pki_types::PrivatePkcs8KeyDer};
use tokio::sync::Notify;

pub(super) struct TestServer {
    pub(super) address: SocketAddr,
    log: Arc<RequestLog>,
}

/// The requests that have reached a server.
#[derive(Default)]
struct RequestLog {
    requests: Mutex<Vec<String>>,
    arrived: Notify,
}

/// What the server does with a connection once it has sent its bytes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum AfterReply {
    Close,
    /// Keeps the connection open until the client closes it.
    KeepOpen,
}

/// Formats a whole response. Each of `headers` must end in CRLF.
pub(super) fn format_reply(status: &str, headers: &str, body: &str) -> String {
    format!("HTTP/1.1 {status}\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len())
}

impl TestServer {
    /// Starts a server that gives a well-formed response.
    pub(super) fn with_status(status: &str, body: &str) -> Self {
        Self::with_raw_reply(format_reply(status, "", body), AfterReply::KeepOpen)
    }

    /// Starts a server that answers 200 with this one extra `header` and a `body` of any bytes.
    pub(super) fn with_body(header: &str, body: &[u8]) -> Self {
        let head = format!("HTTP/1.1 200 OK\r\n{header}\r\nContent-Length: {}\r\n\r\n", body.len());
        Self::with_raw_reply([head.as_bytes(), body].concat(), AfterReply::KeepOpen)
    }

    /// Starts a server that sends these `bytes`, which need not be valid HTTP.
    pub(super) fn with_raw_reply(bytes: impl Into<Vec<u8>>, after_reply: AfterReply) -> Self {
        let bytes = bytes.into();
        Self::start(move |stream, log| serve(stream, log, &bytes, after_reply))
    }

    /// Starts a TLS server, and also returns its certificate, which is for `localhost` and signed by itself.
    pub(super) fn with_tls(bytes: String) -> (Self, String) {
        let identity = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
        let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
        #[allow(deprecated, reason = "the provider that the adapter uses")]
        let config = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let config = Arc::new(config.with_single_cert(vec![identity.cert.der().clone()], key.into()).unwrap());
        let server = Self::start(move |stream, log| {
            let connection = ServerConnection::new(Arc::clone(&config)).unwrap();
            serve(StreamOwned::new(connection, stream), log, bytes.as_bytes(), AfterReply::KeepOpen)
        });
        (server, identity.cert.pem())
    }

    fn start(
        handle_connection: impl Fn(TcpStream, &RequestLog) -> std::io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { address: listener.local_addr().unwrap(), log: Arc::default() };
        let handle_connection = Arc::new(handle_connection);
        let log = Arc::clone(&server.log);
        std::thread::spawn(move || {
            for stream in listener.incoming() {
                let handle_connection = Arc::clone(&handle_connection);
                let log = Arc::clone(&log);
                std::thread::spawn(move || handle_connection(stream?, &log));
            }
        });
        server
    }

    pub(super) fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    pub(super) fn requests(&self) -> Vec<String> {
        self.log.requests.lock().unwrap().clone()
    }

    pub(super) async fn request_arrived(&self) {
        self.log.arrived.notified().await;
    }
}

/// Answers one request. A second on the same connection would wait for ever.
fn serve(stream: impl Read + Write, log: &RequestLog, bytes: &[u8], after_reply: AfterReply) -> std::io::Result<()> {
    let mut stream = BufReader::new(stream);
    let mut request = String::new();
    while !request.ends_with("\r\n\r\n") {
        if stream.read_line(&mut request)? == 0 {
            return Ok(());
        }
    }
    let length = request.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    stream.by_ref().take(length.unwrap_or(0)).read_to_string(&mut request)?;

    log.requests.lock().unwrap().push(request);
    log.arrived.notify_one();
    stream.get_mut().write_all(bytes)?;
    if after_reply == AfterReply::KeepOpen {
        std::io::copy(&mut stream, &mut std::io::sink())?;
    }
    Ok(())
}
