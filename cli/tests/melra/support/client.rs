//! An MCP client on stdio, written independently of the server's MCP library.
//!
//! Calls may overlap: start each with [`McpClient::start_call`], and collect it with [`McpClient::await_reply`].

use std::{
    io::{BufRead, BufReader, Write},
    process::{ChildStdin, Command, Stdio},
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
    thread,
};

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{
    fixture::Fixture,
    json::as_str,
    process::Process,
    requests::execute_arguments,
    wait::{wait_for, wait_for_value},
};

/// A running `melra serve`, and the test's connection to it in the role of an agent app.
pub(crate) struct McpClient {
    pub process: Process,
    /// The server's stdin, or `None` once the test has closed it.
    stdin: Option<ChildStdin>,
    /// The messages from the server that the test has not taken yet.
    inbox: Arc<Mutex<Vec<Value>>>,
    /// The id of the latest request.
    last_id: AtomicU64,
}

impl Fixture {
    /// Starts `melra serve` and completes the MCP handshake.
    pub(crate) fn serve(&self) -> McpClient {
        let client = McpClient::start(self);
        client.initialize("2025-11-25");
        client
    }
}

impl McpClient {
    /// Starts `melra serve` without a handshake.
    pub(crate) fn start(fixture: &Fixture) -> Self {
        Self::start_command(&mut fixture.melra_command(&["serve"]))
    }

    /// Starts a command that serves MCP on stdio, without a handshake.
    pub(crate) fn start_command(command: &mut Command) -> Self {
        let mut process = Process::start_redirected(command, |command| {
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

    /// Performs the handshake for a protocol version, and returns the result of `initialize`.
    pub(crate) fn initialize(&self, version: &str) -> Value {
        let params =
            json!({"protocolVersion": version, "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
        let result = self.request("initialize", params)["result"].take();
        self.notify("notifications/initialized", json!({}));
        result
    }

    /// Writes one line to the server's stdin. The line need not be valid JSON.
    pub(crate) fn send_line(&self, line: impl AsRef<[u8]>) {
        self.stdin.as_ref().unwrap().write_all(&[line.as_ref(), b"\n"].concat()).unwrap();
    }

    /// Sends a JSON-RPC notification.
    pub(crate) fn notify(&self, method: &str, params: Value) {
        self.send_line(json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string());
    }

    /// Sends a JSON-RPC request and returns its id, without waiting for the response.
    pub(crate) fn send(&self, method: &str, params: Value) -> u64 {
        let id = self.last_id.fetch_add(1, Ordering::Relaxed) + 1;
        self.send_line(json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).to_string());
        id
    }

    /// Waits for the response with this id, and returns the whole message. A null id selects the next message that has
    /// no id, such as a notification.
    #[track_caller]
    pub(crate) fn await_response(&self, id: impl Into<Value>) -> Value {
        let id = id.into();
        wait_for(&format!("an answer to request {id}"), || {
            let mut inbox = self.inbox.lock().unwrap();
            let is_wanted = |message: &Value| message["id"] == id && (id.is_null() || message.get("method").is_none());
            let index = inbox.iter().position(is_wanted)?;
            Some(inbox.remove(index))
        })
    }

    /// Waits for the next request that the server sends to the client.
    #[track_caller]
    pub(crate) fn await_server_request(&self) -> Value {
        wait_for("a request from the server", || {
            let mut inbox = self.inbox.lock().unwrap();
            let index = inbox.iter().position(|message| message["method"].is_string() && !message["id"].is_null())?;
            Some(inbox.remove(index))
        })
    }

    /// Sends a JSON-RPC request and waits for its response.
    #[track_caller]
    pub(crate) fn request(&self, method: &str, params: Value) -> Value {
        self.await_response(self.send(method, params))
    }

    /// Starts a tool call and returns its request id.
    pub(crate) fn start_call(&self, tool: &str, arguments: Value) -> u64 {
        self.send("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    /// Waits for a tool call to end, and returns the tool's JSON or the text of its refusal.
    #[track_caller]
    pub(crate) fn await_reply(&self, call_id: u64) -> Result<Value, String> {
        let response = self.await_response(call_id);
        let Some([item]) = response["result"]["content"].as_array().map(Vec::as_slice) else {
            panic!("not one content item: {response}")
        };
        match response["result"]["isError"].as_bool() {
            Some(true) => Err(as_str(&item["text"]).into()),
            _ => Ok(serde_json::from_str(as_str(&item["text"])).unwrap()),
        }
    }

    /// Calls a tool that must accept the call, and returns its JSON.
    #[track_caller]
    pub(crate) fn call(&self, tool: &str, arguments: Value) -> Value {
        self.await_reply(self.start_call(tool, arguments)).unwrap()
    }

    /// Calls a tool that must refuse the call, and returns the text of the refusal.
    #[track_caller]
    pub(crate) fn expect_refusal(&self, tool: &str, arguments: Value) -> String {
        self.await_reply(self.start_call(tool, arguments)).unwrap_err()
    }

    /// Calls `melra_plan` and returns the task.
    #[track_caller]
    pub(crate) fn plan(&self, request: &Value) -> Value {
        self.call("melra_plan", request.clone())
    }

    /// Starts `melra_execute` with the task's approval phrase, if it has one, and returns the request id.
    pub(crate) fn start_execute(&self, task: &Value) -> u64 {
        self.start_call("melra_execute", execute_arguments(task))
    }

    /// Approves and executes a planned task, and returns the reply of `melra_execute`.
    #[track_caller]
    pub(crate) fn execute(&self, task: &Value) -> Value {
        self.await_reply(self.start_execute(task)).unwrap()
    }

    /// Plans, approves and executes a request, and returns the reply of `melra_execute`.
    #[track_caller]
    pub(crate) fn run(&self, request: &Value) -> Value {
        self.execute(&self.plan(request))
    }

    /// Returns the task as `melra_task_status` reports it.
    #[track_caller]
    pub(crate) fn status(&self, task: &Value) -> Value {
        self.call("melra_task_status", json!({"taskId": task["id"]}))
    }

    /// Waits until the task has this status, and returns the task.
    #[track_caller]
    pub(crate) fn await_status(&self, task: &Value, status: &str) -> Value {
        wait_for_value(&format!("the task is {status}"), || self.status(task), |current| current["status"] == status)
    }

    /// Closes the server's stdin. Replies can still be read afterwards.
    pub(crate) fn close_stdin(&mut self) {
        self.stdin = None;
    }

    /// Ends the server by closing its stdin, as an agent app would. The server must exit with 0, and its stderr is
    /// returned.
    #[track_caller]
    pub(crate) fn close(mut self) -> String {
        self.close_stdin();
        let output = self.process.finish();
        assert_eq!(output.code, Some(0), "{output:#?}");
        output.stderr
    }

    /// Kills the server with SIGKILL and waits until it has gone.
    pub(crate) fn kill(mut self) {
        self.process.signal(Signal::KILL);
        self.process.finish();
    }
}

/// Starts every planned task on its client before it waits for any, and returns the replies in the same order.
#[track_caller]
pub(crate) fn execute_concurrently(planned: &[(&McpClient, Value)]) -> Vec<Value> {
    let mut calls = Vec::new();
    for (client, task) in planned {
        calls.push((client, client.start_execute(task)));
    }
    calls.into_iter().map(|(client, call_id)| client.await_reply(call_id).unwrap()).collect()
}
