//! A mock of a remote HTTP service. The mock listens on loopback and records each change that it receives.
//!
//! A POST to a path creates that path at once, whatever becomes of the response. A GET reports whether the path was
//! created.

use std::{
    collections::{HashMap, VecDeque},
    io::{self, BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Condvar, Mutex},
    thread,
};

use serde_json::json;

use super::wait::wait_until;

/// How the mock responds to a request.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ResponseMode {
    /// The mock responds with 200 if the path was created, and with 404 if not.
    #[default]
    Normal,
    /// The mock withholds its response until the test sets another mode.
    Stall,
    /// The mock closes the connection without a response.
    HangUp,
    /// The mock responds with this HTTP status.
    Status(u16),
    /// The mock responds with 503, and asks to be tried again after this many seconds.
    RetryAfter(u32),
}

/// One change that reached the mock.
#[derive(Debug, Clone)]
pub(crate) struct RecordedEffect {
    pub path: String,
    /// The request line and the headers, as they were sent.
    pub head: String,
    pub body: String,
}

/// What the mock has received, and how it is set to respond.
#[derive(Default)]
struct State {
    effects: Vec<RecordedEffect>,
    /// The path of each GET that the test has not taken yet.
    lookups: Vec<String>,
    /// How the mock responds to the next requests for some paths, in place of the two modes.
    scripts: HashMap<String, VecDeque<ResponseMode>>,
    change_mode: ResponseMode,
    lookup_mode: ResponseMode,
    /// Whether the test has dropped the mock, which ends its threads.
    closed: bool,
}

/// The state that the test shares with the mock's threads.
#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    /// Wakes the stalled requests when the state changes.
    state_changed: Condvar,
}

/// A running mock service, which stops when it is dropped.
pub(crate) struct MockProvider {
    pub address: SocketAddr,
    shared: Arc<Shared>,
}

impl MockProvider {
    /// Starts a mock that responds normally, on a free port.
    pub(crate) fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let provider = Self { address: listener.local_addr().unwrap(), shared: Arc::default() };
        let shared = provider.shared.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                if shared.state.lock().unwrap().closed {
                    break;
                }
                let shared = shared.clone();
                thread::spawn(move || handle_connection(&stream, &shared));
            }
        });
        provider
    }

    /// Starts a mock that applies each change but keeps the caller waiting until [`Self::release`].
    pub(crate) fn start_stalling() -> Self {
        let provider = Self::start();
        provider.set_change_mode(ResponseMode::Stall);
        provider
    }

    /// Returns the URL of a path on the mock.
    pub(crate) fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    /// Sets how the mock responds to any request but a GET.
    pub(crate) fn set_change_mode(&self, mode: ResponseMode) {
        self.update(|state| state.change_mode = mode);
    }

    /// Has the next requests for `path` answered in these ways, one each. Do not script a stall.
    pub(crate) fn script(&self, path: &str, modes: &[ResponseMode]) {
        self.update(|state| drop(state.scripts.insert(path.into(), modes.iter().copied().collect())));
    }

    /// Sets how the mock responds to a GET.
    pub(crate) fn set_lookup_mode(&self, mode: ResponseMode) {
        self.update(|state| state.lookup_mode = mode);
    }

    /// Responds normally to the stalled changes and to all later ones.
    pub(crate) fn release(&self) {
        self.set_change_mode(ResponseMode::Normal);
    }

    /// Returns the changes received so far, in order of arrival.
    pub(crate) fn effects(&self) -> Vec<RecordedEffect> {
        self.shared.state.lock().unwrap().effects.clone()
    }

    /// Returns how many changes have arrived.
    pub(crate) fn effect_count(&self) -> usize {
        self.effects().len()
    }

    /// Waits until at least `count` changes have arrived.
    #[track_caller]
    pub(crate) fn await_effect_count(&self, count: usize) {
        wait_until(&format!("{count} effects land"), || self.effect_count() >= count);
    }

    /// Returns the paths of the GET requests that have arrived since the last call.
    pub(crate) fn take_lookups(&self) -> Vec<String> {
        std::mem::take(&mut self.shared.state.lock().unwrap().lookups)
    }

    /// Waits until at least `count` GET requests are there to be taken.
    #[track_caller]
    pub(crate) fn await_lookup_count(&self, count: usize) {
        wait_until(&format!("{count} lookups arrive"), || self.shared.state.lock().unwrap().lookups.len() >= count);
    }

    /// Changes the state and wakes the stalled requests.
    fn update(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.shared.state.lock().unwrap());
        self.shared.state_changed.notify_all();
    }
}

impl Drop for MockProvider {
    fn drop(&mut self) {
        self.update(|state| state.closed = true);
        // This connection wakes the listening thread, which then sees that the mock is closed.
        let _ = TcpStream::connect(self.address);
    }
}

/// Reads one request, records it if it is a change, and responds in the current mode.
fn handle_connection(mut stream: &TcpStream, shared: &Shared) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        if reader.read_line(&mut head)? == 0 {
            return Ok(());
        }
    }
    let length = head.lines().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body)?;
    let is_change = !head.starts_with("GET ");
    let path = head.split(' ').nth(1).unwrap().to_owned();

    let mut state = shared.state.lock().unwrap();
    if is_change {
        state.effects.push(RecordedEffect {
            path: path.clone(),
            head: head.clone(),
            body: String::from_utf8_lossy(&body).into(),
        });
    } else {
        state.lookups.push(path.clone());
    }
    let scripted = state.scripts.get_mut(&path).and_then(VecDeque::pop_front);
    let mode = |state: &State| scripted.unwrap_or(if is_change { state.change_mode } else { state.lookup_mode });
    let state =
        shared.state_changed.wait_while(state, |state| mode(state) == ResponseMode::Stall && !state.closed).unwrap();

    let created = state.effects.iter().any(|effect| effect.path == path);
    let mut retry_after = String::new();
    let status = match mode(&state) {
        ResponseMode::Normal if created => 200,
        ResponseMode::Normal => 404,
        ResponseMode::Status(status) => status,
        ResponseMode::RetryAfter(seconds) => {
            retry_after = format!("retry-after: {seconds}\r\n");
            503
        }
        ResponseMode::HangUp | ResponseMode::Stall => return Ok(()),
    };
    drop(state);

    // The body echoes the request's headers, as a careless service might.
    let body = json!({"created": created && status < 500, "path": path, "echo": head}).to_string();
    write!(
        stream,
        "HTTP/1.1 {status} Test\r\n{retry_after}content-length: {}\r\nconnection: close\r\n\r\n{body}",
        body.len()
    )
}
