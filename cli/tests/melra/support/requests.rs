//! Builders for the task requests and workflow definitions that most tests start from.

use serde_json::{Value, json};

/// Wraps an operation in a request with a placeholder goal.
pub(crate) fn task_request(operation: Value) -> Value {
    json!({"goal": "test", "operation": operation})
}

/// Builds a `system.info` request, which is a read that always succeeds.
pub(crate) fn system_info() -> Value {
    task_request(json!({"kind": "system", "action": "info"}))
}

/// Builds a request to read a file.
pub(crate) fn file_read(path: &str) -> Value {
    task_request(json!({"kind": "file", "action": "read", "path": path}))
}

/// Builds a request to write a file.
pub(crate) fn file_write(path: &str, content: &str) -> Value {
    task_request(json!({"kind": "file", "action": "write", "path": path, "content": content}))
}

/// Builds a request to POST an empty JSON object.
pub(crate) fn http_post(url: &str) -> Value {
    task_request(json!({"kind": "http", "action": "request", "method": "POST", "url": url, "content": "{}"}))
}

/// Builds a request to run a program, with exit code 0 as its evidence.
pub(crate) fn terminal_run(program: &str, args: &[&str]) -> Value {
    let run = task_request(json!({"kind": "terminal", "action": "run", "command": program, "args": args}));
    merge(run, json!({"requiredEvidence": [{"type": "exit_code", "value": 0}]}))
}

/// Builds the evidence predicate that asks the mock provider whether `url` was created.
pub(crate) fn created_evidence(url: &str) -> Value {
    json!({"type": "http_resource_matches", "url": url, "path": "json.created", "value": true})
}

/// Builds a workflow node that runs one request after the nodes in `depends_on`.
pub(crate) fn operation_node(id: &str, depends_on: &[&str], request: Value) -> Value {
    json!({"id": id, "type": "operation", "dependsOn": depends_on, "request": request})
}

/// Builds a workflow definition from its nodes.
pub(crate) fn workflow_definition(nodes: impl Into<Value>) -> Value {
    json!({"schemaVersion": "1.1.0", "name": "test", "nodes": nodes.into()})
}

/// Merges `overrides` into `base`. Objects are merged at any depth, and any other value replaces the one in `base`.
pub(crate) fn merge(base: Value, overrides: Value) -> Value {
    match (base, overrides) {
        (Value::Object(mut base), Value::Object(overrides)) => {
            for (key, value) in overrides {
                let member = base.entry(key).or_insert(Value::Null);
                *member = merge(member.take(), value);
            }
            base.into()
        }
        (_, overrides) => overrides,
    }
}

/// Builds the arguments of `melra_execute` for a task, with its approval phrase if it has one.
pub(crate) fn execute_arguments(task: &Value) -> Value {
    let mut arguments = json!({"taskId": task["id"]});
    if let Some(phrase) = task["approval"].get("phrase") {
        arguments["approval"] = json!({"approvalId": task["approval"]["approvalId"], "phrase": phrase});
    }
    arguments
}
