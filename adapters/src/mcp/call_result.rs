//! Turns an upstream server's response to a tool call into a result and a verdict, which says whether the call
//! succeeded, failed or has an unknown outcome.
//!
//! A result that is not quite MCP is accepted if its meaning is plain. No other result counts as a success.

use melra_core::adapter::Verdict;
use rmcp::{
    ServiceError,
    model::{ErrorCode, JsonObject, ServerResult},
};
use serde::Serialize;
use serde_json::{Value, json};

use super::error::NoAnswer;

/// JSON-RPC errors by which a proxy says that it lost or gave up on the server behind it.
const GATEWAY_ERRORS: [i32; 2] = [-32000, -32001];
const DEFERRED_REASON: &str = "it deferred the call or asked for input, which MELRA cannot give";
/// The keys under which servers put structured content. `toolResult` is from the protocol's first draft.
const STRUCTURED_CONTENT_KEYS: [&str; 3] = ["structuredContent", "structured_content", "toolResult"];

/// The result of the `call` action.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct CallResult {
    success: bool,
    /// An item of a type that MELRA does not know is passed on as it came.
    content: Vec<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    structured_content: Option<Value>,
}

/// Reads the response to a tool call.
///
/// The verdict goes on readable records, so it holds none of the server's words. Those are only in the result.
pub(super) fn from_response(response: Result<ServerResult, ServiceError>) -> Result<(CallResult, Verdict), NoAnswer> {
    Ok(match response {
        Ok(ServerResult::CallToolResult(result)) => from_json(json!(result)),
        Ok(ServerResult::CustomResult(result)) => from_json(result.0),
        Ok(ServerResult::EmptyResult(_) | ServerResult::TaskAckResult(_)) => from_json(json!({})),
        Ok(ServerResult::InputRequiredResult(_) | ServerResult::CreateTaskResult(_)) => {
            return Err(NoAnswer::after_sending(DEFERRED_REASON));
        }
        // rmcp took the response for another method's result, and dropped the fields that could report a failure.
        Ok(_) | Err(ServiceError::UnexpectedResponse | ServiceError::ResponseDecode { .. }) => invalid_result(None),
        Err(ServiceError::McpError(error)) => {
            let reason = format!("mcp_error:{}: the result's content says why", error.code.0);
            let verdict = match error.code {
                code if GATEWAY_ERRORS.contains(&code.0) => Verdict::Unknown(reason),
                ErrorCode::INTERNAL_ERROR => Verdict::Faltered(reason),
                _ => Verdict::Declined(reason),
            };
            (CallResult { content: vec![text_item(&error.message)], ..CallResult::default() }, verdict)
        }
        Err(ServiceError::ResponseTooLarge { .. }) => {
            (CallResult::default(), Verdict::Unknown("mcp_result_too_large: it is over 16 MiB; ask for less".into()))
        }
        Err(error) => return Err(error.into()),
    })
}

/// Whether a result says that the call failed, in MCP's way or in one that hand-written servers use.
pub(super) fn reports_error(result: &JsonObject) -> bool {
    match result.get("isError") {
        None | Some(Value::Null) => {
            ["is_error", "error"].into_iter().filter_map(|key| result.get(key)).any(is_truthy)
                || result.get("success") == Some(&Value::Bool(false))
                || result.get("toolResult").and_then(Value::as_object).is_some_and(reports_error)
        }
        Some(flag) => is_truthy(flag),
    }
}

/// Whether a JSON value means "yes" as a flag, or "present" as an error.
pub(super) fn is_truthy(flag: &Value) -> bool {
    match flag {
        Value::Null => false,
        Value::Bool(flag) => *flag,
        Value::Number(number) => number.as_u64() != Some(0),
        Value::String(text) => !text.is_empty() && !text.eq_ignore_ascii_case("false"),
        Value::Array(_) | Value::Object(_) => true,
    }
}

/// Reads a result of any shape that servers are known to send.
fn from_json(result: Value) -> (CallResult, Verdict) {
    let mut result = match result {
        Value::Object(result) if is_tool_result(&result) => result,
        other => return invalid_result(Some(other)),
    };
    let success = !reports_error(&result);
    let items = match result.remove("content") {
        Some(Value::Array(items)) => items,
        None | Some(Value::Null) => Vec::new(),
        Some(item) => vec![item],
    };
    let error = result.remove("error").filter(is_truthy);
    let content = items.into_iter().chain(error).filter(|item| !item.is_null()).map(content_item).collect();
    let structured_content = STRUCTURED_CONTENT_KEYS.into_iter().find_map(|key| result.remove(key));
    let verdict = match success {
        true => Verdict::Succeeded,
        false => Verdict::Declined("mcp_tool_error: the result's content says why".into()),
    };
    (CallResult { success, content, structured_content }, verdict)
}

/// Whether `result` can be read as a tool's result. An object with only unknown fields cannot, because it could
/// as well describe a failure.
fn is_tool_result(result: &JsonObject) -> bool {
    let is_complete = result.get("resultType").is_none_or(|kind| kind.is_null() || kind == "complete");
    let has_usable_content = !matches!(result.get("content"), Some(Value::Number(_) | Value::Bool(_)));
    let has_known_field =
        ["content", "isError"].iter().chain(&STRUCTURED_CONTENT_KEYS).any(|key| result.contains_key(*key));
    let is_empty = result.keys().all(|key| key == "_meta" || key == "resultType");
    is_complete && has_usable_content && (has_known_field || is_empty || reports_error(result))
}

/// Passes on an item that has a type, and turns any other value into a text item.
fn content_item(item: Value) -> Value {
    match item {
        Value::Object(ref fields) if fields.get("type").is_some_and(Value::is_string) => item,
        Value::String(text) => text_item(&text),
        other => match other.get("text").and_then(Value::as_str) {
            Some(text) => text_item(text),
            None => text_item(&other.to_string()),
        },
    }
}

fn text_item(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

/// The outcome for a response that is not a tool's result. It includes what the server sent, because the caller may be
/// able to tell from that what happened.
fn invalid_result(sent: Option<Value>) -> (CallResult, Verdict) {
    let result = CallResult { structured_content: sent, ..CallResult::default() };
    (result, Verdict::Unknown("mcp_result_invalid: the answer is not a tool's result".into()))
}
