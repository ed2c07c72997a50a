//! A remote service on loopback, which counts what is done to it.
//!
//! A POST to a path creates it, at once, however the answer then goes. A GET says whether the path was created.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Condvar, Mutex},
    thread,
};

use serde_json::json;

use super::eventually;

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Manner {
    #[default]
    Honest,
    /// Answers only once it is given another manner.
    Stall,
    HangUp,
    Status(u16),
}

#[derive(Debug, Clone)]
pub(crate) struct Effect {
    pub path: String,
    /// The request's headers, as sent.
    pub head: String,
}

#[derive(Default)]
struct State {
    effects: Vec<Effect>,
    on_change: Manner,
    on_lookup: Manner,
    closed: bool,
}

type Shared = Arc<(Mutex<State>, Condvar)>;

pub(crate) struct Provider {
    pub address: SocketAddr,
    shared: Shared,
}

impl Provider {
    pub(crate) fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let provider = Self { address: listener.local_addr().unwrap(), shared: Shared::default() };
        let shared = provider.shared.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !shared.0.lock().unwrap().closed) {
                let shared = shared.clone();
                thread::spawn(move || answer(&stream, &shared));
            }
        });
        provider
    }

    /// One that takes each change, and keeps the caller waiting until [`Self::release`].
    pub(crate) fn stalling() -> Self {
        let provider = Self::start();
        provider.on_change(Manner::Stall);
        provider
    }

    pub(crate) fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    pub(crate) fn on_change(&self, manner: Manner) {
        self.update(|state| state.on_change = manner);
    }

    pub(crate) fn on_lookup(&self, manner: Manner) {
        self.update(|state| state.on_lookup = manner);
    }

    pub(crate) fn release(&self) {
        self.on_change(Manner::Honest);
    }

    pub(crate) fn effects(&self) -> Vec<Effect> {
        self.shared.0.lock().unwrap().effects.clone()
    }

    pub(crate) fn count(&self) -> usize {
        self.effects().len()
    }

    #[track_caller]
    pub(crate) fn await_count(&self, count: usize) {
        eventually(&format!("{count} effects land"), || self.count() >= count);
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.shared.0.lock().unwrap());
        self.shared.1.notify_all();
    }
}

impl Drop for Provider {
    fn drop(&mut self) {
        self.update(|state| state.closed = true);
        // Wakes the listener.
        let _ = TcpStream::connect(self.address);
    }
}

fn answer(mut stream: &TcpStream, shared: &Shared) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        if reader.read_line(&mut head)? == 0 {
            return Ok(());
        }
    }
    let length = head.lines().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    reader.read_exact(&mut vec![0; length.unwrap_or(0)])?;
    let is_change = !head.starts_with("GET ");
    let path = head.split(' ').nth(1).unwrap().to_owned();

    let mut state = shared.0.lock().unwrap();
    if is_change {
        state.effects.push(Effect { path: path.clone(), head: head.clone() });
    }
    let manner = |state: &State| if is_change { state.on_change } else { state.on_lookup };
    let state = shared.1.wait_while(state, |state| manner(state) == Manner::Stall && !state.closed).unwrap();
    let created = state.effects.iter().any(|effect| effect.path == path);
    let status = match manner(&state) {
        Manner::Honest if created => 200,
        Manner::Honest => 404,
        Manner::Status(status) => status,
        Manner::HangUp | Manner::Stall => return Ok(()),
    };
    drop(state);
    // Like a careless service, it echoes what it was sent.
    let body = json!({"created": created && status < 500, "echo": head}).to_string();
    write!(stream, "HTTP/1.1 {status} Test\r\ncontent-length: {}\r\nconnection: close\r\n\r\n{body}", body.len())
}
