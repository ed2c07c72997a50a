//! An X display and a session bus that belong to one test, and windows on that display that record what they receive.

use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{
    fixture::repository_path,
    process::Process,
    requests::{merge, task_request},
    *,
};

/// A virtual desktop, and a fixture whose processes use it.
pub(super) struct TestDesktop {
    _bus: Process,
    /// The Xvfb process.
    pub server: Process,
    pub fixture: Fixture,
    /// The value of `DISPLAY` for this desktop.
    display: String,
}

/// A window that `window.py` shows, which prints each event that it receives.
pub(super) struct TestWindow {
    pub process: Process,
}

impl TestDesktop {
    /// Starts a display of 640 by 480 pixels, and its session bus.
    pub(super) fn new() -> Self {
        let mut fixture = Fixture::new();
        let server_options = "-displayfd 1 -nolisten tcp -noreset -screen 0 640x480x24";
        let server = Process::start(fixture.command_for("Xvfb").args(server_options.split(' ')));
        let display = format!(":{}", await_first_line(&server));

        let runtime = fixture.root.join("runtime");
        fs::create_dir(&runtime).unwrap();
        let address = format!("unix:path={}/bus", runtime.display());
        fixture.set_env("DISPLAY", &display);
        fixture.set_env("XDG_RUNTIME_DIR", runtime);
        fixture.set_env("DBUS_SESSION_BUS_ADDRESS", &address);
        fixture.set_env("GSETTINGS_BACKEND", "memory");
        fixture.set_env("GIO_USE_VFS", "local");

        let options = ["--session", "--nofork", "--print-address", "--address", &address];
        let bus = Process::start(fixture.command_for("dbus-daemon").args(options));
        await_first_line(&bus);
        Self { _bus: bus, server, fixture, display }
    }

    /// Opens a window and waits until it has the focus. Only an `accessible` window has an accessibility tree.
    pub(super) fn open_window(&self, title: &str, left: u32, width: u32, accessible: bool) -> TestWindow {
        let mut python = self.fixture.command_for("/usr/bin/python3");
        python.arg(repository_path("cli/tests/melra/computer/window.py"));
        python.args([title, &left.to_string(), &width.to_string()]);
        python.env("NO_AT_BRIDGE", if accessible { "0" } else { "1" }).env("LANG", "C.UTF-8");
        python.env("GDK_CORE_DEVICE_EVENTS", "1");

        let window = TestWindow { process: Process::start(&mut python) };
        window.await_events("focused", 1);
        window
    }

    /// Creates a fixture with a home of its own on the same display.
    pub(super) fn second_fixture(&self) -> Fixture {
        let mut fixture = Fixture::new();
        fixture.set_env("DISPLAY", &self.display);
        fixture
    }

    /// Changes the keyboard layout by running `setxkbmap` with these arguments.
    pub(super) fn set_layout(&self, arguments: &str) {
        let output = Process::start(self.fixture.command_for("setxkbmap").args(arguments.split(' '))).finish();
        assert_eq!(output.code, Some(0), "{output:#?}");
    }

    /// Returns the section of the display's keyboard map that assigns symbols to keys.
    pub(super) fn keyboard_map(&self) -> String {
        let map = Process::start(self.fixture.command_for("xkbcomp").args([&self.display, "-"])).finish().stdout;
        map[map.find("xkb_symbols").unwrap()..map.find("xkb_geometry").unwrap()].into()
    }
}

impl Drop for TestDesktop {
    /// Stops Xvfb gracefully, so that it removes its socket.
    fn drop(&mut self) {
        self.server.signal(Signal::CONT);
        self.server.signal(Signal::TERM);
        let _ = self.server.child.wait();
    }
}

impl TestWindow {
    /// Returns the detail of each event of this kind that the window has received so far.
    pub(super) fn events(&self, kind: &str) -> Vec<Value> {
        let log = self.process.stdout();
        let events = log.lines().filter_map(|line| serde_json::from_str::<(String, Value)>(line).ok());
        events.filter(|(event_kind, _)| event_kind == kind).map(|(_, detail)| detail).collect()
    }

    /// Waits for at least `count` events of this kind, and returns their details as a JSON array.
    #[track_caller]
    pub(super) fn await_events(&self, kind: &str, count: usize) -> Value {
        wait_for_value(&format!("{count} of {kind}"), || self.events(kind), |events| events.len() >= count).into()
    }
}

/// Waits for the line in which a daemon prints where it listens.
fn await_first_line(process: &Process) -> String {
    wait_for("it says where it listens", || process.stdout().strip_suffix('\n').map(String::from))
}

/// Builds the request for a computer action, with a timeout that suits a busy machine.
pub(super) fn computer_action(name: &str, fields: Value) -> Value {
    task_request(merge(json!({"kind": "computer", "action": name, "timeoutMs": 50_000}), fields))
}

/// Builds a request to type `text`.
pub(super) fn type_text(text: &str) -> Value {
    computer_action("type", json!({"text": text}))
}

/// Builds a request to click the element that `target` describes.
pub(super) fn click_on(target: Value) -> Value {
    computer_action("click", json!({"target": target}))
}

/// Runs a request that must succeed, and returns its output without the `execution` field.
#[track_caller]
pub(super) fn run_expecting_success(client: &McpClient, request: &Value) -> Value {
    let mut reply = client.run(request);
    assert_eq!(reply["task"]["status"], "verified_success", "{reply:#}");
    reply["output"].as_object_mut().unwrap().shift_remove("execution");
    reply["output"].take()
}

/// Runs a request that must fail, and returns its task's error.
#[track_caller]
pub(super) fn run_expecting_failure(client: &McpClient, request: &Value) -> String {
    let reply = client.run(request);
    assert_eq!(reply["task"]["status"], "failed", "{reply:#}");
    as_str(&reply["task"]["error"]).into()
}
