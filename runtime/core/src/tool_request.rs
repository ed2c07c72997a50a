//! Builds the request for a tool call that stands for a single operation, such as `read_file`.
//!
//! Such a caller sends only the operation's fields, so only those are parsed, and the rest of the request is built as a
//! typed value. The result and every refusal are the same as if the whole request had been sent as JSON and read by
//! [`Submission::read`]. The tests below check that the two ways agree.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{
    input::{Author, InputReader, Problem, Problems},
    operation::{ActionFields, McpOp, Operation, OperationFields, options::OperationOptions},
    refusal::Refusal,
    request::Request,
    submission::{Submission, fit_budget_to_timeout},
};

// These limits repeat those of the request's schema and of its checker.
const MAX_GOAL_CHARS: usize = 10_000;
const MAX_SERVER_NAME_CHARS: usize = 64;
const MAX_TOOL_NAME_CHARS: usize = 256;
const MAX_PROBLEMS: usize = 20;

// An idempotency key on its own, with the limits that it has within a request.
#[derive(Deserialize, JsonSchema)]
struct IdempotencyKey(#[schemars(length(min = 1, max = 256))] String);

static KEY_READER: InputReader<IdempotencyKey> = InputReader::new(Author::Agent);
static OPERATION_READER: InputReader<OperationFields> = InputReader::new(Author::Agent);

/// Builds the submission for one action. `fields` must hold only fields that the action takes.
///
/// A problem with a field may be named with or without `operation.` before it.
pub fn action_submission(
    goal: &'static str,
    action: ActionFields,
    mut fields: Map<String, Value>,
    idempotency_key: Option<Value>,
) -> Result<Submission, Refusal> {
    // The schema picks the variant for the kind, and then the action, by these two tags.
    fields.insert("kind".into(), action.kind.name().into());
    fields.insert("action".into(), action.action.into());
    let mut fields = Value::Object(fields);

    // Problems with the key and with the fields are reported together, the key's first, as for a whole request.
    let checked_fields = OPERATION_READER.check(&mut fields);
    let idempotency_key = match read_idempotency_key(idempotency_key) {
        Ok(key) => key,
        Err(Problems(mut problems)) => {
            if let Err(Problems(field_problems)) = checked_fields {
                problems.extend(field_problems);
                problems.truncate(MAX_PROBLEMS);
            }
            return Err(Problems(problems).into());
        }
    };
    checked_fields?;

    let mut request = Request { idempotency_key, ..Request::new(goal, build_operation(fields)?) };
    fit_budget_to_timeout(&mut request);
    Ok(request.into())
}

/// Builds the request that calls `tool` on an upstream MCP server. The arguments are the server's to check.
pub fn upstream_call_request(
    goal: String,
    server: &str,
    tool: &str,
    arguments: Map<String, Value>,
) -> Result<Request, Refusal> {
    let problems: Vec<_> = [
        length_problem("goal", &goal, MAX_GOAL_CHARS),
        length_problem("operation.server", server, MAX_SERVER_NAME_CHARS),
        length_problem("operation.tool", tool, MAX_TOOL_NAME_CHARS),
    ]
    .into_iter()
    .flatten()
    .collect();
    if !problems.is_empty() {
        return Err(Problems(problems).into());
    }

    let call = McpOp::Call { server: server.into(), tool: tool.into(), arguments };
    Ok(Request::new(goal, Operation::Mcp(call)))
}

/// Reads the key as a client sent it. A null key counts as no key.
fn read_idempotency_key(sent: Option<Value>) -> Result<Option<String>, Problems> {
    let Some(sent) = sent.filter(|key| !key.is_null()) else { return Ok(None) };
    match KEY_READER.read(sent) {
        Ok(IdempotencyKey(key)) => Ok(Some(key)),
        Err(mut problems) => {
            for problem in &mut problems.0 {
                problem.path = "idempotencyKey".into();
            }
            Err(problems)
        }
    }
}

/// Converts fields that have passed the schema into an operation.
fn build_operation(mut checked_fields: Value) -> Result<Operation, Refusal> {
    let options = OperationOptions::take_from(&mut checked_fields)?;
    options.apply_to(Operation::try_from(OPERATION_READER.build(checked_fields)?)?)
}

/// Returns the problem with a text that is empty or has more than `max_chars` characters.
fn length_problem(path: &str, text: &str, max_chars: usize) -> Option<Problem> {
    if text.is_empty() {
        Some(Problem::new(path, "must not be empty"))
    } else if text.chars().nth(max_chars).is_some() {
        Some(Problem::new(path, format!("must have at most {max_chars} characters")))
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::operation::Kind;

    /// Returns a submission's JSON, from which its digest is made, or its refusal's text without `operation.`.
    fn outcome(submission: Result<Submission, Refusal>) -> Result<String, String> {
        match submission {
            Ok(submission) => Ok(serde_json::to_string(&submission.request).unwrap()),
            Err(refusal) => Err(refusal.to_string().replace("operation.", "")),
        }
    }

    #[test]
    fn an_action_is_built_or_refused_as_its_whole_request_would_be() {
        let calls = [
            (Kind::File, "read", json!({"path": "a", "offset": "2", "limit": 5.0, "charset": "latin1"})),
            (Kind::File, "read", json!({"path": "a", "charset": "no such charset"})),
            (Kind::File, "read", json!({"path": "a", "charset": "latin1", "encoding": "base64"})),
            (Kind::File, "write", json!({"path": "a", "content": "b", "overwrite": "false"})),
            (Kind::File, "write", json!({"path": "a"})),
            (Kind::File, "edit", json!({"path": "a", "edits": r#"[{"old": "x", "new": "y"}]"#})),
            (Kind::File, "edit", json!({"path": 1, "edits": vec![json!({"other": 1}); 15]})),
            (Kind::Terminal, "run", json!({"command": "ls"})),
            (Kind::Terminal, "run", json!({"command": "ls", "timeoutMs": 900_000})),
            (Kind::Terminal, "run", json!({"command": "", "timeoutMs": 1})),
            (Kind::Browser, "click", json!({"target": {"text": "Save", "role": null}})),
            (Kind::Memory, "put", json!({"key": "k", "value": "v", "tags": ["t"]})),
        ];
        let keys = [json!(null), json!("k"), json!(""), json!(7), json!("é".repeat(256)), json!("é".repeat(257))];

        for (kind, action, fields) in &calls {
            for key in &keys {
                let mut whole = json!({"goal": "goal", "idempotencyKey": key, "operation": fields});
                whole["operation"]["kind"] = kind.name().into();
                whole["operation"]["action"] = (*action).into();

                let action = ActionFields::find(*kind, action).unwrap();
                let direct = action_submission("goal", action, fields.as_object().unwrap().clone(), Some(key.clone()));
                assert_eq!(outcome(direct), outcome(Submission::read(whole)), "{fields} with the key {key}");
            }
        }
    }

    #[test]
    fn an_upstream_call_is_built_or_refused_as_its_whole_request_would_be() {
        let arguments = json!({"b": null, "a": "[1]", "number": 5.0});
        // These lengths lie on each side of the limits: 64 for a server and 256 for a tool. The goal is both names
        // together, so after a server of 64, a tool of 9,936 brings it exactly to its limit of 10,000.
        for server_chars in [0, 64, 65] {
            for tool_chars in [0, 1, 256, 257, 9_936, 9_937] {
                let server = "s".repeat(server_chars);
                let tool = "é".repeat(tool_chars);
                let goal = format!("{server}{tool}");
                let operation =
                    json!({"kind": "mcp", "action": "call", "server": server, "tool": tool, "arguments": arguments});

                let whole = Request::read(json!({"goal": goal, "operation": operation}));
                let direct = upstream_call_request(goal, &server, &tool, arguments.as_object().unwrap().clone());
                assert_eq!(direct, whole);
            }
        }
    }
}
