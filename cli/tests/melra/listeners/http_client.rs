//! An HTTP/1.1 client that sends exactly what a test says. The client is written independently of the server's HTTP
//! library.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    os::unix::net::UnixStream,
    path::PathBuf,
};

use serde_json::Value;

use crate::support::WAIT_TIMEOUT;

/// Where a server listens.
#[derive(Clone)]
pub(super) enum Address {
    /// A TCP address, like `127.0.0.1:4000`.
    Port(String),
    /// The path of a Unix socket.
    Socket(PathBuf),
}

/// A request that a test builds up, and can send any number of times.
#[derive(Clone)]
pub(super) struct HttpRequest {
    address: Address,
    /// The method and the path.
    line: String,
    headers: BTreeMap<String, String>,
    body: Vec<u8>,
}

/// A TCP stream or a Unix stream.
trait Connection: Read + Write {}
impl<T: Read + Write> Connection for T {}

/// A response whose body has not been read yet. Dropping the value closes the connection.
pub(super) struct StreamingResponse {
    pub status: u16,
    headers: BTreeMap<String, String>,
    input: BufReader<Box<dyn Connection>>,
    /// The body bytes that have arrived and that the test has not taken.
    unread: Vec<u8>,
}

/// A response that has been read to its end.
#[derive(Debug)]
pub(super) struct HttpResponse {
    pub status: u16,
    headers: BTreeMap<String, String>,
    pub body: String,
}

impl HttpRequest {
    /// Creates a request with no body. `line` is a method and a path, like `GET /api/tasks`.
    pub(super) fn new(address: &Address, line: &str) -> Self {
        let host = if let Address::Port(host) = address { host } else { "localhost" };
        let request = Self { address: address.clone(), line: line.into(), headers: BTreeMap::new(), body: Vec::new() };
        request.header("host", host).header("connection", "close")
    }

    /// Sets a header, replacing any earlier value.
    pub(super) fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.insert(name.into(), value.into());
        self
    }

    /// Removes a header.
    pub(super) fn without_header(mut self, name: &str) -> Self {
        self.headers.remove(name);
        self
    }

    /// Sets the bearer token.
    pub(super) fn bearer(self, token: &str) -> Self {
        self.header("authorization", &format!("Bearer {token}"))
    }

    /// Sets the body and its `content-length`.
    pub(super) fn body(self, body: impl Into<Vec<u8>>) -> Self {
        let body = body.into();
        Self { body: body.clone(), ..self.header("content-length", &body.len().to_string()) }
    }

    /// Switches to chunked encoding, so that the request does not state its body's length.
    pub(super) fn chunked(self) -> Self {
        let body = [format!("{:x}\r\n", self.body.len()).as_bytes(), &self.body, b"\r\n0\r\n\r\n"].concat();
        Self { body, ..self.without_header("content-length").header("transfer-encoding", "chunked") }
    }

    /// Sets a JSON body.
    pub(super) fn json_body(self, body: &Value) -> Self {
        self.header("content-type", "application/json").body(body.to_string())
    }

    /// Sets a URL-encoded form as the body.
    pub(super) fn form_body(self, fields: &[(&str, &str)]) -> Self {
        self.header("content-type", "application/x-www-form-urlencoded").body(url_encode(fields))
    }

    /// Sends the request without reading the response. Dropping the returned value closes the connection.
    pub(super) fn send_without_reading(&self) -> impl Sized + use<> {
        self.connect()
    }

    /// Connects to the server and writes the request.
    fn connect(&self) -> Box<dyn Connection> {
        let mut stream: Box<dyn Connection> = match &self.address {
            Address::Port(host) => {
                let stream = TcpStream::connect(host).unwrap();
                stream.set_read_timeout(Some(WAIT_TIMEOUT)).unwrap();
                Box::new(stream)
            }
            Address::Socket(path) => {
                let stream = UnixStream::connect(path).unwrap();
                stream.set_read_timeout(Some(WAIT_TIMEOUT)).unwrap();
                Box::new(stream)
            }
        };

        let headers: String = self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let head = format!("{} HTTP/1.1\r\n{headers}\r\n", self.line);
        stream.write_all(&[head.as_bytes(), &self.body].concat()).unwrap();
        stream
    }

    /// Sends the request, and reads only the response's status and headers.
    pub(super) fn send_streaming(&self) -> StreamingResponse {
        let mut input = BufReader::new(self.connect());
        let mut lines = input.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty());
        let status = lines.next().unwrap().split(' ').nth(1).unwrap().parse().unwrap();
        let header = |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.into()));
        StreamingResponse { status, headers: lines.filter_map(header).collect(), input, unread: Vec::new() }
    }

    /// Sends the request, and reads the whole response.
    pub(super) fn send(&self) -> HttpResponse {
        self.send_streaming().finish()
    }
}

impl StreamingResponse {
    /// Reads one chunk, and returns false at the proper end of the body. A connection that breaks off fails the test.
    fn read_chunk(&mut self) -> bool {
        let mut size = String::new();
        self.input.read_line(&mut size).unwrap();
        let size = usize::from_str_radix(size.trim(), 16).expect("the size of a chunk");
        let mut chunk = vec![0; size + 2];
        self.input.read_exact(&mut chunk).unwrap();
        self.unread.extend(&chunk[..size]);
        size > 0
    }

    /// Reads the next frame of an event stream, without its closing blank line.
    pub(super) fn next_frame(&mut self) -> String {
        loop {
            if let Some(end) = self.unread.windows(2).position(|pair| pair == b"\n\n") {
                return String::from_utf8(self.unread.drain(..end + 2).collect()).unwrap().trim_end().into();
            }
            assert!(self.read_chunk(), "the stream has ended");
        }
    }

    /// Reads the rest of the body.
    pub(super) fn finish(mut self) -> HttpResponse {
        match self.headers.get("content-length") {
            Some(length) => {
                // A body that is cut short shows in the test's assertions on it.
                let _ = self.input.by_ref().take(length.parse().unwrap()).read_to_end(&mut self.unread);
            }
            None => while self.read_chunk() {},
        }
        HttpResponse { status: self.status, headers: self.headers, body: String::from_utf8(self.unread).unwrap() }
    }
}

impl HttpResponse {
    /// Returns a header's value, or an empty string if the header is absent.
    pub(super) fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    /// Asserts the status, and parses the body as JSON. Of an event stream, only the last event is parsed.
    #[track_caller]
    pub(super) fn expect_json(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{self:#?}");
        let last_event = self.body.lines().filter_map(|line| line.strip_prefix("data: ")).next_back();
        serde_json::from_str(last_event.unwrap_or(&self.body)).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }

    /// Returns the status and the error code, like `401 unauthorized`.
    #[track_caller]
    pub(super) fn status_and_error(&self) -> String {
        format!("{} {}", self.status, self.expect_json(self.status)["error"].as_str().unwrap_or(&self.body))
    }
}

/// Encodes fields for a form or a query, escaping every byte of each value.
pub(super) fn url_encode(fields: &[(&str, &str)]) -> String {
    let escaped = |text: &str| text.bytes().map(|byte| format!("%{byte:02X}")).collect::<String>();
    fields.iter().map(|(name, value)| format!("{name}={}", escaped(value))).collect::<Vec<_>>().join("&")
}
