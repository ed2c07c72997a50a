//! A web server on loopback, which serves fixed pages and logs each request.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use crate::support::wait_until;

/// The requests that a server has received, each as `METHOD host/path body`.
type RequestLog = Arc<Mutex<Vec<String>>>;

/// A running web server for the browser to visit.
pub(super) struct WebServer {
    pub port: u16,
    log: RequestLog,
}

impl WebServer {
    /// Serves each page at its path, on a free port.
    ///
    /// A page that starts with a status code is a whole HTTP response. `PORT` in a page is replaced by the server's
    /// port. A request for `/stall` is never answered.
    pub(super) fn start(pages: &[(&str, &str)]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let web = Self { port: listener.local_addr().unwrap().port(), log: RequestLog::default() };
        let port = web.port.to_string();
        let pages: Arc<[_]> =
            pages.iter().map(|&(path, page)| (path.to_owned(), page.replace("PORT", &port))).collect();
        let log = web.log.clone();

        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let pages = pages.clone();
                let log = log.clone();
                thread::spawn(move || handle_connection(&stream, &pages, &log));
            }
        });
        web
    }

    /// Returns the URL of a path on the server.
    pub(super) fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    /// Returns the logged requests that contain `part`.
    pub(super) fn requests_containing(&self, part: &str) -> Vec<String> {
        self.log.lock().unwrap().iter().filter(|request| request.contains(part)).cloned().collect()
    }

    /// Waits for a request that contains `part`.
    #[track_caller]
    pub(super) fn await_request(&self, part: &str) {
        wait_until(part, || !self.requests_containing(part).is_empty());
    }
}

/// Reads one request, logs it, and responds with the page at its path.
fn handle_connection(mut stream: &TcpStream, pages: &[(String, String)], log: &RequestLog) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
    let Some((method, rest)) = head.first().and_then(|line| line.split_once(' ')) else { return Ok(()) };
    let path = rest.split([' ', '?']).next().unwrap();
    let host = header("Host: ").split(':').next().unwrap();
    let mut body = vec![0; header("Content-Length: ").parse().unwrap_or(0)];
    reader.read_exact(&mut body)?;
    log.lock().unwrap().push(format!("{method} {host}{path} {}", String::from_utf8_lossy(&body)));

    if path == "/stall" {
        // This read returns only when the browser gives up and closes the connection.
        let _bytes_read = reader.read(&mut [0])?;
        return Ok(());
    }
    match pages.iter().find(|(served, _)| served == path).map(|(_, page)| page) {
        Some(page) if page.starts_with(|first: char| first.is_ascii_digit()) => {
            write!(stream, "HTTP/1.0 {}", page.replace('\n', "\r\n"))
        }
        Some(page) => {
            write!(stream, "HTTP/1.0 200 OK\r\ncontent-type: text/html; charset=utf-8\r\n\r\n<!doctype html>{page}")
        }
        None => write!(stream, "HTTP/1.0 404 Not Found\r\ncontent-length: 0\r\n\r\n"),
    }
}
