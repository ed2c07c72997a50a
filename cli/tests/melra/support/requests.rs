//! The requests that most tests start from.

use serde_json::{Value, json};

pub(crate) fn request(operation: Value) -> Value {
    json!({"goal": "test", "operation": operation})
}

pub(crate) fn info() -> Value {
    request(json!({"kind": "system", "action": "info"}))
}

pub(crate) fn read(path: &str) -> Value {
    request(json!({"kind": "file", "action": "read", "path": path}))
}

pub(crate) fn write(path: &str, content: &str) -> Value {
    request(json!({"kind": "file", "action": "write", "path": path, "content": content}))
}

pub(crate) fn post(url: &str) -> Value {
    request(json!({"kind": "http", "action": "request", "method": "POST", "url": url, "content": "{}"}))
}

pub(crate) fn command(command: &str, args: &[&str]) -> Value {
    let run = request(json!({"kind": "terminal", "action": "run", "command": command, "args": args}));
    with(run, json!({"requiredEvidence": [{"type": "exit_code", "value": 0}]}))
}

/// The predicate that asks a [`Provider`](super::Provider) whether `url` was created.
pub(crate) fn created(url: &str) -> Value {
    json!({"type": "http_resource_matches", "url": url, "path": "json.created", "value": true})
}

/// `base` with `more` merged in, at any depth.
pub(crate) fn with(base: Value, more: Value) -> Value {
    match (base, more) {
        (Value::Object(mut base), Value::Object(more)) => {
            for (key, value) in more {
                let member = base.entry(key).or_insert(Value::Null);
                *member = with(member.take(), value);
            }
            base.into()
        }
        (_, more) => more,
    }
}

/// The arguments of `melra_execute`, with the phrase if the task has one.
pub(crate) fn approved(task: &Value) -> Value {
    let mut arguments = json!({"taskId": task["id"]});
    if let Some(phrase) = task["approval"].get("phrase") {
        arguments["approval"] = json!({"approvalId": task["approval"]["approvalId"], "phrase": phrase});
    }
    arguments
}
