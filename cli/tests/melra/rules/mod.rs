//! Tests of rules, the shell, `auto` and secrets, on real files. How command lines are judged is tested in
//! `melra-core`, and `evals/autonomy` plays whole jobs.

mod auto;
mod paths;
mod prompts;

use std::fs;

use serde_json::{Value, json};

use crate::support::{requests::*, *};

/// Creates a fixture under `auto`, with `policy` merged in, the harness tools, and these files in its workspace.
fn auto_fixture(policy: Value, files: &[(&str, &str)]) -> Fixture {
    let mut fixture = Fixture::with_policy(merge(json!({"mutations": "auto"}), policy));
    fixture.set_env("MELRA_HARNESS_TOOLS", "1");
    for (path, content) in files {
        fs::create_dir_all(fixture.workspace.join(path).parent().unwrap()).unwrap();
        fixture.write_file(path, content);
    }
    fixture
}

fn run_line(agent: &McpClient, line: &str) -> Value {
    agent.call("run_command", json!({"command": line}))
}

/// Runs a command line that must succeed unasked, and returns what it printed.
#[track_caller]
fn output_of(agent: &McpClient, line: &str) -> String {
    let reply = run_line(agent, line);
    assert_eq!(reply["status"], "verified_success", "{line}: {reply}");
    as_str(&reply["result"]["stdout"]).into()
}

/// Approves the task of a harness tool's reply by its phrase, which runs it.
fn approve(agent: &McpClient, reply: &Value) -> Value {
    assert_eq!(reply["status"], "approval_required", "{reply}");
    agent.call("approve", json!({"taskId": reply["taskId"], "phrase": reply["phrase"]}))
}

/// The outcome and the reason of planning `operation`.
fn decision_on(agent: &McpClient, operation: Value) -> String {
    let decision = agent.plan(&task_request(operation))["policyDecision"].take();
    format!("{} {}", as_str(&decision["outcome"]), as_str(&decision["reason"]))
}

fn script(text: &str) -> Value {
    json!({"kind": "terminal", "action": "shell", "script": text})
}

fn file(action: &str, path: &str, fields: Value) -> Value {
    merge(json!({"kind": "file", "action": action, "path": path}), fields)
}
