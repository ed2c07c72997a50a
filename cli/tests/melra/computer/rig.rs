//! A display and a session bus of the test's own, and windows there that record what they receive.

use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{
    process::Process,
    requests::{request, with},
    site::in_repository,
    *,
};

pub(super) struct Desk {
    _bus: Process,
    pub server: Process,
    pub site: Site,
    display: String,
}

pub(super) struct Window(pub Process);

impl Desk {
    /// 640 by 480 pixels.
    pub(super) fn new() -> Self {
        let mut site = Site::new();
        let screen = "-displayfd 1 -nolisten tcp -noreset -screen 0 640x480x24";
        let server = Process::start(site.program("Xvfb").args(screen.split(' ')));
        let display = format!(":{}", first_line(&server));
        let runtime = site.root.join("runtime");
        fs::create_dir(&runtime).unwrap();
        let address = format!("unix:path={}/bus", runtime.display());
        site.set("DISPLAY", &display);
        site.set("XDG_RUNTIME_DIR", runtime);
        site.set("DBUS_SESSION_BUS_ADDRESS", &address);
        site.set("GSETTINGS_BACKEND", "memory");
        site.set("GIO_USE_VFS", "local");
        let options = ["--session", "--nofork", "--print-address", "--address", &address];
        let bus = Process::start(site.program("dbus-daemon").args(options));
        first_line(&bus);
        Self { _bus: bus, server, site, display }
    }

    /// It takes the focus.
    pub(super) fn window(&self, title: &str, left: u32, width: u32, accessible: bool) -> Window {
        let mut python = self.site.program("/usr/bin/python3");
        python.arg(in_repository("cli/tests/melra/computer/window.py"));
        python.args([title, &left.to_string(), &width.to_string()]);
        python.env("NO_AT_BRIDGE", if accessible { "0" } else { "1" }).env("LANG", "C.UTF-8");
        let window = Window(Process::start(python.env("GDK_CORE_DEVICE_EVENTS", "1")));
        window.await_count("focused", 1);
        window
    }

    /// Another home on this display.
    pub(super) fn neighbour(&self) -> Site {
        let mut site = Site::new();
        site.set("DISPLAY", &self.display);
        site
    }

    pub(super) fn set_layout(&self, arguments: &str) {
        let ran = Process::start(self.site.program("setxkbmap").args(arguments.split(' '))).finish();
        assert_eq!(ran.code, Some(0), "{ran:#?}");
    }

    pub(super) fn keyboard_map(&self) -> String {
        let map = Process::start(self.site.program("xkbcomp").args([&self.display, "-"])).finish().stdout;
        map[map.find("xkb_symbols").unwrap()..map.find("xkb_geometry").unwrap()].into()
    }
}

impl Drop for Desk {
    /// So that the server removes its socket.
    fn drop(&mut self) {
        self.server.signal(Signal::CONT);
        self.server.signal(Signal::TERM);
        let _ = self.server.child.wait();
    }
}

impl Window {
    /// The detail of each event of this kind so far.
    pub(super) fn got(&self, kind: &str) -> Vec<Value> {
        let log = self.0.stdout();
        let events = log.lines().filter_map(|line| serde_json::from_str::<(String, Value)>(line).ok());
        events.filter(|(what, _)| what == kind).map(|(_, detail)| detail).collect()
    }

    #[track_caller]
    pub(super) fn await_count(&self, kind: &str, count: usize) -> Value {
        wait_for(&format!("{count} of {kind}"), || Some(self.got(kind)).filter(|got| got.len() >= count)).into()
    }
}

fn first_line(process: &Process) -> String {
    wait_for("it says where it listens", || process.stdout().strip_suffix('\n').map(String::from))
}

pub(super) fn action(name: &str, fields: Value) -> Value {
    request(with(json!({"kind": "computer", "action": name, "timeoutMs": 50_000}), fields))
}

pub(super) fn typing(text: &str) -> Value {
    action("type", json!({"text": text}))
}

pub(super) fn click_on(target: Value) -> Value {
    action("click", json!({"target": target}))
}

/// The result of an action that must succeed.
#[track_caller]
pub(super) fn done(client: &Client, request: &Value) -> Value {
    let mut reply = client.run(request);
    assert_eq!(reply["task"]["status"], "verified_success", "{reply:#}");
    reply["output"].as_object_mut().unwrap().shift_remove("execution");
    reply["output"].take()
}

/// The error of an action that must fail.
#[track_caller]
pub(super) fn failure(client: &Client, request: &Value) -> String {
    let reply = client.run(request);
    assert_eq!(reply["task"]["status"], "failed", "{reply:#}");
    text(&reply["task"]["error"]).into()
}
