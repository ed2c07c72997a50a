//! Tests of `melra hook`, with the test playing the agent app. `evals/apps` runs the real apps.

mod approvals;
mod decisions;
mod failures;
mod recording;
mod unreported;

use std::{cell::Cell, fs, path::PathBuf};

use serde_json::{Value, json};

use crate::support::{process::ProcessOutput, *};

const PUSH: &str = "git push origin main";

/// What a hook told the app.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Said {
    Pass,
    Ask,
    Deny,
    /// It exited with 2.
    Undecided,
}

/// One session of Claude Code or of Codex.
struct App<'a> {
    fixture: &'a Fixture,
    id: &'static str,
    session: &'static str,
    folder: PathBuf,
    calls: Cell<u32>,
}

/// A call whose hook has run before it.
struct Call {
    fields: Value,
    said: Said,
    text: String,
}

/// A git project under `auto`, with a secret and a folder that no agent may change.
fn project(more_rules: &[Value]) -> Fixture {
    let reviewed =
        json!({"decision": "deny", "effects": ["mutate", "destructive"], "path": "migrations/", "reason": "By hand"});
    let fixture = Fixture::with_policy(json!({"mutations": "auto", "rules": ([&[reviewed], more_rules].concat())}));
    by_hand(&fixture, "git init -q; mkdir src; echo one > src/app.py; echo mine > NOTES.txt; echo A=1 > .env");
    fixture
}

#[track_caller]
fn by_hand(fixture: &Fixture, script: &str) {
    assert!(fixture.command_for("sh").args(["-ec", script]).status().unwrap().success(), "{script}");
}

#[track_caller]
fn log(fixture: &Fixture, selection: &[&str]) -> Vec<Value> {
    fixture.run_melra(&[&["log"], selection].concat()).expect_json(0)["entries"].as_array().unwrap().clone()
}

/// Writes each entry of the log as `summary: status, change path, …`.
fn log_lines(fixture: &Fixture, selection: &[&str]) -> Vec<String> {
    let describe = |entry: &Value| {
        let files = entry["changed"].as_array().unwrap().iter();
        let changed: String =
            files.map(|file| format!(", {} {}", as_str(&file["change"]), as_str(&file["path"]))).collect();
        format!("{}: {}{changed}", as_str(&entry["summary"]), as_str(&entry["status"]))
    };
    log(fixture, selection).iter().map(describe).collect()
}

/// What `melra inspect` prints for the task of the log's last entry.
fn inspect_last(fixture: &Fixture) -> Value {
    fixture.inspect(&json!({"id": log(fixture, &["--all"]).last().unwrap()["taskId"]}))
}

#[track_caller]
fn undo(fixture: &Fixture, selection: &[&str]) -> Value {
    fixture.run_melra(&[&["undo", "--yes"], selection].concat()).expect_json(0)
}

fn read_answer(output: &ProcessOutput) -> (Said, String) {
    let answer: Value = serde_json::from_str(&output.stdout).unwrap_or_default();
    let answer = &answer["hookSpecificOutput"];
    let text = answer["permissionDecisionReason"].as_str().unwrap_or(&output.stderr).to_owned();
    let said = match (output.code, answer["permissionDecision"].as_str()) {
        (Some(2), _) => Said::Undecided,
        (Some(0), Some("ask")) => Said::Ask,
        (Some(0), Some("deny")) => Said::Deny,
        (Some(0), None) if output.stdout.is_empty() => Said::Pass,
        _ => panic!("{output:#?}"),
    };
    (said, text)
}

impl<'a> App<'a> {
    fn claude(fixture: &'a Fixture) -> Self {
        Self { fixture, id: "claude-code", session: "first", folder: fixture.workspace.clone(), calls: Cell::new(0) }
    }

    fn codex(fixture: &'a Fixture) -> Self {
        Self { id: "codex", session: "second", ..Self::claude(fixture) }
    }

    fn event(&self, name: &str, fields: &Value) -> String {
        let mut event = json!({"session_id": self.session, "cwd": self.folder, "hook_event_name": name, "permission_mode": "default"});
        if self.id == "codex" {
            event["turn_id"] = "t".into();
        }
        requests::merge(event, fields.clone()).to_string()
    }

    fn send(&self, name: &str, fields: &Value) -> (Said, String) {
        read_answer(&self.fixture.start_with_stdin(&["hook", self.id], self.event(name, fields)).finish())
    }

    /// Sends an event that must pass in silence.
    #[track_caller]
    fn tell(&self, name: &str, fields: Value) {
        assert_eq!(self.send(name, &fields), (Said::Pass, String::new()));
    }

    fn prompt(&self, text: &str) {
        self.tell("UserPromptSubmit", json!({"prompt": text}));
    }

    fn new_call(&self, tool: &str, input: Value) -> Value {
        self.calls.set(self.calls.get() + 1);
        json!({"tool_name": tool, "tool_input": input, "tool_use_id": format!("call{}", self.calls.get())})
    }

    fn before(&self, tool: &str, input: Value) -> Call {
        let fields = self.new_call(tool, input);
        let (said, text) = self.send("PreToolUse", &fields);
        Call { fields, said, text }
    }

    fn before_shell(&self, command: &str) -> Call {
        self.before("Bash", json!({"command": command}))
    }

    #[track_caller]
    fn after(&self, call: &Call, printed: &str) {
        let response = if self.id == "codex" { json!(printed) } else { json!({"stdout": printed, "stderr": ""}) };
        self.tell("PostToolUse", requests::merge(call.fields.clone(), json!({"tool_response": response})));
    }

    /// A call that must pass, with `effect` as the script that does what the app would.
    #[track_caller]
    fn use_tool(&self, tool: &str, input: Value, effect: &str) {
        let call = self.before(tool, input);
        assert_eq!(call.said, Said::Pass, "{}", call.text);
        by_hand(self.fixture, effect);
        self.after(&call, "");
    }

    #[track_caller]
    fn run(&self, command: &str) {
        self.use_tool("Bash", json!({"command": command}), command);
    }

    fn edit_input(&self, path: &str) -> Value {
        json!({"file_path": self.folder.join(path), "old_string": "one", "new_string": "two"})
    }
}

impl Call {
    /// The id in the `melra approve` that a denial names.
    #[track_caller]
    fn task_to_approve(&self) -> &str {
        assert_eq!(self.said, Said::Deny);
        &self.text.split_once("melra approve ").unwrap().1[..8]
    }
}

fn write_outside(fixture: &Fixture, path: &str) {
    fs::create_dir_all(fixture.root.join(path).parent().unwrap()).unwrap();
    fs::write(fixture.root.join(path), "outside").unwrap();
}
