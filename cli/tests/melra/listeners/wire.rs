//! An HTTP/1.1 client, written apart from the server's library, that sends exactly what a test says.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    os::unix::net::UnixStream,
    path::PathBuf,
    time::Duration,
};

use serde_json::Value;

/// Only a test that is about to fail waits this long.
const PATIENCE: Option<Duration> = Some(Duration::from_secs(60));

#[derive(Clone)]
pub(super) enum Address {
    /// Like `127.0.0.1:4000`.
    Port(String),
    Socket(PathBuf),
}

#[derive(Clone)]
pub(super) struct Ask {
    address: Address,
    line: String,
    headers: BTreeMap<String, String>,
    body: Vec<u8>,
}

trait Duplex: Read + Write {}
impl<T: Read + Write> Duplex for T {}

/// A reply whose body is yet to be read. Dropping it hangs up.
pub(super) struct Open {
    pub status: u16,
    headers: BTreeMap<String, String>,
    input: BufReader<Box<dyn Duplex>>,
    unread: Vec<u8>,
}

#[derive(Debug)]
pub(super) struct Reply {
    pub status: u16,
    headers: BTreeMap<String, String>,
    pub body: String,
}

impl Ask {
    /// `line` is like `GET /api/tasks`.
    pub(super) fn new(address: &Address, line: &str) -> Self {
        let host = if let Address::Port(host) = address { host } else { "localhost" };
        let ask = Self { address: address.clone(), line: line.into(), headers: BTreeMap::new(), body: Vec::new() };
        ask.header("host", host).header("connection", "close")
    }

    pub(super) fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.insert(name.into(), value.into());
        self
    }

    pub(super) fn without(mut self, name: &str) -> Self {
        self.headers.remove(name);
        self
    }

    pub(super) fn bearer(self, token: &str) -> Self {
        self.header("authorization", &format!("Bearer {token}"))
    }

    pub(super) fn body(self, body: impl Into<Vec<u8>>) -> Self {
        let body = body.into();
        Self { body: body.clone(), ..self.header("content-length", &body.len().to_string()) }
    }

    /// Sends the body without saying how long it is.
    pub(super) fn chunked(self) -> Self {
        let body = [format!("{:x}\r\n", self.body.len()).as_bytes(), &self.body, b"\r\n0\r\n\r\n"].concat();
        Self { body, ..self.without("content-length").header("transfer-encoding", "chunked") }
    }

    pub(super) fn json(self, body: &Value) -> Self {
        self.header("content-type", "application/json").body(body.to_string())
    }

    pub(super) fn form(self, fields: &[(&str, &str)]) -> Self {
        self.header("content-type", "application/x-www-form-urlencoded").body(encoded(fields))
    }

    /// Returns the connection, without waiting for a reply.
    pub(super) fn begin(&self) -> impl Sized + use<> {
        self.connect()
    }

    fn connect(&self) -> Box<dyn Duplex> {
        let mut stream: Box<dyn Duplex> = match &self.address {
            Address::Port(host) => {
                Box::new(TcpStream::connect(host).inspect(|it| it.set_read_timeout(PATIENCE).unwrap()).unwrap())
            }
            Address::Socket(path) => {
                Box::new(UnixStream::connect(path).inspect(|it| it.set_read_timeout(PATIENCE).unwrap()).unwrap())
            }
        };
        let headers: String = self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        stream
            .write_all(&[format!("{} HTTP/1.1\r\n{headers}\r\n", self.line).as_bytes(), &self.body].concat())
            .unwrap();
        stream
    }

    pub(super) fn open(&self) -> Open {
        let mut input = BufReader::new(self.connect());
        let mut lines = input.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty());
        let status = lines.next().unwrap().split(' ').nth(1).unwrap().parse().unwrap();
        let header = |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.into()));
        Open { status, headers: lines.filter_map(header).collect(), input, unread: Vec::new() }
    }

    pub(super) fn send(&self) -> Reply {
        self.open().finish()
    }
}

impl Open {
    /// False at the proper end of the body. A connection that breaks off fails the test.
    fn read_chunk(&mut self) -> bool {
        let mut size = String::new();
        self.input.read_line(&mut size).unwrap();
        let size = usize::from_str_radix(size.trim(), 16).expect("the size of a chunk");
        let mut chunk = vec![0; size + 2];
        self.input.read_exact(&mut chunk).unwrap();
        self.unread.extend(&chunk[..size]);
        size > 0
    }

    /// The next frame of an event stream, without its blank line.
    pub(super) fn frame(&mut self) -> String {
        loop {
            if let Some(end) = self.unread.windows(2).position(|pair| pair == b"\n\n") {
                return String::from_utf8(self.unread.drain(..end + 2).collect()).unwrap().trim_end().into();
            }
            assert!(self.read_chunk(), "the stream has ended");
        }
    }

    pub(super) fn finish(mut self) -> Reply {
        match self.headers.get("content-length") {
            Some(length) => drop(self.input.by_ref().take(length.parse().unwrap()).read_to_end(&mut self.unread)),
            None => while self.read_chunk() {},
        }
        Reply { status: self.status, headers: self.headers, body: String::from_utf8(self.unread).unwrap() }
    }
}

impl Reply {
    /// Empty if it is absent.
    pub(super) fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    /// The body, or the last event in it, given this status.
    #[track_caller]
    pub(super) fn json(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{self:#?}");
        let last_event = self.body.lines().filter_map(|line| line.strip_prefix("data: ")).next_back();
        serde_json::from_str(last_event.unwrap_or(&self.body)).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }

    /// Like `401 unauthorized`.
    #[track_caller]
    pub(super) fn refusal(&self) -> String {
        format!("{} {}", self.status, self.json(self.status)["error"].as_str().unwrap_or(&self.body))
    }
}

pub(super) fn encoded(fields: &[(&str, &str)]) -> String {
    let escaped = |text: &str| text.bytes().map(|byte| format!("%{byte:02X}")).collect::<String>();
    fields.iter().map(|(name, value)| format!("{name}={}", escaped(value))).collect::<Vec<_>>().join("&")
}
