//! An MCP client on stdio, written apart from the server's library. Calls may overlap: `begin`, then `reply`.

use std::{
    io::{BufRead, BufReader, Write},
    process::{ChildStdin, Stdio},
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
    thread,
};

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{Site, process::Process, requests::approved, text, wait_for};

pub(crate) struct Client {
    pub process: Process,
    stdin: Option<ChildStdin>,
    /// The messages that no test has taken yet.
    inbox: Arc<Mutex<Vec<Value>>>,
    last_id: AtomicU64,
}

impl Client {
    /// `melra serve`, before any handshake.
    pub(crate) fn start(site: &Site) -> Self {
        let mut process = Process::start_then(&mut site.command(&["serve"]), |command| {
            command.stdin(Stdio::piped()).stdout(Stdio::piped());
        });
        let lines = BufReader::new(process.child.stdout.take().unwrap()).lines();
        let inbox = Arc::default();
        let client = Self { stdin: Some(process.take_stdin()), process, inbox, last_id: 0.into() };
        let inbox = client.inbox.clone();
        thread::spawn(move || {
            for line in lines.map_while(Result::ok) {
                let message = serde_json::from_str(&line).expect("stdout carries only JSON-RPC");
                inbox.lock().unwrap().push(message);
            }
        });
        client
    }

    pub(crate) fn initialize(&self, version: &str) -> Value {
        let params =
            json!({"protocolVersion": version, "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
        let result = self.request("initialize", params)["result"].take();
        self.notify("notifications/initialized", json!({}));
        result
    }

    pub(crate) fn send_line(&self, line: impl AsRef<[u8]>) {
        self.stdin.as_ref().unwrap().write_all(&[line.as_ref(), b"\n"].concat()).unwrap();
    }

    pub(crate) fn notify(&self, method: &str, params: Value) {
        self.send_line(json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string());
    }

    /// Returns the request's id.
    pub(crate) fn send(&self, method: &str, params: Value) -> u64 {
        let id = self.last_id.fetch_add(1, Ordering::Relaxed) + 1;
        self.send_line(json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).to_string());
        id
    }

    /// The whole message with this id; with null, one that has none.
    #[track_caller]
    pub(crate) fn response(&self, id: impl Into<Value>) -> Value {
        let id = id.into();
        wait_for(&format!("an answer to request {id}"), || {
            let mut inbox = self.inbox.lock().unwrap();
            let place = inbox
                .iter()
                .position(|message| message["id"] == id && (id.is_null() || message.get("method").is_none()))?;
            Some(inbox.remove(place))
        })
    }

    /// The next request that the server makes.
    #[track_caller]
    pub(crate) fn question(&self) -> Value {
        wait_for("a request from the server", || {
            let mut inbox = self.inbox.lock().unwrap();
            let place = inbox.iter().position(|message| message["method"].is_string() && !message["id"].is_null())?;
            Some(inbox.remove(place))
        })
    }

    #[track_caller]
    pub(crate) fn request(&self, method: &str, params: Value) -> Value {
        self.response(self.send(method, params))
    }

    pub(crate) fn begin(&self, tool: &str, arguments: Value) -> u64 {
        self.send("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    /// A tool's JSON, or the text of its refusal.
    #[track_caller]
    pub(crate) fn reply(&self, call: u64) -> Result<Value, String> {
        let response = self.response(call);
        let Some([item]) = response["result"]["content"].as_array().map(Vec::as_slice) else {
            panic!("not one content item: {response}")
        };
        match response["result"]["isError"].as_bool() {
            Some(true) => Err(text(&item["text"]).into()),
            _ => Ok(serde_json::from_str(text(&item["text"])).unwrap()),
        }
    }

    #[track_caller]
    pub(crate) fn call(&self, tool: &str, arguments: Value) -> Value {
        self.reply(self.begin(tool, arguments)).unwrap()
    }

    #[track_caller]
    pub(crate) fn refusal(&self, tool: &str, arguments: Value) -> String {
        self.reply(self.begin(tool, arguments)).unwrap_err()
    }

    #[track_caller]
    pub(crate) fn plan(&self, request: &Value) -> Value {
        self.call("melra_plan", request.clone())
    }

    /// Gives the task's phrase, if it has one.
    pub(crate) fn begin_execute(&self, task: &Value) -> u64 {
        self.begin("melra_execute", approved(task))
    }

    #[track_caller]
    pub(crate) fn execute(&self, task: &Value) -> Value {
        self.reply(self.begin_execute(task)).unwrap()
    }

    /// Plans, approves and executes.
    #[track_caller]
    pub(crate) fn run(&self, request: &Value) -> Value {
        self.execute(&self.plan(request))
    }

    #[track_caller]
    pub(crate) fn status(&self, task: &Value) -> Value {
        self.call("melra_task_status", json!({"taskId": task["id"]}))
    }

    #[track_caller]
    pub(crate) fn await_status(&self, task: &Value, status: &str) -> Value {
        wait_for(&format!("the task is {status}"), || Some(self.status(task)).filter(|now| now["status"] == status))
    }

    pub(crate) fn end_stdin(&mut self) {
        self.stdin = None;
    }

    /// Ends the server as an agent app would. Returns its stderr.
    #[track_caller]
    pub(crate) fn close(mut self) -> String {
        self.end_stdin();
        let ran = self.process.finish();
        assert_eq!(ran.code, Some(0), "{ran:#?}");
        ran.stderr
    }

    pub(crate) fn kill(mut self) {
        self.process.signal(Signal::KILL);
        self.process.finish();
    }
}
