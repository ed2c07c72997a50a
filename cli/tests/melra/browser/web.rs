//! A web site on loopback, which writes down what it is asked.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use crate::support::eventually;

type Log = Arc<Mutex<Vec<String>>>;

pub(super) struct Web {
    pub port: u16,
    /// "METHOD host/path body"
    log: Log,
}

impl Web {
    /// A page that starts with a status is a whole response. `PORT` stands for the site's, and `/stall` never answers.
    pub(super) fn start(pages: &[(&str, &str)]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let web = Self { port: listener.local_addr().unwrap().port(), log: Log::default() };
        let filled = |&(path, page): &(&str, &str)| (path.to_owned(), page.replace("PORT", &web.port.to_string()));
        let (pages, log): (Arc<[_]>, _) = (pages.iter().map(filled).collect(), web.log.clone());
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let pages = pages.clone();
                let log = log.clone();
                thread::spawn(move || answer(&stream, &pages, &log));
            }
        });
        web
    }

    pub(super) fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    /// The requests that have `part` in them.
    pub(super) fn seen(&self, part: &str) -> Vec<String> {
        self.log.lock().unwrap().iter().filter(|request| request.contains(part)).cloned().collect()
    }

    #[track_caller]
    pub(super) fn await_request(&self, part: &str) {
        eventually(part, || !self.seen(part).is_empty());
    }
}

fn answer(mut stream: &TcpStream, pages: &[(String, String)], log: &Log) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
    let Some((method, rest)) = head.first().and_then(|line| line.split_once(' ')) else { return Ok(()) };
    let path = rest.split([' ', '?']).next().unwrap();
    let host = header("Host: ").split(':').next().unwrap();
    let mut body = vec![0; header("Content-Length: ").parse().unwrap_or(0)];
    reader.read_exact(&mut body)?;
    log.lock().unwrap().push(format!("{method} {host}{path} {}", String::from_utf8_lossy(&body)));
    match pages.iter().find(|(served, _)| served == path).map(|(_, page)| page) {
        _ if path == "/stall" => reader.read(&mut [0]).map(drop),
        Some(page) if page.starts_with(|first: char| first.is_ascii_digit()) => {
            write!(stream, "HTTP/1.0 {}", page.replace('\n', "\r\n"))
        }
        Some(page) => {
            write!(stream, "HTTP/1.0 200 OK\r\ncontent-type: text/html; charset=utf-8\r\n\r\n<!doctype html>{page}")
        }
        None => write!(stream, "HTTP/1.0 404 Not Found\r\ncontent-length: 0\r\n\r\n"),
    }
}
